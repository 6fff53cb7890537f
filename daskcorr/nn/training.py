"""Fitting one network, with a falling learning rate and early stopping."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from daskcorr.errors import InputError, whole_number
from daskcorr.nn.network import CNN
from daskcorr.types import Array

_WATCHED_SHARE = 0.2
_PREDICT_BATCH = 256


@dataclass(frozen=True)
class Training:
    """How a network is trained. It stops after `patience` epochs with no better watched loss."""

    max_epochs: int = 100
    patience: int = 15
    batch_size: int = 16
    learning_rate: float = 1e-3
    device: str = "cpu"

    def check(self) -> None:
        """Refuse options that cannot work."""
        for name in ("max_epochs", "patience", "batch_size"):
            whole_number(name, getattr(self, name), least=2 if name == "batch_size" else 1)
        try:
            torch.zeros(1, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device {self.device!r} is not available; use 'cpu'") from error

    def fit(self, images: Array, codes: Array, n_classes: int, rng: np.random.Generator) -> CNN:
        """The network at its best epoch, judged on a stratified part of these rows."""
        watched = _stratified_part(codes, rng)
        learned = np.setdiff1d(np.arange(len(codes)), watched)
        watched = watched if len(watched) else learned
        x, y = (torch.from_numpy(values).to(self.device) for values in (images, codes))
        network = CNN(images.shape[2:], n_classes, random_state=int(rng.integers(2**63)))
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.AdamW(network.parameters(), self.learning_rate, fused=True)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=5)
        best, best_epoch, weights = np.inf, 0, network.state_dict()
        for epoch in range(self.max_epochs):
            network.train()
            # Batches of nearly one size: batch normalisation fails on a last one of a single row.
            count = max(1, len(learned) // self.batch_size)
            for rows in np.array_split(rng.permutation(learned), count):
                optimiser.zero_grad()
                _loss(network(x[rows]), y[rows]).backward()
                optimiser.step()
            loss = float(_loss(_logits(network, x[watched]), y[watched]))
            plateau.step(loss)
            if loss < best:
                best, best_epoch, weights = loss, epoch, copy.deepcopy(network.state_dict())
            elif epoch - best_epoch >= self.patience:
                break
        network.load_state_dict(weights)
        return network


def probabilities(network: CNN, images: Array) -> Array:
    """Each image's probability of each class."""
    device = next(network.parameters()).device
    logits = _logits(network, torch.from_numpy(images).to(device)).double()
    if logits.shape[1] == 1:
        logits = functional.pad(logits, (1, 0))
    return logits.softmax(dim=1).cpu().numpy()


def _logits(network: CNN, images: torch.Tensor) -> torch.Tensor:
    network.eval()
    with torch.no_grad():
        return torch.cat([network(batch) for batch in images.split(_PREDICT_BATCH)])


def _loss(logits: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    if logits.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(logits[:, 0], codes.to(logits.dtype))
    return functional.cross_entropy(logits, codes)


def _stratified_part(codes: Array, rng: np.random.Generator) -> Array:
    members = (rng.permutation(np.flatnonzero(codes == code)) for code in np.unique(codes))
    return np.concatenate([rows[: round(_WATCHED_SHARE * len(rows))] for rows in members])
