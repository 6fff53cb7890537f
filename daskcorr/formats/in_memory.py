"""AnnData, DataFrames and arrays that are in this process, as `Table`s."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.data import blocks, row_readers, stamps
from daskcorr.data.names import AXES, no_notes
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.formats import anndata_matrices
from daskcorr.runtime.lazy_values import computed, with_known_chunks
from daskcorr.types import Matrix

HISTORY_KEY = "daskcorr"


def is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance`, without a slow import: what is not imported cannot have made `data`."""
    # A module that another thread is still importing lacks the name.
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def absent(key: str, there: list[str]) -> NoReturn:
    """Refuse a matrix that the data does not have."""
    others = f"; it has {listed(there)}" if there else ""
    raise InputError(f"the data has no {key}{others}")


def from_anndata(adata: Any, key: str) -> Table:
    """The matrix `key`, such as "X" or "layers/counts"."""
    group, _, name = key.partition("/")
    if name and name not in getattr(adata, group):
        absent(key, list(getattr(adata, group)))
    if adata.isbacked and not name and not adata.is_view:
        if is_locked := adata.file.is_open and adata.file["/"].file.mode != "r":
            adata.file["/"].file.flush()
        values = anndata_matrices.lazy_matrix(
            Path(adata.filename).absolute(), key, is_locked=is_locked
        )[0]
    else:
        values = getattr(adata, group)[name] if name else adata.X
    if values is None:
        absent(key, [])
    obs, var = (
        frame if isinstance(frame, pd.DataFrame) else type(frame)(computed(frame.ds)).to_memory()
        for frame in (adata.obs, adata.var)
    )
    return with_notes(checked(values), obs.copy, var, adata.uns.get(HISTORY_KEY), key)


def with_notes(values: Matrix, read_obs: Any, var: pd.DataFrame, history: Any, key: str) -> Table:
    """The matrix `key` of an AnnData, with the annotations that belong to it."""
    if key.startswith("obsm/"):
        return Table(values, read_obs, no_notes(values.shape[1]), is_embedding=True, origin=key)
    history = dict(history or {}) if key == "X" else {}
    return Table(
        values, read_obs, var, "components" in history, history, origin=history.get("origin", key)
    )


def from_matrix(data: Any) -> Table:
    """Any array or DataFrame."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return from_frame(data)
    names = [None, None]
    if is_a(data, "xarray", "DataArray"):
        data = data.T if data.dims == AXES[::-1] else data
        names, data = [data.indexes.get(dim) for dim in data.dims], data.data
    values = checked(data)
    obs, var = (no_notes(n if x is None else x) for n, x in zip(values.shape, names, strict=True))
    return Table(values, obs.copy, var)


def from_frame(frame: pd.DataFrame) -> Table:
    """Columns of numbers are the data; columns with no number in them annotate the rows."""
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    for position in np.flatnonzero(~numeric):
        cells = frame.iloc[:, position].dropna()
        if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype):
            is_text = pd.to_numeric(cells, errors="coerce").isna().to_numpy()
            numeric[position] = not is_text.any()
            if is_text.any() and not is_text.all():
                at = int(is_text.argmax())
                raise InputError(
                    f"{cells.iloc[at]!r} in row {str(cells.index[at])!r}, column "
                    f"{str(cells.name)!r} is not a number; mend or empty it"
                )
    if not numeric.any():
        raise InputError("the table has no column of numbers")
    numbers = frame if numeric.all() else frame.iloc[:, numeric]
    kinds = set(numbers.dtypes)
    if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind != "O":
        values = numbers.to_numpy()
    else:
        values = numbers.to_numpy(np.float64, na_value=np.nan)
    return Table(values, frame.iloc[:, ~numeric].copy, no_notes(numbers.columns))


def checked(values: Any) -> Matrix:
    """A two-dimensional NumPy, SciPy or Dask array of real numbers."""
    if is_a(values, "zarr", "Array") and values.ndim == 2:
        step = blocks.block_rows(values.shape[1], is_sparse=False)
        step, like = -(-step // values.chunks[0]) * values.chunks[0], np.empty((0, 0), values.dtype)
        values = row_readers.as_dask(
            row_readers.OfArray(values, stamps.of_array(values)), values.shape, like, step
        )
    elif dask.is_dask_collection(values) and hasattr(values, "chunks"):
        if values.ndim == 2 and np.isnan(values.shape).any():
            values = with_known_chunks(values)
    elif sparse.issparse(values):
        values = values if values.format in ("csr", "csc") else values.tocsr()
    elif isinstance(values, np.ma.MaskedArray):
        values = blocks.as_block(values)
    elif isinstance(values, list | tuple) or hasattr(values, "__array__"):
        values = np.asarray(values)
    else:
        raise InputError(
            f"cannot take data from {type(values).__name__}; give a path, AnnData, DataFrame, "
            "DataArray, or a NumPy, SciPy sparse, Dask or zarr array"
        )
    if values.ndim != 2:
        raise InputError(f"data must be samples by genes, but its shape is {values.shape}")
    if values.dtype.kind not in "biuf":
        raise InputError(f"data must hold real numbers, not {values.dtype}")
    return values
