"""The one way a kernel is compiled and cached."""

import contextlib
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# numba watches only a kernel's own file, so kernels may call nothing outside it but these.
_SHARED_FILES = ("compiling.py", "lanes.py", "merging.py", "packing.py")
_SHARED_SOURCES = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_FILES)
).hexdigest()


# A process forked while another thread compiles would wait on that thread's lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _CheckedFiles(IndexDataCacheFile):
    """Cache files whose code has a checksum, and says what it was compiled from.

    numba writes the index before the code, and reuses file names. After a failed save or a race,
    the index can therefore point to the code of another signature, or of an older release.
    """

    def save(self, key: Any, data: Any) -> None:
        code = self._dump((self._version, self._source_stamp, key, data))
        super().save(key, (hashlib.sha256(code).digest(), code))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # a damaged pickle can raise anything
            checksum, code = super().load(key)
            if checksum == hashlib.sha256(code).digest():
                *origin, data = pickle.loads(code)
                return data if origin == [self._version, self._source_stamp, key] else None
        return None

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:
            return {}


class _Cache(FunctionCache):
    """numba's cache, made aware of the shared files. Whatever is wrong with it only costs time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), _SHARED_SOURCES
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError, ValueError):  # a full disk, or a garbled file name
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
