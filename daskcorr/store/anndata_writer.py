"""Writing an AnnData as a well-chunked zarr store, a block of rows at a time."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import anndata
import dask
import numpy as np
import zarr
from anndata.io import write_elem
from numcodecs import Blosc

from daskcorr.errors import StoreError
from daskcorr.io import annotated, blocks, objects
from daskcorr.io.staging import staged
from daskcorr.io.table import Table
from daskcorr.runtime import locations
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array

_CHUNK_VALUES = 2**18
_MARK = "converted-by-daskcorr"
_GROUPS = ("layers", "obsm", "obsp", "varp")


def write(adata: Any, path: Path, *, overwrite: bool = False) -> None:
    """Write the store, over nothing but an unchanged earlier conversion."""
    check(path, overwrite=overwrite)
    if locations.is_remote(path):
        locations.remove_tree(path)
        return _write(adata, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder, "new")
        _write(adata, draft)
        check(path, overwrite=overwrite)
        if path.exists():
            path.rename(Path(folder, "replaced"))
        draft.rename(path)
    return None


def check(path: Path, *, overwrite: bool) -> None:
    """Refuse an output that would cost anyone anything."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    mark = path / ".zattrs"
    said = mark.read_bytes().decode(errors="replace") if mark.is_file() else ""
    if annotated.UNFINISHED in said:
        return
    if _listing(path) not in said:
        raise StoreError(f"{path} exists and is not as daskcorr left it; choose another path")
    if not overwrite:
        raise StoreError(f"{path} exists; choose another path, or add --overwrite")


def _listing(path: Path) -> str:
    """A fingerprint of the names and sizes of a store's files, but for its own metadata."""
    sizes = locations.files_under(path)
    return digest({name: sizes[name] for name in sizes.keys() - {".zattrs", ".zmetadata"}})


def _write(adata: Any, path: Path) -> None:
    """Format 2, which every anndata reads."""
    root = zarr.create_group(
        locations.for_zarr(path), zarr_format=2, attributes={annotated.UNFINISHED: 1}
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        for axis in ("obs", "var"):
            frame = getattr(adata, axis).copy()
            frame.columns = [str(name).replace("/", "_") for name in frame.columns]
            adata.strings_to_categoricals(frame)
            write_elem(root, axis, frame)
        for group in ("uns", "varm"):
            write_elem(root, group, dict(getattr(adata, group)))
        matrices = {"X": adata.X}
        for group in _GROUPS:
            write_elem(root, group, {})
            held = getattr(adata, group).items()  # from anndata 0.13, X is the layer None
            matrices |= {f"{group}/{name}": x for name, x in held if name is not None}
        if adata.raw is not None:
            write_elem(root, "raw", {"var": adata.raw.var, "varm": {}})
            root["raw"].attrs.update({"encoding-type": "raw", "encoding-version": "0.1.0"})
            matrices["raw/X"] = adata.raw.X
        for key, values in matrices.items():
            if key == "X" or dask.is_dask_collection(values):
                _stream(root, key, objects.from_matrix(values))
            else:
                annotated.write_part(root, key, values)
    root.attrs.put({"encoding-type": "anndata", "encoding-version": "0.1.0", _MARK: _listing(path)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zarr.consolidate_metadata(locations.for_zarr(path))


def _stream(root: Any, key: str, table: Table) -> None:
    (n, width), kind = table.shape, table.values.dtype
    table = staged(table, load=False)

    def array(parent: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        rows = max(_CHUNK_VALUES // int(np.prod(shape[1:])), 1)
        rows = min(rows, max(shape[0], 1)) if shape[0] else rows
        how = {"compressors": Blosc("lz4", 5, Blosc.SHUFFLE), "chunks": (rows, *shape[1:])}
        return parent.create_array(name, shape=shape, dtype=dtype, **how)

    if not table.is_sparse:
        stored, spans = array(root, key, (n, width), kind), iter(table.row_spans())
        stored.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        table.scan(blocks.dense, consume=lambda x: stored.__setitem__(next(spans), x), label=key)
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

    table.scan(blocks.as_block, consume=add, label=key)
    small = offsets[-1][-1] < 2**31
    array(group, "indptr", (n + 1,), np.int32 if small else np.int64)[:] = np.concatenate(offsets)
