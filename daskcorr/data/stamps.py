"""How a matrix on disk was when it was opened, so that a later read gives those values or fails."""

import contextlib
import contextvars
import os
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from daskcorr.data.safe_zarr import chunk_files, folder_of
from daskcorr.errors import InputError
from daskcorr.runtime import task_context
from daskcorr.runtime.locations import is_remote, is_same

_METADATA = ("zarr.json", ".zarray", ".zgroup")
_alive: "weakref.WeakValueDictionary[int, Stamp]" = weakref.WeakValueDictionary()
_collected: contextvars.ContextVar[list["Stamp"]] = contextvars.ContextVar("stamps")


class Stamp:
    """The matrix `key` of the file or zarr store at `path`, as it is now.

    A file has a size and a time. A zarr node has those of its metadata and, on a disk, the time
    of its newest chunk. Each reader of the matrix holds the stamp, and so keeps its `guard` alive.
    """

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.key = path, key
        self.guard: Any = None
        self._file, self._newest = path, 0
        if path.is_dir():
            node = path / key if key else path
            self._file = next((node / n for n in _METADATA if (node / n).exists()), node)
            self._newest = 0 if is_remote(path) else _newest_under(node)
        self._state = _state(self._file)
        _alive[id(self)] = self
        _collected.get([]).append(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _alive[id(self)] = self

    def is_current(self) -> bool:
        """Whether the file, or the node's metadata, is still the same."""
        return _state(self._file) == self._state

    def check(self, stored: Any = None, rows: slice | None = None) -> None:
        """Refuse a changed matrix. Call it after reading `rows` of its array `stored`."""
        files = chunk_files(stored, rows) if self._newest and rows else ()
        if not self.is_current() or any(_modified(file) > self._newest for file in files):
            task_context.require_visible(self.path)
            raise InputError(f"{self.path} has changed since it was opened; open it again")


def of_array(stored: Any) -> Stamp | None:
    """The stamp of a zarr array that a user opened, if it is on a disk."""
    folder = folder_of(stored)
    return Stamp(folder.absolute(), "") if folder else None


def _state(file: Any) -> tuple[int, float] | None:
    try:
        found = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_size, found.st_mtime


def _newest_under(folder: Any) -> int:
    with os.scandir(folder) as entries:
        times = [_newest_under(e) if e.is_dir() else e.stat().st_mtime_ns for e in entries]
    return max([folder.stat().st_mtime_ns, *times])


def _modified(file: Path) -> int:
    """For a chunk that is absent, the time of its folder tells whether it always was."""
    try:
        return file.stat().st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return _modified(file.parent)


def alive() -> list[Stamp]:
    """The stamps that readers in this process hold."""
    return [stamp for reference in _alive.valuerefs() if (stamp := reference())]


@contextlib.contextmanager
def collected() -> Iterator[list[Stamp]]:
    """Gather the stamps that are made inside."""
    token = _collected.set(made := list[Stamp]())
    try:
        yield made
    finally:
        _collected.reset(token)


@contextlib.contextmanager
def carried_over(path: Path, changed: Collection[str]) -> Iterator[None]:
    """Keep the stamps on a file valid across a change that touches only the keys `changed`."""
    kept = [s for s in alive() if is_same(s.path, path) and s.key not in changed and s.is_current()]
    yield
    for stamp in kept:
        stamp._state = _state(stamp._file)
