"""A Dataset as one of our stores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from daskcorr.data import compact_names
from daskcorr.errors import StoreError
from daskcorr.runtime import locations
from daskcorr.store import columns, drafts, guard, stores
from daskcorr.store.fingerprints import digest
from daskcorr.store.guard import Found
from daskcorr.store.stores import MARK
from daskcorr.types import Array

_COORDINATES = "coordinates"


def as_variables(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Arrays as the variables of a Dataset, each with dimensions of its own."""
    return {name: ([f"{name}.{axis}" for axis in range(x.ndim)], x) for name, x in arrays.items()}


def encoded(dataset: xr.Dataset) -> xr.Dataset:
    """A Dataset as a store holds it. What would change is refused."""
    for name in (*dataset.variables, *dataset.dims):
        is_safe = isinstance(name, str) and name.strip(".") and not {*name} & {*"/\\\0"}
        if not is_safe or name == "zarr.json" or str(name).startswith(".z"):
            raise StoreError(f"a store cannot hold a variable or axis named {name!r}; rename it")
    if taken := sorted(dataset.attrs.keys() & {MARK, _COORDINATES}):
        raise StoreError(f"the attribute {taken[0]!r} is the store's own; rename it")
    variables: dict[Any, Any] = dict(dataset.variables)
    for name, variable in dataset.variables.items():
        if variable.attrs or not _is_plain_text(variable):
            what = repr(name)
            variables[name] = columns.encoded(variable.dims, variable.data, what, variable.attrs)
    attrs = columns.plain(dataset.attrs, "the attributes")
    coords = {name: variables.pop(name) for name in dataset.coords}
    return xr.Dataset(variables, xr.Coordinates(coords, indexes={}), attrs)


def _is_plain_text(variable: xr.Variable) -> bool:
    """Such as names, which need no encoding, and may be too many to make objects of at once."""
    if isinstance(variable.dtype, pd.StringDtype):
        return not pd.isna(variable.data).any()
    is_vector = variable.dtype == object and variable.ndim == 1
    return is_vector and all(map(columns.is_text, compact_names.in_blocks(variable)))


def decoded(stored: xr.Dataset) -> xr.Dataset:
    """The Dataset that was `encoded`."""
    variables = dict(stored.variables)
    for name, variable in variables.items():
        if MARK in variable.attrs:
            attrs = {key: value for key, value in variable.attrs.items() if key != MARK}
            variables[name] = xr.Variable(variable.dims, columns.decoded(variable), attrs)
    return xr.Dataset(variables, attrs=stored.attrs).set_coords(list(stored.coords))


def write(dataset: xr.Dataset, kind: str, *, path: Path, overwrite: bool) -> None:
    """Store an encoded Dataset. On a disk, what was there stays until the new one is whole."""
    members = list(map(str, dataset.variables))
    ordered = sorted(members)
    fingerprint = digest(kind, dataset.attrs, ordered, *(dataset.variables[x] for x in ordered))
    names = list(map(str, dataset.coords))
    attrs = {**dataset.attrs, _COORDINATES: " ".join(n for n in names if n.split() == [n])}
    with drafts.taken(path) as draft:
        found = stores.found_at(path, fingerprint)
        if found is Found.SAME and not overwrite and _holds_other_values(path, dataset):
            found = Found.EDITED
        guard.permit(path, found, overwrite=overwrite)
        where = path if locations.is_remote(path) else draft.room()
        root = stores.begin(where, kind, fingerprint, members, attrs, coordinates=names)
        try:
            stores.write_variables(root, dataset.variables)
        except UnicodeError as error:
            raise StoreError(f"a store holds only valid text ({error})") from error
        if where != path and len(list(where.iterdir())) <= len(members):
            raise StoreError("two variables have names that this disk cannot tell apart")
        stores.finish(where, fingerprint)
        if where != path:
            stores.install(draft)


def _holds_other_values(path: Path, dataset: xr.Dataset) -> bool:
    """Whether a store of this job was edited. One that is damaged has nothing to lose."""
    try:
        found = read(path)
    except StoreError:
        return False
    return digest(found.attrs) != digest(dataset.attrs) or not all(
        digest(own.attrs) == digest(found[name].attrs) and own.equals(found.variables[name])
        for name, own in dataset.variables.items()
    )


def read(path: Path) -> xr.Dataset:
    """A stored Dataset, in memory and still encoded."""
    with stores.opened(path) as (root, mark):
        attrs = {key: value for key, value in root.attrs.items() if key != MARK}
        names = mark.get(_COORDINATES, attrs.pop(_COORDINATES).split())
        variables = {name: stores.read_variable(root, path, name) for name in mark["members"]}
        coords = {name: variables.pop(name) for name in names}
        return xr.Dataset(variables, xr.Coordinates(coords, indexes={}), attrs)
