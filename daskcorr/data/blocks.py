"""Blocks of rows, in the two forms that the rest of the package works on.

A block is a C-contiguous NumPy array or a canonical CSR matrix, of float32 or float64.
"""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
from scipy import sparse

from daskcorr.kernels.sparse import column_range
from daskcorr.types import Array, Block, DType, Index, Matrix, Sparse

_DENSE_BLOCK = 2**20
_SPARSE_BLOCK = 2**24


def block_rows(width: int, *, is_sparse: bool) -> int:
    """Rows in a block. The shape alone decides, so sums do not depend on the input's chunks."""
    return max(16, (_SPARSE_BLOCK if is_sparse else _DENSE_BLOCK) // max(width, 1))


def float_type(dtype: DType) -> DType:
    """The smallest of float32 and float64 that holds `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def is_sparse(values: Matrix) -> TypeGuard[Sparse]:
    """Whether these are a SciPy matrix, in a way that a type checker follows."""
    return sparse.issparse(values)


def as_block(values: Block) -> Block:
    """`values` as a block. It is copied only where it must be, and never changed."""
    dtype = float_type(values.dtype)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(dtype), np.nan)
    if not is_sparse(values):
        return np.ascontiguousarray(values, dtype)
    block = values.astype(dtype, copy=False)
    block = block if isinstance(block, sparse.csr_matrix) else sparse.csr_matrix(block)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def dense(block: Block) -> Array:
    """A block as a NumPy array."""
    return block.toarray() if is_sparse(block) else block


def stored_values(block: Block) -> Array:
    """The entries that a block holds, flat and not copied: a sparse one leaves out zeros."""
    return block.data if is_sparse(block) else block.reshape(-1)


def parts(block: Sparse) -> tuple[Array, Array, Array]:
    """A sparse block as kernels take it."""
    return block.data, block.indices, block.indptr


def nbytes(block: Block) -> int:
    """The memory that a block takes."""
    return int(sum(part.nbytes for part in parts(block)) if is_sparse(block) else block.nbytes)


def joined(parts: Sequence[Block], axis: int = 0) -> Block:
    """Blocks side by side or one below the other."""
    if len(parts) == 1:
        return parts[0]
    if any(map(is_sparse, parts)):
        return (sparse.hstack if axis else sparse.vstack)(parts, format="csr")
    return np.concatenate(parts, axis)


def row_range(values: Block, rows: slice) -> Block:
    """Some rows of a matrix. SciPy's own slicing of CSR looks at every entry, and is far slower."""
    if not is_sparse(values):
        return values[rows]
    if values.format != "csr":
        return values.tocsc()[rows]
    offsets = values.indptr[rows.start : rows.stop + 1]
    entries = slice(offsets[0], offsets[-1])
    parts = values.data[entries], values.indices[entries], offsets - offsets[0]
    return sparse.csr_matrix(parts, (len(offsets) - 1, values.shape[1]))


def rows_of(values: Block, rows: slice) -> Block:
    """Some rows of a matrix, as a block."""
    is_whole = not rows.start and rows.stop >= values.shape[0]
    return as_block(values if is_whole else row_range(values, rows))


def flagged(is_kept: Array, block: Block) -> Block:
    """The rows of a block that are flagged."""
    return block if is_kept.all() else block[is_kept]


def columns(positions: Index, block: Block) -> Block:
    """The columns of a block at `positions`, an array or a slice."""
    if isinstance(positions, slice) and positions == slice(0, block.shape[1]):
        return block
    if isinstance(positions, slice) and is_sparse(block):
        cut = column_range(*parts(block), positions.start, positions.stop)
        return sparse.csr_matrix(cut, (block.shape[0], positions.stop - positions.start))
    if isinstance(positions, slice) or is_sparse(block):
        return as_block(block[:, positions])
    return as_block(np.take(block, positions, axis=1))
