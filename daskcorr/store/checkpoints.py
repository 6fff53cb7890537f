"""A long job's progress, in a store that only the same job picks up."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.store import datasets, drafts, guard, stores
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, PathLike

# Starts the name of a checkpoint that a command keeps for itself, and may drop.
PRIVATE = f"{drafts.HIDDEN}checkpoint-"
_KIND = "checkpoint"
_SECONDS_APART = 10
_WORK_FOR_A_WRITE = 20


class Checkpoint:
    """The store behind a `Journal`."""

    def __init__(self, path: PathLike, job: str, what: str) -> None:
        self.path, self.job, self.what = locations.located(path), job, what
        self._written, self._cost = time.monotonic(), 0.0

    def _copies(self) -> list[Path]:
        """An object store cannot swap one store for another at once, so there it is kept twice."""
        spare = self.path.with_name(f"{self.path.name}.spare")
        return [spare, self.path] if locations.is_remote(self.path) else [self.path]

    def read(self) -> xr.Dataset | None:
        """What was last written in full, if anything. Any other store there is refused."""
        for path in self._copies():
            try:
                if (saved := self._read(path)) is not None:
                    return saved
            except StoreError:
                if not path.name.startswith(PRIVATE):
                    raise
                locations.remove_tree(path)
        return None

    def _read(self, path: Path) -> xr.Dataset | None:
        drafts.settle(path)
        guard.permit(path, stores.found_at(path, None), overwrite=True)
        if not (mark := stores.read_mark(path)) or (mark["kind"] == _KIND and not mark["complete"]):
            return None
        saved = datasets.decoded(datasets.read(path)) if mark["kind"] == _KIND else xr.Dataset()
        if saved.attrs.get("job") != self.job:
            raise StoreError(f"{path} is not a checkpoint of this {self.what}; choose another path")
        return saved

    @property
    def is_due(self) -> bool:
        """Whether enough work has been done since the last write to be worth another."""
        wait = dask.config.get("daskcorr.checkpoint-seconds", None)
        wait = max(_SECONDS_APART, _WORK_FOR_A_WRITE * self._cost) if wait is None else wait
        return bool(time.monotonic() >= self._written + wait)

    def write(self, variables: Mapping[str, Any]) -> None:
        """Replace the progress by these variables of a Dataset."""
        dataset, started = xr.Dataset(variables, attrs={"job": self.job}), time.monotonic()
        for path in self._copies():
            datasets.write(datasets.encoded(dataset), _KIND, path=path, overwrite=True)
        self._written = time.monotonic()
        self._cost = self._written - started


class Journal:
    """Named arrays that a job has worked out: the one way that a job resumes.

    With a path, they are picked up from there, and stored when that is due. `job` is a fingerprint,
    or the parts of one, and messages call it `what`. Whatever ends a `with` block, all that was
    noted in it is stored, so use one only if the arrays agree with each other at every moment.
    """

    def __init__(self, path: PathLike | None = None, *job: Any, what: str = "job") -> None:
        self._store, self._is_behind = None, False
        if path is not None:
            is_fingerprint = len(job) == 1 and isinstance(job[0], str)
            self._store = Checkpoint(path, job[0] if is_fingerprint else digest(*job), what)
        saved = self._store and self._store.read()
        self.arrays = {str(name): x.to_numpy() for name, x in (saved or {}).items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_behind:
            self.note({}, now=True)

    def note(self, arrays: Mapping[str, Array], *, now: bool = False) -> None:
        """Add or replace entries."""
        self.arrays |= arrays
        self._is_behind = True
        if self._store and (now or self._store.is_due):
            self._is_behind = False
            self._store.write(datasets.as_variables(self.arrays))

    def once(self, name: str, work: Callable[[], Array], rng: np.random.Generator) -> Array:
        """The result of `work`, which is skipped if it was done. `rng` is left as after it."""
        if self._store is None:
            return work()
        if name in self.arrays:
            rng.bit_generator.state = json.loads(self.arrays[f"{name}-rng"][0])
        else:
            found, state = work(), json.dumps(rng.bit_generator.state)
            self.note({name: found, f"{name}-rng": np.array([state], object)})
        return self.arrays[name].copy()
