"""Spanning trees, by sweeps for each profile's nearest outside its own component."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from daskcorr.kernels import graphs
from daskcorr.kernels import nearest as kernels
from daskcorr.pairwise.neighbors.nearest import nearest
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import memory
from daskcorr.types import Array, Index

_OUTSIDERS = 16


class _Apart(Source):
    """A source in which the members of a group are infinitely far from each other."""

    def __init__(self, whole: Source, groups: Array) -> None:
        super().__init__(replace(whole.facts, is_metric=False), whole.dtype)
        self.whole, self.groups = whole, groups.astype(np.int32)
        self.like(whole)

    def pass_shape(self, unit: int) -> tuple[int, int]:
        return self.whole.pass_shape(unit)

    def tile(self, rows: Index, cols: Index) -> Array:
        tile = self.whole.tile(rows, cols)
        kernels.hide_within(tile, self.groups[rows], self.groups[cols])
        return tile

    def tensor(self, rows: Index, cols: Index) -> Any:
        from daskcorr.kernels.tensors import folds

        return folds.hide_within(
            self.whole.tensor(rows, cols), self.groups[rows], self.groups[cols]
        )


def spanning_edges(source: Source, ends: Array) -> Iterator[tuple[Array, Array]]:
    """The ends and lengths, sweep by sweep, of the shortest edges that join what `ends` do not."""
    links = sparse.coo_matrix((np.ones(len(ends), bool), ends.T), (source.n,) * 2)
    components = sparse.csgraph.connected_components(links, directed=False)[1]
    groups = np.unique(components, return_index=True)[1][components]
    each = 24 * source.n
    k = min(max(memory.allowance(each * _OUTSIDERS) // each, 1), source.n - 1)
    while (groups != groups[0]).any():
        apart = _Apart(source, groups) if (groups != np.arange(source.n)).any() else source
        who, values = nearest(apart, k, "single linkage")
        yield graphs.join_components(groups, values, who)
