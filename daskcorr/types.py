"""Type names shared by every layer."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
# Some profiles of a matrix: a run of them, or their positions.
Index: TypeAlias = slice | Array
PathLike: TypeAlias = str | os.PathLike[str]
