"""Where the calling code is: at the top, with threads or a cluster to use, or inside a task."""

import contextlib
import inspect
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask.local import execute_task

from daskcorr.errors import ClusterError
from daskcorr.runtime import cluster, dask_settings

_here = threading.local()


@contextlib.contextmanager
def _marked(**marks: Any) -> Iterator[None]:
    before = vars(_here).copy()
    vars(_here).update(marks)
    try:
        yield
    finally:
        vars(_here).clear()
        vars(_here).update(before)


def as_task(budget: int | None) -> contextlib.AbstractContextManager[None]:
    """Mark this thread as running a task, whose own work is serial and has `budget` bytes."""
    return _marked(in_task=True, budget=budget)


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
    return dask_settings.width() if frame or _is_pools_thread() else 0


def _is_pools_thread() -> bool:
    """What the user gave to Dask's pool directly must not wait for that pool either."""
    if not isinstance(pool := dask_settings.chosen(), ThreadPoolExecutor):
        return False
    # By name, since a pool lists a thread only after it has begun to work.
    return threading.current_thread().name.startswith(f"{pool._thread_name_prefix}_")


def task_budget() -> int | None:
    """The bytes given to the task that this thread is running, if any were."""
    return getattr(_here, "budget", None)


def _may_leave() -> bool:
    return not (in_task() or getattr(_here, "stays", False))


def client() -> Any:
    """The client that work started here would go to, or None."""
    return cluster.active_client() if _may_leave() else None


def is_sent() -> bool:
    """Whether tasks started here, unless `local`, get copies of the arrays they are given."""
    return _may_leave() and (bool(cluster.active_client()) or dask_settings.copies())


def is_on_plain_threads() -> bool:
    """Whether tasks would go to threads that nobody watches, so it may pay to make none."""
    return not (is_sent() or dask_settings.is_watched())


def staying(stays: bool = True) -> contextlib.AbstractContextManager[None]:
    """Keep work on this process's threads: many short steps would wait on a cluster."""
    return _marked(stays=stays or getattr(_here, "stays", False))


def require_visible(path: Any) -> None:
    """On a worker, refuse a path that the client found and this machine does not have."""
    if (name := cluster.worker_name()) is not None and not path.exists():
        raise ClusterError(
            f"the worker {name} cannot see {path}; put it on a file system or in an object store "
            "that all workers share, at the same path"
        )


def threads() -> int:
    """How many tasks run at once in this process."""
    return 1 if in_task() else dask_settings.width()


def slots(*, local: bool = False) -> int:
    """How many tasks run at once, on the cluster if there is one."""
    active = None if local else client()
    return sum(cluster.worker_threads(active)) if active else threads()
