"""A command's output folder, which remembers the job and the files that are ours."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.store import stores

MANIFEST = ".daskcorr.json"
_CHECKPOINT = ".daskcorr-checkpoint-"


def refuse_overlap(source: Path, output: Path) -> None:
    """Refuse output that is the input, or lies inside it."""
    if f"{output.resolve()}/".startswith(f"{str(source.resolve()).rstrip('/')}/"):
        raise StoreError(
            f"the output {output} would be written over the input; choose another path"
        )


@dataclass(frozen=True)
class OutputFolder:
    """The folder for the files `names`, which the job with this `fingerprint` is about to write."""

    path: Path
    names: Sequence[str]
    fingerprint: str

    def _manifest(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / MANIFEST).read_bytes()))
        except (OSError, ValueError):
            return {"fingerprint": None, "files": []}

    @property
    def checkpoint(self) -> Path:
        """Where this job keeps its progress, until its results are written."""
        return self.checkpoint_of("main")

    def checkpoint_of(self, step: str) -> Path:
        """`checkpoint`, for one of several long steps."""
        return self.path / f"{_CHECKPOINT}{self.fingerprint[:16]}-{step}.zarr"

    def check(self, *, overwrite: bool) -> None:
        """Refuse before any work is done, and write nothing."""
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise StoreError(f"{self.path} is a file; the output must be a folder")
        manifest = self._manifest()
        for name in sorted({*self.names} - {*manifest["files"]}):
            if (self.path / name).exists():
                raise StoreError(
                    f"{self.path / name} exists and daskcorr did not write it; "
                    "move it or choose another folder"
                )
        same = manifest["fingerprint"] == self.fingerprint
        if not (same or overwrite) and any(
            _CHECKPOINT not in entry.name for entry in self.path.iterdir()
        ):
            what = "the results of other data or options" if manifest["files"] else "other files"
            raise StoreError(f"{self.path} holds {what}; choose another folder or add --overwrite")

    def open(self) -> None:
        """Take the folder over, once the results are ready."""
        outdated = {*self._manifest()["files"]} - {*self.names}  # they would pass for ours
        locations.make_folder(self.path)
        folders = {Path(name).parts[0] for name in outdated if "/" in name}
        inner = [
            e for e in self._entries() if e.name in folders and e.is_dir() and not e.is_symlink()
        ]
        for entry in [*self._entries(), *(e for folder in inner for e in folder.iterdir())]:
            if "/".join(entry.parts[len(self.path.parts) :]) in outdated:
                stores.remove(entry) if entry.is_dir() else entry.unlink()
        for folder in inner:
            if not locations.is_remote(folder) and not any(folder.iterdir()):
                folder.rmdir()
        manifest = {"format": 1, "fingerprint": self.fingerprint, "files": list(self.names)}
        with self.file(MANIFEST) as path:
            path.write_text(json.dumps(manifest))

    def close(self) -> None:
        """Drop the checkpoints, now that the results stand."""
        for path in self._entries():
            if path.name.startswith(_CHECKPOINT + self.fingerprint[:16]):
                stores.remove(path)
            elif path.name.startswith(f".{_CHECKPOINT}{self.fingerprint[:16]}"):  # a killed write
                locations.remove_tree(path)

    def _entries(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.exists() else []

    @contextlib.contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes `name` only if all goes well."""
        if locations.is_remote(self.path):
            with tempfile.TemporaryDirectory() as folder:
                yield Path(folder, "draft")
                with Path(folder, "draft").open("rb") as file, (self.path / name).open("wb") as to:
                    shutil.copyfileobj(file, to)
            return
        draft = self.path / f".{name}.partial"
        try:
            yield draft
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)
