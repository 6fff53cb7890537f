"""Agglomerative clustering."""

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.errors import InputError, one_of
from daskcorr.kernels import chains, trees
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.sources import InMemory, Source
from daskcorr.runtime import memory
from daskcorr.types import Array

METHODS = {
    "single": chains.SINGLE,
    "complete": chains.COMPLETE,
    "average": chains.AVERAGE,
    "weighted": chains.WEIGHTED,
    "ward": chains.WARD,
}


def linkage(distances: Distances, *, method: str = "average") -> xr.Dataset:
    """Merge the two nearest clusters until one is left.

    Args:
        distances: From `dc.distances`. A matrix in memory is left unchanged.
        method: "single", "complete", "average", "weighted" or "ward". Ward needs distances that
            are Euclidean in some space.

    Returns:
        `linkage` in SciPy's format, and `leaves`, the position of each of its leaves, with their
        names in the coordinate `leaf`. Constant profiles are not leaves.

    >>> import daskcorr as dc
    >>> linkage(dc.distances([[0], [1], [10]], metric="euclidean")).linkage.values
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 9.5, 3. ]])
    """
    require_distances(distances, "linkage")
    check_method(distances, method)
    points, names = partitions.defined_profiles(distances), distances.names
    if len(points) < 2:
        raise InputError("a tree needs at least two profiles that can be compared")
    return xr.Dataset(
        {
            "linkage": (("merge", "field"), solve(distances.source, points, method)),
            "leaves": ("leaf", points),
        },
        coords={
            distances.axis: names,
            "leaf": names[points],
            "field": np.array(["left", "right", "height", "size"], object),
        },
        attrs=distances.describe(method=method),
    )


def check_method(distances: Distances, method: str) -> None:
    """Refuse a linkage that is unknown, or that these distances do not suit."""
    one_of("method", method, METHODS)
    if method == "ward" and not distances.is_euclidean:
        way_out = (
            "if they are, say so with dc.distances(..., is_euclidean=True)"
            if distances.metric == "precomputed"
            else "use average linkage, or euclidean, sqrt_signed_* or sqrt_sq_* on complete data"
        )
        raise InputError(
            f"Ward needs Euclidean distances, and {distances.metric} ones are not known to be; "
            + way_out
        )


def solve(source: Source, points: Array, method: str) -> Array:
    """The linkage matrix of the profiles of `source` at `points`."""
    n, way_out = len(points), "cluster fewer profiles, or use PAM"
    among = source if n == source.n else source.take(points)
    if isinstance(among, InMemory):
        shape = chains.pool_rows(n), n
        memory.require(shape[0] * n * among.dtype.itemsize, "the tree's working rows", way_out)
        matrix, pool = among.matrix, np.empty(shape, among.dtype)
    else:
        matrix = pool = sweeps.full_matrix(among, way_out)
    return _in_scipy_order(*chains.merge_all(METHODS[method], matrix, pool, np.ones(n)))


def _in_scipy_order(pairs: Array, heights: Array) -> Array:
    rows, n = trees.number_nodes(pairs, heights), len(pairs) + 1
    order = np.argsort(rows[:, 2], kind="stable")
    renumbered = np.arange(2 * n - 1)
    renumbered[n + order] = np.arange(n, 2 * n - 1)
    rows = rows[order]
    rows[:, :2] = np.sort(renumbered[rows[:, :2].astype(np.intp)], axis=1)
    return rows
