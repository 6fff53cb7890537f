"""daskcorr's zarr stores: format 3, checksummed, versioned, and readable by `xarray.open_zarr`.

The root attribute `daskcorr` holds the format version, the kind of thing stored, the arrays that
are ours, a fingerprint of the job, and `complete`, which is written last.
"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from daskcorr.errors import StoreError
from daskcorr.runtime import locations, tiling
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array

FORMAT = 1
MARK = "daskcorr"
# A Dataset's arrays by name that are no variables of it, in its `encoding`. They are stored too.
ATTACHED = "attached"
_VECTOR_CHUNK, _TEXT_CHUNK = 2**20, 2**15
# What zarr and its codecs raise on bytes that are cut short or altered.
READ_FAULTS = (ValueError, RuntimeError, OSError, KeyError)


def group(path: Path, mode: Any = "r") -> Any:
    """The root of one of our stores."""
    return zarr.open_group(locations.for_zarr(path), mode=mode, zarr_format=3)


def read_mark(path: Path) -> dict[str, Any] | None:
    """The `daskcorr` attribute of the store at `path`, or None if it is not one of ours."""
    try:
        return dict(json.loads((path / "zarr.json").read_bytes())["attributes"][MARK])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def claim(path: Path, fingerprint: str | None, *, overwrite: bool) -> bool:
    """Check that a job may write to `path`; return whether the same job's store is there."""
    if not path.exists() or (path.is_dir() and _only_partial(path)):
        return False
    mark = read_mark(path)
    if mark is None:
        raise StoreError(f"{path} exists and daskcorr did not write it; choose another path")
    if mark["fingerprint"] == fingerprint and mark["format"] == FORMAT:
        return True
    if not overwrite:
        raise StoreError(
            f"{path} holds the result of other data or options; choose another path, "
            "or replace it with overwrite=True (--overwrite)"
        )
    return False


def _only_partial(folder: Path) -> bool:
    """Whether a folder is empty, but for what a job killed in its first write leaves."""
    return all(entry.match("zarr.*.partial") for entry in folder.iterdir())


def begin(path: Path, kind: str, fingerprint: str, members: Sequence[str], attrs: Any) -> Any:
    """Start an unfinished store at a claimed `path`, dropping only the arrays that were ours."""
    old = read_mark(path)
    _check_room(path, members)
    if old:
        group(path, "r+").attrs[MARK] = {**old, "complete": False, "fingerprint": ""}
        _drop(path, old["members"])
    mark = {"format": FORMAT, "kind": kind, "fingerprint": fingerprint, "members": list(members)}
    attrs = {**attrs, MARK: {**mark, "complete": False}}
    if not old:
        return zarr.create_group(locations.for_zarr(path), zarr_format=3, attributes=attrs)
    root = group(path, "r+")
    root.attrs.put(attrs)
    return root


def _check_room(path: Path, members: Sequence[str]) -> None:
    ours = (read_mark(path) or {}).get("members", ())
    for name in members:
        if name not in ours and (path / name).exists():
            raise StoreError(f"{path / name} is in the way and daskcorr did not write it; move it")


def _drop(path: Path, members: Sequence[str]) -> None:
    for entry in path.iterdir():
        if entry.name in members:
            locations.remove_tree(entry)


def remove(path: Path) -> None:
    """Delete one of our stores, leaving whatever else was put in it."""
    if mark := read_mark(path):
        _drop(path, mark["members"])
        (path / "zarr.json").unlink()
        if not locations.is_remote(path) and not any(path.iterdir()):
            path.rmdir()


def finish(root: Any) -> None:
    """Mark a store as whole."""
    root.attrs[MARK] = {**root.attrs[MARK], "complete": True}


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


def as_variables(arrays: Mapping[str, Array], prefix: str = "") -> dict[str, Any]:
    """Arrays as the variables of a Dataset, each with dimensions of its own."""
    return {
        prefix + name: ([f"{prefix}{name}.{axis}" for axis in range(values.ndim)], values)
        for name, values in arrays.items()
    }


def write_dataset(dataset: xr.Dataset, kind: str, *, path: Path, overwrite: bool) -> None:
    """Store a Dataset. On a disk, what was there stays until the new one is written in full."""
    dataset = dataset.assign(as_variables(dataset.encoding.get(ATTACHED, {}), f"{ATTACHED}."))
    members = sorted(map(str, dataset.variables))
    for name in members:
        if Path(name).name != name or name in ("..", "zarr.json"):
            raise StoreError(f"a store cannot hold a variable named {name!r}; rename it")
    fingerprint = digest(
        kind, dataset.attrs, members, *(dataset.variables[name] for name in members)
    )
    claim(path, fingerprint, overwrite=overwrite)
    _check_room(path, members)
    attrs = {**dataset.attrs, "coordinates": " ".join(map(str, dataset.coords))}
    if locations.is_remote(path):
        root = begin(path, kind, fingerprint, members, attrs)
        write_variables(root, dataset.variables)
        return finish(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        write_variables(zarr.create_group(folder, zarr_format=3), dataset.variables)
        root = begin(path, kind, fingerprint, members, attrs)
        for name in members:
            Path(folder, name).rename(path / name)
    return finish(root)


def open_store(path: Path) -> tuple[Any, dict[str, Any]]:
    """The root and mark of a finished store that this release can read."""
    mark = read_mark(path)
    if mark is None:
        fault = (
            "is not a daskcorr store; read data with dc.read" if path.exists() else "does not exist"
        )
        raise StoreError(f"{path} {fault}")
    if mark["format"] > FORMAT:
        raise StoreError(f"{path} has format {mark['format']}, from a later daskcorr; upgrade")
    if not mark["complete"]:
        raise StoreError(f"{path} is unfinished; run the job that writes it again to resume")
    return group(path), mark


def read_variable(root: Any, path: Path, name: str) -> xr.Variable:
    """One small array, checked."""
    try:
        array = root[name]
        if array.size and array.nchunks_initialized < array.nchunks:
            raise ValueError("a chunk is missing")
        values: Array = np.asarray(array[...])
    except READ_FAULTS as error:
        raise StoreError(f"{path / name} is damaged ({error}); write the store again") from error
    values = values.astype(object) if values.dtype.kind in "UT" else values
    return xr.Variable(array.metadata.dimension_names or (), values, dict(array.attrs))


def read_dataset(path: Path) -> xr.Dataset:
    """A stored Dataset, in memory."""
    root, mark = open_store(path)
    attrs = {key: value for key, value in root.attrs.items() if key != MARK}
    coordinates = attrs.pop("coordinates").split()
    variables = {name: read_variable(root, path, name) for name in mark["members"]}
    extra = [name for name in variables if name.startswith(f"{ATTACHED}.")]
    attached = {name.partition(".")[2]: variables.pop(name).to_numpy() for name in extra}
    dataset = xr.Dataset(variables, attrs=attrs).set_coords(coordinates)
    dataset.encoding = {ATTACHED: attached} if attached else {}
    return dataset
