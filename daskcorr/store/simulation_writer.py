"""Writing simulated data, over nothing but an earlier simulation."""

from pathlib import Path
from typing import Any

import numpy as np

from daskcorr.data import anndata_groups
from daskcorr.datasets.simulations import simulate
from daskcorr.errors import InputError
from daskcorr.formats import csv_writer
from daskcorr.runtime.locations import is_remote
from daskcorr.store import drafts, guard
from daskcorr.store.guard import Found


def write_simulation(data: Any, path: Path, *, overwrite: bool) -> None:
    """Write an AnnData in the format that the path's ending names, whole or not at all."""
    if is_remote(path):
        raise InputError("a simulation is written to a disk; `daskcorr convert` can upload it")
    if (suffix := path.suffix.lower()) not in (".h5ad", ".zarr", ".csv"):
        raise InputError(f"the output must end in .h5ad, .zarr or .csv, not {path.name!r}")
    with drafts.taken(path) as draft:
        _write(data, draft.room(), suffix)
        found = Found.NOTHING if guard.is_vacant(path) else _found(path, draft, suffix)
        if guard.permit(path, found, overwrite=overwrite, is_data=True) is not Found.SAME:
            draft.install()


def _write(data: Any, path: Path, suffix: str) -> None:
    if suffix == ".csv":
        csv_writer.write_csv(data.obs[["label"]].join(data.to_df()).reset_index(names="name"), path)
    else:
        (data.write_h5ad if suffix == ".h5ad" else data.write_zarr)(path)


def _found(path: Path, draft: drafts.Draft, suffix: str) -> Found:
    """A simulation records how it was made, so it is unedited if making it again gives it."""
    if (seal := guard.seal(path)) == guard.seal(draft.new):
        return Found.SAME
    try:
        record = dict(anndata_groups.read_part(path, "uns/simulation"))
        signal = anndata_groups.read_part(path, "var/signal")
        n = len(anndata_groups.read_part(path, "obs"))
        version = record.pop("version")
        record |= {"n_samples": n, "n_signal": signal.sum(), "n_noise": (~signal).sum()}
        options = {name: np.asarray(value).item() for name, value in record.items()}
        again = simulate(**options)
    except (ValueError, TypeError, KeyError, AttributeError):
        return Found.FOREIGN
    again.uns["simulation"]["version"] = version
    _write(again, twin := draft.folder / "again", suffix)
    return Found.OTHER if guard.seal(twin) == seal else Found.EDITED
