"""The search of Zhu et al. 2021 for a layout of low error."""

from typing import NamedTuple

import numpy as np

from daskcorr.kernels import layout
from daskcorr.runtime.progress import progress
from daskcorr.types import Array

ERRORS = ("abs", "squared")
_PATIENCE = 300
_LEAST_GAIN = 1e-5


class Layout(NamedTuple):
    """The feature at each pixel, and the error before the first step and after each."""

    order: Array
    errors: Array


def published(
    ranks: Array, offsets: Array, error: str, max_steps: int, rng: np.random.Generator
) -> Layout:
    """From the identity, give the pixel left alone longest its best swap, until that stops paying.

    `ranks` is rearranged in place.
    """
    squared, p = error == "squared", len(ranks)
    order, visited = np.arange(p), np.zeros(p, np.int64)
    shares = layout.row_errors(ranks, offsets, squared)
    history = [shares.sum()]
    with progress("IGTD", None) as count:
        for step in range(1, max_steps + 1 if p > 1 else 0):
            waiting = np.flatnonzero(visited == visited.min())
            i = waiting[rng.integers(len(waiting))]
            j = layout.best_partner(ranks, offsets, shares, i, squared)
            visited[i] = step
            if layout.gain(ranks, offsets, shares, i, j, squared) >= 0:
                layout.swap(ranks, offsets, shares, order, i, j, squared)
                visited[j] = step
            history.append(shares.sum())
            count()
            if step >= _PATIENCE and history[-1] >= (1 - _LEAST_GAIN) * history[-1 - _PATIENCE]:
                break
    # Every pair was counted twice, in doubled ranks.
    return Layout(order, np.array(history) / (8 if squared else 4))
