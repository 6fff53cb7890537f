"""Adding elements to an AnnData on disk, so that it is whole at every moment."""

import contextlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import zarr
from anndata.io import write_elem

from daskcorr.errors import BudgetError, InputError
from daskcorr.io import annotated
from daskcorr.io.names import AXES
from daskcorr.runtime import memory
from daskcorr.runtime.locations import free_bytes, is_remote

_ORDER = "column-order"


def require_amendable(path: Path) -> None:
    """Refuse all but a writable h5ad file or zarr folder of a current anndata."""
    if is_remote(path):
        raise InputError(f"{path} cannot be changed safely in an object store; annotate a copy")
    is_current = False
    if path.is_dir() or path.suffix.lower() == ".h5ad":
        with annotated.opened(path) as root:
            is_current = annotated.is_current(root)
    if not is_current:
        raise InputError(
            f"{path} is not an h5ad file or a zarr folder from anndata 0.8 or later; "
            "make one of it with `daskcorr convert`"
        )
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only; annotate a copy")


def holds(root: Any, group: str, name: str) -> bool:
    """Whether the element is there. A column counts once the table lists it."""
    if group not in AXES:
        return group in root and name in root[group]
    if name == root[group].attrs["_index"]:
        raise InputError(f"{name!r} holds the names in {group}; choose another key")
    return name in list(root[group].attrs[_ORDER])


def amend(path: Path, elements: Mapping[str, Any]) -> None:
    """Write these elements, such as "obs/pam", in their order, in place of any that are there."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        (_amend_zarr if path.is_dir() else _amend_h5ad)(path, elements, Path(folder))


def _amend_h5ad(path: Path, elements: Mapping[str, Any], folder: Path) -> None:
    """A write that stops halfway can ruin an HDF5 file, so a copy is changed and moved in."""
    before = path.stat()
    if before.st_size > (free := free_bytes(folder)):
        raise BudgetError(
            f"{path} is changed through a copy, which needs {memory.readable(before.st_size)} "
            f"where {memory.readable(free)} is free; make room, or use a zarr store"
        )
    copy = Path(shutil.copy2(path, folder))
    with h5py.File(copy, "r+") as root:
        for place, value in elements.items():
            group, _, name = place.partition("/")
            annotated.write_part(root, place, value)
            if group in AXES and not holds(root, group, name):
                root[group].attrs[_ORDER] = [*root[group].attrs[_ORDER], name]
    with copy.open("rb+") as file:
        os.fsync(file.fileno())
    if path.stat().st_mtime_ns != before.st_mtime_ns:
        raise InputError(f"{path} changed while it was being annotated; try again")
    with contextlib.suppress(OSError):  # only the owner's own groups can be given
        shutil.chown(copy, group=before.st_gid)
    copy.replace(path)


def _amend_zarr(path: Path, elements: Mapping[str, Any], folder: Path) -> None:
    """Each element is written beside the store and moved in. A table lists only whole columns."""
    root = zarr.open_group(path, mode="r+", use_consolidated=False)
    draft = zarr.create_group(folder / "new", zarr_format=root.metadata.zarr_format)
    for group in dict.fromkeys(place.partition("/")[0] for place in elements):
        if group not in root:
            write_elem(draft, f"empty-{group}", {})
    for place, value in elements.items():
        annotated.write_part(draft, place, value)
    with _unconsolidated(path, folder):
        for number, place in enumerate(elements):
            group, _, name = place.partition("/")
            if group not in root:
                (folder / "new" / f"empty-{group}").rename(path / group)
            table = zarr.open_group(path / group, mode="r+", use_consolidated=False)
            columns: Any = list(table.attrs[_ORDER]) if group in AXES else []  # type: ignore[arg-type]
            if name in columns:
                table.attrs[_ORDER] = [other for other in columns if other != name]
            if (path / place).exists():
                (path / place).rename(folder / f"old-{number}")
            (folder / "new" / place).rename(path / place)
            if group in AXES:
                table.attrs[_ORDER] = list(dict.fromkeys([*columns, name]))


@contextlib.contextmanager
def _unconsolidated(path: Path, folder: Path) -> Iterator[None]:
    """Take away the summary of a store's metadata while that changes, and make it anew."""
    was_there = (path / ".zmetadata").exists()
    (path / ".zmetadata").unlink(missing_ok=True)
    if (top := path / "zarr.json").exists():
        record = json.loads(top.read_bytes())
        if was_there := bool(record.pop("consolidated_metadata", None)):
            (folder / top.name).write_text(json.dumps(record))
            (folder / top.name).replace(top)
    yield
    if was_there:
        # An entry that this zarr cannot parse leaves the store without one, and as readable.
        with warnings.catch_warnings(), contextlib.suppress(ValueError):
            warnings.simplefilter("ignore")
            zarr.consolidate_metadata(path)
