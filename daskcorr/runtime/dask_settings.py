"""What `scheduler`, `pool` and `num_workers` in `dask.config` ask for, short of a cluster."""

import functools
import multiprocessing.pool
import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import cloudpickle
import dask.multiprocessing
import dask.threaded
from dask.base import get_scheduler, named_schedulers
from dask.callbacks import Callback
from dask.local import MultiprocessingPoolExecutor, get_async, get_sync
from dask.system import CPU_COUNT
from dask.task_spec import Task

from daskcorr.runtime import cluster

Get = Callable[[dict[Any, Any], Any], Any]

_THREADS, _PROCESSES = dask.threaded.get, dask.multiprocessing.get
_last_probe: tuple[Any, bool] = None, False


def chosen() -> Any:
    """A `get` function or a pool. Under a cluster, it is what runs the work that stays here."""
    scheduler = dask.config.get("scheduler", None) or _THREADS
    if isinstance(scheduler, str):  # `get_scheduler` would import distributed, which is slow
        scheduler = named_schedulers.get(scheduler.lower()) or get_scheduler()
    if cluster.client_of(scheduler):
        scheduler = _THREADS
    takes_pool = scheduler in (_THREADS, _PROCESSES)
    return (takes_pool and dask.config.get("pool", None)) or scheduler


def width() -> int:
    """How many tasks it runs at once. `num_workers` narrows a pool, as the budget may need."""
    if (scheduler := chosen()) is get_sync:
        return 1
    # Dask reads the same attribute, for want of a public one.
    sizes = dask.config.get("num_workers", None), getattr(_pool(scheduler), "_max_workers", None)
    return int(min(filter(None, sizes), default=CPU_COUNT))


def is_watched() -> bool:
    """Whether a scheduler or a callback of the user's own waits to see tasks."""
    return bool(Callback.active) or chosen() not in (get_sync, _THREADS, _PROCESSES)


def copies() -> bool:
    """Whether tasks get copies of their arguments. Of a user's own scheduler, a trial tells."""
    global _last_probe
    scheduler = chosen()
    if scheduler in (get_sync, _THREADS, _PROCESSES) or isinstance(scheduler, ThreadPoolExecutor):
        return scheduler is _PROCESSES
    if (probe := _last_probe)[0] is not scheduler:
        key, marks = f"probe-{uuid.uuid4().hex}", [None]
        _get_of(scheduler, 1)({key: Task(key, list.clear, marks)}, [key])
        probe = _last_probe = scheduler, bool(marks)
    return probe[1]


def copying_get() -> Get:
    """The scheduler, which `copies`. Plain `pickle` would refuse a user's own functions."""
    return _get_of(chosen(), width(), dumps=cloudpickle.dumps, loads=pickle.loads)


def sharing_get() -> Get:
    """The scheduler or, if it `copies`, threads in its place."""
    return _get_of(_THREADS if copies() else chosen(), width())


def _pool(scheduler: Any) -> Executor | None:
    if isinstance(scheduler, multiprocessing.pool.Pool):
        return MultiprocessingPoolExecutor(scheduler)
    return scheduler if isinstance(scheduler, Executor) else None


def _get_of(scheduler: Any, count: int, **packing: Any) -> Get:
    if pool := _pool(scheduler):
        return functools.partial(get_async, pool.submit, count, **packing)
    if scheduler is _PROCESSES:
        return functools.partial(scheduler, num_workers=count, chunksize=1)
    if scheduler is _THREADS:
        return get_sync if count == 1 else functools.partial(_on_threads, count)
    return lambda graph, keys: scheduler(_Graph(graph), keys)


def _on_threads(count: int, graph: dict[Any, Any], keys: Any) -> Any:
    if dask.config.get("pool", None) is None:
        return _THREADS(graph, keys, num_workers=count)
    with ThreadPoolExecutor(count) as pool:  # Dask would take the user's, which copies
        return _THREADS(graph, keys, pool=pool)


class _Graph(dict[Any, Any]):
    """A user's `get` may expect a mapping, or the kind of object that `compute` gives it."""

    def __dask_graph__(self) -> "_Graph":
        return self
