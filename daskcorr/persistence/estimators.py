"""A fitted estimator as a Dataset: its options as JSON, and its fitted attributes as arrays.

An estimator held by another is stored alongside, with its arrays under its name and a dot.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import daskcorr
from daskcorr.data.names import as_names
from daskcorr.errors import InputError, StoreError

# Only these are ever made from a store.
KINDS = ("Agglomerative", "IGTD", "IGTDClassifier", "KMedoids", "Preprocessor")
# What belongs to the machine, and not to the model.
_NOT_STORED = ("device",)


def to_dataset(estimator: Any) -> xr.Dataset:
    """The estimator's whole state."""
    check_is_fitted(estimator)
    arrays: dict[str, Any] = {}
    attrs = _described(estimator, "", arrays)
    return xr.Dataset(arrays, attrs={**attrs, "version": daskcorr.__version__})


def _described(estimator: Any, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    plain, names, parts = dict[str, Any](), [], {}
    for key, value in vars(estimator).items():
        if isinstance(value, np.ndarray | pd.Index) and key.endswith("_"):
            dims = [f"{prefix}{key}{axis}" for axis in range(value.ndim)]
            arrays[prefix + key] = dims, np.asarray(value)
            names += [key] * isinstance(value, pd.Index)
        elif isinstance(value, BaseEstimator) and type(value).__name__ in KINDS:
            parts[key] = {
                "kind": type(value).__name__,
                **_described(value, f"{prefix}{key}.", arrays),
            }
        elif isinstance(value, dict):
            plain[key] = {name: np.asarray(item).tolist() for name, item in value.items()}
        elif key not in _NOT_STORED:
            plain[key] = np.asarray(value).tolist()
            if value is not None and np.asarray(value).dtype == object:
                raise InputError(f"{key} cannot be stored; register it, and give it by name")
    return {"state": plain, "names": names, **({"parts": parts} if parts else {})}


def from_dataset(dataset: xr.Dataset, kind: str) -> Any:
    """The estimator that `to_dataset` described."""
    return _rebuilt({"kind": kind, **dataset.attrs}, "", dataset)


def _rebuilt(record: dict[str, Any], prefix: str, dataset: xr.Dataset) -> Any:
    if (kind := record["kind"]) not in KINDS:
        raise StoreError(f"the store holds a {kind}, which this daskcorr does not know; upgrade")
    estimator = getattr(daskcorr.nn if kind == "IGTDClassifier" else daskcorr, kind)()
    state = vars(estimator)
    for key, value in record["state"].items():
        state[key] = tuple(value) if isinstance(value, list) else value
    for name, variable in dataset.data_vars.items():
        owner, dot, key = str(name).rpartition(".")
        if owner + dot == prefix:
            state[key] = as_names(variable.data) if key in record["names"] else variable.to_numpy()
    for key, part in record.get("parts", {}).items():
        state[key] = _rebuilt(part, f"{prefix}{key}.", dataset)
    return estimator
