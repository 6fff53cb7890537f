"""A long job's progress, in a store that only the same job picks up."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from daskcorr.errors import StoreError
from daskcorr.io import stores
from daskcorr.types import PathLike

_KIND = "checkpoint"


class Checkpoint:
    """The store at `path`, for the job of this fingerprint, which messages call `what`."""

    def __init__(self, path: PathLike, job: str, what: str) -> None:
        self.path, self.job, self.what = Path(path).expanduser().absolute(), job, what

    def read(self) -> xr.Dataset | None:
        """What was last written in full, if anything. Any other store there is refused."""
        stores.claim(self.path, None, overwrite=True)
        mark = stores.read_mark(self.path)
        if not mark or (mark["kind"] == _KIND and not mark["complete"]):
            return None
        saved = stores.read_dataset(self.path) if mark["kind"] == _KIND else xr.Dataset()
        if saved.attrs.get("job") != self.job:
            raise StoreError(
                f"{self.path} is not a checkpoint of this {self.what}; choose another path"
            )
        return saved

    def write(self, variables: Mapping[str, Any]) -> None:
        """Replace the progress by these variables of a Dataset."""
        dataset = xr.Dataset(variables, attrs={"job": self.job})
        stores.write_dataset(dataset, _KIND, path=self.path, overwrite=True)
