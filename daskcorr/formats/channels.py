"""Several tables of the same samples, and the rows of each by position."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from daskcorr.data import blocks
from daskcorr.data.names import is_unnamed, no_notes
from daskcorr.data.obs import ChosenObs
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.formats.inputs import as_table
from daskcorr.runtime import memory
from daskcorr.runtime.locations import is_path
from daskcorr.types import Array

Channels: TypeAlias = list[Table]


def as_channels(data: Any, **choice: Any) -> Channels:
    """One table, or a list or dict of them, with the rows in the order of the first."""
    several = list(data.values()) if isinstance(data, Mapping) else data
    if not (isinstance(several, list | tuple) and several and _is_table(several[0])):
        several = [data]
    first, *others = (one if isinstance(one, Table) else as_table(one, **choice) for one in several)
    return [first, *(_aligned(other, first) for other in others)]


def _is_table(item: Any) -> bool:
    return is_path(item) or len(getattr(item, "shape", ())) == 2


def _aligned(table: Table, first: Table) -> Table:
    if table.shape[0] != first.shape[0]:
        raise InputError(
            f"channels need the same samples, but one has {first.shape[0]:,} "
            f"and another {table.shape[0]:,}"
        )
    names, own = first.obs_names, table.obs_names
    if is_unnamed(names) or is_unnamed(own) or own.equals(names):
        return table
    if ((found := own.get_indexer(names)) < 0).any():
        raise InputError(
            f"channels need the same samples, but one lacks {listed(names[found < 0])}"
        )
    moved = with_rows(table.loaded("store its samples in the first channel's order"), found)
    return replace(moved, read_obs=ChosenObs(table.notes, found))


def unnamed_rows(table: Table) -> Table:
    """The table without `obs`, which is slow to send to workers."""
    return replace(table, read_obs=no_notes(table.shape[0]).copy)


def with_rows(table: Table, rows: Array) -> Table:
    """Some rows, unnamed. For lazy data they must ascend."""
    if not table.is_lazy:
        way_out = "give the data as a zarr or h5ad file, which is streamed"
        memory.require(table.nbytes * len(rows) / table.shape[0], "a copy of some rows", way_out)
        return unnamed_rows(replace(table, values=blocks.as_block(table.rows_at(rows))))
    size = table.stored_bytes and table.stored_bytes * len(rows) // table.shape[0]
    return unnamed_rows(replace(table, values=table.rows_at(rows), stored_bytes=size))
