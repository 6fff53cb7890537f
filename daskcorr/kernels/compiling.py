"""The one way a kernel is compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import locket
import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# numba watches only a kernel's own file, so kernels may call nothing outside it but these.
_SHARED_FILES = ("compiling.py", "lanes.py", "merging.py", "packing.py")
_SHARED_SOURCES = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_FILES)
).hexdigest()


class _Cache(FunctionCache):
    """numba's cache, made aware of the shared files and safe when many workers compile at once."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _SHARED_SOURCES)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Two unlocked writers can give two signatures one file. A failed save only costs time.
        with contextlib.suppress(OSError), locket.lock_file(Path(self.cache_path, "compile.lock")):
            super().save_overload(sig, data)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic: NaN checks stay and sums keep their order."""
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """Compile a kernel whose float64 sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc"})


def borrowing_kernel(function: Function) -> Function:
    """Compile a kernel that makes no array, and so need not count references to those it has."""
    return _compile(function, fastmath=False, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a helper into its callers, where its lanes stay in registers."""
    return _compile(function, fastmath=False, forceinline=True)
