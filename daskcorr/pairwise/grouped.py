"""The distances between groups of profiles, as a source of their own."""

from dataclasses import replace

import numpy as np

from daskcorr.kernels import groups as kernels
from daskcorr.kernels import squares
from daskcorr.pairwise.sources import Selection, Source, positions, zero_diagonal
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array


class Grouped(Source):
    """Entry (A, B) reduces the distances from A's members to B's: by default, to their mean.

    `groups` numbers each profile's group from 0, or is -1. `weights` add up to 1 in each group.
    With the groups' `scatter`, the entries are Ward's distances.
    """

    def __init__(
        self,
        whole: Source,
        groups: Array,
        *,
        greatest: bool = False,
        weights: Array = None,
        scatter: Array = None,
    ) -> None:
        self.members = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
        self.sizes = np.bincount(groups[self.members])
        self.starts = np.cumsum(self.sizes) - self.sizes
        is_metric = whole.facts.is_metric and scatter is None
        super().__init__(
            replace(whole.facts, undefined=np.zeros(len(self.sizes), bool), is_metric=is_metric),
            whole.dtype,
        )
        self.whole, self.spread = whole, None if scatter is None else scatter / self.sizes
        self.weights = (
            np.repeat(1 / self.sizes, self.sizes) if weights is None else weights[self.members]
        )
        self.how = (
            kernels.GREATEST
            if greatest
            else kernels.SUM
            if scatter is None
            else kernels.SUM_OF_SQUARES
        )
        self.like(whole)
        self.pair_seconds *= 1.5 * (len(self.members) / self.n) ** 2
        self.tile_shape = (384, 384)
        # A source that delivers whole rows is asked for all columns at once.
        self.height, self.width = whole.pass_shape(1)[::-1] if whole.by_passes else whole.tile_shape

    def pass_shape(self, unit: int) -> tuple[int, int]:
        each = 24 * len(self.members)
        return self.n, max(memory.allowance(256 * each, 0.25) // each, 1)

    def _members(self, chosen: Selection) -> tuple[Array, Array, Array]:
        """The profiles of the `chosen` groups, the place of each one's group, and their weights."""
        sizes = self.sizes[chosen]
        places = np.repeat(np.arange(len(sizes)), sizes)
        at = np.arange(len(places)) + (self.starts[chosen] - np.cumsum(sizes) + sizes)[places]
        return self.members[at], places, self.weights[at]

    def tile(self, rows: Selection, cols: Selection) -> Array:
        down, across = positions(rows), positions(cols)
        if self.by_passes and len(down) > len(across):
            return squares.transposed(self.tile(cols, rows))
        (p, row_of, row_weights), (q, col_of, col_weights) = (
            self._members(rows),
            self._members(cols),
        )
        view = self.whole.view(p, q) if self.is_computed else None
        out, again = (
            np.zeros((len(across), len(down))),
            kernels.GREATEST if self.how == kernels.GREATEST else kernels.SUM,
        )
        for some in tiling.spans(len(q), self.width):
            partial = np.zeros((len(down), tiling.size(some)))
            ends = across[col_of[[some.start, some.stop - 1]]]
            for band in tiling.spans(len(p), self.height):
                if (
                    ends[0] == ends[1] == down[row_of[band.start]] == down[row_of[band.stop - 1]]
                    and isinstance(rows, slice)
                    and isinstance(cols, slice)
                ):
                    continue  # all within one group, whose distance from itself is 0
                values = view.tile(band, some) if view else self.whole.tile(p[band], q[some])
                kernels.reduce_rows(
                    self.how,
                    partial,
                    values,
                    np.arange(len(values)),
                    0,
                    row_of[band],
                    row_weights[band],
                )
            lines = np.arange(tiling.size(some))
            kernels.reduce_rows(
                again, out, squares.transposed(partial), lines, 0, col_of[some], col_weights[some]
            )
        if self.spread is not None:
            out -= np.add.outer(self.spread[across], self.spread[down])
            out *= 2 / np.add.outer(1 / self.sizes[across], 1 / self.sizes[down])
            np.sqrt(np.maximum(out, 0, out=out), out=out)
        tile = squares.transposed(out.astype(self.dtype, copy=False))
        zero_diagonal(tile, rows, cols)
        return tile
