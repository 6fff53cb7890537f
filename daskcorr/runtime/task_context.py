"""Where the calling code is: at the top, with threads or a cluster to use, or inside a task."""

import contextlib
import inspect
import threading
from collections.abc import Iterator
from typing import Any

import dask
from dask.base import named_schedulers
from dask.local import execute_task, get_sync
from dask.system import CPU_COUNT

from daskcorr.errors import ClusterError
from daskcorr.runtime import cluster

_here = threading.local()


@contextlib.contextmanager
def as_task(budget: int | None) -> Iterator[None]:
    """Mark this thread as running a task, whose own work is serial and has `budget` bytes."""
    before = vars(_here).copy()
    _here.in_task, _here.budget = True, budget
    try:
        yield
    finally:
        vars(_here).clear()
        vars(_here).update(before)


def in_task() -> bool:
    """Whether this thread is running a task, of ours or of the user's own."""
    return getattr(_here, "in_task", False) or users_tasks() > 0


def users_tasks() -> int:
    """Inside a Dask task of the user's own, how many of them can run in this process. Else 0."""
    if getattr(_here, "in_task", False):
        return 0
    if worker := cluster.own_worker():
        return int(worker.state.nthreads)
    if threading.current_thread() is threading.main_thread():
        return 0
    frame = inspect.currentframe()  # Dask's threaded scheduler leaves no other sign
    while frame and frame.f_code is not execute_task.__code__:
        frame = frame.f_back
    return _pool_size() if frame else 0


def _pool_size() -> int:
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def task_budget() -> int | None:
    """The bytes given to the task that this thread is running, if any were."""
    return getattr(_here, "budget", None)


def client() -> Any:
    """The client that work started here would go to, or None."""
    return None if in_task() or getattr(_here, "stays", False) else cluster.active_client()


@contextlib.contextmanager
def staying(stays: bool = True) -> Iterator[None]:
    """Keep work on this process's threads: many short steps would wait on a cluster."""
    before = getattr(_here, "stays", False)
    _here.stays = stays or before
    try:
        yield
    finally:
        _here.stays = before


def require_visible(path: Any) -> None:
    """On a worker, refuse a path that the client found and this machine does not have."""
    if (name := cluster.worker_name()) is not None and not path.exists():
        raise ClusterError(
            f"the worker {name} cannot see {path}; put it on a file system or in an object store "
            "that all workers share, at the same path"
        )


def threads() -> int:
    """How many tasks run at once in this process."""
    scheduler = dask.config.get("scheduler", None)  # `get_scheduler` would import distributed
    is_named = isinstance(scheduler, str)
    if (
        in_task()
        or (named_schedulers.get(scheduler.lower()) if is_named else scheduler) is get_sync
    ):
        return 1
    return _pool_size()


def slots(*, local: bool = False) -> int:
    """How many tasks run at once, on the cluster if there is one."""
    active = None if local else client()
    return sum(cluster.worker_threads(active)) if active else threads()
