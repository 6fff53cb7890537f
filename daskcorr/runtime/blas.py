"""One level of parallelism: BLAS is serial inside tasks."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_users: list[Any] = []


@functools.cache
def _thread_pools() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # it has a BLAS of its own, seen only once loaded
    return ThreadpoolController()


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last task out lifts it."""
    with _blas_lock:
        limit = _blas_users[0] if _blas_users else _thread_pools().limit(limits=1, user_api="blas")
        _blas_users.append(limit)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.pop()
            if not _blas_users:
                limit.restore_original_limits()
