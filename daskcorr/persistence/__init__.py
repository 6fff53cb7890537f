"""`dc.save` and `dc.load`. Stores hold arrays and JSON only, so loading one runs no code."""

from typing import Any

import pandas as pd
import xarray as xr

from daskcorr.errors import InputError, whole_number
from daskcorr.igtd import tensors
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.sources import stored
from daskcorr.persistence import estimators, migration
from daskcorr.runtime.lazy_values import computed
from daskcorr.runtime.locations import located
from daskcorr.store import columns, datasets, guard, stores
from daskcorr.types import PathLike


def save(thing: Any, path: PathLike, *, overwrite: bool = False, chunks: int | None = None) -> None:
    """Write distances, a result, a table of scores or a fitted estimator to a zarr store.

    A store of the same job is resumed. What `load` could not give back as it is, is refused.

    Args:
        thing: `Distances`, a Dataset, DataArray or DataFrame, or a fitted estimator.
        path: A folder, or the URL of one in an object store.
        overwrite: Replace another store of ours, or one that was edited. Nothing that daskcorr
            did not write is ever deleted.
        chunks: The side of a matrix's chunks: 1,024, or less under a small memory budget.

    Returns:
        Nothing. The store is whole once this returns.

    Examples:
        >>> import tempfile
        >>> import daskcorr as dc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dc.save(dc.distances([[0, 0], [3, 4]], metric="euclidean"), f"{folder}/d.zarr")
        ...     dc.load(f"{folder}/d.zarr").shape
        (2, 2)
    """
    path = located(path)
    if isinstance(thing, Distances):
        # This and the room, before the data is read.
        guard.permit(path, stores.found_at(path, None), overwrite=True)
        side = None if chunks is None else whole_number("chunks", chunks)
        stored.require_room(thing.shape, thing.dtype, path, side)
        source, record = thing.source, thing.describe()
        stored.write_matrix(
            source, thing.labels, thing.axis, record, path, side=side, overwrite=overwrite
        )
    else:
        datasets.write(*_as_dataset(computed(thing)), path=path, overwrite=overwrite)


def load(path: PathLike) -> Any:
    """Read what `save` or a command wrote, in this release or an earlier one.

    Args:
        path: The store.

    Returns:
        What was saved. A matrix stays on disk, and is read tile by tile.

    Examples:
        >>> import tempfile
        >>> import daskcorr as dc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dc.save(dc.Preprocessor(scale=True).fit([[1], [3]]), f"{folder}/steps.zarr")
        ...     dc.load(f"{folder}/steps.zarr").mean_
        array([2.])
    """
    path = located(path)
    with stores.opened(path) as (_, mark):
        if (kind := mark["kind"]) == stored.KIND:
            return Distances(*stored.read_matrix(path))
        if kind == tensors.KIND:
            return tensors.read(path)
        if kind == "table":
            return columns.to_frame(datasets.read(path))
        dataset = datasets.decoded(datasets.read(path))
        if mark["format"] == 1:
            dataset = migration.from_format_1(dataset, kind)
        if kind == "array":
            array = dataset[next(iter(dataset.data_vars))]
            array.name = dataset.attrs.get("name", array.name)
            return array
        return dataset if kind == "dataset" else estimators.from_dataset(dataset)


def _as_dataset(thing: Any) -> tuple[xr.Dataset, str]:
    if isinstance(thing, xr.Dataset):
        return datasets.encoded(thing), "dataset"
    if isinstance(thing, xr.DataArray):
        is_usable = isinstance(thing.name, str) and thing.name not in thing.coords
        dataset = thing.to_dataset(name=thing.name if is_usable else "values")
        dataset.attrs = {} if is_usable else {"name": thing.name}
        return datasets.encoded(dataset), "array"
    if isinstance(thing, pd.DataFrame):
        return columns.of_frame(thing), "table"
    if type(thing).__name__ in estimators.KINDS:
        return datasets.encoded(estimators.to_dataset(thing)), type(thing).__name__
    raise InputError(
        f"cannot save a {type(thing).__name__}; only distances, results and fitted estimators"
    )
