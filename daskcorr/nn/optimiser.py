"""AdamW, with a learning rate that halves when the loss stops falling.

The step is torch's. Its classes would import its compiler, whose 80 MB make a worker of 1 GB pause.
"""

import math
from typing import cast

import torch
from torch import nn
from torch.optim.adamw import adamw

_LEARNING_RATE = 1e-3
_PATIENCE, _LEAST_GAIN = 5, 1e-4


class Optimiser:
    """The state of the steps taken on one network."""

    def __init__(self, network: nn.Module) -> None:
        self.weights: list[torch.Tensor] = list(network.parameters())
        self.rate, self.best, self.waited = _LEARNING_RATE, math.inf, 0
        self.moments = [[torch.zeros_like(one) for one in self.weights] for _ in range(2)]
        self.steps = [one.new_zeros(()) for one in self.weights]

    def step(self, loss: torch.Tensor) -> None:
        """Move the weights down the gradient of `loss`."""
        for one in self.weights:
            one.grad = None
        loss.backward()  # which gives each gradient its weight's memory order, as `fused` needs
        with torch.no_grad():
            adamw(
                self.weights,
                [cast(torch.Tensor, one.grad) for one in self.weights],
                self.moments[0],
                self.moments[1],
                [],
                self.steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.rate,
                weight_decay=0.01,
                eps=1e-8,
                maximize=False,
            )

    def judge(self, loss: float) -> None:
        """Take note of the loss on the rows that are held back."""
        self.waited += 1
        if loss < self.best * (1 - _LEAST_GAIN):
            self.best, self.waited = loss, 0
        elif self.waited > _PATIENCE:
            self.rate, self.waited = self.rate / 2, 0
