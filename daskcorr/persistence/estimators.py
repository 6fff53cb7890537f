"""A fitted estimator as a Dataset: its options as JSON, and its fitted attributes as arrays."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import daskcorr
from daskcorr.data.names import as_names
from daskcorr.errors import StoreError
from daskcorr.store import datasets, states

# Only these are ever made from a store.
KINDS = ("Agglomerative", "IGTD", "IGTDClassifier", "KMedoids", "Preprocessor")
# What belongs to the machine, and not to the model.
_NOT_STORED = ("device",)


def to_dataset(estimator: Any) -> xr.Dataset:
    """The estimator's whole state."""
    from sklearn.utils.validation import check_is_fitted  # slow to import

    check_is_fitted(estimator)
    plain, arrays = states.split(_state_of(estimator))
    attrs = {"state": plain, "version": daskcorr.__version__}
    return xr.Dataset(datasets.as_variables(arrays), attrs=attrs)


def _state_of(estimator: Any) -> dict[str, Any]:
    """Its attributes, with its `kind` and a list of those that are `names`."""
    state = {key: value for key, value in vars(estimator).items() if key not in _NOT_STORED}
    names = [key for key, value in state.items() if isinstance(value, pd.Index)]
    state |= {key: np.asarray(state[key]) for key in names}
    state |= {key: _state_of(x) for key, x in state.items() if type(x).__name__ in KINDS}
    return {"kind": type(estimator).__name__, "names": names, **state}


def from_dataset(dataset: xr.Dataset) -> Any:
    """The estimator that `to_dataset` described."""
    arrays = {str(name): variable.to_numpy() for name, variable in dataset.items()}
    return _rebuilt(**states.joined(dataset.attrs["state"], arrays))


def _rebuilt(kind: str, names: list[str], **state: Any) -> Any:
    if kind not in KINDS:
        raise StoreError(f"the store holds a {kind}, which this daskcorr does not know; upgrade")
    estimator = getattr(daskcorr.nn if kind == "IGTDClassifier" else daskcorr, kind)()
    for key, value in state.items():
        if key in names:
            value = as_names(value)
        elif isinstance(value, dict) and "names" in value:
            value = _rebuilt(**value)
        vars(estimator)[key] = tuple(value) if isinstance(value, list) else value
    return estimator
