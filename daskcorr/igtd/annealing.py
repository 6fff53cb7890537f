"""IGTD's fast search: rounds of swaps, each judged against a new set of landmark features.

A few landmarks make a round cheap and noisy, and the noise shakes the layout out of poor
arrangements as heat does in annealing. Their number then grows until every feature is one.
`kernels.landmarks` describes a round.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskcorr.kernels import landmarks
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array


class _Stage(NamedTuple):
    """The best `layouts` so far go through `rounds`, in which each pixel has `tries` swaps."""

    layouts: int
    landmarks: int
    rounds: int
    tries: int


# The broad arrangement is settled in the first rounds, so many starts are tried, and briefly.
_STAGES = (
    _Stage(24, 8, 12, 16),
    _Stage(8, 16, 25, 16),
    _Stage(4, 32, 40, 16),
    _Stage(2, 64, 60, 16),
    _Stage(2, 128, 25, 16),
    _Stage(1, 256, 20, 16),
    _Stage(1, 512, 10, 32),
    _Stage(1, 2048, 6, 64),
    _Stage(1, 8192, 3, 64),
)
# Layouts are compared on this many times the landmarks of the stage that they compete for.
_JUDGES = 32
_STEPS = 2**14
_FAR_SHARE = 0.25


def anneal(ranks: Array, offsets: Array, squared: bool, rng: np.random.Generator) -> list[Array]:
    """The feature at each pixel after each stage, given ranks of one byte in a random order."""
    p, width = len(ranks), len(offsets)
    board = _Board(ranks, offsets, _steps(-(-p // width), width, rng), squared)
    orders = [rng.permutation(p) for _ in range(_STAGES[0].layouts)]
    reached = []
    for stage in _STAGES:
        if stage.layouts < len(orders):
            costs = run(board.cost, orders, _JUDGES * stage.landmarks, local=True)
            orders = [orders[i] for i in np.argsort(costs, kind="stable")[: stage.layouts]]
        starts = list(zip(orders, rng.spawn(len(orders)), strict=True))
        orders = run(board.improved, starts, stage, local=True, label="IGTD")
        reached.append(orders[0].copy())
    return reached


def _steps(height: int, width: int, rng: np.random.Generator) -> Array:
    """Offsets to try swaps at: as many at every scale, and some to anywhere."""
    reach = np.array([height, width])
    radius = np.exp(rng.uniform(0, np.log(reach.max()), (_STEPS, 1)))
    radius[: int(_FAR_SHARE * _STEPS)] = np.inf
    steps = np.rint(rng.uniform(-1, 1, (_STEPS, 2)) * np.minimum(radius, 0.7 * reach))
    return rng.permutation(steps[steps.any(axis=1)]).astype(np.int32)


@dataclass(frozen=True)
class _Board:
    ranks: Array
    offsets: Array
    steps: Array
    squared: bool

    def rows(self, order: Array, first: int, count: int) -> tuple[Array, Array]:
        """The ranks of the features, and of the pixels, to `count` landmarks from `first` on."""
        shape = len(order), -(-count // landmarks.RUN) * landmarks.RUN
        features, pixels = np.zeros(shape, np.uint8), np.empty(shape, np.uint8)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        before_end = min(count, len(order) - first)  # the landmarks wrap round
        features[:, :before_end] = self.ranks[:, first : first + before_end]
        features[:, before_end:count] = self.ranks[:, : count - before_end]
        fixed = places.take(np.arange(first, first + count), mode="wrap")
        landmarks.pixel_rows(self.offsets, fixed, pixels)
        return features, pixels

    def cost(self, judges: int, order: Array) -> int:
        """A measure to compare layouts by."""
        rows = self.rows(order, 0, min(judges, len(order)))
        return landmarks.total_cost(*rows, order, self.squared)

    def improved(self, stage: _Stage, start: tuple[Array, np.random.Generator]) -> Array:
        """The feature at each pixel after a stage."""
        (order, rng), p, width = start, len(self.ranks), len(self.offsets)
        for first in rng.integers(p, size=stage.rounds):
            rows = self.rows(order, first, min(stage.landmarks, p))
            starts = rng.integers(len(self.steps) - stage.tries, size=p)
            landmarks.try_swaps(*rows, order, width, self.steps, starts, stage.tries, self.squared)
        return order
