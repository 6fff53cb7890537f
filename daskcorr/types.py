"""Type names shared by every layer."""

import os
from typing import Any, TypeAlias

# numba's kernels and SciPy's sparse matrices both pass for arrays, which no static type covers.
Array: TypeAlias = Any
PathLike: TypeAlias = str | os.PathLike[str]
