"""Agglomerative clustering."""

from pathlib import Path

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.cluster.trees import agglomeration
from daskcorr.cluster.trees.cuts import Origin
from daskcorr.errors import InputError, one_of
from daskcorr.kernels import merging
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime.locations import located
from daskcorr.types import Array, PathLike

METHODS = {
    "single": merging.SINGLE,
    "complete": merging.COMPLETE,
    "average": merging.AVERAGE,
    "weighted": merging.WEIGHTED,
    "ward": merging.WARD,
}


def linkage(
    distances: Distances, *, method: str = "average", checkpoint: PathLike | None = None
) -> xr.Dataset:
    """Merge the two nearest clusters until one is left.

    The tree is exact whether or not the matrix fits the memory budget.

    Args:
        distances: From `dc.distances`. A matrix in memory is left unchanged.
        method: "single", "complete", "average", "weighted" or "ward". Ward needs distances that
            are Euclidean in some space.
        checkpoint: A path where progress is kept. The same call resumes from it.

    Returns:
        `linkage` in SciPy's format, and `leaves`, the position of each of its leaves, with their
        names in the coordinate `leaf`. Constant profiles are not leaves.

    >>> import daskcorr as dc
    >>> linkage(dc.distances([[0], [1], [10]], metric="euclidean")).linkage.values
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 9.5, 3. ]])
    """
    require_distances(distances, "linkage")
    check_method(method, distances.metric, distances.is_euclidean)
    points, names = partitions.defined_profiles(distances), distances.names
    if len(points) < 2:
        raise InputError("a tree needs at least two profiles that can be compared")
    path = None if checkpoint is None else located(checkpoint)
    tree = xr.Dataset(
        {
            "linkage": (("merge", "field"), solve(distances.source, points, method, path)),
            "leaves": ("leaf", points),
        },
        coords={
            distances.axis: names,
            "leaf": names[points],
            "field": np.array(["left", "right", "height", "size"], object),
        },
        attrs=distances.describe(method=method),
    )
    tree.encoding["origin"] = Origin(distances)
    return tree


def check_method(method: str, metric: str, is_euclidean: bool) -> None:
    """Refuse a linkage that is unknown, or that the metric's distances do not suit."""
    one_of("method", method, METHODS)
    if method == "ward" and not is_euclidean:
        way_out = (
            "if they are, say so with dc.distances(..., is_euclidean=True)"
            if metric == "precomputed"
            else "use average linkage, or euclidean, sqrt_signed_* or sqrt_sq_* on complete data"
        )
        raise InputError(
            f"Ward needs Euclidean distances, and {metric} ones are not known to be; " + way_out
        )


def solve(source: Source, points: Array, method: str, checkpoint: Path | None = None) -> Array:
    """The linkage matrix of the profiles of `source` at `points`."""
    return agglomeration.tree(partitions.among(source, points), METHODS[method], checkpoint)
