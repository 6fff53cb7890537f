"""Every kind of `data` that the interface takes, turned into a `Table`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.errors import InputError, listed, one_of
from daskcorr.io import annotated, blocks, runs, text
from daskcorr.io.table import AXES, Table
from daskcorr.types import Array, PathLike

HISTORY_KEY = "daskcorr"


def read(path: PathLike, *, rows: str | None = None) -> Any:
    """Read an h5ad file, an AnnData zarr store, or a CSV or TSV table, as an `AnnData`.

    `X`, the layers and `obsm` of an h5ad or zarr are Dask arrays that read the file when they
    are computed, so never write back to the same path. A plain table needs `rows`: "obs" if its
    rows are samples, "var" if they are genes. With `rows="obs"`, columns of text become `obs`.
    """
    path = _existing(path)
    adata = to_anndata(as_table(path, rows=rows))
    if path.suffix.lower() in text.SUFFIXES:
        return adata
    with annotated.opened(path) as root:
        if hasattr(root, "shape"):
            return adata
        if not annotated.is_current(root):
            return annotated.read_old(path)
        parts = [(group, name) for group in ("layers", "obsm") for name in root.get(group, ())]
    for group, name in parts:
        getattr(adata, group)[name] = annotated.lazy_matrix(path, f"{group}/{name}")[0]
    return adata


def to_anndata(table: Table) -> Any:
    """The table as an `AnnData`, with its history in `uns`."""
    from anndata import AnnData

    obs = table.obs.set_axis(table.obs_names.astype(str).rename(table.obs.index.name))
    var = table.var.set_axis(table.var_names.astype(str).rename(table.var.index.name))
    uns = {HISTORY_KEY: dict(table.history)} if table.history else None
    return AnnData(table.values, obs=obs.copy(), var=var.copy(), uns=uns)


def as_table(
    data: Any,
    *,
    rows: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: Any = None,
) -> Table:
    """`data` with observations in rows; for an AnnData, the chosen layer or representation."""
    if layer and use_rep:
        raise InputError("layer and use_rep each choose the matrix; give only one")
    key = f"layers/{layer}" if layer else f"obsm/{use_rep}" if use_rep and use_rep != "X" else "X"
    if isinstance(data, str | os.PathLike):
        table = _from_path(_existing(data), rows, key)
    elif rows is not None:
        raise InputError("rows is for CSV and TSV files; other data has samples in its rows")
    elif _is_a(data, "anndata", "AnnData"):
        table = _from_anndata(data, key)
    elif key != "X":
        raise InputError(f"layer and use_rep need AnnData, not {type(data).__name__}")
    else:
        table = _from_matrix(data)
    if 0 in table.shape:
        raise InputError(f"the data is empty: its shape is {table.shape}")
    return table if mask_var is None else _masked(table, mask_var)


def is_plain_array(data: Any) -> bool:
    """Whether `data` is only numbers in memory, with no names and nothing lazy about it."""
    named = isinstance(data, str | os.PathLike | pd.DataFrame | Table) or _is_a(
        data, "anndata", "AnnData"
    )
    return not (named or hasattr(data, "chunks"))


def _is_a(data: Any, module: str, name: str) -> bool:
    # What has not been imported cannot have made `data`, and these imports are slow.
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _existing(path: PathLike) -> Path:
    found = Path(path).expanduser().absolute()
    if not found.exists():
        raise InputError(f"{path} does not exist")
    return found


def _from_path(path: Path, rows: str | None, key: str) -> Table:
    suffix = path.suffix.lower()
    if suffix in text.SUFFIXES:
        if rows is None:
            raise InputError(
                f"are the rows of {path.name} samples or genes? Say rows='obs' (--rows obs) "
                "for samples or rows='var' (--rows var) for genes"
            )
        one_of("rows", rows, AXES)
        frame = text.read_text(path, annotations=rows == "obs")
        return as_table(frame if rows == "obs" else frame.T) if key == "X" else _absent(key, [])
    if not path.is_dir() and suffix != ".h5ad":
        raise InputError(f"{path.name} is not a known kind of file; use h5ad, zarr, CSV or TSV")
    if rows == "var":
        raise InputError("rows is for CSV and TSV files; AnnData has samples in its rows")
    with annotated.opened(path) as root:
        if hasattr(root, "shape"):
            return _from_matrix(annotated.lazy_matrix(path, "")[0])
        if "daskcorr" in root.attrs:
            raise InputError(f"{path} holds a daskcorr result, not data; open it with dc.load")
        if not annotated.is_current(root):
            return _from_anndata(annotated.read_old(path), key)
        if key not in root:
            _absent(key, list(root.get(key.partition("/")[0], ())))
    values, nbytes = annotated.lazy_matrix(path, key)
    table = _annotated(
        _checked(values),
        annotated.Obs(path),
        annotated.read_part(path, "var"),
        annotated.read_part(path, f"uns/{HISTORY_KEY}"),
        key,
    )
    return replace(table, stored_bytes=nbytes)


def _absent(key: str, there: list[str]) -> Table:
    others = f"; it has {listed(there)}" if there else ""
    raise InputError(f"the data has no {key}{others}")


def _from_anndata(adata: Any, key: str) -> Table:
    group, _, name = key.partition("/")
    if name and name not in getattr(adata, group):
        _absent(key, list(getattr(adata, group)))
    if adata.isbacked and not name and not adata.is_view:
        values = annotated.lazy_matrix(Path(adata.filename).absolute(), key)[0]
    else:
        values = getattr(adata, group)[name] if name else adata.X
    if values is None:
        _absent(key, [])
    obs, var = (
        frame if isinstance(frame, pd.DataFrame) else frame.to_memory()
        for frame in (adata.obs, adata.var)
    )
    return _annotated(_checked(values), obs.copy, var, adata.uns.get(HISTORY_KEY), key)


def _annotated(values: Array, read_obs: Any, var: pd.DataFrame, history: Any, key: str) -> Table:
    if key.startswith("obsm/"):
        return Table(values, read_obs, _frame(values.shape[1]), is_embedding=True)
    history = dict(history or {}) if key == "X" else {}
    return Table(values, read_obs, var, "components" in history, history)


def _frame(count: int, names: Any = None) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(count) if names is None else names)


def _from_matrix(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return _from_frame(data)
    names = [None, None]
    if _is_a(data, "xarray", "DataArray"):
        data = data.T if data.dims == AXES[::-1] else data
        names, data = [data.indexes.get(dim) for dim in data.dims], data.data
    values = _checked(data)
    obs, var = map(_frame, values.shape, names)
    return Table(values, obs.copy, var)


def _from_frame(frame: pd.DataFrame) -> Table:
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
    return Table(values, frame.iloc[:, ~numeric].copy, _frame(0, numbers.columns))


def _checked(values: Any) -> Array:
    """A two-dimensional NumPy, SciPy or Dask array of real numbers."""
    if _is_a(values, "zarr", "Array") and values.ndim == 2:
        step = blocks.block_rows(values.shape[1], is_sparse=False)
        step, like = -(-step // values.chunks[0]) * values.chunks[0], np.empty((0, 0), values.dtype)
        values = runs.as_dask(runs.OfArray(values), values.shape, like, step)
    elif dask.is_dask_collection(values) and hasattr(values, "chunks"):
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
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


def _masked(table: Table, mask: Any) -> Table:
    if isinstance(mask, str):
        if mask not in table.var:
            raise InputError(f"var has no column {mask!r}; it has {listed(table.var.columns)}")
        mask = table.var[mask].to_numpy()
    elif isinstance(mask, pd.Series) and set(mask.index) == set(table.var_names):
        mask = mask.reindex(table.var_names)
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != table.shape[1:] or not mask.any():
        raise InputError(
            f"mask_var must be True or False for each of the {table.shape[1]:,} genes, "
            "and keep at least one"
        )
    return table.with_columns(np.flatnonzero(mask))
