"""Writing beside an output and swapping, so that it holds the old content or the new."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.runtime.locations import is_remote
from daskcorr.store import locks

# In the name of each lock, draft and checkpoint.
HIDDEN = ".daskcorr-"
_HERE, _EXCHANGE = -100, 2  # renameat2's AT_FDCWD and RENAME_EXCHANGE
_renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None


class Draft:
    """The right to write `path`, with a private `folder` on its disk for what will go there."""

    def __init__(self, path: Path, *, inside: bool = False) -> None:
        self.path = path = path if is_remote(path) else path.resolve()
        # A mount point, or a folder in a place that is not ours, cannot be swapped whole.
        self.is_inside = inside or (
            not is_remote(path)
            and path.is_dir()
            and (os.path.ismount(path) or not os.access(path.parent, os.W_OK))
        )
        self._home = path if self.is_inside else path.parent
        stem = HIDDEN if self.is_inside else f".{path.name}{HIDDEN}"
        self.folder, self._lock = self._home / f"{stem}draft", self._home / f"{stem}lock"
        self.new, self._aside = self.folder / "new", self.folder / "aside"

    def room(self) -> Path:
        """`new`, where the content is to be written."""
        if not is_remote(self.path):  # what it replaces may be private
            self.folder.mkdir(0o777 if self.is_inside else 0o700, exist_ok=True)
        return self.new

    def install(self, moves: Sequence[tuple[Path, Path]] | None = None) -> None:
        """Put each draft in its target's place, or `new` in that of `path`: all of them or none.

        A target whose draft does not exist is removed. An object store cannot undo a move.
        """
        if moves is None and self.is_inside:
            raise StoreError(f"{self.path} cannot be replaced where it is; name a folder inside it")
        moves = [(self.new, self.path)] if moves is None else moves
        if is_remote(self.path):
            for new, target in moves:
                locations.move(new, target)
            return
        for new, target in moves:
            _inherit(target, new)
        begun = []
        try:
            for new, target in moves:
                begun.append((new, target, _identity(target)))
                if len(begun) == len(moves) and new.is_file() and target.is_file():
                    return _replace_file(new, target)
                self._swap(new, target)
        except BaseException:
            self._restore()
            if os.path.lexists(self._aside):
                self._aside.rename(begun[-1][0])
            if len(begun) < len(moves) or _identity(begun[-1][1]) == begun[-1][2]:
                for new, target, before in reversed(begun):
                    if _identity(target) != before:
                        self._swap(new, target)
            raise

    def _swap(self, new: Path, target: Path) -> None:
        """Give each the other's place, where either may be absent."""
        if not os.path.lexists(target):
            if new.exists():
                target.parent.mkdir(exist_ok=True)
                new.rename(target)
        elif not os.path.lexists(new):
            new.parent.mkdir(parents=True, exist_ok=True)
            target.rename(new)
        elif not _exchanged(new, target):
            note = self._aside.with_suffix(".txt")
            note.write_text(target.relative_to(self._home).as_posix(), encoding="utf-8")
            target.rename(self._aside)
            new.rename(target)
            self._aside.rename(new)

    def _restore(self) -> None:
        """Take back a swap that stopped between its renames."""
        if is_remote(self.path) or not os.path.lexists(self._aside):
            return
        target = self._home / self._aside.with_suffix(".txt").read_text(encoding="utf-8")
        if not os.path.lexists(target) and target.resolve().is_relative_to(self.path):
            self._aside.rename(target)

    def clear(self) -> None:
        """Remove the draft, and whatever a killed job left of its own."""
        if self.folder.exists():
            self._restore()
            locations.remove_tree(self.folder)


@contextlib.contextmanager
def taken(
    path: Path, *, inside: bool = False, resumes: Callable[[Path], bool] = lambda new: False
) -> Iterator[Draft]:
    """Be the only writer of `path`. Lock and draft lie beside it, or else `inside` that folder.

    A draft that this job `resumes` is kept when it starts, and if it fails.
    """
    draft = Draft(path, inside=inside)
    with contextlib.ExitStack() as stack:
        if not is_remote(path):
            if draft.path.exists() and not os.access(draft.path, os.W_OK):
                raise StoreError(f"{path} is read-only; choose another path, or work on a copy")
            made = [above for above in draft.folder.parents if not above.exists()]
            stack.callback(_remove_if_empty, made)
        locks.hold(draft._lock, path, stack)
        draft._restore()
        if not resumes(draft.new):
            draft.clear()
        try:
            yield draft
        except BaseException:
            if not resumes(draft.new):
                with contextlib.suppress(OSError):  # threads may still be writing there
                    draft.clear()
            raise
        draft.clear()


def settle(path: Path) -> None:
    """Before reading `path`: await a swap that is under way, or undo one that a kill cut short."""
    if not is_remote(path) and os.path.lexists(Draft(path)._aside):
        with taken(path):
            pass


def clone(source: Path, copy: Path) -> None:
    """Copy a file or folder, by hard links if the disk has them. Files may only be replaced."""
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, copy, symlinks=True, copy_function=_link)
    else:
        _link(source, copy)


def carry(old: Path, new: Path, is_replaced: Callable[[str], bool]) -> None:
    """Give the folder `new` what a user put in the folder `old`."""
    for entry in old.iterdir() if old.is_dir() and not is_remote(old) else ():
        if not is_replaced(entry.name):
            if (new / entry.name).exists():
                raise StoreError(f"{entry} is in the way and daskcorr did not write it; move it")
            new.mkdir(parents=True, exist_ok=True)
            clone(entry, new / entry.name)


def _link(source: str | Path, copy: str | Path) -> None:
    try:
        os.link(source, copy, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, copy, follow_symlinks=False)


def _exchanged(one: Path, other: Path) -> bool:
    """Swap in one step, as Linux can on local disks."""
    names = os.fsencode(one), os.fsencode(other)
    return bool(_renameat2) and not _renameat2(_HERE, names[0], _HERE, names[1], _EXCHANGE)  # type: ignore[misc]


def _replace_file(new: Path, target: Path) -> None:
    with new.open("rb+") as file:
        os.fsync(file.fileno())
    new.replace(target)


def _identity(path: Path) -> int | None:
    return path.lstat().st_ino if os.path.lexists(path) else None


def _inherit(old: Path, new: Path) -> None:
    """Who may read an output stays as it was."""
    if old.exists() and new.exists() and old.is_dir() == new.is_dir():
        if not os.access(old, os.W_OK):
            raise StoreError(f"{old} is read-only; choose another path, or work on a copy")
        with contextlib.suppress(OSError, AttributeError):  # not the owner's group, or Windows
            os.chown(new, -1, old.stat().st_gid)
        with contextlib.suppress(OSError):  # a disk with no modes
            shutil.copymode(old, new)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
