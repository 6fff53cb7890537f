"""What a user may have to say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from daskcorr.data.names import AXES
from daskcorr.errors import InputError, one_of


def flag(name: str) -> str:
    """An option as it is written in Python and on the command line."""
    return f"{name}= (--{name})"


@dataclass(frozen=True)
class Reading:
    """The options of `dc.read` that settle what a file leaves open."""

    rows: str | None = None
    names: str | None = None
    header: bool | None = None
    metadata: Sequence[str] = ()
    decimal: str | None = None
    sheet: str | None = None
    genome: str | None = None

    def __post_init__(self) -> None:
        one_of("rows", self.rows or "obs", AXES)
        one_of("decimal", self.decimal or ".", (".", ","))
        if isinstance(self.metadata, str):
            object.__setattr__(self, "metadata", [self.metadata])

    def given(self) -> list[str]:
        """The names of the options that are set."""
        return [one.name for one in fields(self) if getattr(self, one.name) not in (None, (), [])]

    def oriented(self, path: Path) -> str:
        """`rows`, which is never guessed."""
        if self.rows is None:
            raise InputError(
                f"are the rows of {path.name} samples or genes? Say rows='obs' (--rows obs) "
                "for samples or rows='var' (--rows var) for genes"
            )
        return self.rows

    def require_rows(self, path: Path, rows: str) -> None:
        """Refuse `rows` that contradict a format."""
        if self.rows not in (None, rows):
            noun = "samples" if rows == "obs" else "genes"
            raise InputError(f"rows is for plain tables; {path.name} has {noun} in its rows")
