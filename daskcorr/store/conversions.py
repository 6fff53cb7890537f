"""What `daskcorr convert` writes, and what it may write over."""

import contextlib
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import zarr

from daskcorr.data import anndata_groups, histories
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.formats import anndata_matrices, anndata_parts, files, in_memory
from daskcorr.runtime import locations
from daskcorr.store import anndata_writer, drafts, guard
from daskcorr.store.fingerprints import digest
from daskcorr.store.guard import Found

_MARK = "converted-by-daskcorr"
_ROOT = {"encoding-type": "anndata", "encoding-version": "0.1.0"}
_OWN_FILES = (".zattrs", ".zmetadata")


def parts_of(table: Table, whole: Path | None = None) -> dict[str, Any]:
    """All but the `obs` of a table. If it is the `whole` of an AnnData file, all that is there."""
    parts = {"X": table.values, "var": table.var.set_axis(table.var_names.astype(str))}
    parts["var"].index.name = table.var.index.name
    if table.history:
        parts[f"uns/{in_memory.HISTORY_KEY}"] = histories.fingerprinted(table)
    if whole is None or not files.is_anndata(path := files.existing(whole)):
        return parts
    others, lost = anndata_parts.other_parts(path, as_stored=True)
    if lost:
        raise InputError(
            f"{listed(lost)} in {path} cannot be read, and would be lost; to do without, "
            "write what dc.read gives with its write_zarr"
        )
    with anndata_groups.opened(path) as root:
        is_by_parts = not hasattr(root, "shape") and anndata_groups.has_encodings(root)
    if is_by_parts:
        parts |= {"X": anndata_matrices.lazy_matrix(path, "X", as_stored=True)[0], "var": table.var}
    return parts | others


@contextlib.contextmanager
def writer(path: Path, *, overwrite: bool) -> Iterator[Callable[[Table, Mapping[str, Any]], None]]:
    """Hold `path`, which has at most an unchanged earlier conversion. Yield what writes to it."""

    def write(table: Table, parts: Mapping[str, Any]) -> None:
        if locations.is_remote(path):
            guard.permit(path, _found(path), overwrite=overwrite, is_data=True)
            locations.remove_tree(path)
            return _write(table, parts, path)
        _write(table, parts, draft.room())
        guard.permit(path, _found(path), overwrite=overwrite, is_data=True)
        return draft.install()

    with drafts.taken(path) as draft:
        guard.permit(path, _found(path), overwrite=overwrite, is_data=True)
        yield write


def _found(path: Path) -> Found:
    if guard.is_vacant(path):
        return Found.NOTHING
    try:
        attrs = dict(json.loads((path / ".zattrs").read_bytes()))
    except (OSError, ValueError, TypeError):
        return Found.FOREIGN
    if anndata_groups.UNFINISHED in attrs:
        return Found.SAME
    if (seal := attrs.pop(_MARK, None)) is None:
        return Found.FOREIGN
    return Found.OTHER if attrs == _ROOT and seal in _seals(path) else Found.EDITED


def _seals(path: Path) -> Iterator[str]:
    """The seal of the content, and then one of the sizes alone, as release 0.1.0 made it."""
    yield guard.seal(path, lambda name: name not in _OWN_FILES)
    sizes = {n: size for n, size in locations.files_under(path).items() if n not in _OWN_FILES}
    if max((path / name).stat().st_mtime for name in sizes) <= (path / ".zattrs").stat().st_mtime:
        yield digest(sizes)


def _write(table: Table, parts: Mapping[str, Any], path: Path) -> None:
    """Format 2, which every anndata reads."""
    root = zarr.create_group(
        locations.for_zarr(path), zarr_format=2, attributes={anndata_groups.UNFINISHED: 1}
    )
    anndata_writer.write(root, table, parts)
    root.attrs.put({**_ROOT, _MARK: next(_seals(path))})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zarr.consolidate_metadata(locations.for_zarr(path))
