"""A command's output folder, which remembers the job and the files that are ours."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.store import drafts, guard, stores
from daskcorr.store.checkpoints import PRIVATE
from daskcorr.store.guard import Found

MANIFEST = ".daskcorr.json"


def listed_in(folder: Path) -> dict[str, str | None]:
    """The files that a command wrote there, with their seals where those are known."""
    manifest = _manifest(folder)
    names = [name for name in manifest.get("files", ()) if _is_inner(folder, name)]
    return {name: manifest.get("seals", {}).get(name) for name in names}


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_inner(folder: Path, name: Any) -> bool:
    """A folder may come from someone else, so its list must not lead out of it."""
    if not isinstance(name, str) or {*name} & {*"\\:"}:
        return False
    parts = name.split("/")
    is_plain = len(parts) <= 2 and all(part.strip(".") for part in parts)
    return is_plain and not (len(parts) == 2 and (folder / parts[0]).is_symlink())


def _seal(path: Path) -> str:
    return stores.seal(path) if path.is_dir() else guard.seal(path)


@contextlib.contextmanager
def taken(
    path: Path, names: Sequence[str], fingerprint: str, inputs: Sequence[Path], *, overwrite: bool
) -> Iterator["OutputFolder"]:
    """Hold the folder for the job that is to write the files `names`, or refuse it at once."""
    if path.is_file():
        raise StoreError(f"{path} is a file; the output must be a folder")
    with drafts.taken(path, inside=True) as draft:
        folder = OutputFolder(path, names, fingerprint, overwrite, draft)
        tops = {PurePosixPath(name).parts[0] for name in (*names, *listed_in(path))}
        guard.spare(inputs, (path / top for top in sorted(tops)))
        folder.check()
        yield folder


@dataclass(frozen=True)
class OutputFolder:
    """A job writes each file as a `draft`, and `commit` puts them all in place together."""

    path: Path
    names: Sequence[str]
    fingerprint: str
    overwrite: bool
    _draft: drafts.Draft

    def checkpoint_of(self, step: str) -> Path:
        """Where this job keeps the progress of a long step, until its results are written."""
        return self.path / f"{PRIVATE}{self.fingerprint[:16]}-{step}.zarr"

    def draft(self, name: str) -> Path:
        """Where to write the file or store `name`."""
        path = self._draft.room() / name
        if not locations.is_remote(path):  # an object store needs no folder, and gets no bucket
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def check(self) -> dict[str, Found]:
        """What is in the place of each file of this job or the last. What must stay is refused."""
        ours = listed_in(self.path)
        is_same = _manifest(self.path).get("fingerprint") == self.fingerprint
        found = {name: self._found(name, ours) for name in (*self.names, *ours)}
        for name in self.names:
            if found[name] is Found.FOREIGN:
                guard.permit(self.path / name, found[name], overwrite=self.overwrite)
        if not (is_same or self.overwrite or guard.is_vacant(self.path)):
            what = "the results of other data or options" if ours else "other files"
            raise StoreError(f"{self.path} holds {what}; choose another folder or add --overwrite")
        for name in self.names:
            guard.permit(self.path / name, found[name], overwrite=self.overwrite)
        return found

    def _found(self, name: str, ours: Mapping[str, str | None]) -> Found:
        path, new = self.path / name, self._draft.new / name
        if guard.is_vacant(path):
            return Found.NOTHING
        if name not in ours or (ours[name] and path.is_dir() and not stores.read_mark(path)):
            return Found.FOREIGN
        # With no seal, as after a commit that was killed, a table is held against the new one.
        expected = ours[name] or (name.endswith(".csv") and new.exists() and _seal(new))
        return Found.EDITED if expected and _seal(path) != expected else Found.SAME

    def commit(self) -> None:
        """Put the drafts in place of the earlier results, of which only what was edited stays."""
        found, home = self.check(), self._draft.path
        outdated = [n for n, state in found.items() if state is Found.SAME and n not in self.names]
        moves = [(self.draft(name), home / name) for name in (*outdated, *self.names)]
        for new, old in moves:
            stores.carry(old, new)
        first = self._listing("first", [*outdated, *self.names], {})
        if locations.is_remote(home):  # a move there changes the tags that seal a file
            self._draft.install([first, *moves])
            seals = {name: _seal(home / name) for name in self.names}
            self._draft.install([self._listing("last", self.names, seals)])
        else:
            seals = {name: _seal(self.draft(name)) for name in self.names}
            self._draft.install([first, *moves, self._listing("last", self.names, seals)])
        for entry in home.iterdir():
            if PRIVATE in entry.name:  # the progress of this job, and of any that was given up
                locations.remove_tree(entry)
            elif any(name.startswith(f"{entry.name}/") for name in outdated):
                with contextlib.suppress(OSError):
                    entry.rmdir()

    def _listing(self, stage: str, names: Sequence[str], seals: Any) -> tuple[Path, Path]:
        manifest = {"format": 1, "fingerprint": self.fingerprint, "files": [*names], "seals": seals}
        (draft := self._draft.folder / stage).write_text(json.dumps(manifest))
        return draft, self._draft.path / MANIFEST
