"""Known classes of the samples, and genes matched by name."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data import blocks
from daskcorr.data.names import is_unnamed
from daskcorr.data.obs import ExtendedObs
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.runtime.lazy_values import computed
from daskcorr.types import Array

_MOST_COUNTED = 2**22


def with_labels(table: Table, label: str, axis: str = "obs") -> Table:
    """The table with `label` among its annotations.

    A column of numbers that holds the labels is taken out of the data, where it would leak.
    """
    if axis == "var":
        if label not in table.var:
            raise InputError(f"no column {label!r} of var holds labels of the genes")
        return table
    if label in table.notes.titles():
        return table
    is_label = np.asarray(table.var_names == label)
    if not is_label.any():
        varied = _likely_labels(table)
        others = f"there are {listed(varied, 20)}" if varied else "a sheet can add one (--samples)"
        raise InputError(f"no column {label!r} holds labels; {others}")
    values = blocks.dense(table.with_columns(np.flatnonzero(is_label)).loaded().values)[:, 0]
    if (values == np.round(values)).all():
        values = values.astype(np.int64)
    notes = ExtendedObs(table.notes, {label: values.copy})
    return replace(table.with_columns(np.flatnonzero(~is_label)), read_obs=notes)


def _likely_labels(table: Table) -> list[Any]:
    """The columns that vary, fewest kinds first. An atlas's would take long to count."""
    titles = table.notes.titles()
    if len(titles) * table.shape[0] > _MOST_COUNTED:
        return titles
    kinds = {title: pd.Series(table.notes.column(title)).nunique() for title in titles}
    return sorted((title for title in titles if kinds[title] > 1), key=kinds.__getitem__)


def titles_of(table: Table, axis: str) -> list[Any]:
    """The columns of annotations along `axis`."""
    return table.notes.titles() if axis == "obs" else list(table.var.columns)


def column_of(table: Table, label: str, axis: str = "obs") -> Array:
    """The values of a column of annotations, without the names."""
    values = table.notes.column(label) if axis == "obs" else table.var[label].array
    return values.to_numpy() if isinstance(values, pd.arrays.NumpyExtensionArray) else values


def in_order(labels: Any, names: pd.Index) -> Array:
    """One label for each of `names`: by name if the labels carry those names, else by position."""
    if hasattr(labels, "to_series"):
        labels = labels.to_series()
    if isinstance(labels, pd.Series) and not is_unnamed(labels.index) and not is_unnamed(names):
        own = labels.index.astype(str)
        if not own.equals(names) and own.is_unique:
            found = own.get_indexer(names.astype(str))
            if (found < 0).any():
                raise InputError(f"there is no label for {listed(names[found < 0])}")
            labels = labels.iloc[found]
    values = np.asarray(computed(labels))
    if values.shape != (len(names),):
        raise InputError(f"expected {len(names):,} labels, one a profile, not shape {values.shape}")
    return values


def class_codes(table: Table, label: Any, noun: str = "label") -> tuple[Table, Array, Array]:
    """The data, the sorted classes, and each sample's int64 position among them.

    The samples' names, which are most of an atlas's `obs`, are read only if they are needed.
    """
    if isinstance(label, str):
        table = with_labels(table, label)
    labels = column_of(table, label) if isinstance(label, str) else in_order(label, table.obs_names)
    codes, found = pd.factorize(pd.Series(labels))
    found = pd.Index(np.asarray(found)).infer_objects()
    found = found.astype(str) if found.dtype == object else found
    is_blank = np.array([not str(name).strip() for name in found] + [True])
    if (missing := is_blank[codes]).any():
        raise InputError(
            f"the {noun} is missing for {listed(table.obs_names[missing])}; "
            "fill it in, or drop those samples"
        )
    places, classes = pd.factorize(found, sort=True)
    return table, classes.to_numpy(), places.astype(np.int64)[codes]


def gene_positions(table: Table, fitted: pd.Index, wanted: Array) -> Array:
    """Where the genes `fitted[wanted]` are in new data: by name, or by position if it has none."""
    given = table.var.index
    if is_unnamed(given) or is_unnamed(fitted):
        if len(given) != len(fitted):
            raise InputError(
                f"the data has {len(given):,} genes where {len(fitted):,} were fitted, "
                "and there are no names to match them by"
            )
        return wanted
    if table.var_names.equals(fitted):
        return wanted
    if not given.is_unique:
        raise InputError(
            f"gene names repeat ({listed(given[given.duplicated()].unique())}), so they cannot be "
            "matched; give the genes in the order they were fitted in"
        )
    found = table.var_names.get_indexer(fitted[wanted])
    if (found < 0).any():
        raise InputError(
            f"the data lacks genes that were fitted: {listed(fitted[wanted][found < 0])}"
        )
    return found
