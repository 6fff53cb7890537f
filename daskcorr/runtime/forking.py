"""A forked process has its parent's pools and clients, but not the threads that serve them.

Work given to them would wait for ever, so the child forgets them, and starts its own on demand.
"""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import Executor
from typing import Any


def watch() -> None:
    """Mend every child forked from now on, and this process, which may be one."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_in_child)
        if multiprocessing.parent_process():
            _forget_pools()
            _forget_clients()


def _in_child() -> None:
    _forget_pools()
    _forget_clients()
    if threaded := sys.modules.get("dask.threaded"):
        vars(threaded)["pools_lock"] = threading.Lock()
        _settings().pop("pool", None)
        if isinstance(_settings().get("scheduler"), Executor):
            del _settings()["scheduler"]
    if serial := getattr(sys.modules.get("torch"), "set_num_threads", None):
        serial(1)  # OpenMP's threads cannot be started again; torch's own loaders do the same


def _settings() -> Any:
    return sys.modules["dask.config"].config


def _forget_pools() -> None:
    threaded = sys.modules.get("dask.threaded")
    if threaded and hasattr(threaded, "pools_lock"):  # another thread may be importing it
        vars(threaded)["default_pool"] = None
        threaded.pools.get(threading.current_thread(), {}).clear()


def _forget_clients() -> None:
    """Dask passes over a closed client. Truly closing it would hang up on the parent too."""
    kind = getattr(sys.modules.get("distributed"), "Client", None)
    clients = list(getattr(kind, "_instances", ()))
    orphans = [client for client in clients if client.status == "running" and _is_orphan(client)]
    for client in orphans:
        client.status = "closed"
    if orphans:
        if (current := sys.modules["distributed.client"]._current_client).get() in orphans:
            current.set(None)  # `with client:` sets it, and there its status is not looked at
        chosen = _settings().get("scheduler")
        if getattr(chosen, "__self__", chosen) in (*orphans, "dask.distributed", "distributed"):
            del _settings()["scheduler"]


def _is_orphan(client: Any) -> bool:
    """Whether the thread of its event loop is gone."""
    thread = getattr(getattr(client.loop, "asyncio_loop", None), "_thread_id", None)
    return thread is not None and thread not in sys._current_frames()
