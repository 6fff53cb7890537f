"""Type names shared by every layer."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import dask.array as da
    from scipy import sparse

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
# Some profiles of a matrix: a run of them, or their positions.
Index: TypeAlias = slice | Array
Sparse: TypeAlias = "sparse.csr_matrix | sparse.csc_matrix"
Lazy: TypeAlias = "da.Array"
# A matrix in memory. `isinstance(block, np.ndarray)` tells the two forms apart.
Block: TypeAlias = "Array | Sparse"
Matrix: TypeAlias = "Block | Lazy"
PathLike: TypeAlias = str | os.PathLike[str]
