"""The network of Lin and Wu 2026."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from daskcorr.igtd.painting import Painter
from daskcorr.types import Array

# Small tables give few batches, so the running statistics must follow quickly.
_MOMENTUM = 0.3


class _HiddenNorm(nn.BatchNorm1d):
    """Without it, Adam's first steps on thousands of positive inputs kill most hidden units."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if len(values) > 1:
            return super().forward(values)
        held = self.running_mean, self.running_var  # one row has no statistics of its own
        return nn.functional.batch_norm(values, *held, self.weight, self.bias, eps=self.eps)


class CNN(nn.Sequential):
    """Two blocks of 3 x 3 convolution, batch normalisation and max pooling, then a dense head.

    It gives one logit for two classes, and one for each class otherwise. The weights come from
    `random_state` alone.

    Args:
        shape: The images' (height, width).
        n_classes: The number of classes.
        channels: The images' channels.
        filters: The filters of the two convolutions.
        hidden: The units of the dense layer before the last.
        random_state: Seeds the weights.

    Attributes:
        sizes: `channels`, `filters` and `hidden`, by name.

    Examples:
        >>> import torch
        >>> import daskcorr as dc
        >>> dc.nn.CNN((8, 8), n_classes=3)(torch.zeros(5, 1, 8, 8)).shape
        torch.Size([5, 3])
    """

    def __init__(
        self,
        shape: tuple[int, int],
        n_classes: int = 2,
        *,
        channels: int = 1,
        filters: tuple[int, int] = (8, 16),
        hidden: int = 64,
        random_state: int = 0,
    ) -> None:
        pooled = math.prod(math.ceil(side / 4) for side in shape)
        with torch.device("meta"):  # layers made here draw nothing from the global generator
            layers = [
                *_block(channels, filters[0]),
                *_block(*filters),
                nn.Flatten(),
                nn.Linear(filters[1] * pooled, hidden, bias=False),
                _HiddenNorm(hidden, momentum=_MOMENTUM),
                nn.ReLU(inplace=True),
                nn.Linear(hidden, 1 if n_classes == 2 else n_classes),
            ]
        super().__init__(*layers)
        self.sizes: dict[str, Any] = {"channels": channels, "filters": filters, "hidden": hidden}
        shapes = self.state_dict().items()  # `to_empty` would import SymPy
        blank = {name: torch.zeros(one.shape, dtype=one.dtype) for name, one in shapes}
        self.load_state_dict(blank, assign=True)
        generator = torch.Generator().manual_seed(random_state)
        for layer in self:
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                bound = layer.weight[0].numel() ** -0.5
                for values in layer.parameters():
                    nn.init.uniform_(values, -bound, bound, generator)


def network_for(painter: Painter, n_classes: int, rng: np.random.Generator) -> CNN:
    """A new network for what `painter` paints."""
    channels, random_state = len(painter.widths), int(rng.integers(2**63))
    return CNN(painter.shape, n_classes, channels=channels, random_state=random_state)


def _floats(network: nn.Module) -> list[torch.Tensor]:
    return [values for values in network.state_dict().values() if values.is_floating_point()]


def flat_weights(network: nn.Module) -> Array:
    """The weights and running statistics, in the order of `state_dict`, as one vector."""
    return torch.cat([values.flatten() for values in _floats(network)]).cpu().numpy()


def load_flat_weights(network: nn.Module, weights: Array) -> None:
    """Take on what `flat_weights` gave."""
    parts = torch.tensor(weights).split([values.numel() for values in _floats(network)])
    for values, part in zip(_floats(network), parts, strict=True):
        values.copy_(part.view_as(values))


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, padding="same", bias=False),
        nn.BatchNorm2d(outputs, momentum=_MOMENTUM),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.ReLU(inplace=True),  # the same as before the pooling, on a quarter of the values
    ]
