"""The distances between groups of profiles, as a source of their own."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskcorr.kernels import groups as kernels
from daskcorr.kernels import squares
from daskcorr.pairwise.sources.base import (
    Source,
    View,
    count,
    part,
    positions,
    zero_diagonal,
)
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Index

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
        weights: Array | None = None,
        scatter: Array | None = None,
    ) -> None:
        self.members: Index = np.argsort(groups, kind="stable")[np.count_nonzero(groups < 0) :]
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
        summed = kernels.SUM if scatter is None else kernels.SUM_OF_SQUARES
        # How members' distances are reduced along one side, and those results along the other.
        self.how, self.again = (kernels.GREATEST,) * 2 if greatest else (summed, kernels.SUM)
        self.like(whole)
        self.pair_seconds *= 1.5 * (len(self.members) / self.n) ** 2
        self.tile_shape = (whole.tile_shape[0] // 2 if self.device else 384,) * 2
        # A source that delivers whole rows is asked for all columns at once.
        self.height, self.width = whole.pass_shape(1)[::-1] if whole.by_passes else whole.tile_shape

    def pass_shape(self, unit: int) -> tuple[int, int]:
        each = 24 * len(self.weights)
        return self.n, max(memory.allowance(min(256 * each, 2**26), 0.25) // each, 1)

    def arrange(self) -> None:
        """Put each group's profiles side by side, which pays before a whole sweep."""
        if self.is_computed:
            self.whole = self.whole.compact(positions(self.members))
            self.members = slice(0, self.whole.n)

    def _members(self, chosen: Index) -> tuple[Index, Array, Array]:
        """The profiles of the `chosen` groups, the place of each one's group, and their weights."""
        sizes, starts = self.sizes[chosen], self.starts[chosen]
        places = np.repeat(np.arange(len(sizes)), sizes)
        at: Index = slice(starts[0], starts[0] + len(places))
        if not isinstance(chosen, slice):
            at = np.arange(len(places)) + (starts - np.cumsum(sizes) + sizes)[places]
        return part(self.members, at), places, self.weights[at]

    def tile(self, rows: Index, cols: Index) -> Array:
        if self.device:
            return np.ascontiguousarray(self.tensor(rows, cols).cpu().numpy())
        if count(rows) >= count(cols):
            return self._crosswise(cols, rows)
        return squares.transposed(self._crosswise(rows, cols))

    def _crosswise(self, rows: Index, cols: Index) -> Array:
        """The tile of `cols` by `rows`. It is quickest when the `rows` are the fewer."""
        down, across = positions(rows), positions(cols)
        p, row_of, row_weights = self._members(rows)
        q, col_of, col_weights = self._members(cols)
        view = self.whole.view(p, q) if self.is_computed else View(self.whole, p, q)
        out = np.zeros((len(across), len(down)))
        # With few rows, wider tiles spread the cost of each call.
        wider = min(max(self.height // len(row_of), 1), 16) if self.is_computed else 1
        for some in tiling.spans(len(col_of), self.width * wider):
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
            kernels.reduce_rows(self.again, out, partial, lines, 0, col_of[some], col_weights[some])
        tile = self._closed(out, across[:, None], down)
        zero_diagonal(tile, cols, rows)
        return tile

    def tensor(self, rows: Index, cols: Index) -> Any:
        from daskcorr.kernels.tensors import devices, folds

        (p, row_of, row_weights), (q, col_of, col_weights) = map(self._members, (rows, cols))
        down, across, out = positions(rows), positions(cols), None
        for some in tiling.spans(len(col_of), self.width):
            partial = None
            for band in tiling.spans(len(row_of), self.height):
                values = self.whole.tensor(part(p, band), part(q, some))
                if partial is None:
                    partial = folds.zeros((len(down), tiling.size(some)), values)
                folds.reduce_rows(self.how, partial, values, row_of[band], row_weights[band])
            assert partial is not None
            out = folds.zeros((len(across), len(down)), partial) if out is None else out
            folds.reduce_rows(self.again, out, partial.T, col_of[some], col_weights[some])
        assert out is not None
        means = self._of_means(out.T, down[:, None], across, lambda x: devices.beside(out, x))
        return folds.zero_where_same(means.to(values.dtype).contiguous(), down, across)

    def _of_means(self, means: Any, first: Array, second: Array, like: Any = np.asarray) -> Any:
        """Ward's distances from mean squares, in an array or a tensor. Others stay as they are."""
        if self.spread is None:
            return means
        means -= like(self.spread[first]) + like(self.spread[second])
        means *= 2 / (1 / like(self.sizes[first] * 1.0) + 1 / like(self.sizes[second] * 1.0))
        return means.clip(0) ** 0.5

    def _closed(self, means: Array, first: Array, second: Array) -> Array:
        return self._of_means(means, first, second).astype(self.dtype, copy=False)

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
        p, _, row_weights = self._members(rows[is_first])
        q, entry_of, col_weights = self._members(cols)
        edges = np.r_[0, np.cumsum(self.sizes[rows[is_first]])]
        owner, means = (np.cumsum(is_first) - 1)[entry_of], np.zeros(len(rows))
        for lanes in tiling.spans(count(p), _LANES):
            groups = np.searchsorted(edges, [lanes.start, lanes.stop - 1], "right") - [1, 0]
            start, stop = np.searchsorted(owner, groups)
            for lines in tiling.spans(stop, 4096, start):
                values = self.whole.tile(part(q, lines), part(p, lanes))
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
