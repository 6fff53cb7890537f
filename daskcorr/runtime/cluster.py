"""Everything that touches `distributed`, which is imported only once a cluster is in use."""

import contextlib
import logging
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from dask.base import get_scheduler

from daskcorr.errors import InputError

_scattered: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def active_client() -> Any:
    """The `distributed.Client` that Dask would use now, or None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def is_future(value: Any) -> bool:
    """Whether `value` stands for data that lives on a cluster."""
    return "distributed" in sys.modules and isinstance(value, sys.modules["distributed"].Future)


def _workers(client: Any) -> list[dict[str, Any]]:
    client.wait_for_workers(1)
    return list(client.scheduler_info(n_workers=-1)["workers"].values())


def worker_threads(client: Any) -> list[int]:
    """The number of threads of each worker."""
    return [worker["nthreads"] for worker in _workers(client)]


def memory_limit(client: Any = None) -> int:
    """The bytes that this process may use, cgroups included, or else the smallest worker."""
    from distributed.system import MEMORY_LIMIT

    limits = [worker["memory_limit"] for worker in _workers(client)] if client else []
    return int(min(filter(None, limits), default=MEMORY_LIMIT))


class _Parcel:
    """Keeps Dask from looking inside a value for collections to unpack."""

    def __init__(self, value: Any) -> None:
        self.value = value


def unwrap(value: Any) -> Any:
    """The value that `share` sent."""
    return value.value if isinstance(value, _Parcel) else value


def share(client: Any, value: Any) -> Any:
    """A future for `value`. One that says it `is_immutable` is sent once, however often used."""
    kept = getattr(value, "is_immutable", False)
    future = _scattered.get(value) if kept else None
    if future is None or future.client is not client or future.status != "finished":
        client.wait_for_workers(1)
        future = client.scatter(_Parcel(value), hash=False)
        if kept:
            _scattered[value] = future
    return future


def gather_in_order(
    client: Any, graph: Mapping[Any, Any], keys: Sequence[Any], consume: Callable[[Any], None]
) -> None:
    """Compute `keys` on the workers, handing over and releasing each result in turn."""
    futures = client.get(graph, list(keys), sync=False)[::-1]
    try:
        while futures:
            consume(futures.pop().result())
    finally:
        client.cancel(futures)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}; check the address") from error
    with client:
        yield client


@contextlib.contextmanager
def local_workers(count: int, threads: int = 1) -> Iterator[Any]:
    """A client of `count` new worker processes, which listen on loopback alone."""
    from distributed import Client, LocalCluster

    # Even with no dashboard the scheduler serves HTTP, by default on every interface.
    ports = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=count,
        threads_per_worker=threads,
        host="127.0.0.1",
        memory_limit=memory_limit() // count,
        dashboard_address=None,
        scheduler_kwargs=ports,
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        yield client
