"""The matrices of an AnnData on disk, read lazily by rows."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from scipy import sparse

from daskcorr.data import blocks, row_readers, safe_zarr
from daskcorr.data.anndata_groups import naming, opened, read_part
from daskcorr.data.stamps import Stamp
from daskcorr.errors import InputError
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array, Block, DType, Matrix

_READ_BYTES = 2**25
_PARTS = ("data", "indices", "indptr")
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


def is_matrix(stored: Any) -> bool:
    """Whether an element is a dense or sparse matrix of real numbers."""
    if stored.attrs.get("encoding-type") in _SPARSE:
        return bool(stored["data"].dtype.kind in "biuf")
    return len(getattr(stored, "shape", ())) == 2 and stored.dtype.kind in "biuf"


@dataclass(frozen=True)
class _Element:
    """A matrix in a file. An HDF5 file is opened for each read, so it works in any process."""

    stamp: Stamp
    encoding: str
    shape: tuple[int, int]
    dtype: DType
    grain: int = 0
    is_locked: bool = False
    lost_chunk: str | None = None
    cuts: tuple[Callable[..., Array], ...] = (row_readers.checked_rows,) * 3

    def __getstate__(self) -> dict[str, Any]:
        """Open arrays stay behind: they would carry credentials, and hide a path that is absent."""
        return {name: value for name, value in vars(self).items() if name != "_zarr_arrays"}

    def _arrays(self, root: Any) -> list[Any]:
        element = root[self.stamp.key] if self.stamp.key else root
        return [element[name] for name in _PARTS] if self.encoding in _SPARSE else [element]

    @functools.cached_property
    def _zarr_arrays(self) -> list[Any]:
        with opened(self.stamp.path) as root:
            return self._arrays(root)

    @contextlib.contextmanager
    def _open(self) -> Iterator[list[Any]]:
        try:
            if "_zarr_arrays" in vars(self) or self.stamp.path.is_dir():
                with naming(self.stamp.path):
                    yield self._zarr_arrays
            else:
                with opened(self.stamp.path, is_locked=self.is_locked) as root:
                    yield self._arrays(root)
        except Exception:
            self.stamp.check()  # a change explains any failure
            raise

    def cursor(self, nbytes: int) -> "_Element":
        with self._open() as arrays:
            each = nbytes // min(len(arrays), 2)
            cuts = tuple(row_readers.ArrayCursor(array, each) for array in arrays)
        twin = replace(self)
        vars(twin).update(vars(self), cuts=cuts)  # with the arrays already open
        return twin

    def read(self, span: slice) -> Block:
        with self._open() as arrays:
            return self._read(arrays, span)

    def _read(self, arrays: list[Any], span: slice) -> Block:
        def cut(i: int, part: slice) -> Array:
            return self.cuts[i](arrays[i], self.stamp, part)

        if self.lost_chunk:
            raise self.damaged(f"lost a chunk of its {self.lost_chunk}")
        if self.encoding not in _SPARSE:
            return cut(0, span)
        offsets = cut(2, slice(span.start, span.stop + 1)).astype(np.int64)
        entries = slice(int(offsets[0]), int(offsets[-1]))
        if offsets[0] < 0 or (np.diff(offsets) < 0).any() or entries.stop > arrays[0].shape[0]:
            raise self.damaged("offsets that are out of order, as after an overflow")
        data, indices = cut(0, entries), cut(1, entries)
        by_rows = self.encoding == "csr_matrix"
        across = self.shape[by_rows]
        if len(indices) and not 0 <= indices.min() <= indices.max() < across:
            raise self.damaged("indices outside its shape")
        shape = (tiling.size(span), across)[:: 1 if by_rows else -1]
        data = data.astype(self.dtype, copy=False)
        return _SPARSE[self.encoding]((data, indices, offsets - offsets[0]), shape=shape)

    def damaged(self, fault: str) -> InputError:
        path, key = self.stamp.path, self.stamp.key
        return InputError(f"{key} in {path} has {fault}; write the file again")


def _lost_chunk(stored: Any, across: int) -> str | None:
    """The part of a sparse matrix that lacks a chunk which cannot have held only zeros.

    zarr leaves such chunks out, and gives zeros for any that is absent.
    """
    blank = {name: _blank_chunks(stored[name]) for name in _PARTS}
    if not any(blank.values()):
        return None
    offsets = stored["indptr"][:].astype(np.int64)
    if (np.diff(offsets) < 0).any() or offsets[-1] != stored["data"].shape[0]:
        return "indptr"
    if blank["indptr"] and offsets[-1]:  # the first row with entries would get those before it
        first = offsets[offsets > 0][0]
        if first > across or len(np.unique(stored["indices"][:first])) < first:
            return "indptr"
    for span in blank["indices"]:  # only a row's first entry is in the first column
        if not np.isin(np.arange(span.start, span.stop), offsets).all():
            return "indices"
    return "data" if blank["data"] else None


def _blank_chunks(stored: Any) -> list[slice]:
    if not isinstance(stored, zarr.Array) or not safe_zarr.lacks_chunks(stored):
        return []
    spans = tiling.spans(stored.shape[0], (stored.shards or stored.chunks)[0])
    return [span for span in spans if not np.any(stored[span])]


def lazy_matrix(
    path: Path,
    key: str,
    form: tuple[str, tuple[int, int]] | None = None,
    *,
    as_stored: bool = False,
    is_locked: bool = False,
) -> tuple[Matrix, int | None]:
    """The matrix at `key` as a Dask array and, if it is sparse, its size in memory.

    `form` is its encoding and shape, where the file does not give them as anndata does. Sparse
    whole numbers become floats, unless they are wanted `as_stored`. `is_locked` is `opened`'s.
    """
    with opened(path, is_locked=is_locked) as root:
        stored, stamp = root[key] if key else root, Stamp(path, key)
        encoding = form[0] if form else stored.attrs.get("encoding-type", "array")
        if encoding == "dataframe":
            return read_part(path, key).to_numpy(), None
        is_sparse = encoding in _SPARSE
        shape = form[1] if form else stored.attrs["shape"] if is_sparse else stored.shape
        shape = tuple(map(int, shape))
        if len(shape) != 2:
            raise InputError(f"{path} holds an array of shape {shape}; a matrix is needed")
        parts = [stored["data"], stored["indices"]] if is_sparse else [stored]
        dtype, grain = parts[0].dtype, sum(map(row_readers.chunk_bytes, parts))
        if is_sparse and not (as_stored and dtype.kind in "biu" and dtype.isnative):
            dtype = blocks.float_type(dtype)
        element = _Element(stamp, encoding, (shape[0], shape[1]), dtype, grain, is_locked)
        major = int(encoding == "csc_matrix")
        step = blocks.block_rows(shape[1 - major], is_sparse=is_sparse)
        if is_sparse:
            element = replace(element, lost_chunk=_lost_chunk(stored, shape[1 - major]))
            entries = stored["data"].shape[0]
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
        return row_readers.as_dask(element, element.shape, meta, step), nbytes
    spans = tiling.spans(shape[1], step) or [slice(0, 0)]
    calls, chunks = [(element.read, span) for span in spans], list(map(tiling.size, spans))
    return row_readers.lazy_array("read", calls, (shape[:1], chunks), meta), nbytes
