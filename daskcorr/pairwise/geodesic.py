"""Shortest paths in the graph of nearest neighbours."""

import math

import numpy as np

from daskcorr.kernels import graphs, squares
from daskcorr.metrics import Metric, magnitudes
from daskcorr.pairwise.neighbors import nearest, spanning_trees
from daskcorr.pairwise.sources.base import Selection, Source, count, positions
from daskcorr.runtime import memory, task_context
from daskcorr.types import Array

PAIR_SECONDS = 1.5e-7


class Geodesic(Source):
    """One run of Dijkstra's algorithm gives a whole column, so tiles are tall."""

    by_passes = True
    pair_seconds = PAIR_SECONDS

    def __init__(self, direct: Source, metric: Metric, dtype: Array) -> None:
        super().__init__(direct.facts, dtype)
        ends, lengths = _edges(direct, min(metric.options["n_neighbors"], self.n - 1))
        self.metric = metric
        longest = float(lengths.max(initial=0)) * self.n
        self.may_overflow = longest > float(np.finfo(dtype).max)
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
        height = memory.allowance(unit * column, 0.5) // (2 * self.dtype.itemsize * unit)
        return (
            (self.n, width)
            if width
            else (max(height // unit, 1) * unit if height < self.n else self.n, unit)
        )

    def tile(self, rows: Selection, cols: Selection) -> Array:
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
