"""Values and attributes in the forms that a store holds, and back. What would change is refused."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.errors import StoreError
from daskcorr.store.stores import MARK
from daskcorr.types import Array


def plain(value: Any, what: str) -> Any:
    """An attribute as JSON's own types. Tuples and arrays become lists."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain(item, what) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, what) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise StoreError(f"a store cannot hold {value!r:.60} in {what}; use text or numbers")


def encoded(dims: Any, values: Array, what: str, attrs: Any = None) -> xr.Variable:
    """A variable of numbers, times or text. If `values` are more, an attribute says what."""
    attrs = plain(attrs or {}, f"the attributes of {what}")
    if MARK in attrs:
        raise StoreError(f"the attribute {MARK!r} of {what} is the store's own; rename it")
    dtype, record = values.dtype, dict[str, Any]()
    if isinstance(dtype, pd.CategoricalDtype):
        kinds = [_cell(kind, what) for kind in dtype.categories]
        record = {"categories": kinds, "of": str(dtype.categories.dtype), "ordered": dtype.ordered}
        values = np.asarray(values.astype(object))
    elif isinstance(dtype, pd.DatetimeTZDtype):
        record, values = {"zone": str(dtype.tz)}, pd.DatetimeIndex(values).tz_convert(None).values
    elif not isinstance(dtype, np.dtype):
        record = {"dtype": str(dtype)}
        if isinstance(dtype, pd.StringDtype):
            record = {"text": dtype.storage, "gap": "NA" if dtype.na_value is pd.NA else "nan"}
        values = np.asarray(values, object)
    elif dtype.kind not in "biufcmMSUTO" or dtype.char in "gG":  # long doubles
        raise StoreError(f"a store cannot hold {what}, of the type {dtype}; convert it")
    if values.dtype == object and not is_text(values):
        cells = [json.dumps(_cell(cell, what)) for cell in values.flat]
        record, values = record | {"json": True}, np.array(cells, object).reshape(values.shape)
    variable = xr.Variable(dims, values, attrs | ({MARK: record} if record else {}))
    try:
        is_kept = isinstance(dtype, np.dtype) or decoded(variable).dtype == dtype
    except (TypeError, ValueError, KeyError):
        is_kept = False
    if not is_kept:
        raise StoreError(f"a store cannot hold {what}, of the type {dtype}; convert it")
    return variable


def is_text(values: Array) -> bool:
    """Whether an array of objects holds text and nothing else."""
    return pd.api.types.infer_dtype(values.reshape(-1), skipna=False) in ("string", "empty")


def _cell(cell: Any, what: str) -> Any:
    if cell is pd.NA:
        return []
    if isinstance(found := plain(cell, what), list | dict):
        raise StoreError(f"a store cannot hold {cell!r:.60} in {what}; use text or numbers")
    return found


def decoded(variable: xr.Variable) -> Array:
    """The values that were `encoded`."""
    values, record = variable.to_numpy(), variable.attrs.get(MARK, {})
    if record.get("json"):
        cells = [pd.NA if cell == "[]" else json.loads(cell) for cell in values.flat]
        values = np.array(cells, object).reshape(values.shape)
    if "categories" in record:
        kinds = pd.Index(record["categories"], dtype=record["of"])
        return pd.Categorical(values, kinds, record["ordered"])
    if "text" in record:
        gap = {} if record["gap"] == "NA" else {"na_value": np.nan}
        return pd.array(values, pd.StringDtype(record["text"], **gap))
    if "zone" in record:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(record["zone"]).array
    return pd.array(values, record["dtype"]) if "dtype" in record else values


def of_frame(frame: pd.DataFrame) -> xr.Dataset:
    """A DataFrame as encoded variables along `row`."""
    rows, columns = frame.index, frame.columns
    variables = {
        f"column_{i}": encoded("row", values_of(column), f"the column {name!r}")
        for i, (name, column) in enumerate(frame.items())
    }
    for i in range(rows.nlevels):
        level = values_of(rows.get_level_values(i))
        variables[f"row_{i}" if i else "row"] = encoded("row", level, "the index")
    attrs = {"columns": columns.tolist(), "table": frame.attrs}
    if any(names != [None] for names in (rows.names, columns.names)):
        attrs["levels"] = [list(rows.names), list(columns.names)]
    if step := getattr(rows, "freqstr", None):
        attrs["step"] = step
    return xr.Dataset(variables, attrs=plain(attrs, "the table's headings or attributes"))


def values_of(column: Any) -> Any:
    """Those of a Series or an Index: a NumPy array, unless they have a type of pandas' own."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def to_frame(dataset: xr.Dataset) -> pd.DataFrame:
    """The DataFrame of `of_frame`."""

    def column(name: str) -> pd.Series:
        values = decoded(dataset.variables[name])
        return pd.Series(values, dtype=values.dtype, copy=False)

    headings, (down, across) = dataset.attrs["columns"], dataset.attrs.get("levels", [[None]] * 2)
    levels = [column(f"row_{i}" if i else "row") for i in range(len(down))]
    frame = pd.DataFrame(
        {i: column(f"column_{i}") for i in range(len(headings))}, pd.RangeIndex(len(levels[0]))
    )
    if len(down) > 1:
        frame.index = pd.MultiIndex.from_arrays(levels, names=down)
    else:
        frame.index = pd.Index(levels[0], name=down[0])
    if step := dataset.attrs.get("step"):
        frame.index.freq = step
    headings = [tuple(name) if isinstance(name, list) else name for name in headings]
    if len(across) > 1:
        frame.columns = pd.MultiIndex.from_tuples(headings, names=across)
    else:
        frame.columns = pd.Index(headings, name=across[0], tupleize_cols=False)
    frame.attrs = dataset.attrs["table"]
    return frame
