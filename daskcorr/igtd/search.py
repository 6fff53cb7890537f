"""Searches for a layout of low error: the published one of Zhu et al. 2021, and a faster one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from daskcorr.igtd import annealing
from daskcorr.kernels import landmarks, layout, squares, triangles
from daskcorr.runtime.progress import progress
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

METHODS = ("fast", "published")
ERRORS = ("abs", "squared")
_PATIENCE = 300
_LEAST_GAIN = 1e-5
# Up to this many features, exact swaps are cheap enough to finish the fast search with.
_POLISHED = 256
# Past this many, partners are screened on ranks of one byte, and the best few are scored in full.
SCREENED_FROM = 256
_SHORTLIST = 32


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

    def _rounded(self, order: Array) -> tuple[Array, Array]:
        """The ranks in one byte each, padded: of the features in `order`, and of the offsets."""
        scale, square = 255 / (self.p * (self.p - 1)), np.empty((self.p, self.p), np.uint8)
        triangles.unfold(self.ranks, scale, square)
        square = squares.gather(square, order, order)
        offsets = np.minimum(self.offsets * scale + 0.5, 255).astype(np.uint8)
        spare_columns, spare_row = ((0, 0), (0, -self.p % landmarks.RUN)), ((0, 1), (0, 0))
        return np.pad(square, spare_columns), np.pad(offsets, spare_row)

    def fast(self, max_steps: int, rng: Generator) -> Layout:
        """Anneal on landmarks. It never ends above the features' own order."""
        reached = [np.arange(self.p)]
        if self.p > 2:
            # In a random order, any run of features is a random set of landmarks.
            shuffled = rng.permutation(self.p)
            square, offsets = self._rounded(shuffled)
            stages = annealing.anneal(square, offsets[:-1], self.squared, rng)
            reached += [np.argsort(shuffled[order]) for order in stages]
        if self.p <= _POLISHED:
            reached.append(self.published(max_steps, rng, np.argsort(reached[-1])).pixels)
        errors = np.array(run(self.error, reached, local=True))
        best = len(errors) - 1 - int(errors[::-1].argmin())
        return Layout(reached[best], np.minimum.accumulate(errors))

    def published(self, max_steps: int, rng: Generator, start: Array | None = None) -> Layout:
        """Give the pixel left alone longest its best swap, until that stops paying.

        `start` holds the feature at each pixel; the published start is their own order.
        """
        p, offsets, squared = self.p, self.offsets, self.squared
        order = np.arange(p) if start is None else start.copy()
        rough = self._rounded(order) if p > SCREENED_FROM else None
        ranks = np.empty((p, p), np.int32)
        triangles.unfold(self.ranks, 1.0, ranks)
        if start is not None:
            ranks = squares.gather(ranks, start, start)
        visited, shares = np.zeros(p, np.int64), layout.row_errors(ranks, offsets, squared)
        history, partners = [shares.sum()], np.argsort(np.arange(p) % len(offsets), kind="stable")
        with progress("IGTD", None) as count:
            for step in range(1, max_steps + 1 if p > 1 else 0):
                waiting = np.flatnonzero(visited == visited.min())
                i = waiting[rng.integers(len(waiting))]
                if rough:
                    changes = landmarks.rough_changes(*rough, i, squared)
                    partners = np.argpartition(changes, _SHORTLIST)[:_SHORTLIST]
                j = layout.best_partner(ranks, offsets, shares, i, partners, squared)
                visited[i] = step
                if layout.gain(ranks, offsets, shares, i, j, squared) >= 0:
                    layout.swap(ranks, offsets, shares, order, i, j, squared)
                    visited[j] = step
                    if rough:
                        landmarks.swap(rough[0], i, j)
                history.append(shares.sum())
                count()
                if step >= _PATIENCE and history[-1] >= (1 - _LEAST_GAIN) * history[-1 - _PATIENCE]:
                    break
        # Every pair was counted twice, in doubled ranks, of which a weighted mean was rounded.
        errors, pixels = np.array(history) / (8 if squared else 4), np.argsort(order)
        errors[-1] = self.error(pixels)
        return Layout(pixels, errors)
