"""Where a job writes, and what it says of its results."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daskcorr.data.table import Table
from daskcorr.formats.csv_writer import write_csv
from daskcorr.persistence import save
from daskcorr.runtime import memory
from daskcorr.runtime.locations import is_path
from daskcorr.store import folders, guard
from daskcorr.store.fingerprints import digest


def identity(table: Table, axis: str) -> str:
    """A fingerprint of the values and the names that results carry."""
    return digest(table.survey.digest, table.names(axis))


@dataclass
class Output:
    """The folder, file or store at `path`. Only a job in Python can do without one.

    No path among the job's `arguments` is written over. A command prints what is `said`.
    """

    path: Any
    overwrite: bool
    arguments: Sequence[Any]
    command: str | None = None
    said: list[str] = field(default_factory=list)
    held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    folder: folders.OutputFolder = field(init=False)

    def _inputs(self) -> list[Path]:
        """The paths among the arguments. A folder of results stands for its stores."""
        found: list[Path] = []
        for path in self.arguments:
            if is_path(path) and not isinstance(path, str):
                stores = [path / own for own in folders.listed_in(path) if own.endswith(".zarr")]
                found += stores or [path]
        return found

    def spare_inputs(self) -> None:
        """Refuse an output of one file or store that would touch any input."""
        guard.spare(self._inputs(), [self.path])

    def open(self, names: Sequence[str], *job: Any) -> None:
        """Check the folder for the files `names`, and hold it until the job ends.

        `job` is the data and all that changes the results.
        """
        how = self.path, names, digest(*job), self._inputs()
        self.folder = self.held.enter_context(folders.taken(*how, overwrite=self.overwrite))

    def checkpoint(self, step: str = "main") -> Path | None:
        """Where a long step keeps its progress, if a folder is open."""
        return self.folder.checkpoint_of(step) if hasattr(self, "folder") else None

    def write(self, name: str, thing: Any) -> None:
        """Write the draft of a store or a table."""
        (save if name.endswith(".zarr") else write_csv)(thing, self.folder.draft(name))

    def finish(self, *findings: str) -> None:
        """Put the results in place, and say what was found and where it is."""
        self.folder.commit()
        names = dict.fromkeys(Path(name).parts[0] for name in self.folder.names)
        self.said += [*findings, f"Wrote {', '.join(names)} to {self.path}"]

    def finish_with_report(self, title: str, summary: Any, facts: Mapping[str, Any]) -> None:
        """Write `report.html`, and `finish`."""
        from daskcorr.report.page import render

        memory.release()
        page = render(title, summary, {"command": self.command, **facts})
        self.folder.draft("report.html").write_bytes(page.encode())
        self.finish(*summary.findings)
