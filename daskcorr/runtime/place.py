"""Where the calling code is: at the top, with threads or a cluster to use, or inside a task."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import dask
from dask.base import get_scheduler
from dask.local import get_sync
from dask.system import CPU_COUNT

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
    """Whether this thread is running a task."""
    return getattr(_here, "in_task", False)


def task_budget() -> int | None:
    """The bytes given to the task that this thread is running, if any were."""
    return getattr(_here, "budget", None)


def client() -> Any:
    """The client that work started here would go to, or None."""
    return None if in_task() else cluster.active_client()


def threads() -> int:
    """How many tasks run at once in this process."""
    if in_task() or get_scheduler() is get_sync:
        return 1
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def slots(*, local: bool = False) -> int:
    """How many tasks run at once, on the cluster if there is one."""
    active = None if local else client()
    return sum(cluster.worker_threads(active)) if active else threads()
