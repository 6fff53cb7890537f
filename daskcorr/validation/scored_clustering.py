"""One clustering with all that is said about it: silhouette, stability and known labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr import results
from daskcorr.cluster import quality
from daskcorr.cluster.methods import clustered, get_method
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.runtime import memory
from daskcorr.types import PathLike
from daskcorr.validation import consensus, stability
from daskcorr.validation.choosing_k import check_options, choose_k
from daskcorr.validation.draws import Draws
from daskcorr.validation.replicates import Labels, outcomes


def scored_clustering(
    distances: Distances,
    ks: Sequence[int],
    *,
    method: Any,
    criterion: str,
    n_boot: int,
    random_state: int,
    known: Any = None,
    checkpoints: Sequence[PathLike | None] = (None, None),
    **resampling: Any,
) -> tuple[xr.Dataset, Distances]:
    """The variables of the method's fit or of `choose_k`, then the scores.

    With them come the distances, as they were kept for several sweeps.

    With no `ks`, the method finds the number of clusters. `known` has a label for each profile.
    `checkpoints` are the clustering's and the bootstrap's, and `resampling` is as for `stability`.
    """
    require_distances(distances, "cluster")
    check_options(ks, len(distances), criterion, n_boot, resampling)
    method, axis, k = get_method(method), distances.axis, ks[0] if ks else None
    method.check(distances.metric, distances.is_euclidean)
    distances = distances.with_source(for_reuse(distances.source))
    memory.release()
    is_by_stability = len(ks) > 1 and criterion == "stability"
    resampling["n_boot"] = n_boot or 100
    how: dict[str, Any] = {"method": method, "random_state": random_state}
    if len(ks) > 1:
        how |= resampling if is_by_stability else {}
        checkpoint = checkpoints[is_by_stability]
        result = choose_k(distances, ks, criterion=criterion, checkpoint=checkpoint, **how)
        result, k = result.rename(silhouette="mean_silhouette"), int(result["k"])
    else:
        result = clustered(distances, k, checkpoint=checkpoints[0], **how)
    memory.release()
    labels = result["labels"].data
    if labels.max() > 0:
        widths = quality.silhouette(distances, labels, random_state=random_state)
        result.update(results.SILHOUETTE.variables(axis, silhouette=widths.data))
        result["silhouette"].attrs["standard_error"] = widths.standard_error
        memory.release()
    if n_boot and not is_by_stability:
        draws = Draws.checked(distances, method.problem(distances, random_state), **resampling)
        consensus.require_room(draws.count)
        drawn = outcomes(distances.source, Labels(method, [k]), draws, checkpoints[1])[:, 0]
        scores = stability.of_labels(distances, labels, drawn, draws)
        del draws, drawn
        stability.warn_of_constants(scores)
        result = result.assign(scores.drop_vars("labels").data_vars)
    if n_boot or is_by_stability:
        shown = ("n_boot", "resample", "duplicates", "subsample")
        result.attrs |= {name: resampling[name] for name in shown if name in resampling}
        result.attrs["grouped"] = "groups" in resampling
    if known is not None:
        codes, kinds = pd.factorize(known, size_hint=1)
        names = np.array([*pd.Series(kinds).astype(str), ""], object)[codes]
        del codes
        result.update(results.KNOWN_LABELS.variables(axis, label=names))
        result.attrs["ari"] = quality.adjusted_rand(labels, known)
    memory.release()
    return result, distances
