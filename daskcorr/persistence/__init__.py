"""`dc.save` and `dc.load`. Stores hold arrays and JSON only, so loading one runs no code."""

import importlib
from typing import Any

import pandas as pd
import xarray as xr

from daskcorr.errors import InputError, whole_number
from daskcorr.igtd import tensors
from daskcorr.io import stores
from daskcorr.pairwise import stored
from daskcorr.pairwise.matrix import Distances
from daskcorr.runtime.lazy_values import computed
from daskcorr.runtime.locations import located
from daskcorr.types import PathLike


def save(thing: Any, path: PathLike, *, overwrite: bool = False, chunks: int | None = None) -> None:
    """Write distances, a result, a table of scores or a fitted estimator to a zarr store.

    A store of the same job is resumed. Any other of ours is refused unless `overwrite`, and
    nothing that daskcorr did not write is ever deleted. `chunks` is the side of a matrix's chunks:
    1,024, or less under a small memory budget.
    """
    path = located(path)
    if isinstance(thing, Distances):
        stores.claim(path, None, overwrite=True)  # this and the room, before the data is read
        side = None if chunks is None else whole_number("chunks", chunks)
        stored.require_room(thing.shape, thing.dtype, path, side)
        source, record = thing.source, thing.describe()
        stored.write_matrix(
            source, thing.labels, thing.axis, record, path, side=side, overwrite=overwrite
        )
    else:
        stores.write_dataset(*_as_dataset(computed(thing)), path=path, overwrite=overwrite)


def load(path: PathLike) -> Any:
    """What `save` wrote. A matrix stays on disk, and is read tile by tile."""
    path = located(path)
    kind = stores.open_store(path)[1]["kind"]
    if kind == stored.KIND:
        return Distances(*stored.read_matrix(path))
    if kind == tensors.KIND:
        return tensors.read(path)
    dataset = stores.read_dataset(path)
    if kind == "dataset":
        return dataset
    if kind == "array":
        return dataset[next(iter(dataset.data_vars))]
    if kind == "table":
        columns = {name: dataset[f"column_{i}"].data for i, name in enumerate(dataset.columns)}
        frame = pd.DataFrame(columns, index=dataset.indexes["row"].rename(None))
        frame.attrs = dataset.attrs["table"]
        return frame
    return _estimators().from_dataset(dataset, kind)


def _estimators() -> Any:
    return importlib.import_module("daskcorr.persistence.estimators")  # scikit-learn is slow


def _as_dataset(thing: Any) -> tuple[xr.Dataset, str]:
    if isinstance(thing, xr.Dataset):
        return thing, "dataset"
    if isinstance(thing, xr.DataArray):
        return thing.to_dataset(name=thing.name or "values"), "array"
    if isinstance(thing, pd.DataFrame):
        columns = {f"column_{i}": ("row", thing[name].to_numpy()) for i, name in enumerate(thing)}
        attrs = {"columns": thing.columns.tolist(), "table": thing.attrs}
        return xr.Dataset(columns, {"row": thing.index.to_numpy()}, attrs), "table"
    if type(thing).__name__ in _estimators().KINDS:
        return _estimators().to_dataset(thing), type(thing).__name__
    raise InputError(
        f"cannot save a {type(thing).__name__}; only distances, results and fitted estimators"
    )
