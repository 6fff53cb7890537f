"""One clustering with all that is said about it: silhouette, stability and known labels."""

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.bootstrap.scoring import stability
from daskcorr.cluster import cuts, linkage, pam, partitions, quality
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.matrix import Distances


def analyse(
    distances: Distances,
    k: int,
    method: str,
    n_boot: int,
    random_state: int,
    known: pd.Series | None = None,
) -> xr.Dataset:
    """The variables of `pam`, or of `linkage` and `cut`, then those of the scores."""
    partitions.checked_k(k, len(distances))
    if method in linkage.METHODS:
        linkage.check_method(distances, method)
    source, axis = sweeps.for_reuse(distances.source), distances.axis
    distances = Distances(source, distances.names, axis, distances.record)
    if method in linkage.METHODS:
        tree = linkage.linkage(distances, method=method)
        result = cuts.cut(tree, k=k).merge(tree, combine_attrs="override")
    else:
        variant = "auto" if method == "pam" else method
        result = pam.pam(distances, k, method=variant, random_state=random_state)
    if k > 1:
        result["silhouette"] = axis, quality.silhouette(distances, result["labels"].data).data
    if n_boot:
        scores = stability(distances, k, method=method, n_boot=n_boot, random_state=random_state)
        result = result.assign(scores.drop_vars("labels").data_vars)
        result.attrs |= {"n_boot": n_boot, "random_state": random_state}
    if known is not None:
        known = known.loc[distances.names]
        result["label"] = axis, np.where(known.isna(), "", known.astype(str)).astype(object)
        result.attrs["ari"] = quality.adjusted_rand(result["labels"].data, known)
    return result


def by_profile(result: xr.Dataset) -> pd.DataFrame:
    """One row a profile: `name`, `cluster`, and whatever else the result says about it."""
    names = result[result.attrs["axis"]].to_numpy()
    table = pd.DataFrame({"name": names, "cluster": result["labels"].to_numpy()})
    if "medoids" in result:
        table["is_medoid"] = table.index.isin(result["medoids"].to_numpy())
    return table.assign(
        **{key: result[key].data for key in ("silhouette", "label") if key in result}
    )
