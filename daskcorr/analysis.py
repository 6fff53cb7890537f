"""One clustering with all that is said about it: silhouette, stability and known labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.bootstrap.scoring import stability
from daskcorr.cluster import linkage, partitions, quality
from daskcorr.errors import InputError
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.reuse import for_reuse
from daskcorr.selection import choose_k, clustered
from daskcorr.types import PathLike


def analyse(
    distances: Distances,
    ks: Sequence[int],
    *,
    method: str,
    criterion: str,
    n_boot: int,
    random_state: int,
    known: pd.Series | None = None,
    checkpoints: Sequence[PathLike | None] = (None, None),
    **resampling: Any,
) -> tuple[xr.Dataset, Distances]:
    """The variables of `pam`, of `linkage` and `cut`, or of `choose_k`, then the scores.

    With them come the distances, as they were kept for several sweeps.

    `checkpoints` are the clustering's and the bootstrap's, and `resampling` is as for `stability`.
    """
    require_distances(distances, "cluster")
    partitions.checked_k(ks[-1], len(distances))
    if method in linkage.METHODS:
        linkage.check_method(distances, method)
    distances, axis, k = distances.with_source(for_reuse(distances.source)), distances.axis, ks[0]
    is_by_stability = len(ks) > 1 and criterion == "stability"
    if resampling and not (n_boot or is_by_stability):
        raise InputError(f"--{min(resampling)} is for the bootstrap; add --bootstrap 100")
    resampling |= {"n_boot": n_boot or 100, "checkpoint": checkpoints[1]}
    if len(ks) > 1:
        options = resampling if is_by_stability else {"checkpoint": checkpoints[0]}
        result = choose_k(
            distances, ks, method=method, criterion=criterion, random_state=random_state, **options
        )
        result, k = result.rename(silhouette="mean_silhouette"), int(result["k"])
    else:
        result = clustered(
            distances, k, method=method, random_state=random_state, checkpoint=checkpoints[0]
        )
    if k > 1:
        widths = quality.silhouette(distances, result["labels"].data, random_state=random_state)
        result["silhouette"] = axis, widths.data, {"standard_error": widths.standard_error}
    if n_boot and not is_by_stability:
        scores = stability(distances, k, method=method, random_state=random_state, **resampling)
        result = result.assign(scores.drop_vars("labels").data_vars)
    if "jaccard" in result:
        how = ("n_boot", "resample", "duplicates", "subsample")
        result.attrs |= {name: resampling[name] for name in how if name in resampling}
        result.attrs |= {"random_state": random_state, "grouped": "groups" in resampling}
    if known is not None:
        known = known.loc[distances.names]
        result["label"] = axis, np.where(known.isna(), "", known.astype(str)).astype(object)
        result.attrs["ari"] = quality.adjusted_rand(result["labels"].data, known)
    return result, distances


def by_profile(result: xr.Dataset, everyone: pd.Index | None = None) -> pd.DataFrame:
    """One row a profile: `name`, `cluster`, and whatever else the result says about it.

    Samples of `everyone` that were filtered out get the cluster -1.
    """
    names = result[result.attrs["axis"]].to_numpy()
    table = pd.DataFrame({"name": names, "cluster": result["labels"].to_numpy()})
    if "medoids" in result:
        table["is_medoid"] = table.index.isin(result["medoids"].to_numpy())
    shown = "silhouette", "label", "confidence", "distance", "margin"
    table = table.assign(**{key: result[key].data for key in shown if key in result})
    if everyone is None or result.attrs["axis"] != "obs" or len(everyone) == len(table):
        return table
    blank = {"cluster": partitions.UNASSIGNED, "is_medoid": False}
    columns = table.set_index("name").items()
    whole = {key: x.reindex(everyone, fill_value=blank.get(key, np.nan)) for key, x in columns}
    return pd.DataFrame(whole).reset_index(names="name")
