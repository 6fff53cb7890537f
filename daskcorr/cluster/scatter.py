"""Silhouette widths and sums of squares of several partitions, all from one sweep."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.cluster.partitions import narrowed
from daskcorr.errors import whole_number
from daskcorr.kernels import groups as kernels
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.sources.base import Source, Subset
from daskcorr.runtime import tiling
from daskcorr.types import Array

EXACT_UP_TO = 100_000
SAMPLE = 10_000
_MOST_CELLS = 256


class Scores(NamedTuple):
    """For the profiles `scored`, a row for each partition.

    `within` is a profile's mean squared distance to its own cluster, and `overall` to everyone.
    """

    scored: Array
    widths: Array
    within: Array
    overall: Array


def _refinements(partitions: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """Sets of cells that several partitions all keep whole, and which set each partition has.

    Distances are summed once, by cell.
    """
    found, numbers = [partitions[0]], [0]
    for labels in partitions[1:]:
        k = int(labels.max()) + 1
        keys = found[-1] * np.int64(k)
        keys += labels
        kinds = np.sort(pd.unique(keys))
        if len(kinds) <= max(_MOST_CELLS, k):
            found[-1] = narrowed(kinds.searchsorted(keys))
        else:
            found.append(labels)
        numbers.append(len(found) - 1)
    return found, numbers


class _Sums(sweeps.Reducer):
    """The state has, for each power, a row for each cell of each refinement."""

    def __init__(
        self,
        partitions: Sequence[Array],
        refinements: list[Array],
        numbers: list[int],
        order: Array,
        scored: Array,
        *,
        squares: bool,
    ) -> None:
        self.powers = (kernels.SUM, kernels.SUM_OF_SQUARES)[: 1 + squares]
        self.own = [labels[scored] for labels in partitions]
        self.sizes = [np.bincount(labels) for labels in partitions]
        self.tops = np.cumsum([0, *(int(cells.max()) + 1 for cells in refinements)])
        self.cells = [cells[order] for cells in refinements]
        self.height, self.sums_of_clusters = self.tops[-1], []
        for labels, sizes, number in zip(partitions, self.sizes, numbers, strict=True):
            cells = np.flatnonzero(np.bincount(refinements[number]))
            owners = np.zeros(cells[-1] + 1, labels.dtype)
            owners[refinements[number]] = labels
            entries = np.ones(len(cells)), (owners[cells], self.tops[number] + cells)
            self.sums_of_clusters.append(sparse.csr_matrix(entries, (len(sizes), self.height)))

    def _rows_of(self, band: slice) -> list[Array]:
        """For each refinement, the row of the state that each of these profiles is added to."""
        return [cells[band] + top for cells, top in zip(self.cells, self.tops, strict=False)]

    def column_bytes(self) -> int:
        return int(16 * self.height * len(self.powers))

    def start(self, cols: slice) -> Array:
        return np.zeros((len(self.powers), self.height, tiling.size(cols)))

    def fold(self, state: Array, tile: sweeps.Tile) -> None:
        ones = np.ones(len(tile.lines))
        for rows in self._rows_of(tile.band):
            for how, sums in zip(self.powers, state, strict=True):
                kernels.reduce_rows(how, sums, tile.matrix, tile.lines, tile.left, rows, ones)

    def fold_tensor(self, state: Any, band: slice, tile: Any) -> None:
        from daskcorr.kernels.tensors import folds

        for rows in self._rows_of(band):
            for how, sums in zip(self.powers, state, strict=True):
                folds.reduce_rows(how, sums, tile, rows, np.ones(len(tile)))

    def finish(self, state: Array, cols: slice) -> Array:
        found, each = np.zeros((3, len(self.own), state.shape[2])), np.arange(state.shape[2])
        for number, adder in enumerate(self.sums_of_clusters):
            sizes = self.sizes[number]
            own, sums = self.own[number][cols], adder @ state[0]
            inside = sums[own, each] / np.maximum(sizes[own] - 1, 1)
            sums /= sizes[:, None]
            sums[own, each] = np.inf
            outside = sums.min(axis=0)
            larger = np.maximum(inside, outside)
            counts = (sizes[own] > 1) & (larger > 0)
            np.divide(outside - inside, larger, out=found[0, number], where=counts)
            if len(state) > 1:
                squares = adder @ state[1]
                found[1, number] = squares[own, each] / sizes[own]
                found[2, number] = squares.sum(axis=0) / sizes.sum()
        return found


def scores(
    source: Source,
    points: Array,
    partitions: Sequence[Array],
    sample_size: int | None,
    seed: int,
    *,
    squares: bool = False,
) -> Scores:
    """Score `partitions` of `points`: all of them, or a random sample against all of them.

    Without a `sample_size`, all are scored up to `EXACT_UP_TO`, and `SAMPLE` of them beyond.
    """
    n = len(points)
    usual = n if n <= EXACT_UP_TO else SAMPLE
    size = usual if sample_size is None else min(n, whole_number("sample_size", sample_size))
    scored = (
        np.sort(np.random.default_rng(seed).choice(n, size, replace=False))
        if size < n
        else np.arange(n)
    )
    if size < source.n:
        source = Subset(source, slice(0, source.n), points[scored])
    refinements, numbers = _refinements(partitions)
    order = _by_cell(refinements[0])
    reducer = _Sums(partitions, refinements, numbers, order, scored, squares=squares)
    order = order if n == source.n_rows else points[order]
    return Scores(scored, *sweeps.sweep(source, reducer, order, label="silhouette"))


def _by_cell(cells: Array) -> Array:
    """The order that brings each cell's members together within each band of a sweep."""
    order = np.empty(len(cells), np.intp)
    for span in tiling.spans(len(cells), 64 * sweeps.BAND):
        bands = np.arange(tiling.size(span)) // sweeps.BAND
        order[span] = span.start + np.lexsort((cells[span], bands))
    return order


def standard_error(widths: Array, n: int) -> Array:
    """That of the mean over the last axis, as a sample from n. It is 0 if all n are there."""
    size = widths.shape[-1]
    return widths.std(axis=-1) * np.sqrt((1 - size / n) / max(size - 1, 1))
