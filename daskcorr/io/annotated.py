"""AnnData on disk, as h5ad or zarr, read lazily by rows."""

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

from daskcorr.errors import InputError
from daskcorr.io import blocks, runs
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

_READ_BYTES = 2**25
_SPARSE = {"csr_matrix": sparse.csr_matrix, "csc_matrix": sparse.csc_matrix}


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read ({error}); is it whole, and AnnData?") from error


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root of an h5ad file or zarr store. A failure inside names the file."""
    with _naming(path):
        if path.is_dir():
            import zarr

            yield zarr.open(path, mode="r")
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file


def is_current(root: Any) -> bool:
    """Whether the file says how its parts are encoded, as anndata has since 0.8."""
    return bool(root.attrs.get("encoding-type") == "anndata")


def read_old(path: Path) -> Any:
    """A file from before anndata 0.8, which only the eager readers understand."""
    import anndata

    with opened(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the file's age
        return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)


def read_part(path: Path, key: str) -> Any:
    """One small element, read at once; None if it is not there."""
    from anndata.io import read_elem

    with opened(path) as root:
        return read_elem(root[key]) if key in root else None


@dataclass(frozen=True)
class Obs:
    """Reads a file's `obs`, or one column of it without the names."""

    path: Path

    def __call__(self) -> Any:
        return read_part(self.path, "obs")

    def column(self, name: str) -> Any:
        """The column's values, or None if there is none of that name."""
        with opened(self.path) as root:
            is_there = name in list(root["obs"].attrs.get("column-order", ()))
        return read_part(self.path, f"obs/{name}") if is_there else None


@dataclass(frozen=True)
class _Element:
    """A matrix in a file. An HDF5 file is opened for each read, so it works in any process."""

    path: Path
    key: str
    encoding: str
    shape: tuple[int, int]
    grain: int = 0
    ahead: tuple[runs.ArrayCursor, ...] = ()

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
        if self.path.is_dir():
            with _naming(self.path):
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
            return self.ahead[i].read(arrays[i], part) if self.ahead else arrays[i][part]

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


def lazy_matrix(path: Path, key: str) -> tuple[Array, int | None]:
    """The matrix at `key` as a Dask array and, if it is sparse, its size in memory."""
    import dask.array as da

    with opened(path) as root:
        stored = root[key] if key else root
        encoding = stored.attrs.get("encoding-type", "array")
        if encoding == "dataframe":
            return read_part(path, key).to_numpy(), None
        is_sparse = encoding in _SPARSE
        shape = tuple(map(int, stored.attrs["shape"] if is_sparse else stored.shape))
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
