"""`dc.neighbors`, and its results as a sparse matrix or a list of edges."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from daskcorr import results
from daskcorr.data import compact_names
from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.neighbors import nearest
from daskcorr.pairwise.neighbors.radius import within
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

    Args:
        distances: From `dc.distances`.
        k: How many neighbours each profile gets.
        radius: In place of k, the greatest distance of a pair.
        checkpoint: A path where a search for k keeps its progress. The same call resumes from it.

    Returns:
        With `k`: `indices` and `distances`, one row a profile, nearest first. With `radius`:
        `source`, `target` and `distances`, one entry an edge, each pair once.

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [5]], metric="euclidean")
        >>> dc.neighbors(line, 1).indices.values.tolist()
        [[1], [0], [1]]
    """
    require_distances(distances, "neighbors", square=False)
    if (k is None) == (radius is None):
        raise InputError("give either k or radius")
    axis, others = distances.axis, distances.reference_names
    coords = {axis: distances.names} | ({} if others is None else {"reference": others})
    if radius is not None:
        rows, cols, values = within(distances.source, checked_radius(radius))
        found = results.EDGES.variables(axis, source=rows, target=cols, distances=values)
        return xr.Dataset(found, coords, distances.describe(radius=float(radius)))
    k = checked_k(k, distances.shape[1] - (others is None))
    indices, values = nearest.nearest(distances.source, k, checkpoint=checkpoint)
    found = results.NEIGHBORS.variables(axis, indices=indices, distances=values)
    return xr.Dataset(found, coords, distances.describe(k=k))


def checked_k(k: Any, available: int) -> int:
    """`k`, if each profile has that many others."""
    if whole_number("k", k) > available:
        raise InputError(f"k is {k}, but each profile has only {available:,} possible neighbours")
    return int(k)


def checked_radius(radius: Any) -> float:
    """`radius`, if it is a distance."""
    if not isinstance(radius, numbers.Real) or not float(radius) >= 0:
        raise InputError(f"radius must be a distance of at least 0, not {radius!r}")
    return float(radius)


def _sides(result: xr.Dataset) -> tuple[pd.Index, pd.Index]:
    """The names of the rows and of the columns."""
    if not (results.NEIGHBORS.is_in(result) or results.EDGES.is_in(result)):
        raise InputError("expected the result of dc.neighbors")
    names = result.get_index(result.attrs["axis"])
    return names, result.get_index("reference") if "reference" in result.coords else names


def _edges(result: xr.Dataset, at: slice) -> tuple[Array, Array, Array]:
    """The rows, columns and distances of some of the edges."""
    values = result["distances"].to_numpy()
    if results.EDGES.is_in(result):
        return result["source"].to_numpy()[at], result["target"].to_numpy()[at], values[at]
    rows = np.arange(*at.indices(values.size)) // values.shape[1]
    return rows, result["indices"].to_numpy().ravel()[at], values.ravel()[at]


def edge_list(result: xr.Dataset) -> pd.DataFrame:
    """Neighbours as a table with one row for each edge.

    Args:
        result: From `dc.neighbors`.

    Returns:
        The columns `source` and `target`, which hold names, and `distance`.

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [5]], metric="euclidean")
        >>> dc.edge_list(dc.neighbors(line, radius=2)).distance.tolist()
        [1.0]
    """
    names, others = _sides(result)
    return _edge_table(result, names.to_numpy(), others.to_numpy(), slice(None))


def edge_tables(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    """`edge_list` in parts, to be written one at a time."""
    sides = _sides(result)
    spans = tiling.spans(max(result["distances"].size, 1), compact_names.BLOCK)
    return (_edge_table(result, *sides, at) for at in spans)


def _edge_table(result: xr.Dataset, names: Array, others: Array, at: slice) -> pd.DataFrame:
    rows, cols, values = _edges(result, at)
    ends = {"source": np.asarray(names[rows]), "target": np.asarray(others[cols])}
    return pd.DataFrame({**ends, "distance": values})


def network(result: xr.Dataset) -> sparse.csr_matrix:
    """Neighbours as a sparse matrix of distances.

    Args:
        result: From `dc.neighbors`.

    Returns:
        A CSR matrix, in which a stored 0 is an edge of length 0. A radius network within one data
        set is symmetric; row i of any other holds i's neighbours.

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [5]], metric="euclidean")
        >>> dc.network(dc.neighbors(line, 1)).toarray()[2]
        array([0., 4., 0.], dtype=float32)
    """
    (names, others), (rows, cols, values) = _sides(result), _edges(result, slice(None))
    if results.EDGES.is_in(result) and others is names:
        rows, cols, values = np.r_[rows, cols], np.r_[cols, rows], np.r_[values, values]
    return sparse.csr_matrix((values, (rows, cols)), (len(names), len(others)))
