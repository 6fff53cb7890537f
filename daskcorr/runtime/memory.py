"""The memory budget: the `dask.config` key `daskcorr.memory`, or a share of what there is.

`require` refuses by the `whole` budget, so no refusal depends on the threads. Whatever can be done
in more or less memory asks `fits` or `allowance`, which leave out what a job has `set_aside`, and
inside a task give only its share.
"""

import contextlib
import ctypes
import functools
import gc
import os
import platform
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import dask
from dask.utils import parse_bytes

from daskcorr.errors import BudgetError, InputError
from daskcorr.runtime import cluster, task_context

DEFAULT_SHARE = 0.5
# A worker stops taking tasks at this share of its limit, which its imports count towards.
_PAUSES_AT = 0.8
IMPORTS = 450e6
# Any machine has this much, and asking for the true limit costs a slow import.
_ALWAYS_THERE = 128 * 2**20
# A job that sets this much aside is long enough to gain by handing memory back as it goes.
LARGE = 2**25
_ASIDE = "daskcorr.set-aside"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them


class Share(int):
    """Some bytes of a budget of `whole`. A worker has no other way to learn the client's."""

    whole: int

    @classmethod
    def of(cls, whole: int, nbytes: int) -> "Share":
        """`nbytes` of `whole`, but at least one."""
        share = cls(max(nbytes, 1))
        share.whole = whole
        return share

    def __floordiv__(self, count: int) -> "Share":
        return self.of(self.whole, int(self) // count)


def _setting() -> int | None:
    setting = dask.config.get("daskcorr.memory", None)
    if setting is None:
        return None
    try:
        size = parse_bytes(setting)
    except (ValueError, AttributeError):
        size = 0
    if size <= 0:
        raise InputError(f"the memory budget {setting!r} is not a size; write it like '4GB'")
    return int(size)


def whole(*, local: bool = False, imports: float = IMPORTS) -> int:
    """The bytes that a job may hold in one process: this one and, unless `local`, any worker."""
    if isinstance(given := task_context.task_budget(), Share):
        return given.whole
    if (size := _setting()) is not None:
        return size
    share = DEFAULT_SHARE * cluster.memory_limit()
    if (client := None if local else task_context.client()) or cluster.own_worker():
        limit = cluster.memory_limit(client)
        share = min(share, DEFAULT_SHARE * limit, max(_PAUSES_AT * limit - imports, limit / 10))
    return int(share)


def set_aside(nbytes: float) -> Any:
    """A context in which `nbytes` of the budget are spoken for."""
    return dask.config.set({_ASIDE: int(nbytes)})


def configured() -> int | None:
    """`budget`, if the user set one or this task was given one."""
    is_given = (
        task_context.task_budget() is not None
        or task_context.users_tasks()
        or _setting() is not None
    )
    return budget() if is_given else None


def budget(*, local: bool = False, imports: float = IMPORTS) -> int:
    """The part of the `whole` that is not set aside or, inside a task, the task's share."""
    if (given := task_context.task_budget()) is not None:
        return given
    size = whole(local=local, imports=imports)
    is_workers = not local and _setting() is None and size < whole(local=True)
    free = Share.of(size, size - (0 if is_workers else dask.config.get(_ASIDE, 0)))
    return free // max(task_context.users_tasks(), 1)


def task_share(*, local: bool = False, imports: float = IMPORTS) -> int:
    """The part of the budget that falls to one of the tasks running in a process."""
    return budget(local=local, imports=imports) // _running(local)


def _running(local: bool) -> int:
    client = None if local else task_context.client()
    return int(max(cluster.worker_threads(client)) if client else task_context.threads())


def room_for(each: int, beside: float = 0) -> tuple[int, int] | None:
    """How many tasks of `each` bytes may run at once in a process, and their share; None if all.

    `beside` is what is held while they run.
    """
    most = _running(False)
    if most == 1 or (configured() is None and most * each + beside <= _ALWAYS_THERE):
        return None
    count = min(max(int((budget() - beside) / each), 1), most)
    return count, budget() // count


def is_set_aside(nbytes: int) -> bool:
    """Whether the job has set this much aside."""
    return bool(dask.config.get(_ASIDE, 0) >= nbytes)


@functools.cache
def _gate(count: int, _process: int) -> threading.Semaphore:
    return threading.Semaphore(count)


@contextlib.contextmanager
def in_turn(room: tuple[int, int] | None) -> Iterator[None]:
    """Inside a task, wait for a place in the `room` that `room_for` found, and take its share."""
    if room is None:
        yield
        return
    with _gate(room[0], os.getpid()), task_context.as_task(room[1]):
        yield
        release()  # the next turn may be another thread's, which cannot reuse what this one freed


def allowance(wanted: int, fraction: float = 1) -> int:
    """As much of `wanted` bytes as is within `fraction` of one task's share."""
    if wanted * task_context.threads() <= fraction * _ALWAYS_THERE and configured() is None:
        return wanted
    return min(wanted, int(fraction * task_share()))


def fits(nbytes: float, *, local: bool = False) -> bool:
    """Whether `nbytes` are within the budget."""
    if nbytes <= _ALWAYS_THERE and configured() is None:
        return True
    return nbytes <= budget(local=local)


def require(nbytes: float, what: str, way_out: str, *, local: bool = True) -> None:
    """Refuse `what` unless its `nbytes` are within the whole budget."""
    if not fits(nbytes, local=local) and nbytes > (size := whole(local=local)):
        raise BudgetError(
            f"{what} needs {readable(nbytes)}, but the memory budget is {readable(size)}; "
            f"{way_out}, or raise the budget (--memory, or daskcorr.memory in dask.config)"
        )


def workers_hold(imports: float, what: str) -> bool:
    """Whether `imports` and the least `whole` budget leave the workers unpaused. If not, say so."""
    client, least = task_context.client(), imports / (_PAUSES_AT - 1 / 10)
    if client and (limit := cluster.memory_limit(client)) < least:
        warnings.warn(
            f"{what} runs in this process: its libraries need workers of more than "
            f"{readable(least)}, and one has {readable(limit)}",
            stacklevel=3,
        )
        return False
    return True


def keep_little() -> None:
    """From now on, have freed arrays handed back. glibc would keep up to 64 MB for each thread."""
    _tune(trim=2**23, mmap=2**22 - 2**19)  # tiles are still recycled


def _tune(*, trim: int, mmap: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, trim)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, mmap)


def release() -> None:
    """Hand back what finished tasks freed, before a large array is made. glibc would keep it."""
    is_wanted = configured() is not None or dask.config.get(_ASIDE, 0) > LARGE
    if is_wanted and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_if_crowded() -> None:
    """On a worker, free what a task left behind. Near its limit, it would pause for ever."""
    if (worker := cluster.own_worker()) and (limit := worker.memory_manager.memory_limit):
        held = worker.monitor.get_process_memory
        if held() > (_PAUSES_AT - 0.1) * limit:
            release()
            if held() > (_PAUSES_AT - 0.02) * limit:
                gc.collect()
                release()


@functools.cache
def recycle_tiles() -> None:
    """Undo a default of Dask's workers, under which glibc asks the system anew for every tile."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536":
        _tune(trim=2**26, mmap=2**25)  # where glibc's own adjustments would end


def readable(nbytes: float) -> str:
    """A size in the decimal units that budgets are written in."""
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"
