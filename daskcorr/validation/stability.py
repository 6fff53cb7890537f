"""`dc.stability`: how well each cluster comes back in bootstrap replicates."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.cluster.trees import linkage
from daskcorr.errors import InputError, one_of
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.runtime import memory
from daskcorr.types import Array, PathLike
from daskcorr.validation import consensus as pairs
from daskcorr.validation.draws import Draws, Replicate
from daskcorr.validation.replicates import METHODS, Labels, Nodes, outcomes

DISSOLVES_BELOW = 0.5
DISSOLVED_ABOVE = 0.4
# A cluster with more than this share of the profiles scores high even on noise.
DOMINANT_ABOVE = 0.9
_MOST_CLUSTERS_PAIRED = 200


def stability(
    distances: Distances,
    k: int | None = None,
    *,
    method: str = "pam",
    n_boot: int = 100,
    resample: str = "profiles",
    duplicates: str = "drop",
    subsample: float | None = None,
    groups: Any = None,
    resamples: Any = None,
    consensus: bool = False,
    checkpoint: PathLike | None = None,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Cluster bootstrap draws from scratch, and score each original cluster against them.

    An original cluster, restricted to the drawn profiles, scores its best Jaccard similarity to
    any new cluster, or 0 if none of it was drawn.

    Args:
        distances: From `dc.distances`.
        k: The number of clusters. Without it, every merge of a tree but the last is a cluster,
            and is matched against the replicate's merges and leaves.
        method: "pam", a PAM method, or a linkage.
        n_boot: The number of replicates.
        resample: Draw "profiles", or "features", over which the distances are made again.
        duplicates: "drop" clusters the distinct profiles drawn, as `fpc::clusterboot` does; "keep"
            weights them by their counts. Features always keep their repeats.
        subsample: Draw this share without replacement, and not all with replacement.
        groups: A column's name, or one value a profile. Whole groups are drawn.
        resamples: Drawn positions of shape (replicates, draws), in place of random draws.
        consensus: Also return the n x n consensus matrix.
        checkpoint: A path that keeps finished replicates. The same call goes on from there, also
            with a larger `n_boot`.
        random_state: Seeds the draws, and PAM as it would `dc.pam`.

    Returns:
        `jaccard` (replicate by cluster), and for each cluster its `size`, `dissolved` (Jaccard
        below 0.5 in more than 40% of replicates) and `dominant` (it holds over 90% of the
        profiles, so it would score high even on noise). With k, also the original `labels`, each
        profile's `confidence`, `pac`, and `upsilon` with its factors `m_together` and
        `m_not_together`; `pac_error` and `upsilon_error` are 0 unless pairs were sampled. Up to
        k = 200, `cluster_consensus` pools the pairs of each two clusters. Without
        k, also the tree, whose merge c is cluster c. Drawing features adds `n_constant`, the
        profiles that each replicate made constant and left out.
    """
    require_distances(distances, "stability")
    one_of("method", method, METHODS)
    if method in linkage.METHODS:
        linkage.check_method(method, distances.metric, distances.is_euclidean)
    if k is None and (consensus or method not in linkage.METHODS):
        raise InputError(
            f"{'the consensus matrix' if consensus else 'PAM'} needs k clusters; give k"
        )
    points, n = partitions.defined_profiles(distances), len(distances)
    k = None if k is None else partitions.checked_k(k, len(points))
    if consensus:
        memory.require(4 * n * n, "the consensus matrix", "use confidence, which sums it up")
    how: dict[str, Any] = {"resample": resample, "duplicates": duplicates, "subsample": subsample}
    draws = Draws.checked(
        distances,
        points,
        n_boot=n_boot,
        random_state=random_state,
        groups=groups,
        resamples=resamples,
        **how,
    )
    distances = distances.with_source(for_reuse(distances.source))
    if k is None:
        result = _of_nodes(distances, method, draws, checkpoint)
    else:
        pairs.require_room(draws.count)
        flat = Labels(method, [k])
        own = flat.blank(n)
        flat.fill(own, Replicate(distances.source, points, None, np.random.default_rng(draws.seed)))
        result = of_labels(
            distances,
            own[0],
            outcomes(distances.source, flat, draws, checkpoint)[:, 0],
            draws,
            consensus,
        )
    warn_of_constants(result)
    record = {
        **how,
        "n_boot": draws.count,
        "grouped": groups is not None,
        "random_state": draws.seed,
    }
    return result.assign_attrs(distances.describe(method=method, k=k, **record))


