"""The one rule for what may be written over, and the seals that tell if it was edited."""

import enum
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.runtime.scheduling import run
from daskcorr.store.drafts import HIDDEN
from daskcorr.store.fingerprints import digest


class Found(enum.Enum):
    """What is at an output's path."""

    NOTHING = enum.auto()
    SAME = enum.auto()  # this job's output, whole or not
    OTHER = enum.auto()  # another job's, as it was written
    EDITED = enum.auto()
    FOREIGN = enum.auto()


def permit(path: Path, found: Found, *, overwrite: bool, is_data: bool = False) -> Found:
    """Refuse to write over what was `found`, unless nobody loses by it or it was asked for.

    An edited result can be made again, but edited data cannot, so that is never replaced.
    """
    if found in (Found.EDITED, Found.FOREIGN) and is_data:
        raise StoreError(
            f"{path} holds other data, or is not as daskcorr left it; choose another path"
        )
    if found is Found.FOREIGN:
        raise StoreError(
            f"{path} exists and daskcorr did not write it; move it, or choose another path"
        )
    if found in (Found.OTHER, Found.EDITED) and not overwrite:
        state = "holds the result of other data or options"
        state = "has been changed since it was written" if found is Found.EDITED else state
        raise StoreError(
            f"{path} {state}; choose another path, or replace it with overwrite=True (--overwrite)"
        )
    return found


def spare(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse to write or remove what is an input, lies in one, or holds one."""
    inputs = list(inputs)
    for output in outputs:
        for source in inputs:
            if locations.is_within(output, source) or locations.is_within(source, output):
                raise StoreError(
                    f"the output {output} would be written over the input {source}; "
                    "choose another path"
                )


def is_vacant(path: Path) -> bool:
    """Whether nothing is there but, at most, a folder with what a killed job leaves."""
    if not path.is_dir():
        return not path.exists()
    return all(HIDDEN in entry.name or entry.match("zarr.*.partial") for entry in path.iterdir())


def seal(path: Path, counts: Callable[[str], bool] = lambda name: True) -> str:
    """A fingerprint of a file's content, or of the files below a folder whose name `counts`."""
    if not path.is_dir():
        return _of_file(path)
    names = sorted(filter(counts, locations.files_under(path)))
    return digest(names, run(lambda name: _of_file(path / name), names, local=True))[:32]


def _of_file(path: Any) -> str:
    if locations.is_remote(path) and (tag := path.fs.info(path.path).get("ETag")):
        return str(tag)  # to read it would be to download it
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
