"""Temporary files, for what is too large for memory and too slow to make again."""

import contextlib
import os
import shutil
import socket
import tempfile
import weakref
from pathlib import Path
from typing import Any

import dask
import locket

from daskcorr.errors import BudgetError, InputError
from daskcorr.runtime import cluster, memory, task_context
from daskcorr.runtime.locations import free_bytes

_ELSEWHERE = "name another folder with --scratch, or temporary-directory in dask.config"
_LOCK = "in-use"


def scratch_root() -> Path:
    """Where temporary folders are made."""
    return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir()).absolute()


def is_shared() -> bool:
    """Whether all who work see the scratch folder: they are on this machine, or it was named."""
    if (client := task_context.client()) is None:
        return True
    hosts = {worker["host"] for worker in cluster.workers(client).values()}
    if not (dask.config.get("temporary-directory", None) or hosts == {"127.0.0.1"}):
        return False
    probe = Scratch(0, "a check")
    return all(cluster.ask(client, os.path.exists, str(probe / _LOCK)).values())


def require_scratch(nbytes: float, what: str) -> None:
    """Refuse `what` unless its `nbytes` fit among the temporary files."""
    if nbytes > (free := free_bytes(scratch_root())):
        raise BudgetError(
            f"{what} needs {memory.readable(nbytes)} of scratch space, but {scratch_root()} has "
            f"{memory.readable(free)} free; raise the memory budget, or {_ELSEWHERE}"
        )


class Scratch:
    """A private folder that lasts as long as this object does, in the process that made it.

    Its pickle only points to the folder, which suits a job's workers. `runtime.pickling` makes
    pickles that outlast it.
    """

    def __init__(self, nbytes: float, what: str) -> None:
        prefix = f"daskcorr-{socket.gethostname()}-"
        scratch_root().mkdir(parents=True, exist_ok=True)
        for lock in scratch_root().glob(f"{prefix}????????/{_LOCK}"):
            # A job on this machine that was killed leaves its folder, but no longer holds its lock.
            with contextlib.suppress(OSError, locket.LockError), locket.lock_file(lock, timeout=0):
                shutil.rmtree(lock.parent)
        require_scratch(nbytes, what)
        self._folder = Path(tempfile.mkdtemp(prefix=prefix, dir=scratch_root()))
        held = contextlib.ExitStack()
        held.callback(shutil.rmtree, self._folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # without locks, it is never taken for abandoned
            held.enter_context(locket.lock_file(self._folder / "new"))
            (self._folder / "new").rename(self._folder / _LOCK)
        weakref.finalize(self, _release, held, os.getpid())

    def __deepcopy__(self, _: Any) -> "Scratch":
        return self  # files are written once, so a copy may share them, and must keep them

    def __truediv__(self, name: Any) -> Path:
        if not self._folder.is_dir():
            raise InputError(
                f"the scratch folder {self._folder} is gone, or workers cannot see it; {_ELSEWHERE}"
            )
        return self._folder / str(name)

    def files(self) -> list[Path]:
        """The files that have been written in it."""
        return [path for path in (self / "").iterdir() if path.is_file() and path.name != _LOCK]


def _release(held: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked loader
        held.close()
