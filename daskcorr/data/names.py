"""The names of samples and genes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data import compact_names
from daskcorr.errors import listed
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

AXES = ("obs", "var")
NOUNS = {"obs": "sample", "var": "gene"}
_SORTING_BYTES = 24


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
    return unnamed if not compact_names.is_compact(names) and names.equals(unnamed) else names


def unique_names(index: pd.Index, axis: str) -> pd.Index:
    """Names as text, with repeats told apart as anndata does."""
    if is_unnamed(index):
        return index.rename(None)
    names = index.to_flat_index().rename(None)
    is_compact = compact_names.is_compact(names) and not names.hasnans
    if not is_compact and (names.dtype != object or names.inferred_type != "string"):
        names = pd.Index([str(name) for name in names], dtype=object)
    if not compact_names.has_repeats(names):
        return names
    unique = _numbered(names, axis)
    return unique if is_compact else unique.astype(object)


def _numbered(names: pd.Index, axis: str) -> pd.Index:
    """anndata's numbering, by blocks. That skips a number whose name is taken, which is rare."""
    what, way_out = "telling repeated names apart", "make them unique (obs_names_make_unique)"
    memory.require(2 * names.nbytes + _SORTING_BYTES * len(names), what, way_out)
    numbers = compact_names.repeat_numbers(names)
    repeated = f"{NOUNS[axis]} names repeat ({listed(names[numbers == 1])})"

    def numbered(span: slice) -> Array:
        block, own = np.array(names[span], object), numbers[span]
        block[own > 0] += np.array([f"-{number}" for number in own[own > 0]], object)
        return block

    unique = compact_names.gathered(
        map(numbered, tiling.spans(len(names), compact_names.BLOCK)), len(names)
    )
    if compact_names.has_repeats(unique):
        from anndata.utils import make_index_unique

        memory.require(10 * names.nbytes, what, way_out)
        objects = make_index_unique(names.astype(object))
        unique = compact_names.gathered(compact_names.in_blocks(objects), len(names))
    warnings.warn(f"{repeated}; the repeats got -1, -2, ... appended", stacklevel=3)
    return unique
