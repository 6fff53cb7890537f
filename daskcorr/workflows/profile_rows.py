"""Keeping labels and results in line with the rows of the input, when filters leave some out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions
from daskcorr.data import compact_names
from daskcorr.data.labels import in_order, with_labels
from daskcorr.data.obs import ExtendedObs, Obs
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.pairwise.matrix import Distances
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

# The variables whose values are positions among the profiles.
_POSITIONS = ("medoids", "leaves")


def labelled(
    table: Table, columns: dict[str, Any], axis: str, steps: Any
) -> tuple[Table, dict[str, str]]:
    """The table with names and `columns` that will go through `steps`, and the columns' titles.

    Each of `columns` is a title, or one value a profile.
    """
    titles = {role: x if isinstance(x, str) else f"{role}=" for role, x in columns.items()}
    for title, given in zip(titles.values(), columns.values(), strict=True):
        if isinstance(given, str):
            table = with_labels(table, given, axis)
        elif axis == "var":
            table = replace(
                table, var=table.var.assign(**{title: in_order(given, table.var_names)})
            )
        else:
            notes = ExtendedObs(table.notes, {title: in_order(given, table.obs_names).copy})
            table = replace(table, read_obs=notes)
    return table.with_named_rows() if steps is not None and steps.cells else table, titles


def by_profile(result: xr.Dataset, everyone: Obs | None = None) -> Iterator[pd.DataFrame]:
    """In blocks, one row a profile: `name`, `cluster`, and whatever else the result says about it.

    Samples of `everyone` that were filtered out get the cluster -1.
    """
    names = result.get_index(result.attrs["axis"])
    if everyone is None:
        yield from (_rows(result, span) for span in tiling.spans(len(names), compact_names.BLOCK))
        return
    blank = {"cluster": partitions.UNASSIGNED, "is_medoid": False}
    for block, _, span in _aligned(names, everyone.named_blocks()):
        table = _rows(result, span).set_index("name")
        whole = {
            key: x.reindex(block, fill_value=blank.get(key, np.nan)) for key, x in table.items()
        }
        yield pd.DataFrame(whole).reset_index(names="name")


def _aligned(kept: pd.Index, blocks: Iterable[Array]) -> Iterator[tuple[Array, Array, slice]]:
    """Each block of the input's names, which of them were `kept`, and where those are in `kept`."""
    done = 0
    for block in blocks:  # filters keep the order
        coming = np.asarray(kept[done : done + len(block)].astype(str), object)
        is_kept = pd.Index(block).astype(str).isin(coming)
        span = slice(done, done + int(is_kept.sum()))
        done = span.stop
        yield block, is_kept, span
    if done < len(kept):
        raise InputError("the names in the input changed while the job ran; run it again")


def _rows(result: xr.Dataset, span: slice) -> pd.DataFrame:
    names = np.asarray(result.get_index(result.attrs["axis"])[span])
    columns = {"name": names, "cluster": result["labels"].data[span]}
    if results.MEDOIDS.is_in(result):
        columns["is_medoid"] = np.isin(np.arange(span.start, span.stop), result["medoids"].data)
    columns |= {key: result[key].data[span] for key in results.columns_of(result)}
    return pd.DataFrame(columns)


def widened(result: xr.Dataset, names: pd.Index) -> xr.Dataset:
    """A result on the profiles that passed the filters, as one on all of `names`.

    Each variable is taken out of `result` as it is widened, so that only one is ever held twice.
    """
    axis = result.attrs["axis"]
    blocks = _aligned(result.get_index(axis), compact_names.in_blocks(names))
    is_kept = np.concatenate([flags for _, flags, _ in blocks])
    whole = result.drop_dims(axis).assign_coords({axis: names})
    for name in [name for name, x in result.data_vars.items() if axis in x.dims]:
        own = result.variables[name]
        del result[name]
        memory.release()
        blank = {"f": np.nan, "O": ""}.get(own.dtype.kind, partitions.UNASSIGNED)
        values = np.full((*own.shape[:-1], len(names)), blank, own.dtype)
        values.T[is_kept] = own.data.T
        whole[name] = own.dims, values, own.attrs
    del own
    whole["filtered"] = axis, ~is_kept
    kept = np.flatnonzero(is_kept)
    return whole.assign({x: whole[x].copy(data=kept[whole[x]]) for x in _POSITIONS if x in whole})


def narrowed(result: xr.Dataset) -> xr.Dataset:
    """The result that was `widened`."""
    kept = np.flatnonzero(~result["filtered"].data)
    part = result.drop_vars("filtered").isel({result.attrs["axis"]: kept})
    moved = {x: part[x].copy(data=kept.searchsorted(part[x])) for x in _POSITIONS if x in part}
    return part.assign(moved)


def matched(distances: Distances, result: xr.Dataset) -> Distances:
    """The distances among the profiles of a result, in its order."""
    names = result.get_index(result.attrs["axis"])
    if distances.names.equals(names):
        return distances
    # Unnamed profiles are known by their positions, which a filter turns into text.
    among = distances.names
    lookup = compact_names.Lookup(among if compact_names.is_compact(among) else among.astype(str))
    blocks = compact_names.in_blocks(names)
    found = np.concatenate([lookup.positions(x.astype(str).astype(object)) for x in blocks])
    if (found < 0).any():
        raise InputError(f"the distances lack profiles of the result: {listed(names[found < 0])}")
    return distances.take(found)
