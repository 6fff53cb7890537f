"""AnnData on disk, as h5ad or zarr: opening it, and its small parts."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from daskcorr.data import safe_zarr
from daskcorr.errors import InputError
from daskcorr.runtime import task_context
from daskcorr.runtime.locations import is_remote

UNFINISHED = "unfinished-conversion"
_IN_BLOCKS: Any = {"block_size": 2**22, "cache_type": "blockcache"}
FAULTS = (OSError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a failure to read into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"{path} cannot be read ({error}); is it whole, and AnnData?") from error


@contextlib.contextmanager
def opened(path: Path, *, is_locked: bool = False) -> Iterator[Any]:
    """The root of an h5ad file or zarr store. A failure inside names the file.

    If the user holds an HDF5 file open for writing, it `is_locked`, and is read past that lock.
    """
    task_context.require_visible(path)
    with naming(path), contextlib.ExitStack() as stack:
        if path.is_dir():
            yield safe_zarr.opened(path)
        elif path.suffix.lower() == ".zip":
            if is_remote(path):
                raise InputError(f"{path} is zipped; unpack it, or copy it to a disk")
            with zarr.storage.ZipStore(path, mode="r") as store, zipfile.ZipFile(path) as archive:
                names = (Path(name) for name in archive.namelist())
                marks = [name for name in names if name.name in ("zarr.json", ".zgroup")]
                top = min(marks, key=lambda name: len(name.parts), default=Path()).parent
                yield safe_zarr.opened(store, path="/".join(top.parts))
        else:
            import h5py

            source: Any = path
            if is_remote(path) or is_locked:
                source = stack.enter_context(
                    path.open("rb", **_IN_BLOCKS if is_remote(path) else {})
                )
            with h5py.File(source, "r") as file:
                yield file


def is_current(root: Any) -> bool:
    """Whether the file says how its parts are encoded, as anndata has since 0.8."""
    return bool(root.attrs.get("encoding-type") == "anndata")


def has_encodings(root: Any) -> bool:
    """Whether its parts can be read one at a time, as they can since anndata 0.7."""
    return "obs" in root and "encoding-type" in root["obs"].attrs


def read_part(path: Path, key: str) -> Any:
    """One small element, read at once; None if it is not there."""
    with opened(path) as root:
        return decoded(root[key]) if key in root else None


def decoded(stored: Any) -> Any:
    """An open element, read at once."""
    from anndata.io import read_elem

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Element .* was written without encoding metadata")
        return read_elem(stored)


def write_part(root: Any, key: str, value: Any) -> None:
    """Write one element, such as "obs/pam", into its group, which is made if need be."""
    from anndata.io import write_elem

    group, _, name = key.partition("/")
    if group not in root:
        write_elem(root, group, {})
    write_elem(root[group], name, value)
