"""A fitted estimator as a Dataset: its options as JSON, and its fitted attributes as arrays."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from daskcorr import __version__
from daskcorr.cluster.estimators import Agglomerative, KMedoids
from daskcorr.errors import InputError
from daskcorr.igtd.transformer import IGTD
from daskcorr.io.table import as_names
from daskcorr.preprocessing.preprocessor import Preprocessor

CLASSES = {kind.__name__: kind for kind in (Agglomerative, IGTD, KMedoids, Preprocessor)}


def to_dataset(estimator: Any) -> xr.Dataset:
    """The estimator's whole state."""
    check_is_fitted(estimator)
    arrays, plain, names = {}, {}, []
    for key, value in vars(estimator).items():
        if isinstance(value, np.ndarray | pd.Index) and key.endswith("_"):
            arrays[key] = [f"{key}{axis}" for axis in range(value.ndim)], np.asarray(value)
            names += [key] * isinstance(value, pd.Index)
        elif isinstance(value, dict):
            plain[key] = {name: np.asarray(item).tolist() for name, item in value.items()}
        else:
            plain[key] = np.asarray(value).tolist()
            if value is not None and np.asarray(value).dtype == object:
                raise InputError(f"{key} cannot be stored; register it, and give it by name")
    return xr.Dataset(arrays, attrs={"state": plain, "names": names, "version": __version__})


def from_dataset(dataset: xr.Dataset, kind: str) -> Any:
    """The estimator that `to_dataset` described."""
    estimator = CLASSES[kind]()
    for key, value in dataset.attrs["state"].items():
        setattr(estimator, key, tuple(value) if isinstance(value, list) else value)
    for name, variable in dataset.data_vars.items():
        values = variable.to_numpy()
        setattr(estimator, str(name), as_names(values) if name in dataset.names else values)
    return estimator
