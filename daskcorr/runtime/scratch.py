"""Temporary files, for what is too large for memory and too slow to make again."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import dask

from daskcorr.errors import BudgetError, InputError
from daskcorr.runtime import memory

_ELSEWHERE = "name another folder with --scratch, or temporary-directory in dask.config"


def scratch_root() -> Path:
    """Where temporary folders are made."""
    return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir()).absolute()


def free_bytes(path: Path) -> int:
    """The room on the disk where `path` is, or would be."""
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def require_scratch(nbytes: float, what: str) -> None:
    """Refuse `what` unless its `nbytes` fit among the temporary files."""
    if nbytes > (free := free_bytes(scratch_root())):
        raise BudgetError(
            f"{what} needs {memory.readable(nbytes)} of scratch space, but {scratch_root()} has "
            f"{memory.readable(free)} free; raise the memory budget, or {_ELSEWHERE}"
        )


class Scratch:
    """A private folder that lasts as long as this object does, in the process that made it."""

    def __init__(self, nbytes: float, what: str) -> None:
        require_scratch(nbytes, what)
        scratch_root().mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="daskcorr-", dir=scratch_root()))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def __truediv__(self, name: Any) -> Path:
        if not self._folder.is_dir():
            raise InputError(
                f"the scratch folder {self._folder} is gone, or workers cannot see it; {_ELSEWHERE}"
            )
        return self._folder / str(name)
