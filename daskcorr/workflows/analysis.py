"""A clustering as a table, with one row for each profile."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.data import compact_names
from daskcorr.data.obs import Obs
from daskcorr.errors import InputError
from daskcorr.runtime import tiling


def by_profile(result: xr.Dataset, everyone: Obs | None = None) -> Iterator[pd.DataFrame]:
    """In blocks, one row a profile: `name`, `cluster`, and whatever else the result says about it.

    Samples of `everyone` that were filtered out get the cluster -1.
    """
    names, done = result.get_index(result.attrs["axis"]), 0
    if everyone is None:
        yield from (_rows(result, span) for span in tiling.spans(len(names), compact_names.BLOCK))
        return
    blank = {"cluster": partitions.UNASSIGNED, "is_medoid": False}
    for block in everyone.named_blocks():  # those that were kept come in the same order
        table = _rows(result, slice(done, min(done + len(block), len(names)))).set_index("name")
        done += int(table.index.isin(block).sum())
        whole = {
            key: x.reindex(block, fill_value=blank.get(key, np.nan)) for key, x in table.items()
        }
        yield pd.DataFrame(whole).reset_index(names="name")
    if done < len(names):
        raise InputError("the names in the input changed while the job ran; run it again")


def _rows(result: xr.Dataset, span: slice) -> pd.DataFrame:
    names = np.asarray(result.get_index(result.attrs["axis"])[span])
    columns = {"name": names, "cluster": result["labels"].data[span]}
    if "medoids" in result:
        columns["is_medoid"] = np.isin(np.arange(span.start, span.stop), result["medoids"].data)
    shown = "silhouette", "label", "confidence", "distance", "margin"
    return pd.DataFrame(columns | {key: result[key].data[span] for key in shown if key in result})
