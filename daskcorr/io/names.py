"""The names of samples and genes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.errors import listed
from daskcorr.types import Array

AXES = ("obs", "var")
NOUNS = {"obs": "sample", "var": "gene"}


def no_notes(names: Any) -> pd.DataFrame:
    """A frame with no columns, for these names or for this many unnamed rows."""
    index = pd.RangeIndex(names) if isinstance(names, int) else names
    return pd.DataFrame(np.empty((len(index), 0)), index)  # far quicker than with no data


def is_unnamed(names: pd.Index) -> bool:
    """Whether `names` are only positions, as a bare array's are."""
    return isinstance(names, pd.RangeIndex) and names.start == 0 and names.step == 1


def as_names(stored: Array) -> pd.Index:
    """Names read back from a store, where unnamed profiles are 0, 1, 2 and so on."""
    names, unnamed = pd.Index(stored), pd.RangeIndex(len(stored))
    return unnamed if names.equals(unnamed) else names


def unique_names(index: pd.Index, axis: str) -> pd.Index:
    """Names as text, with repeats told apart as anndata does."""
    if is_unnamed(index):
        return index.rename(None)
    names = index.to_flat_index().rename(None)
    if names.dtype != object or names.inferred_type != "string":
        names = pd.Index([str(name) for name in names], dtype=object)
    if names.is_unique:
        return names
    from anndata.utils import make_index_unique

    repeated = listed(names[names.duplicated()].unique())
    warnings.warn(
        f"{NOUNS[axis]} names repeat ({repeated}); the repeats got -1, -2, ... appended",
        stacklevel=2,
    )
    return pd.Index(make_index_unique(names), dtype=object)