def warn_of_constants(result: xr.Dataset) -> None:
    """Say how often drawing features made a profile constant."""
    if "n_constant" in result and (lost := result["n_constant"].to_numpy()).any():
        warnings.warn(
            f"in {np.count_nonzero(lost):,} of {lost.size:,} replicates, the features drawn made "
            f"up to {lost.max():,} profiles constant; each was left out of that replicate",
            stacklevel=3,
        )


def dissolved(jaccard: Array) -> Array:
    """Which clusters, in the columns, fell apart in too many of the replicates."""
    return (jaccard < DISSOLVES_BELOW).mean(axis=0) > DISSOLVED_ABOVE


def summary(scores: xr.Dataset) -> dict[str, float]:
    """A flat clustering's mean `jaccard`, its count of `dissolved`, `upsilon` and `pac`."""
    return {
        "jaccard": scores["jaccard"].data.mean(),
        "dissolved": scores["dissolved"].data.sum(),
        **{name: float(scores[name]) for name in ("upsilon", "pac")},
    }


def _by_cluster(jaccard: Array, sizes: Array, n: int) -> xr.Dataset:
    variables = {
        "jaccard": (("replicate", "cluster"), jaccard),
        "size": ("cluster", sizes),
        "dissolved": ("cluster", dissolved(jaccard)),
        "dominant": ("cluster", sizes > DOMINANT_ABOVE * n),
    }
    return xr.Dataset(variables, {"cluster": np.arange(len(sizes))})


def of_labels(
    distances: Distances, labels: Array, replicates: Array, draws: Draws, consensus: bool = False
) -> xr.Dataset:
    """The scores of a flat clustering, given each replicate's labels."""
    points, axis, names = draws.points, distances.axis, distances.names
    labels, is_whole = partitions.narrowed(labels), len(points) == len(labels)
    sizes = np.bincount(labels[points])
    jaccard = np.array([best_jaccard(labels, new, len(sizes)) for new in replicates])
    defined = replicates if is_whole else replicates.take(points, axis=1)
    numbers, confidence = pairs.scores(defined, labels[points], draws.seed)
    del defined
    if not is_whole:
        of_points, confidence = confidence, np.full(len(labels), np.nan)
        confidence[points] = of_points
    result = _by_cluster(jaccard, sizes, len(points)).assign_coords({axis: names})
    by_profile = {"labels": (axis, labels.astype(np.int64)), "confidence": (axis, confidence)}
    result = result.assign(numbers).assign(by_profile)
    if len(sizes) <= _MOST_CLUSTERS_PAIRED:
        by_cluster = pairs.by_cluster(replicates, labels, len(sizes))
        result["cluster_consensus"] = ("cluster", "other_cluster"), by_cluster
    if draws.recipe:
        result["n_constant"] = (
            "replicate",
            len(points) - np.array([(r >= 0).sum() for r in replicates]),
        )
    if consensus:
        sides = [(f"{axis}_{side}", names) for side in range(2)]
        result["consensus"] = xr.DataArray(pairs.matrix(replicates), sides)
    return result


def node_outcomes(
    distances: Distances, method: str, draws: Draws, checkpoint: PathLike | None, *, exact: bool
) -> tuple[xr.Dataset, Array]:
    """The tree, with `n_constant` if features are drawn, and `Nodes` of all merges but the last."""
    tree = linkage.linkage(distances, method=method)
    children = np.ascontiguousarray(tree["linkage"].to_numpy()[:, :2], np.intp)
    rows = outcomes(
        distances.source, Nodes(method, children, draws.points, exact), draws, checkpoint
    )
    if draws.recipe:
        tree["n_constant"] = "replicate", rows[:, -1].astype(np.int64)
    return tree, rows[:, :-1]


def _of_nodes(
    distances: Distances, method: str, draws: Draws, checkpoint: PathLike | None
) -> xr.Dataset:
    tree, rows = node_outcomes(distances, method, draws, checkpoint, exact=False)
    sizes = tree["linkage"].to_numpy()[:-1, 3].astype(np.int64)
    return tree.assign(_by_cluster(rows, sizes, len(draws.points)))


def best_jaccard(original: Array, new: Array, k: int) -> Array:
    """For each of k original clusters, its best match in `new`, over the profiles drawn."""
    drawn = new >= 0
    original, new = original[drawn].astype(np.int64, copy=False), new[drawn]
    cells, shared = np.unique(original * k + new, return_counts=True)
    old_cluster, new_cluster = np.divmod(cells, k)
    either = np.bincount(original)[old_cluster] + np.bincount(new)[new_cluster] - shared
    best = np.zeros(k)
    np.maximum.at(best, old_cluster, shared / either)
    return best
