"""The distances between groups of profiles, as a source of their own."""

from dataclasses import replace

import numpy as np

from daskcorr.kernels import groups as kernels
from daskcorr.kernels import squares
from daskcorr.pairwise.sources import Selection, Source, View, part, positions, zero_diagonal
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_ENTRIES = 2**16
_LANES = 32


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
        self.members: Selection = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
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
        each = 24 * len(self.weights)
        return self.n, max(memory.allowance(min(256 * each, 2**26), 0.25) // each, 1)

    def arrange(self) -> None:
        """Put each group's profiles side by side, which pays before a whole sweep."""
        if self.is_computed:
            self.whole, self.members = self.whole.compact(self.members), slice(0, len(self.members))

    def _members(self, chosen: Selection) -> tuple[Selection, Array, Array]:
        """The profiles of the `chosen` groups, the place of each one's group, and their weights."""
        sizes, starts = self.sizes[chosen], self.starts[chosen]
        places = np.repeat(np.arange(len(sizes)), sizes)
        at: Selection = slice(starts[0], starts[0] + len(places))
        if not isinstance(chosen, slice):
            at = np.arange(len(places)) + (starts - np.cumsum(sizes) + sizes)[places]
        return part(self.members, at), places, self.weights[at]

    def tile(self, rows: Selection, cols: Selection) -> Array:
        down, across = positions(rows), positions(cols)
        if self.by_passes and len(down) > len(across):
            return squares.transposed(self.tile(cols, rows))
        (p, row_of, row_weights), (q, col_of, col_weights) = (
            self._members(rows),
            self._members(cols),
        )
        view = self.whole.view(p, q) if self.is_computed else View(self.whole, p, q)
        out = np.zeros((len(across), len(down)))
        again = kernels.GREATEST if self.how == kernels.GREATEST else kernels.SUM
        for some in tiling.spans(len(col_of), self.width):
            partial = np.zeros((len(down), tiling.size(some)))
            only = across[col_of[some.start]] if col_of[some.start] == col_of[some.stop - 1] else -1
            for band in tiling.spans(len(row_of), self.height):
                first, last = row_of[band.start], row_of[band.stop - 1]
                if first != last or down[first] != only:  # a group's distance from itself is 0
                    values = view.tile(band, some)
                    lines = np.arange(len(values))
                    kernels.reduce_rows(
                        self.how, partial, values, lines, 0, row_of[band], row_weights[band]
                    )
            lines, partial = np.arange(tiling.size(some)), squares.transposed(partial)
            kernels.reduce_rows(again, out, partial, lines, 0, col_of[some], col_weights[some])
        tile = squares.transposed(self._closed(out, across[:, None], down))
        zero_diagonal(tile, rows, cols)
        return tile

    def _closed(self, means: Array, first: Array, second: Array) -> Array:
        if self.spread is not None:
            means -= self.spread[first] + self.spread[second]
            means *= 2 / (1 / self.sizes[first] + 1 / self.sizes[second])
            np.sqrt(np.maximum(means, 0, out=means), out=means)
        return means.astype(self.dtype, copy=False)

    def entries(self, rows: Array, cols: Array) -> Array:
        """The distances of the pairs (rows[t], cols[t]) of different groups. `rows` is sorted."""
        seconds = 5e-8 * len(rows) * len(self.weights) / self.n
        spans = [
            s
            for task in tiling.task_spans(len(rows), seconds, local=True)
            for s in tiling.spans(task.stop, _ENTRIES, task.start)
        ]
        found = run(lambda span: self._entries(rows[span], cols[span]), spans, local=True)
        return np.concatenate([np.empty(0, self.dtype), *found])

    def _entries(self, rows: Array, cols: Array) -> Array:
        """A few row groups share each tile, which has a line for every member of their partners."""
        is_first = np.r_[True, rows[1:] != rows[:-1]]
        (p, _, row_weights), (q, entry_of, col_weights) = (
            self._members(rows[is_first]),
            self._members(cols),
        )
        edges = np.r_[0, np.cumsum(self.sizes[rows[is_first]])]
        owner, means = (np.cumsum(is_first) - 1)[entry_of], np.zeros(len(rows))
        for lanes in tiling.spans(len(p), _LANES):
            groups = np.searchsorted(edges, [lanes.start, lanes.stop - 1], "right") - [1, 0]
            start, stop = np.searchsorted(owner, groups)
            for lines in tiling.spans(stop, 4096, start):
                values = self.whole.tile(q[lines], p[lanes])
                own = edges, owner[lines], lanes.start
                kernels.reduce_entries(
                    self.how,
                    means,
                    values,
                    *own,
                    row_weights[lanes],
                    entry_of[lines],
                    col_weights[lines],
                )
        return self._closed(means, rows, cols)
