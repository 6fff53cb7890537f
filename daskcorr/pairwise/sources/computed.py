"""Tiles computed on demand from prepared profiles."""

import copy

import numpy as np

from daskcorr.data.scratch_rows import DiskRows
from daskcorr.metrics import Metric, magnitudes
from daskcorr.pairwise.routes import COPIES_IN_A_TILE, Route
from daskcorr.pairwise.sources.base import Facts, Source, View, count, part, zero_diagonal
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array, DType, Index

_LARGEST_GATHER = 2**26


class Computed(Source):
    """A metric and the profiles that it has prepared, as an array or as `DiskRows`."""

    is_computed = True

    def __init__(
        self, metric: Metric, profiles: Array | DiskRows, route: Route, facts: Facts, dtype: DType
    ) -> None:
        super().__init__(facts, dtype)
        self.metric, self.profiles, self.pair_seconds = metric, profiles, route.pair_seconds
        self.scatters_well = isinstance(profiles, np.ndarray)
        self.resident_bytes = profiles.nbytes if isinstance(profiles, np.ndarray) else 0
        each = COPIES_IN_A_TILE * route.row_bytes * (3 if metric.allows_missing else 1)
        wanted = min(route.n * each, max(1024 * each, _LARGEST_GATHER))
        # The most profiles that a task holds at once, on each side of a tile.
        self.most = max(1, memory.allowance(wanted) // each)
        self.tile_shape = min(self.most, self.tile_shape[0]), min(self.most, self.tile_shape[1])

    def tile(self, rows: Index, cols: Index) -> Array:
        if max(count(rows), count(cols)) <= self.most:
            return self.between(self.rows(rows), self.rows(cols), rows, cols)
        tile = np.empty((count(rows), count(cols)), self.dtype)
        for down in tiling.spans(count(rows), self.most):
            for across in tiling.spans(count(cols), self.most):
                tile[down, across] = self.tile(part(rows, down), part(cols, across))
        return tile

    def rows(self, chosen: Index) -> Array:
        """Some prepared profiles."""
        if isinstance(self.profiles, np.ndarray) and not isinstance(chosen, slice):
            return self.profiles.take(chosen, axis=0)  # faster than indexing, and frees the GIL
        return self.profiles[chosen]

    def between(self, a: Array, b: Array, rows: Index, cols: Index) -> Array:
        """The tile of the profiles `a` and `b`, which are those at `rows` and `cols`."""
        is_trusted = self.metric.is_trusted
        dtype = self.dtype if is_trusted or not self.metric.has_units else None
        tile = np.ascontiguousarray(self.metric.between(a, b), dtype)
        zero_diagonal(tile, rows, cols)
        return tile if is_trusted else magnitudes.checked(self.metric, tile, self.dtype)

    def view(self, rows: Index, cols: Index) -> View:
        return _Gathered(self, rows, cols)

    def _has_room_for(self, rows: int) -> bool:
        return memory.fits(4 * rows * self.profiles.shape[1] * self.profiles.dtype.itemsize)

    def holding(self, chosen: Array) -> Source:
        if not isinstance(self.profiles, DiskRows) or not self._has_room_for(len(chosen)):
            return self
        twin = copy.copy(self)
        if len(chosen) < self.n:
            twin.profiles = self.profiles.holding(chosen)
        else:
            twin.profiles, twin.scatters_well = self.profiles[slice(0, self.n)], True
            twin.resident_bytes = twin.profiles.nbytes
        return twin

    def compact(self, chosen: Array) -> Source:
        if not self._has_room_for(len(chosen)):
            return self.take(chosen)
        sample = copy.copy(self)
        Source.__init__(sample, self.take(chosen).facts, self.dtype)
        sample.profiles, sample.scatters_well = self.profiles[chosen], True
        return sample


class _Gathered(View):
    """A view that fetches a side's profiles once if they are few, however many tiles it gives."""

    source: Computed

    def __init__(self, source: Computed, rows: Index, cols: Index) -> None:
        super().__init__(source, rows, cols)
        self.held = [
            source.rows(side) if count(side) <= source.most else None for side in (rows, cols)
        ]

    def tile(self, down: Index, across: Index) -> Array:
        if max(count(down), count(across)) > self.source.most:
            return super().tile(down, across)
        at = part(self.rows, down), part(self.cols, across)
        a, b = (
            self.source.rows(chosen) if held is None else held[within]
            for held, chosen, within in zip(self.held, at, (down, across), strict=True)
        )
        return self.source.between(a, b, *at)
