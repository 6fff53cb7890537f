"""Writing a lazy AnnData over the file that it reads.

anndata empties its target before it computes a matrix, and has no hook for either. So once a lazy
AnnData has been handed out, its two writers are wrapped: for a file that is still being read they
write beside it and swap. Any other way of emptying that file, through h5py or zarr, is refused.
For every other path the wrappers only pass the call on.
"""

import contextlib
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask

from daskcorr.data import stamps
from daskcorr.errors import StoreError, listed
from daskcorr.formats import anndata_matrices, anndata_parts
from daskcorr.runtime.locations import is_path, is_remote, is_same, is_within
from daskcorr.store import drafts

_ZARR_FILES = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata")


class _Guard:
    """Marks a stamp as that of a user's AnnData, in whichever process that is unpickled."""

    def __init__(self, left_out: list[str]) -> None:
        self.left_out = left_out
        if "anndata" in sys.modules:  # a worker that only computes chunks need not import it
            _wrap_writers()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Guard, (self.left_out,)


@contextlib.contextmanager
def guarding() -> Iterator[list[str]]:
    """Guard the files that are opened inside, for as long as anything reads them.

    Add to the list the parts of a file that the AnnData lacks, and writing back would lose.
    """
    import anndata  # noqa: F401

    with stamps.collected() as made:
        yield (left_out := list[str]())
    for stamp in made:
        stamp.guard = _Guard(left_out)


def _guarded(is_hit: Callable[[stamps.Stamp], bool]) -> list[stamps.Stamp]:
    return [stamp for stamp in stamps.alive() if stamp.guard and is_hit(stamp)]


def _refuse(is_hit: Callable[[stamps.Stamp], bool]) -> None:
    if _guarded(is_hit):
        gc.collect()  # an AnnData that was dropped lingers in cycles
        if readers := _guarded(is_hit):
            raise _StillRead(
                f"a lazy AnnData still reads {readers[0].path}, which this would empty; write to "
                "another path or, on a disk, use its write_h5ad or write_zarr with the path"
            )


class _StillRead(StoreError, OSError):
    """Also an `OSError`, as h5py's own refusals are."""


def _location(target: Any) -> Any:
    """The path or URL of whatever anndata, h5py or zarr write to, if it has one."""
    if hasattr(target, "fs") and isinstance(getattr(target, "path", None), str):
        target = target.fs.unstrip_protocol(target.path)
    elif not is_path(target):
        target = getattr(target, "root", None) or getattr(target, "path", None)
    if not is_path(target):
        return None
    if "://" not in (name := str(target).removeprefix("file://")):
        return Path(name).absolute()
    from upath import UPath

    return UPath(name)


def _beside(write: Callable[..., None]) -> Callable[..., None]:
    """One of anndata's writers, which take the target and then the AnnData."""

    @functools.wraps(write)
    def wrapped(*args: Any, **options: Any) -> None:
        call = inspect.signature(write).bind(*args, **options)
        (name, target), (_, adata), *_ = call.arguments.items()
        path: Any = _location(target) if _guarded(bool) else None
        readers = _guarded(lambda stamp: is_same(stamp.path, path)) if path else []
        if not readers or adata.isbacked:
            return write(*args, **options)
        if is_remote(path) or not (is_path(target) or hasattr(target, "root")):
            _refuse(lambda stamp: is_same(stamp.path, path))
            return write(*args, **options)
        if left_out := [part for stamp in readers for part in stamp.guard.left_out]:
            raise StoreError(
                f"{listed(sorted({*left_out}))} in {path} could not be read, and would be lost; "
                "write to another path"
            )
        with drafts.taken(path) as draft:
            call.arguments[name] = draft.room()
            write(*call.args, **call.kwargs)
            if path.exists() and draft.new.is_dir() != path.is_dir():
                raise StoreError(f"{path} has another format; write to another path")
            drafts.carry(draft.path, draft.new, (*anndata_parts.PARTS, *_ZARR_FILES).__contains__)
            draft.install()
        return None if adata.is_view else _reopen(adata, path)

    return wrapped


def _reopen(adata: Any, path: Path) -> None:
    """Let the lazy matrices of an AnnData that was just written read what was written."""
    is_lazy = dask.is_dask_collection
    with guarding():
        if is_lazy(adata.X):
            adata.X = anndata_matrices.lazy_matrix(path, "X")[0]
        for group in anndata_parts.OF_MATRICES:
            for name, values in list((held := getattr(adata, group)).items()):
                if name is not None and is_lazy(values) and values.ndim == 2:
                    held[name] = anndata_matrices.lazy_matrix(path, f"{group}/{name}")[0]
        if adata.raw is not None and is_lazy(adata.raw.X):
            values, raw = anndata_matrices.lazy_matrix(path, "raw/X")[0], adata.raw
            adata.raw = type(adata)(values, var=raw.var, varm=dict(raw.varm))


def _checked_open(open_file: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(open_file)
    def wrapped(self: Any, name: Any, mode: str = "r", *args: Any, **options: Any) -> None:
        if mode != "r" and is_path(name):
            _refuse(lambda stamp: is_same(stamp.path, Path(name)))
        open_file(self, name, mode, *args, **options)

    return wrapped


def _checked_delete(delete: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(delete)
    async def wrapped(self: Any, prefix: str) -> None:
        if _guarded(bool) and (root := _location(self)):
            _refuse(lambda stamp: is_within(stamp.path / stamp.key, root / prefix))
        await delete(self, prefix)

    return wrapped


@functools.cache
def _wrap_writers() -> None:
    """Should two threads both get here, a second wrapper only repeats the first one's checks."""
    import anndata.io
    import h5py
    from zarr.storage import FsspecStore, LocalStore

    anndata.io.write_h5ad = _beside(anndata.io.write_h5ad)
    anndata.io.write_zarr = _beside(anndata.io.write_zarr)
    h5py.File.__init__ = _checked_open(h5py.File.__init__)
    for store in (FsspecStore, LocalStore):
        store.delete_dir = _checked_delete(store.delete_dir)  # type: ignore[method-assign]
