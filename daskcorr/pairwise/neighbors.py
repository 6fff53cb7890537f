"""`dc.neighbors`, and its results as a sparse matrix or a list of edges."""

import numbers
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise import nearest
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.radius import within
from daskcorr.runtime import tiling
from daskcorr.types import Array, PathLike


def neighbors(
    distances: Distances,
    k: int | None = None,
    *,
    radius: float | None = None,
    checkpoint: PathLike | None = None,
) -> xr.Dataset:
    """Each profile's exact k nearest, or all pairs within `radius`, without holding the matrix.

    A profile is not its own neighbour, and ties go to the lower position. For queries against a
    reference, the neighbours are positions in the reference, named in the coordinate `reference`.
    A search for k keeps its progress at `checkpoint`, and the same call resumes from there.

    Returns:
        With `k`: `indices` and `distances`, one row a profile, nearest first. With `radius`:
        `source`, `target` and `distances`, one entry an edge, each pair once.

    >>> import daskcorr as dc
    >>> neighbors(dc.distances([[0], [1], [5]], metric="euclidean"), 1).indices.values.tolist()
    [[1], [0], [1]]
    """
    require_distances(distances, "neighbors", square=False)
    if (k is None) == (radius is None):
        raise InputError("give either k or radius")
    axis, others = distances.axis, distances.reference_names
    coords = {axis: distances.names} | ({} if others is None else {"reference": others})
    if radius is not None:
        if not isinstance(radius, numbers.Real) or not float(radius) >= 0:
            raise InputError(f"radius must be a distance of at least 0, not {radius!r}")
        edges = within(distances.source, float(radius))
        found = {
            name: ("edge", part)
            for name, part in zip(("source", "target", "distances"), edges, strict=True)
        }
        return xr.Dataset(found, coords, distances.describe(radius=float(radius)))
    k, available = whole_number("k", k), distances.shape[1] - (others is None)
    if k > available:
        raise InputError(f"k is {k}, but each profile has only {available:,} possible neighbours")
    indices, values = nearest.nearest(distances.source, k, checkpoint=checkpoint)
    dims = axis, "neighbor"
    return xr.Dataset(
        {"indices": (dims, indices), "distances": (dims, values)}, coords, distances.describe(k=k)
    )


def _edges(result: xr.Dataset) -> tuple[Array, Array, Array, Array, Array]:
    """Rows, columns and distances, then the names of the rows and of the columns."""
    if not isinstance(result, xr.Dataset) or not {"indices", "source"} & set(result):
        raise InputError("expected the result of dc.neighbors")
    names, values = result[result.attrs["axis"]].to_numpy(), result["distances"].to_numpy()
    others = result["reference"].to_numpy() if "reference" in result.coords else names
    if "source" in result:
        return result["source"].to_numpy(), result["target"].to_numpy(), values, names, others
    rows = np.repeat(np.arange(len(names)), values.shape[1])
    return rows, result["indices"].to_numpy().ravel(), values.ravel(), names, others


def edge_list(result: xr.Dataset) -> pd.DataFrame:
    """The result of `neighbors` as rows of `source`, `target` (names) and `distance`."""
    return pd.concat(edge_tables(result), ignore_index=True)


def edge_tables(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    """`edge_list` in parts, to be written one at a time."""
    rows, cols, values, names, others = _edges(result)
    for at in tiling.spans(max(len(rows), 1), 2**17):
        yield pd.DataFrame(
            {"source": names[rows[at]], "target": others[cols[at]], "distance": values[at]}
        )


def network(result: xr.Dataset) -> Array:
    """The result of `neighbors` as a CSR matrix of distances. A stored 0 is an edge of length 0.

    A radius network within one data set is symmetric; row i of any other holds i's neighbours.
    """
    rows, cols, values, names, others = _edges(result)
    if "source" in result and others is names:
        rows, cols, values = np.r_[rows, cols], np.r_[cols, rows], np.r_[values, values]
    return sparse.csr_matrix((values, (rows, cols)), (len(names), len(others)))
