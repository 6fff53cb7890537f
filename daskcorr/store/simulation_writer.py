"""Writing simulated data, over nothing but an earlier simulation."""

import filecmp
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from daskcorr.errors import InputError, StoreError
from daskcorr.io import annotated, text
from daskcorr.runtime.locations import is_remote


def write_simulation(data: Any, path: Path, *, overwrite: bool) -> None:
    """Write an AnnData in the format that the path's ending names, whole or not at all."""
    if is_remote(path):
        raise InputError("a simulation is written to a disk; `daskcorr convert` can upload it")
    suffix = path.suffix.lower()
    if suffix not in (".h5ad", ".zarr", ".csv"):
        raise InputError(f"the output must end in .h5ad, .zarr or .csv, not {path.name!r}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, path.name)
        if suffix == ".csv":
            text.write_csv(data.obs[["label"]].join(data.to_df()).reset_index(names="name"), draft)
        else:
            (data.write_h5ad if suffix == ".h5ad" else data.write_zarr)(draft)
        if path.exists():
            if _same_files(draft, path):
                return
            if not _is_only_a_simulation(path, data):
                raise StoreError(f"{path} exists and holds other data; choose another path")
            if not overwrite:
                raise StoreError(f"{path} holds another simulation; add --overwrite to replace it")
            path.rename(Path(folder, "replaced"))
        draft.rename(path)


def _files(path: Path) -> list[Path]:
    return sorted(entry for entry in (path, *path.rglob("*")) if entry.is_file())


def _same_files(ours: Path, theirs: Path) -> bool:
    return all(
        (other := theirs / file.relative_to(ours)).is_file()
        and filecmp.cmp(file, other, shallow=False)
        for file in _files(ours)
    )


def _is_only_a_simulation(path: Path, like: Any) -> bool:
    """Whether an AnnData has a simulation's record, and no part that anyone added."""
    try:
        with annotated.opened(path) as root:
            groups = ("layers", "obsm", "obsp", "varm", "varp")
            if list(root["uns"]) != ["simulation"] or any(list(root.get(g, ())) for g in groups):
                return False
            known = {"X", "obs", "var", "uns", "raw", *groups, "zarr.json"}
            if path.is_dir() and any(
                e.name not in known and not e.name.startswith(".z") for e in path.iterdir()
            ):
                return False
            return all(
                np.array_equal(root[axis].attrs["column-order"], getattr(like, axis).columns)
                for axis in ("obs", "var")
            )
    except InputError:
        return False
