"""Changing elements of an AnnData on disk, so that it is whole at every moment."""

import contextlib
import io
import json
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import zarr

from daskcorr.data import anndata_groups, safe_zarr, stamps
from daskcorr.data.names import AXES
from daskcorr.errors import BudgetError, InputError
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.locations import free_bytes, is_remote
from daskcorr.store import drafts

_ORDER = "column-order"
# For HDF5's own tables and heaps, which grow in steps.
_SLACK = 2**16


class Editor:
    """An h5ad file or zarr folder that this process alone may change."""

    def __init__(self, draft: drafts.Draft) -> None:
        self.path, self._draft = draft.path, draft
        self._as_found = stamps.Stamp(self.path, "obs")

    def holds(self, place: str) -> bool:
        """Whether an element such as "obs/pam" is there. A column counts once it is listed."""
        group, _, name = place.partition("/")
        with anndata_groups.opened(self.path) as root:
            if group not in AXES:
                return group in root and name in root[group]
            if name == root[group].attrs["_index"]:
                raise InputError(f"{name!r} holds the names in {group}; choose another key")
            return name in list(root[group].attrs[_ORDER])

    def change(self, elements: Mapping[str, Any], removed: Sequence[str]) -> None:
        """Write these elements in place of any that are there, and take others out."""
        self._draft.room()
        with stamps.carried_over(self.path, {*elements, *removed}):
            (self._change_zarr if self.path.is_dir() else self._change_h5ad)(elements, removed)

    def _change_h5ad(self, elements: Mapping[str, Any], removed: Sequence[str]) -> None:
        """A write that stops halfway can ruin an HDF5 file, so a copy is changed and moved in."""
        more, copy = _SLACK + sum(map(_hdf5_bytes, elements.items())), self._draft.new
        if (needed := self.path.stat().st_size + more) > (free := free_bytes(copy)):
            raise BudgetError(
                f"{self.path} is changed through a copy, which needs {memory.readable(needed)} "
                f"where {memory.readable(free)} is free; make room, or use a zarr store"
            )
        shutil.copy2(self.path, copy)
        # HDF5 crashes on a full disk or quota, so the room is taken first. It trims the rest.
        with copy.open("ab") as file:
            for span in tiling.spans(more, 2**22):
                file.write(bytes(tiling.size(span)))
        with h5py.File(copy, "r+") as root:
            _apply(root, elements, removed)
        self._as_found.check()
        self._draft.install()

    def _change_zarr(self, elements: Mapping[str, Any], removed: Sequence[str]) -> None:
        """Each group that changes is cloned, changed and swapped in."""
        path, new = self.path, self._draft.new
        version = safe_zarr.opened(path).metadata.zarr_format
        groups = list(dict.fromkeys(place.partition("/")[0] for place in (*removed, *elements)))
        groups.sort(key=lambda group: group == "uns")  # it describes the others
        zarr.create_group(new, zarr_format=version)
        for group in groups:
            if (path / group).exists():
                drafts.clone((path / group).resolve(), new / group)
        _apply(safe_zarr.opened(new, "r+"), elements, removed)
        self._as_found.check()
        with _unconsolidated(path, self._draft):
            self._draft.install([(new / group, path / group) for group in groups])


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Editor]:
    """Take a turn at a writable h5ad file or zarr folder of a current anndata."""
    if is_remote(path):
        raise InputError(f"{path} cannot be changed safely in an object store; annotate a copy")
    with drafts.taken(path) as draft:
        is_current = False
        if path.is_dir() or path.suffix.lower() == ".h5ad":
            with anndata_groups.opened(path) as root:
                is_current = anndata_groups.is_current(root)
        if not is_current:
            raise InputError(
                f"{path} is not an h5ad file or a zarr folder from anndata 0.8 or later; "
                "make one of it with `daskcorr convert`"
            )
        yield Editor(draft)


def _apply(root: Any, elements: Mapping[str, Any], removed: Sequence[str]) -> None:
    for place in removed:
        del root[place]
    for place, value in elements.items():
        anndata_groups.write_part(root, place, value)
    for axis in AXES:
        gone, added = (
            [place.partition("/")[2] for place in places if place.startswith(f"{axis}/")]
            for places in (removed, elements)
        )
        if gone or added:
            listed = dict.fromkeys([*root[axis].attrs[_ORDER], *added])
            root[axis].attrs[_ORDER] = [name for name in listed if name not in gone]


def _hdf5_bytes(element: tuple[str, Any]) -> int:
    with h5py.File(trial := io.BytesIO(), "w") as root:
        anndata_groups.write_part(root, *element)
    return trial.getbuffer().nbytes


@contextlib.contextmanager
def _unconsolidated(path: Path, draft: drafts.Draft) -> Iterator[None]:
    """Take away the summary of a store's metadata while that changes, and make it anew."""
    was_there = (path / ".zmetadata").exists()
    (path / ".zmetadata").unlink(missing_ok=True)
    if (top := path / "zarr.json").exists():
        record = json.loads(top.read_bytes())
        if was_there := bool(record.pop(safe_zarr.CONSOLIDATED, None)):
            (draft.folder / top.name).write_text(json.dumps(record))
            draft.install([(draft.folder / top.name, top)])
    try:
        yield
    finally:
        if was_there:
            # An entry that this zarr cannot parse leaves the store without one, and as readable.
            with warnings.catch_warnings(), contextlib.suppress(ValueError):
                warnings.simplefilter("ignore")
                zarr.consolidate_metadata(path)
