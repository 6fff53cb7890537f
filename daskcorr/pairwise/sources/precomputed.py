"""A user's own square matrix, checked."""

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.names import is_unnamed
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.kernels import squares
from daskcorr.pairwise.sources.base import Facts, InMemory, Source
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, DType

# Faults below this share of the largest distance are rounding, as `1 - np.corrcoef(x)` has.
_ROUNDING = 1e-6


def squared_up(table: Table) -> Table:
    """The table with its columns in the order of its rows, if it can be a distance matrix."""
    if table.shape[0] != table.shape[1]:
        raise InputError(f"a precomputed matrix must be square, but its shape is {table.shape}")
    if table.is_sparse:
        raise InputError(
            "a precomputed matrix must be dense: an absent entry is not a distance of 0"
        )
    rows, cols = table.obs_names, table.var_names
    if is_unnamed(rows) or is_unnamed(cols) or rows.equals(cols):
        return table
    order = cols.get_indexer(rows)
    # Other names, such as R's X1 for 1, are let through: the check of symmetry still applies.
    return table if (order < 0).any() else table.with_columns(order)


def precomputed(
    table: Table, dtype: DType, *, is_metric: bool = False, is_euclidean: bool = False
) -> Source:
    """The matrix as a source. It is not copied if it is exactly right already."""
    table = table.loaded("compute the distances with daskcorr")
    if table.values.flags.f_contiguous:  # the transpose is the same matrix, in the fast order
        table = table.with_values(table.values.T)
    table.require_complete("a precomputed matrix", "fill it")
    survey, names, n = table.survey, table.obs_names, table.shape[0]
    matrix, slack = blocks.as_block(table.values), _ROUNDING * survey.magnitude

    def entry(i: int, j: int) -> str:
        return f"{matrix[i, j]:g} from {str(names[i])!r} to {str(names[j])!r}"

    diagonal = np.abs(matrix.diagonal())
    if diagonal.max() > slack:
        at = int(diagonal.argmax())
        raise InputError(
            f"the diagonal must be zero, but has {entry(at, at)}; are these similarities?"
        )
    if survey.low < -slack:
        raise InputError(f"distances cannot be negative: {entry(*divmod(int(matrix.argmin()), n))}")
    least, most = float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)
    if matrix.dtype != dtype and (0 < survey.high < least or survey.high > most):
        raise InputError(f"{dtype} cannot hold distances of {survey.high:.0e}; use float64")
    bands = tiling.spans(n, 512)
    gap, i, j = max(run(_asymmetry, bands, matrix, local=True, label="checking"))
    if gap > slack:
        raise InputError(f"the matrix must be symmetric, but has {entry(i, j)} and {entry(j, i)}")
    if gap or survey.low < 0 or diagonal.any() or matrix.dtype != dtype:
        memory.require(n * n * dtype.itemsize, "a clean copy of the matrix", "use float32")
        matrix = np.maximum(matrix, 0, out=np.empty((n, n), dtype), casting="same_kind")
        squares.mirror(matrix)
        np.fill_diagonal(matrix, 0)
    fingerprint = digest(survey.digest, str(dtype))
    flags = {"is_metric": is_metric, "is_euclidean": is_euclidean}
    vouched = {name: True for name, flag in flags.items() if flag}
    facts = Facts(np.zeros(n, bool), bool(vouched), bool(is_euclidean), fingerprint, vouched)
    return InMemory(matrix, facts)


def _asymmetry(matrix: Array, rows: slice) -> tuple[float, int, int]:
    return squares.worst_asymmetry(matrix, rows.start, rows.stop)
