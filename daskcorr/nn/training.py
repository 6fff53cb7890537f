"""Fitting one network, with a falling learning rate and early stopping."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn, optim
from torch.nn import functional

from daskcorr.errors import InputError, whole_number
from daskcorr.kernels.painting import swap_pixels
from daskcorr.nn import splits
from daskcorr.nn.images import Images
from daskcorr.runtime.progress import progress
from daskcorr.types import Array

# Checks without a gain, after which the learning rate is halved, and training stops.
_PLATEAU, _PATIENCE = 5, 15
_LEAST_GAIN = 5e-3
_MOST_STEPS_UNCHECKED = 512
# In training, this share of an image's pixels comes from another image. Without it the network
# learns the noise of single genes by heart.
_SWAPPED = 0.3
_BATCH = 16
LARGEST_BATCH = 64


@contextlib.contextmanager
def serial_torch() -> Iterator[None]:
    """Hold torch to one thread, so that its sums do not depend on the machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True)
class Training:
    """How a network is trained. Options that cannot work are refused."""

    max_epochs: int
    device: str
    swapped: float = _SWAPPED

    def __post_init__(self) -> None:
        whole_number("max_epochs", self.max_epochs)
        check_device(self.device)

    def fit(
        self,
        network: nn.Module,
        images: Images,
        codes: Array,
        groups: Array | None,
        rng: np.random.Generator,
    ) -> Array:
        """Leave `network` at its best, judged on a part of these rows. Returns the losses there."""
        learned, watched = splits.for_early_stopping(codes, groups, rng)
        held, answers = images.take(watched).loaded(), torch.from_numpy(codes[watched])
        _channels_last(network.to(self.device))
        optimiser = optim.AdamW(network.parameters(), fused=True)
        schedule = optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=_PLATEAU)
        losses, mark, marked = list[float](), np.inf, 0
        with progress("training", None) as count:
            for _ in self._stints(network, optimiser, images.take(learned), codes[learned], rng):
                loss = float(_loss(_logits(network, held), answers))
                if not np.isfinite(loss):
                    raise InputError("training overflowed; scale the features to 0..1")
                if loss < min(losses, default=np.inf):
                    weights = {key: value.clone() for key, value in network.state_dict().items()}
                losses.append(loss)
                schedule.step(loss)
                count()
                if loss < mark - _LEAST_GAIN:
                    mark, marked = loss, len(losses)
                elif len(losses) - marked >= _PATIENCE:
                    break
        network.load_state_dict(weights)
        return np.array(losses)

    def _stints(
        self,
        network: nn.Module,
        optimiser: optim.Optimizer,
        images: Images,
        codes: Array,
        rng: np.random.Generator,
    ) -> Iterator[None]:
        """Train, pausing after each epoch, and several times within a long one."""
        size = min(_BATCH * max(len(images) // 2_048, 1), LARGEST_BATCH)
        order = images.order(size, seed=int(rng.integers(2**63)), even=True)
        stints = -(-len(order) // _MOST_STEPS_UNCHECKED)
        for epoch in range(self.max_epochs):
            batches = images.batches(order, epoch)
            for steps in np.diff(np.arange(stints + 1) * len(order) // stints):
                network.train()
                for batch, rows in itertools.islice(batches, steps):
                    if self.swapped:
                        draws = np.frombuffer(rng.bytes(batch.numel()), np.uint8)
                        swap_pixels(batch.flatten(1).numpy(), draws, 256 * self.swapped)
                    answers = torch.from_numpy(codes[rows]).to(self.device)
                    optimiser.zero_grad()
                    _loss(network(batch.to(self.device)), answers).backward()
                    optimiser.step()
                yield


def _channels_last(network: nn.Module) -> None:
    """On a processor, this saves up to half of a step, which is mostly normalising and pooling."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def check_device(device: str) -> None:
    """Refuse a device that torch cannot use here."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {device!r} is not available; use 'cpu'") from error


def for_each_class(logits: torch.Tensor) -> torch.Tensor:
    """One logit a class, where a network gives a single one for two."""
    return functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


def probabilities(network: nn.Module, images: Images) -> Array:
    """Each image's probability of each class."""
    return _logits(network, images, lambda x: for_each_class(x.double()).softmax(dim=1)).numpy()


def _logits(
    network: nn.Module,
    images: Images,
    then: Callable[[torch.Tensor], torch.Tensor] = torch.Tensor.contiguous,
) -> torch.Tensor:
    device, batches = next(network.parameters()).device, images.in_order(LARGEST_BATCH)
    _channels_last(network.eval())
    found = torch.empty(0)
    with torch.no_grad():
        for batch, rows in batches:  # small results kept apart would pin each batch's memory
            logits = then(network(batch.to(device)).cpu())
            found = found if len(found) else logits.new_empty((len(images), logits.shape[1]))
            found[rows[0] : rows[-1] + 1] = logits
    return found


def _loss(logits: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
    if logits.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(logits[:, 0], codes.to(logits.dtype))
    return functional.cross_entropy(logits, codes)
