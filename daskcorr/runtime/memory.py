"""The memory budget: the `dask.config` key `daskcorr.memory`, or a share of what there is."""

import ctypes
import functools
import gc
import os
import platform

import dask
from dask.utils import parse_bytes

from daskcorr.errors import BudgetError, InputError
from daskcorr.runtime import cluster, place

DEFAULT_SHARE = 0.5
# A worker stops taking tasks at this share of its limit, which its imports count towards.
_PAUSES_AT = 0.8
IMPORTS, IMPORTS_WITH_TORCH = 450e6, 700e6
# Any machine has this much, and asking for the true limit costs a slow import.
_ALWAYS_THERE = 128 * 2**20


def configured() -> int | None:
    """The budget that the user set, in bytes."""
    if (given := place.task_budget()) is not None:
        return given
    if sharers := place.users_tasks():
        with place.as_task(None):
            return budget() // sharers
    setting = dask.config.get("daskcorr.memory", None)
    if setting is None:
        return None
    try:
        size = parse_bytes(setting)
    except (ValueError, AttributeError):
        size = 0
    if size <= 0:
        raise InputError(f"the memory budget {setting!r} is not a size; write it like '4GB'")
    return size


def budget(*, local: bool = False, imports: float = IMPORTS) -> int:
    """The bytes that a job may hold in one process: this one and, unless `local`, any worker."""
    if (size := configured()) is not None:
        return size
    share = DEFAULT_SHARE * cluster.memory_limit()
    if (client := None if local else place.client()) or cluster.own_worker():
        limit = cluster.memory_limit(client)
        share = min(share, DEFAULT_SHARE * limit, max(_PAUSES_AT * limit - imports, limit / 10))
    return int(share)


def task_share(*, local: bool = False, imports: float = IMPORTS) -> int:
    """The part of the budget that falls to one of the tasks running in a process."""
    client = None if local else place.client()
    running = max(cluster.worker_threads(client)) if client else place.threads()
    return budget(local=local, imports=imports) // running


def allowance(wanted: int, fraction: float = 1) -> int:
    """As much of `wanted` bytes as is within `fraction` of one task's share."""
    if wanted * place.threads() <= fraction * _ALWAYS_THERE and configured() is None:
        return wanted
    return min(wanted, int(fraction * task_share()))


def fits(nbytes: float, *, local: bool = False) -> bool:
    """Whether `nbytes` are within the budget."""
    if nbytes <= _ALWAYS_THERE and configured() is None:
        return True
    return nbytes <= budget(local=local)


def require(nbytes: float, what: str, way_out: str, *, local: bool = True) -> None:
    """Refuse `what` unless its `nbytes` are within the budget."""
    if not fits(nbytes, local=local):
        raise BudgetError(
            f"{what} needs {readable(nbytes)}, but the memory budget is "
            f"{readable(budget(local=local))}; {way_out}, or raise the budget "
            "(--memory, or daskcorr.memory in dask.config)"
        )


def release() -> None:
    """Hand back what finished tasks freed, before a large array is made. glibc would keep it."""
    if configured() is not None and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_if_crowded() -> None:
    """On a worker, free what a task left behind. Near its limit, it would pause for ever."""
    if cluster.share_in_use() > _PAUSES_AT - 0.1:
        release()
        if cluster.share_in_use() > _PAUSES_AT - 0.02:
            gc.collect()
            release()


@functools.cache
def recycle_tiles() -> None:
    """Undo a default of Dask's workers, under which glibc asks the system anew for every tile."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**26)  # where glibc's own adjustments would end
        libc.mallopt(mmap_threshold, 2**25)


def readable(nbytes: float) -> str:
    """A size in the decimal units that budgets are written in."""
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"
