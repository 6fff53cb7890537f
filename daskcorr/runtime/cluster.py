"""Work on a `distributed` cluster, which is imported only once one is in use."""

import contextlib
import sys
import time
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dask.base import get_scheduler
from dask.task_spec import Task, TaskRef

from daskcorr import __version__
from daskcorr.errors import ClusterError

_scattered: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
_rosters: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
_ROSTER_SECONDS = 1
_GATHERED = 64
_STALLED_SECONDS = 30


def active_client() -> Any:
    """The `distributed.Client` that Dask would use now, or None."""
    return client_of(get_scheduler()) if "distributed" in sys.modules else None


def client_of(scheduler: Any) -> Any:
    """The `Client` that `scheduler` is, or is the `get` of. Else None."""
    owner = getattr(scheduler, "__self__", scheduler)
    is_client = isinstance(owner, getattr(sys.modules.get("distributed"), "Client", ()))
    return owner if is_client else None


def is_future(value: Any) -> bool:
    """Whether `value` stands for data that lives on a cluster."""
    return isinstance(value, getattr(sys.modules.get("distributed"), "Future", ()))


def own_worker() -> Any:
    """The worker that this thread belongs to, or None."""
    # The name is missing, too, while another thread is importing the package.
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with contextlib.suppress(ValueError):
            return get_worker()
    return None


def worker_name() -> Any:
    """The name of the worker that this thread belongs to, or None."""
    return getattr(own_worker(), "name", None)


def fetch(key: Any) -> Any:
    """A persisted chunk. While it waits, `Client.get` gives a task's thread up to the worker."""
    from distributed import get_client

    try:
        client = get_client()
    except ValueError:
        raise ClusterError(
            "the data is persisted on a cluster that this process has no client of; "
            "connect to it, or pass the data's path"
        ) from None
    name = f"fetch-{uuid.uuid4().hex}"
    return client.get({name: Task(name, unwrap, TaskRef(key))}, name)


def workers(client: Any) -> dict[str, dict[str, Any]]:
    """The workers by address, at least one. New ones have their version checked."""
    asked, known = _rosters.get(client, (0, {}))
    if time.monotonic() < asked + _ROSTER_SECONDS:
        return known
    while not (found := client.scheduler_info(n_workers=-1)["workers"]):
        client.submit(int, pure=False).result()  # an adaptive cluster grows only for work
    if new := list(found.keys() - known.keys()):
        for address, version in ask(client, _version_probe(), workers=new).items():
            require_version(__version__, version, address)
    _rosters[client] = time.monotonic(), found
    return dict(found)


def ask(client: Any, function: Callable[..., Any], *args: Any, **where: Any) -> dict[str, Any]:
    """`function` on each worker that still answers."""
    return dict(client.run(function, *args, on_error="ignore", **where))


def _version_probe() -> Callable[[], str]:
    def version() -> str:  # sent by value, since a worker may not have this module
        try:
            return str(__import__("daskcorr").__version__)
        except ImportError:
            return "none"

    return version


def require_version(of_client: str, of_worker: str, worker: Any) -> None:
    """Refuse a worker that would compute something else."""
    if of_client != of_worker:
        raise ClusterError(
            f"the worker {worker} has daskcorr version {of_worker} and the client {of_client}; "
            "install the same on both, and restart the workers"
        )


def worker_threads(client: Any) -> list[int]:
    """The number of threads of each worker."""
    return [worker["nthreads"] for worker in workers(client).values()]


def memory_limit(client: Any = None) -> int:
    """The bytes that this process may use, cgroups included, or else the smallest worker."""
    from distributed.system import MEMORY_LIMIT

    limits = [worker["memory_limit"] for worker in workers(client).values()] if client else []
    if own := own_worker():
        limits.append(own.memory_manager.memory_limit)
    return int(min(filter(None, limits), default=MEMORY_LIMIT))


class _Parcel:
    """Keeps Dask from looking inside a value for collections to unpack."""

    def __init__(self, value: Any) -> None:
        self.value = value


def unwrap(value: Any) -> Any:
    """The value that `share` sent."""
    return value.value if isinstance(value, _Parcel) else value


def share(client: Any, values: Sequence[Any]) -> list[Any]:
    """Futures for `values`. One that says it `is_immutable` is sent once, unless it is lost."""
    workers(client)
    lasting = [getattr(value, "is_immutable", False) for value in values]
    futures = [_scattered.get(x) if kept else None for x, kept in zip(values, lasting, strict=True)]
    absent = [
        at
        for at, future in enumerate(futures)
        if future is None or future.client is not client or future.status != "finished"
    ]
    parcels = [_Parcel(values[at]) for at in absent]
    sent = client.scatter(parcels, hash=False, direct=False) if absent else []
    for at, future in zip(absent, sent, strict=True):
        futures[at] = future
        if lasting[at]:
            _scattered[values[at]] = future
    return futures


def gather_in_order(
    client: Any, graph: Mapping[Any, Any], keys: Sequence[Any], consume: Callable[[Any], None]
) -> None:
    """Compute `keys` on the workers, handing over and releasing each result in turn."""
    futures, most = client.get(graph, list(keys), sync=False)[::-1], 1
    try:
        while futures:
            ready = [futures.pop()]
            while futures and len(ready) < most and futures[-1].status == "finished":
                ready.append(futures.pop())
            started = time.monotonic()
            if not (was_done := ready[0].done()):
                _wait(client, ready[0])
            results = client.gather(ready)
            # A round trip costs more than a small result, but large ones must not pile up here.
            is_quick = was_done and time.monotonic() < started + 0.02
            most = min(2 * most, _GATHERED) if is_quick else max(most // 2, 1)
            ready.clear()
            while results:
                consume(results.pop(0))
    finally:
        client.cancel(futures)


def _wait(client: Any, future: Any) -> None:
    """Wait for a task, unless nothing runs because a worker has paused for good."""
    from distributed import wait

    checks = 0
    while not future.done():
        with contextlib.suppress(TimeoutError):
            wait(future, timeout=_STALLED_SECONDS / 3)
            return
        found = client.scheduler_info(n_workers=-1)["workers"].values()
        paused = [worker for worker in found if worker["status"] == "paused"]
        is_busy = any(worker["metrics"]["task_counts"].get("executing") for worker in found)
        if (checks := checks + 1 if paused and not is_busy else 0) == 3:
            held, limit = paused[0]["metrics"]["memory"], paused[0]["memory_limit"]
            raise ClusterError(
                f"the worker {paused[0]['name']} has paused, since it holds {held / 1e6:,.0f} of "
                f"its {limit / 1e6:,.0f} MB with no task running; give workers more memory. "
                "The same job then resumes"
            )


def is_loss(client: Any, error: BaseException) -> bool:
    """Whether an error means that workers went away, and their data with them."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    _rosters.pop(client, None)
    is_unreachable = isinstance(error, OSError) and "connect" in str(error).lower()
    kinds = CancelledError, KilledWorker, CommClosedError, TimeoutError
    return client.status == "running" and (isinstance(error, kinds) or is_unreachable)
