"""The matrices of an AnnData on disk, read lazily by rows."""

import contextlib
import functools
import uuid
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.task_spec import Task
from scipy import sparse

from daskcorr.errors import InputError, listed
from daskcorr.io import blocks, chunks, runs
from daskcorr.io.annotated import FAULTS, has_encodings, naming, opened, protect, read_part
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

_READ_BYTES = 2**25
_GROUPS = ("layers", "obsm", "obsp", "varm", "varp", "uns")
_SPARSE = {"csr_matrix": sparse.csr_matrix, "csc_matrix": sparse.csc_matrix}


def read_old(path: Path) -> Any:
    """A file from before anndata 0.7, which only the eager readers understand."""
    import anndata

    with opened(path) as root, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the file's age
        stored = root["X"] if hasattr(root["X"], "shape") else root["X/data"]
        size = 3 * stored.size * stored.dtype.itemsize
        memory.require(size, f"reading the old file {path.name}", "save it with a later anndata")
        return anndata.read_h5ad(path) if hasattr(root, "filename") else anndata.read_zarr(root)


def add_the_rest(adata: Any, path: Path) -> None:
    """Give `adata` all that a file has beside X, obs and var. What cannot be read is warned of."""
    with opened(path) as root:
        if hasattr(root, "shape"):
            return
        if not has_encodings(root):
            whole = read_old(path)
            for group in _GROUPS:
                setattr(adata, group, dict(getattr(whole, group).items()))
            adata.raw = whole.raw and whole.raw.to_adata()
            return
        is_matrix, lost = dict[str, bool](), []
        for group in _GROUPS:
            try:
                for name in root.get(group, ()):
                    is_matrix[f"{group}/{name}"] = _is_matrix(group, root[group][name])
            except FAULTS:
                lost.append(group)
        has_raw = "raw" in root and hasattr(root["raw"], "keys") and "X" in root["raw"]
    for key, is_lazy in is_matrix.items():
        group, _, name = key.partition("/")
        try:
            getattr(adata, group)[name] = (
                lazy_matrix(path, key)[0] if is_lazy else read_part(path, key)
            )
        except Exception:  # whatever a writer of some other version has put there
            lost.append(key)
    if has_raw:
        adata.raw = type(adata)(lazy_matrix(path, "raw/X")[0], var=read_part(path, "raw/var"))
    if lost:
        warnings.warn(f"{listed(lost)} in {path} cannot be read, and was left out", stacklevel=3)


def _is_matrix(group: str, stored: Any) -> bool:
    is_numbers = len(getattr(stored, "shape", ())) == 2 and stored.dtype.kind in "biuf"
    is_sparse = stored.attrs.get("encoding-type") in _SPARSE
    return (is_numbers or is_sparse) and group not in ("uns", "varm")


