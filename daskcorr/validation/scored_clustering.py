"""One clustering with all that is said about it: silhouette, stability and known labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.cluster import quality
from daskcorr.cluster.trees import linkage
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.runtime import memory
from daskcorr.types import PathLike
from daskcorr.validation.choosing_k import check_options, choose_k, clustered
from daskcorr.validation.stability import stability


def scored_clustering(
    distances: Distances,
    ks: Sequence[int],
    *,
    method: str,
    criterion: str,
    n_boot: int,
    random_state: int,
    known: Any = None,
    checkpoints: Sequence[PathLike | None] = (None, None),
    **resampling: Any,
) -> tuple[xr.Dataset, Distances]:
    """The variables of `pam`, of `linkage` and `cut`, or of `choose_k`, then the scores.

    With them come the distances, as they were kept for several sweeps.

    `known` has a label for each profile. `checkpoints` are the clustering's and the bootstrap's,
    and `resampling` is as for `stability`.
    """
    require_distances(distances, "cluster")
    check_options(ks, len(distances), criterion, n_boot, resampling)
    if method in linkage.METHODS:
        linkage.check_method(method, distances.metric, distances.is_euclidean)
    distances, axis, k = distances.with_source(for_reuse(distances.source)), distances.axis, ks[0]
    memory.release()
    is_by_stability = len(ks) > 1 and criterion == "stability"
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
    memory.release()
    if k > 1:
        widths = quality.silhouette(distances, result["labels"].data, random_state=random_state)
        result["silhouette"] = axis, widths.data, {"standard_error": widths.standard_error}
        memory.release()
    if n_boot and not is_by_stability:
        scores = stability(distances, k, method=method, random_state=random_state, **resampling)
        result = result.assign(scores.drop_vars("labels").data_vars)
    if "jaccard" in result:
        how = ("n_boot", "resample", "duplicates", "subsample")
        result.attrs |= {name: resampling[name] for name in how if name in resampling}
        result.attrs |= {"random_state": random_state, "grouped": "groups" in resampling}
    if known is not None:
        codes, kinds = pd.factorize(known, size_hint=1)
        result["label"] = axis, np.array([*pd.Series(kinds).astype(str), ""], object)[codes]
        del codes
        result.attrs["ari"] = quality.adjusted_rand(result["labels"].data, known)
    memory.release()
    return result, distances
