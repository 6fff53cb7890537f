"""Writing an AnnData as a well-chunked zarr store, a block of rows at a time."""

import contextlib
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anndata
import dask
import numpy as np
import pandas as pd
import zarr
from anndata.io import write_elem
from numcodecs import Blosc

from daskcorr.errors import InputError, listed
from daskcorr.io import annotated, blocks, elements, objects, whole_anndata
from daskcorr.io.containers import as_table, to_anndata
from daskcorr.io.formats import files
from daskcorr.io.names import AXES
from daskcorr.io.staging import staged
from daskcorr.io.table import Table
from daskcorr.runtime import locations
from daskcorr.runtime.scheduling import run
from daskcorr.store import drafts, guard
from daskcorr.store.fingerprints import digest
from daskcorr.store.guard import Found
from daskcorr.types import Array

_CHUNK_VALUES = 2**18
_MARK = "converted-by-daskcorr"
_ROOT = {"encoding-type": "anndata", "encoding-version": "0.1.0"}
_OWN_FILES = (".zattrs", ".zmetadata")


def as_stored(path: Path, **reading: Any) -> Any:
    """All of a file as a lazy AnnData, with the types and names that it has there."""
    adata = to_anndata(as_table(path, **reading))
    if not files.is_anndata(path := files.existing(path)):
        return adata
    with annotated.opened(path) as root:
        is_by_parts = not hasattr(root, "shape") and annotated.has_encodings(root)
    if is_by_parts:
        obs, var = (annotated.read_part(path, axis) for axis in AXES)
        obs = adata.obs if reading.get("samples") else obs
        adata = anndata.AnnData(elements.lazy_matrix(path, "X", as_stored=True)[0], obs, var)
    if lost := whole_anndata.add_the_rest(adata, path, as_stored=True):
        raise InputError(
            f"{listed(lost)} in {path} cannot be read, and would be lost; to do without, "
            "write what dc.read gives with its write_zarr"
        )
    return adata


@contextlib.contextmanager
def writer(path: Path, *, overwrite: bool) -> Iterator[Callable[[Any], None]]:
    """Hold `path`, which has at most an unchanged earlier conversion. Yield what writes to it."""

    def write(adata: Any) -> None:
        if locations.is_remote(path):
            guard.permit(path, _found(path), overwrite=overwrite, is_data=True)
            locations.remove_tree(path)
            return _write(adata, path)
        _write(adata, draft.room())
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
    if annotated.UNFINISHED in attrs:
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


def _write(adata: Any, path: Path) -> None:
    """Format 2, which every anndata reads."""
    small = {axis: _frame(getattr(adata, axis)) for axis in AXES}
    small |= {group: dict(getattr(adata, group)) for group in ("uns", "varm")}
    matrices = {"X": adata.X}
    for group in whole_anndata.OF_MATRICES:
        small[group], held = {}, getattr(adata, group).items()  # from anndata 0.13, X is a layer
        matrices |= {f"{group}/{name}": x for name, x in held if name is not None}
    if adata.raw is not None:
        small["raw"] = {"var": _frame(adata.raw.var), "varm": dict(adata.raw.varm)}
        matrices["raw/X"] = adata.raw.X
    root = zarr.create_group(
        locations.for_zarr(path), zarr_format=2, attributes={annotated.UNFINISHED: 1}
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        for key, value in small.items():
            with _naming(key):
                write_elem(root, key, value)
        if "raw" in small:
            root["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
        for key, values in matrices.items():
            if key == "X" or dask.is_dask_collection(values):
                _stream(root, key, objects.from_matrix(values))
            else:
                with _naming(key):
                    annotated.write_part(root, key, values)
    root.attrs.put({**_ROOT, _MARK: next(_seals(path))})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zarr.consolidate_metadata(locations.for_zarr(path))


def _frame(frame: Any) -> Any:
    """A table with the same content that anndata can write."""
    frame = frame.rename(columns=str)
    if slashed := [name for name in frame.columns if {*name} & {*"/\\"}]:
        raise InputError(
            f"zarr cannot hold a column with a slash in its name ({listed(slashed)}); rename it "
            "in the file, or in what dc.read gives, and write that with its write_zarr"
        )
    if (name := frame.index.name) in frame and not frame.index.to_series().equals(frame[name]):
        column = frame[name]  # anndata stores such an index and column as one
        is_same = np.array_equal(frame.index.astype(str), column.astype(str))
        frame.index = pd.Index(column) if is_same else frame.index.rename(None)
    gappy = [name for name, x in frame.items() if x.dtype == object and x.isna().any()]
    return frame.astype(dict.fromkeys(gappy, "category"))


@contextlib.contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # anndata has several, and some of no public class
        raise InputError(f"{key} cannot be stored in zarr as it is ({error})") from error


def _scan(table: Table, key: str, consume: Callable[[Array], None]) -> None:
    """Hand over each block of rows, with values of the table's own type."""
    kind = table.values.dtype
    if kind.kind not in "iu" or kind.itemsize < 8:  # a float holds these
        table.scan(blocks.as_block, consume=consume, label=key)
    elif table.runs:
        run(_rows, table.row_spans(), table.runs, consume=consume, label=key)
    elif not table.is_lazy:
        values = table.values.tocsr() if table.is_sparse else table.values
        for rows in table.row_spans():
            consume(blocks.row_range(values, rows))
    else:
        table.scan(_exact, key, consume=consume, label=key)


def _rows(reader: Any, rows: slice) -> Array:
    return reader.read(rows)


def _exact(key: str, block: Array) -> Array:
    if np.abs(blocks.stored_values(block)).max(initial=0) >= 2**53:
        raise InputError(f"{key} has whole numbers that would be rounded; store it by rows (CSR)")
    return block


def _stream(root: Any, key: str, table: Table) -> None:
    (n, width), kind = table.shape, table.values.dtype
    table = staged(table, load=False)

    def array(parent: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        rows = max(_CHUNK_VALUES // int(np.prod(shape[1:])), 1)
        rows = min(rows, max(shape[0], 1)) if shape[0] else rows
        how = {"compressors": Blosc("lz4", 5, Blosc.SHUFFLE), "chunks": (rows, *shape[1:])}
        config = {"write_empty_chunks": True}  # so that one that is absent was lost
        return parent.create_array(name, shape=shape, dtype=dtype, config=config, **how)

    if not table.is_sparse:
        stored, spans = array(root, key, (n, width), kind), iter(table.row_spans())
        stored.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        _scan(table, key, lambda block: stored.__setitem__(next(spans), block))
        return
    group = root.create_group(key)
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
    group.attrs["shape"] = [n, width]
    data, indices = array(group, "data", (0,), kind), array(group, "indices", (0,), np.int32)
    offsets = [np.zeros(1, np.int64)]

    def add(block: Array) -> None:
        data.append(block.data.astype(kind, copy=False))
        indices.append(block.indices.astype(np.int32, copy=False))
        offsets.append(block.indptr[1:] + offsets[-1][-1])

    _scan(table, key, add)
    small = offsets[-1][-1] < 2**31
    array(group, "indptr", (n + 1,), np.int32 if small else np.int64)[:] = np.concatenate(offsets)