@dataclass(frozen=True)
class _Element:
    """A matrix in a file. An HDF5 file is opened for each read, so it works in any process."""

    path: Path
    key: str
    encoding: str
    shape: tuple[int, int]
    grain: int = 0
    ahead: tuple[runs.ArrayCursor, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Open arrays stay behind: they would carry credentials, and hide a path that is absent."""
        return {name: value for name, value in vars(self).items() if name != "_zarr_arrays"}

    def _arrays(self, root: Any) -> list[Any]:
        element = root[self.key] if self.key else root
        return (
            [element[name] for name in ("indptr", "data", "indices")]
            if self.encoding in _SPARSE
            else [element]
        )

    @functools.cached_property
    def _zarr_arrays(self) -> list[Any]:
        with opened(self.path) as root:
            return self._arrays(root)

    @contextlib.contextmanager
    def _open(self) -> Iterator[list[Any]]:
        if "_zarr_arrays" in vars(self) or self.path.is_dir():
            with naming(self.path):
                yield self._zarr_arrays
        else:
            with opened(self.path) as root:
                yield self._arrays(root)

    def cursor(self, nbytes: int) -> "_Element":
        with self._open() as arrays:
            each = nbytes // min(len(arrays), 2)
            twin = replace(self, ahead=tuple(runs.ArrayCursor(array, each) for array in arrays))
        vars(twin).update({**vars(self), "ahead": twin.ahead})  # with the arrays already open
        return twin

    def read(self, span: slice) -> Array:
        with self._open() as arrays:
            return self._read(arrays, span)

    def _read(self, arrays: list[Any], span: slice) -> Array:
        def cut(i: int, part: slice) -> Array:
            if self.ahead:
                return self.ahead[i].read(arrays[i], part)
            return chunks.read_rows(arrays[i], part)

        if self.encoding not in _SPARSE:
            return cut(0, span)
        offsets = cut(0, slice(span.start, span.stop + 1)).astype(np.int64)
        entries = slice(int(offsets[0]), int(offsets[-1]))
        if offsets[0] < 0 or (np.diff(offsets) < 0).any() or entries.stop > arrays[1].shape[0]:
            raise self.damaged("offsets that are out of order, as after an overflow")
        data, indices = cut(1, entries), cut(2, entries)
        by_rows = self.encoding == "csr_matrix"
        across = self.shape[by_rows]
        if len(indices) and not 0 <= indices.min() <= indices.max() < across:
            raise self.damaged("indices outside its shape")
        shape = (tiling.size(span), across)[:: 1 if by_rows else -1]
        data = data.astype(blocks.float_type(data.dtype), copy=False)
        return _SPARSE[self.encoding]((data, indices, offsets - offsets[0]), shape=shape)

    def damaged(self, fault: str) -> InputError:
        return InputError(f"{self.key} in {self.path} has {fault}; write the file again")


def lazy_matrix(
    path: Path, key: str, form: tuple[str, tuple[int, int]] | None = None
) -> tuple[Array, int | None]:
    """The matrix at `key` as a Dask array and, if it is sparse, its size in memory.

    `form` is its encoding and shape, where the file does not give them as anndata does.
    """
    import dask.array as da

    with opened(path) as root:
        stored = root[key] if key else root
        encoding = form[0] if form else stored.attrs.get("encoding-type", "array")
        if encoding == "dataframe":
            return read_part(path, key).to_numpy(), None
        is_sparse = encoding in _SPARSE
        shape = form[1] if form else stored.attrs["shape"] if is_sparse else stored.shape
        shape = tuple(map(int, shape))
        if len(shape) != 2:
            raise InputError(f"{path} holds an array of shape {shape}; a matrix is needed")
        parts = [stored["data"], stored["indices"]] if is_sparse else [stored]
        element = _Element(
            path, key, encoding, (shape[0], shape[1]), sum(map(runs.chunk_bytes, parts))
        )
        major = int(encoding == "csc_matrix")
        step = blocks.block_rows(shape[1 - major], is_sparse=is_sparse)
        if is_sparse:
            dtype, entries = blocks.float_type(stored["data"].dtype), stored["data"].shape[0]
            if stored["indptr"].shape[0] != shape[major] + 1 or stored["indptr"][-1] < 0:
                raise element.damaged("offsets that do not fit it, as after an overflow")
            meta, nbytes = _SPARSE[encoding]((0, 0), dtype=dtype), entries * (dtype.itemsize + 4)
            # Several blocks a read, since a read costs the whole of every stored chunk it meets.
            block_bytes = max(nbytes * step // max(shape[major], 1), 1)
            step *= max(memory.allowance(min(_READ_BYTES, nbytes), 1 / 16) // block_bytes, 1)
        else:
            meta, nbytes = np.empty((0, 0), stored.dtype), None
            if stored.chunks:  # whole stored chunks, so that each is decompressed once
                step = min(-(-step // stored.chunks[0]) * stored.chunks[0], 8 * step)

    if not major:
        return runs.as_dask(element, element.shape, meta, step), nbytes
    spans, name = tiling.spans(shape[1], step) or [slice(0, 0)], f"read-{uuid.uuid4().hex}"
    graph = {
        (name, 0, j): Task((name, 0, j), functools.partial(element.read, span))
        for j, span in enumerate(spans)
    }
    return da.Array(graph, name, (shape[:1], tuple(map(tiling.size, spans))), meta=meta), nbytes


def protect_sources(reader: Any) -> None:
    """`protect` each file that a reader of runs draws on, for as long as anything reads it."""
    if isinstance(reader, _Element):
        protect(reader.path, reader)
    for inner in getattr(reader, "parts", [reader.inner] if hasattr(reader, "inner") else ()):
        protect_sources(inner)
