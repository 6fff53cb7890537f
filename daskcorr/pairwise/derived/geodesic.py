"""Shortest paths in the graph of nearest neighbours."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskcorr.kernels import graphs, squares
from daskcorr.metrics import Metric, magnitudes
from daskcorr.pairwise.derived import Derived
from daskcorr.pairwise.neighbors import nearest, spanning_trees
from daskcorr.pairwise.sources.base import Source, count, positions
from daskcorr.runtime import memory, task_context
from daskcorr.types import Array, Index


class Geodesic(Source):
    """One run of Dijkstra's algorithm gives a whole column, so tiles are tall."""

    by_passes = True
    pair_seconds = 1.5e-7

    def __init__(self, direct: Source, metric: Metric) -> None:
        super().__init__(direct.facts, direct.dtype)
        ends, lengths = _edges(direct, min(metric.options["n_neighbors"], self.n - 1))
        self.metric = metric
        longest = float(lengths.max(initial=0)) * self.n
        self.may_overflow = longest > float(np.finfo(self.dtype).max)
        # With lengths on a grid, every sum is exact, and a path has one length from either end.
        grid = 2.0 ** (math.frexp(longest)[1] - 52)
        lengths = np.round(lengths.astype(np.float64) / grid) * grid
        starts, ends = ends.T.ravel(), ends.T[::-1].ravel()
        _, first = np.unique(starts * self.n + ends, return_index=True)
        offsets = np.searchsorted(starts[first], np.arange(self.n + 1))
        self.graph = np.tile(lengths, 2)[first], ends[first].astype(np.int32), offsets

    def pass_shape(self, unit: int) -> tuple[int, int]:
        column = self.n * 2 * self.dtype.itemsize
        wanted = min(math.ceil(self.n / (8 * task_context.slots())), 1024)
        width = memory.allowance(wanted * column, 0.5) // column // unit * unit
        if width:
            return self.n, width
        height = memory.allowance(unit * column, 0.5) // (2 * self.dtype.itemsize * unit)
        return max(height // unit, 1) * unit if height < self.n else self.n, unit

    def tile(self, rows: Index, cols: Index) -> Array:
        if count(rows) > count(cols):
            return squares.transposed(self.tile(cols, rows))
        tile = np.empty((count(rows), count(cols)), self.dtype)
        graphs.shortest_paths(self.graph, positions(rows), positions(cols), tile)
        return magnitudes.checked(self.metric, tile, self.dtype) if self.may_overflow else tile


def _edges(direct: Source, k: int) -> tuple[Array, Array]:
    """Each point to its k nearest, and the shortest links that join what that leaves apart."""
    if k == 0:
        return np.empty((0, 2), np.intp), np.empty(0)
    who, lengths = nearest.nearest(direct, k)
    ends = np.column_stack([np.repeat(np.arange(direct.n), k), who.ravel()])
    edges = [(ends, lengths.ravel()), *spanning_trees.spanning_edges(direct, ends)]
    return np.concatenate([more for more, _ in edges]), np.concatenate([more for _, more in edges])


def _through_neighbours(direct: Source, paths: Array, options: Mapping[str, Any]) -> Array:
    """A new sample's path runs through one of its nearest training samples."""
    who, lengths = nearest.nearest(direct, min(options["n_neighbors"], direct.n))
    return (lengths[..., None] + paths[who]).min(axis=1)


RECORD = Derived(Geodesic, Geodesic.pair_seconds, _through_neighbours)
