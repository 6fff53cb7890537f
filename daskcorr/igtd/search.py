"""Searches for a layout of low error: the published one of Zhu et al. 2021, and a faster one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskcorr.igtd import annealing
from daskcorr.kernels import layout, squares, triangles
from daskcorr.runtime.progress import progress
from daskcorr.types import Array

METHODS = ("fast", "published")
ERRORS = ("abs", "squared")
_PATIENCE = 300
_LEAST_GAIN = 1e-5
# Up to this many features, exact swaps are cheap enough to finish the fast search with.
_POLISHED = 256


class Layout(NamedTuple):
    """Each feature's pixel, and errors from that of the features in their own order to the last."""

    pixels: Array
    errors: Array


@dataclass(frozen=True)
class Problem:
    """The doubled ranks of p features, as a triangle, and of the pixels, by their offset."""

    p: int
    ranks: Array
    offsets: Array
    squared: bool

    def error(self, pixels: Array) -> float:
        """The exact error with each feature at its entry of `pixels`."""
        return layout.total_error(self.ranks, self.offsets, pixels, self.squared)

    def fast(self, max_steps: int, rng: np.random.Generator) -> Layout:
        """Anneal on landmarks. It never ends above the features' own order."""
        own = np.arange(self.p)
        found = (
            annealing.anneal(self.p, self.ranks, self.offsets, self.squared, rng)
            if self.p > 2
            else own
        )
        if self.p <= _POLISHED:
            found = self.published(max_steps, rng, np.argsort(found)).pixels
        first, last = self.error(own), self.error(found)
        return Layout(found if last < first else own, np.array([first, min(first, last)]))

    def published(self, max_steps: int, rng: np.random.Generator, start: Array = None) -> Layout:
        """Give the pixel left alone longest its best swap, until that stops paying.

        `start` holds the feature at each pixel; the published start is their own order.
        """
        p, offsets, squared = self.p, self.offsets, self.squared
        ranks, order = np.empty((p, p), np.int32), np.arange(p)
        triangles.unfold(self.ranks, 1.0, ranks)
        if start is not None:
            ranks, order = squares.gather(ranks, start, start), start.copy()
        visited, shares = np.zeros(p, np.int64), layout.row_errors(ranks, offsets, squared)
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
        # Every pair was counted twice, in doubled ranks, of which a weighted mean was rounded.
        errors, pixels = np.array(history) / (8 if squared else 4), np.argsort(order)
        errors[-1] = self.error(pixels)
        return Layout(pixels, errors)
