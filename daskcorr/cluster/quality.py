"""How well clusters fit their distances."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.errors import InputError
from daskcorr.io.labels import in_order
from daskcorr.kernels.groups import add_by_group
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.runtime import tiling
from daskcorr.types import Array


def silhouette(distances: Distances, labels: Any) -> xr.DataArray:
    """Each profile's silhouette width, (b - a) / max(a, b), from one sweep.

    `a` is its mean distance to the rest of its cluster, and `b` to the nearest other cluster.
    A cluster of one has width 0. A profile labelled -1, or not at all, has NaN and counts for no
    other. Labels that carry the profiles' names are matched by name.
    """
    require_distances(distances, "silhouette")
    given = in_order(labels.labels if isinstance(labels, xr.Dataset) else labels, distances.names)
    groups, kinds = pd.factorize(pd.Series(given).mask(lambda label: label == UNASSIGNED))
    if len(kinds) < 2:
        raise InputError("a silhouette needs at least two clusters")
    rows = np.flatnonzero(groups >= 0)
    rows = rows[np.lexsort((groups[rows], np.arange(len(rows)) // sweeps.BAND))]
    reducer = _Widths(groups, groups[rows], np.bincount(groups[rows]))
    return xr.DataArray(
        sweeps.sweep(distances.source, reducer, rows, label="silhouette"),
        coords=[(distances.axis, distances.names)],
        name="silhouette",
        attrs=distances.describe(),
    )


@dataclass
class _Widths(sweeps.Reducer):
    groups: Array
    row_groups: Array
    sizes: Array

    def start(self, cols: slice) -> Array:
        return np.zeros((len(self.sizes), tiling.size(cols)))

    def fold(self, state: Array, tile: sweeps.Tile) -> None:
        add_by_group(state, tile.matrix, tile.lines, tile.left, self.row_groups[tile.band])

    def finish(self, state: Array, cols: slice) -> Array:
        own, each = self.groups[cols], np.arange(state.shape[1])
        within = state[own, each] / np.maximum(self.sizes[own] - 1, 1)
        state /= self.sizes[:, None]
        state[own, each] = np.inf
        between = state.min(axis=0)
        larger = np.maximum(within, between)
        counts = (self.sizes[own] > 1) & (larger > 0)
        widths = np.divide(between - within, larger, out=np.zeros(len(own)), where=counts)
        return np.where(own < 0, np.nan, widths)


def adjusted_rand(labels: Array, known: pd.Series) -> float:
    """The adjusted Rand index of Hubert and Arabie, over the profiles that have both labels."""
    codes = pd.factorize(known)[0]
    both = (labels != UNASSIGNED) & (codes >= 0)
    labels, codes = labels[both], codes[both]

    def pairs(groups: Array) -> float:
        sizes = np.unique(groups, return_counts=True)[1].astype(np.float64)
        return float((sizes * (sizes - 1) / 2).sum())

    shared, ours, theirs = pairs(labels * len(known) + codes), pairs(labels), pairs(codes)
    expected = ours * theirs / max(len(labels) * (len(labels) - 1) / 2, 1)
    best = (ours + theirs) / 2
    return 1.0 if best == expected else (shared - expected) / (best - expected)
