"""daskcorr's zarr stores: format 3, checksummed, versioned, and readable by `xarray.open_zarr`.

The root attribute `daskcorr` holds the format version, the kind of thing stored, the arrays that
are ours, a fingerprint of the job, and `complete`, which is written last.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from daskcorr.data import safe_zarr
from daskcorr.errors import InputError, StoreError
from daskcorr.runtime import locations, tiling
from daskcorr.store import drafts, guard
from daskcorr.store.fingerprints import digest
from daskcorr.store.guard import Found
from daskcorr.types import Array

FORMAT = 2
MARK = "daskcorr"
_TOP = "zarr.json"
_VECTOR_CHUNK, _TEXT_CHUNK = 2**20, 2**15
# What zarr and its codecs raise on bytes that are cut short or altered.
READ_FAULTS = (ValueError, RuntimeError, OSError, KeyError)


def group(path: Path, mode: Any = "r") -> Any:
    """The root of one of our stores."""
    return safe_zarr.opened(path, mode, zarr_format=3)


def read_mark(path: Path) -> dict[str, Any] | None:
    """The `daskcorr` attribute of the store at `path`, or None if it is not one of ours."""
    try:
        mark = dict(json.loads((path / _TOP).read_bytes())["attributes"][MARK])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    kinds = {"format": int, "kind": str, "fingerprint": str, "members": list, "complete": bool}
    return mark if all(isinstance(mark.get(key), kind) for key, kind in kinds.items()) else None


def found_at(path: Path, fingerprint: str | None) -> Found:
    """What the job of this fingerprint finds at `path`."""
    if guard.is_vacant(path):
        return Found.NOTHING
    if (mark := read_mark(path)) is None:
        return Found.FOREIGN
    is_same = mark["fingerprint"] == fingerprint and mark["format"] <= FORMAT
    return Found.SAME if is_same else Found.OTHER


def seal(path: Path) -> str:
    """`guard.seal` of what is ours in a store. Consolidating it is no edit."""
    if (mark := read_mark(path)) is None:
        return ""
    attributes = json.loads((path / _TOP).read_bytes())["attributes"]
    arrays = guard.seal(path, lambda name: name.partition("/")[0] in mark["members"])
    return digest(attributes, arrays)[:32]


def begin(
    path: Path, kind: str, fingerprint: str, members: Sequence[str], attrs: Any, **more: Any
) -> Any:
    """Start an unfinished store at a permitted `path`, dropping only the arrays that were ours."""
    old = read_mark(path)
    mark = {"format": FORMAT, "kind": kind, "fingerprint": fingerprint, "members": list(members)}
    attrs = {**attrs, MARK: {**mark, **more, "complete": False}}
    if not old:
        return zarr.create_group(locations.for_zarr(path), zarr_format=3, attributes=attrs)
    require_free(path, members)
    root = group(path, "r+")
    root.attrs[MARK] = {**old, "complete": False, "fingerprint": ""}
    for entry in path.iterdir():
        if entry.name in old["members"]:
            locations.remove_tree(entry)
    root.attrs.put(attrs)
    return root


def require_free(path: Path, members: Sequence[str]) -> None:
    """Refuse if a user has put something in a store under one of these names."""
    ours = (read_mark(path) or {}).get("members", ())
    for name in members:
        if name not in ours and (path / name).exists():
            guard.permit(path / name, Found.FOREIGN, overwrite=True)


def finish(path: Path, fingerprint: str) -> None:
    """Mark a store as whole, if it is still this job's."""
    if found_at(path, fingerprint) is not Found.SAME:
        raise StoreError(f"something else changed {path} while it was written; write it again")
    root = group(path, "r+")
    root.attrs[MARK] = {**root.attrs[MARK], "complete": True}


def carry(old: Path, new: Path) -> None:
    """Give the draft `new` whatever a user has put in the store `old`."""
    if mark := read_mark(old):
        drafts.carry(
            old, new, lambda name: name in (_TOP, *mark["members"]) or drafts.HIDDEN in name
        )


def install(draft: drafts.Draft) -> None:
    """Put a finished draft in the place of a store."""
    carry(draft.path, draft.new)
    draft.install()


def create_array(root: Any, name: str, dims: Sequence[Any], **layout: Any) -> Any:
    """An array with our codecs. Every chunk is written, so a missing one always means damage."""
    array = root.create_array(
        name,
        dimension_names=[str(dim) for dim in dims],
        compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
        overwrite=True,
        **layout,
    )
    return array.with_config({"write_empty_chunks": True})


def read_chunk(file: Path, array: Any) -> tuple[Array, int]:
    """A chunk of numbers from `create_array`, and its checksum. zarr would copy it twice more."""
    packed, values = file.read_bytes(), np.empty(array.chunks, array.dtype.newbyteorder("<"))
    body, checksum = packed[:-4], int.from_bytes(packed[-4:], "little")
    if (
        google_crc32c.value(body) != checksum
        or int.from_bytes(body[4:8], "little") != values.nbytes
    ):
        raise ValueError("its checksum or its size is wrong")
    numcodecs.Blosc().decode(body, values)
    return values, checksum


def write_variables(root: Any, variables: Mapping[Any, xr.Variable]) -> None:
    """Write arrays a chunk at a time, so that no more of them is computed or made objects."""
    for name, variable in variables.items():
        is_text = variable.dtype.kind in "OUT"
        most = _TEXT_CHUNK if is_text else _VECTOR_CHUNK
        rows = max(1, most // max(1, int(np.prod(variable.shape[1:]))))
        chunks = [max(1, length) for length in variable.shape]
        array = create_array(
            root,
            str(name),
            variable.dims,
            shape=variable.shape,
            chunks=(min(rows, *chunks[:1]), *chunks[1:]) if chunks else (),
            dtype=str if is_text else variable.dtype,
            attributes=dict(variable.attrs),
        )
        for span in tiling.spans(variable.shape[0], rows) if chunks else [...]:
            values = variable[span].to_numpy()
            array[span] = values.astype(object) if is_text else values


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The root and mark of a finished store, which must stay the same while it is read."""
    drafts.settle(path)
    if (mark := read_mark(path)) is None:
        if not path.exists():
            raise StoreError(f"{path} does not exist")
        raise StoreError(f"{path} is not a daskcorr store; read data with dc.read")
    if mark["format"] > FORMAT:
        raise StoreError(f"{path} has format {mark['format']}, from a later daskcorr; upgrade")
    if not mark["complete"]:
        raise StoreError(f"{path} is unfinished; run the job that writes it again to resume")
    try:
        with naming(path):
            yield group(path), mark
    finally:
        if read_mark(path) != mark:
            raise StoreError(f"{path} changed while it was read; open it again")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a failure to make sense of a store into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (*READ_FAULTS, TypeError, AttributeError, IndexError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StoreError(f"{path} is damaged ({fault}); write the store again") from error


def read_variable(root: Any, path: Path, name: str) -> xr.Variable:
    """One small array, checked."""
    with naming(path / name):
        array = root[name]
        if safe_zarr.lacks_chunks(array):
            raise ValueError("a chunk is missing")
        values: Array = np.asarray(array[...])
    values = values.astype(object) if values.dtype.kind in "UT" else values
    return xr.Variable(array.metadata.dimension_names or (), values, dict(array.attrs))
