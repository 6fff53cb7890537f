"""How well clusters fit their distances."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from daskcorr.cluster import scatter
from daskcorr.cluster.partitions import UNASSIGNED, narrowed
from daskcorr.data.labels import in_order
from daskcorr.errors import InputError, seed
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.runtime import tiling
from daskcorr.types import Array


def silhouette(
    distances: Distances,
    labels: Any,
    *,
    sample_size: int | None = None,
    random_state: int | None = 0,
) -> xr.DataArray:
    """Each profile's silhouette width, (b - a) / max(a, b), from one sweep.

    `a` is its mean distance to the rest of its cluster, and `b` to the nearest other cluster.
    A cluster of one has width 0. A profile labelled -1, or not at all, has NaN and counts for no
    other.

    Args:
        distances: From `dc.distances`.
        labels: A result, or one label for each profile. Those with names are matched by name.
        sample_size: How many profiles get a width, which is still exact; the others get NaN. By
            default all do, or a random 10,000 of more than 100,000.
        random_state: Seeds that sample.

    Returns:
        The widths. `attrs` has `n_scored` and the mean's `standard_error`.

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [9], [10]], metric="euclidean")
        >>> dc.silhouette(line, ["a", "a", "b", "b"]).values.round(2)
        array([0.89, 0.88, 0.88, 0.89])
    """
    require_distances(distances, "silhouette")
    given = in_order(labels.labels if isinstance(labels, xr.Dataset) else labels, distances.names)
    groups = _numbered(given)
    if groups.max() < 1:
        raise InputError("a silhouette needs at least two clusters")
    points = np.flatnonzero(groups >= 0)
    found = scatter.scores(
        distances.source, points, [groups[points]], sample_size, seed(random_state)
    )
    widths = np.full(len(groups), np.nan)
    widths[points[found.scored]] = found.widths[0]
    error = float(scatter.standard_error(found.widths[0], len(points)))
    attrs = distances.describe(n_scored=len(found.scored), standard_error=error)
    return xr.DataArray(widths, [(distances.axis, distances.names)], name="silhouette", attrs=attrs)


def _numbered(labels: Array) -> Array:
    """Labels of any kind as numbers from 0, with -1 for those that are -1 or missing."""
    codes, kinds = pd.factorize(labels, size_hint=1)
    counts = np.asarray(pd.Index(kinds) != UNASSIGNED)
    return narrowed(np.r_[np.where(counts, np.cumsum(counts) - 1, UNASSIGNED), UNASSIGNED])[codes]


def contingency(rows: Array, cols: Array) -> sparse.csr_matrix:
    """How often each two codes from 0 go together, as a sparse matrix. -1 is left out."""
    shape = max(int(rows.max()), 0) + 1, max(int(cols.max()), 0) + 1
    counts = sparse.csr_matrix(shape, dtype=np.int64)
    for span in tiling.spans(len(rows), 2**18):
        both = (rows[span] >= 0) & (cols[span] >= 0)
        ones = np.ones(np.count_nonzero(both), np.int64)
        counts += sparse.csr_matrix((ones, (rows[span][both], cols[span][both])), shape)
    return counts


def adjusted_rand(labels: Array, known: Any) -> float:
    """The adjusted Rand index of Hubert and Arabie, over the profiles that have both labels."""
    counts = contingency(labels, pd.factorize(known, size_hint=1)[0])

    def pairs(sizes: Array) -> float:
        sizes = np.asarray(sizes, np.float64)
        return float((sizes * (sizes - 1) / 2).sum())

    shared, ours, theirs = pairs(counts.data), pairs(counts.sum(1)), pairs(counts.sum(0))
    expected = ours * theirs / max(pairs(counts.sum()), 1)
    best = (ours + theirs) / 2
    return 1.0 if best == expected else (shared - expected) / (best - expected)
