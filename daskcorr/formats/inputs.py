"""Every kind of `data` that the interface takes, turned into a `Table`."""

from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed, one_of
from daskcorr.formats import files, in_memory, several_files, sheets
from daskcorr.formats.options import Reading
from daskcorr.runtime.lazy_values import computed
from daskcorr.runtime.locations import is_path


def to_anndata(table: Table) -> Any:
    """The table as an `AnnData`, with its history in `uns`."""
    from anndata import AnnData

    names = table.obs_names.astype(str).astype(object)  # anndata will not write Arrow's text
    obs = table.obs.set_axis(names.rename(table.obs.index.name))
    var = table.var.set_axis(table.var_names.astype(str).rename(table.var.index.name))
    uns = {in_memory.HISTORY_KEY: dict(table.history)} if table.history else None
    return AnnData(table.values, obs=obs.copy(), var=var.copy(), uns=uns)


def as_table(
    data: Any,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: Any = None,
    samples: Any = None,
    join: str = "inner",
    **options: Any,
) -> Table:
    """`data` with observations in rows; for an AnnData, the chosen layer or representation."""
    if layer and use_rep:
        raise InputError("layer and use_rep each choose the matrix; give only one")
    key = f"layers/{layer}" if layer else f"obsm/{use_rep}" if use_rep and use_rep != "X" else "X"
    for name in options:
        one_of("an option for reading", name, Reading.__dataclass_fields__)
    reading, paths = Reading(**options), paths_in(data)
    if len(paths) == 1:
        table = files.table_of(files.existing(paths[0]), reading, key)
    elif paths:
        found = [files.existing(path) for path in paths]
        table = several_files.joined(
            found, (files.table_of(one, reading, key) for one in found), join
        )
    elif reading.given():
        raise InputError(f"{reading.given()[0]} is for files; other data has samples in its rows")
    elif in_memory.is_a(data, "anndata", "AnnData"):
        table = in_memory.from_anndata(data, key)
    elif key != "X":
        raise InputError(f"layer and use_rep need AnnData, not {type(data).__name__}")
    else:
        table = in_memory.from_matrix(data)
    if 0 in table.shape:
        raise InputError(f"the data is empty: its shape is {table.shape}")
    table = table if samples is None else sheets.with_samples(table, samples)
    return table if mask_var is None else _masked(table, mask_var)


def paths_in(data: Any) -> list[Any]:
    """The paths, if `data` is one or a list of them."""
    several = list(data) if isinstance(data, list | tuple) else [data]
    return several if all(map(is_path, several)) else []


def has_layers(data: Any) -> bool:
    """Whether `data` is AnnData, in memory or on disk, and so may hold several matrices."""
    if paths := paths_in(data):
        return all(files.is_anndata(files.existing(path)) for path in paths)
    return in_memory.is_a(data, "anndata", "AnnData")


def is_plain_array(data: Any) -> bool:
    """Whether `data` is only numbers in memory, with no names and nothing lazy about it."""
    named = isinstance(data, pd.DataFrame | Table) or in_memory.is_a(data, "anndata", "AnnData")
    return not (named or paths_in(data) or hasattr(data, "chunks"))


def _masked(table: Table, mask: Any) -> Table:
    if isinstance(mask, str):
        if mask not in table.var:
            raise InputError(f"var has no column {mask!r}; it has {listed(table.var.columns)}")
        mask = table.var[mask].to_numpy()
    elif isinstance(mask, pd.Series) and set(mask.index) == set(table.var_names):
        mask = mask.reindex(table.var_names)
    mask = np.asarray(computed(mask))
    if mask.dtype != bool or mask.shape != table.shape[1:] or not mask.any():
        raise InputError(
            f"mask_var must be True or False for each of the {table.shape[1]:,} genes, "
            "and keep at least one"
        )
    return table.with_columns(np.flatnonzero(mask))
