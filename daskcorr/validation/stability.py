"""`dc.stability`: how well each cluster comes back in bootstrap replicates."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions
from daskcorr.cluster.methods import Method, Problem, get_method
from daskcorr.cluster.trees import linkage
from daskcorr.errors import InputError
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.runtime import memory
from daskcorr.types import Array, PathLike
from daskcorr.validation import consensus as pairs
from daskcorr.validation.draws import Draws
from daskcorr.validation.replicates import Labels, Nodes, outcomes

DISSOLVES_BELOW = 0.5
DISSOLVED_ABOVE = 0.4
# A cluster with more than this share of the profiles scores high even on noise.
DOMINANT_ABOVE = 0.9
_MOST_CLUSTERS_PAIRED = 200


def stability(
    distances: Distances,
    k: int | None = None,
    *,
    method: Any = "pam",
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
            and is matched against the replicate's merges and leaves; and a scikit-learn clusterer
            makes as many as it likes in each replicate.
        method: "pam", a PAM method, a linkage, or a scikit-learn clusterer. That gets the
            profiles, or the distances if its metric is "precomputed".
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

    Examples:
        >>> import daskcorr as dc
        >>> pairs = dc.distances([[0], [1], [2], [10], [11], [12]], metric="euclidean")
        >>> dc.stability(pairs, 2, n_boot=20).dissolved.values
        array([False, False])
    """
    require_distances(distances, "stability")
    method = get_method(method)
    is_of_nodes = k is None and method.is_tree
    if is_of_nodes and consensus:
        raise InputError("the consensus matrix needs k clusters; give k")
    if not is_of_nodes:
        method.check_k(k)
    problem, n = method.problem(distances, random_state), len(distances)
    k = None if k is None else partitions.checked_k(k, len(problem.points))
    if consensus:
        memory.require(4 * n * n, "the consensus matrix", "use confidence, which sums it up")
    how: dict[str, Any] = {"resample": resample, "duplicates": duplicates, "subsample": subsample}
    draws = Draws.checked(
        distances, problem, n_boot=n_boot, groups=groups, resamples=resamples, **how
    )
    problem = replace(problem, source=method.ready(problem.source))
    distances = distances.with_source(problem.source)
    if is_of_nodes:
        tree, rows = node_outcomes(distances, method, problem, draws, checkpoint, exact=False)
        sizes = tree["linkage"].to_numpy()[:-1, 3].astype(np.int64)
        result = tree.assign(_by_cluster(rows, sizes, len(draws.points)))
    else:
        pairs.require_room(draws.count)
        labels = partitions.narrowed(method.fit(problem, k).labels)
        labels = partitions.spread(labels, problem.points, n, labels.dtype)
        drawn = outcomes(problem.source, Labels(method, [k]), draws, checkpoint)[:, 0]
        result = of_labels(distances, labels, drawn, draws, consensus)
    warn_of_constants(result)
    how |= {"n_boot": draws.count, "grouped": groups is not None, "random_state": draws.seed}
    return result.assign_attrs(distances.describe(method=method.name, k=k, **how))


def warn_of_constants(result: xr.Dataset) -> None:
    """Say how often drawing features made a profile constant."""
    if results.MADE_CONSTANT.is_in(result) and (lost := result["n_constant"].to_numpy()).any():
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
    variables = results.STABILITY.variables(
        jaccard=jaccard,
        size=sizes,
        dissolved=dissolved(jaccard),
        dominant=sizes > DOMINANT_ABOVE * n,
    )
    return xr.Dataset(variables, {"cluster": np.arange(len(sizes))})


def of_labels(
    distances: Distances, labels: Array, replicates: Array, draws: Draws, consensus: bool = False
) -> xr.Dataset:
    """The scores of a flat clustering, given each replicate's labels."""
    axis, labels = distances.axis, partitions.narrowed(labels)
    if labels.max() < 0:
        raise InputError("the method put no profile in a cluster; change its parameters")
    is_whole = labels.min() >= 0
    placed: Any = slice(None) if is_whole else np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[placed])
    jaccard = np.array([best_jaccard(labels, new, len(sizes)) for new in replicates])
    of_placed = replicates if is_whole else replicates.take(placed, axis=1)
    numbers, confidence = pairs.scores(of_placed, labels[placed], draws.seed)
    del of_placed
    if not is_whole:
        known, confidence = confidence, np.full(len(labels), np.nan)
        confidence[placed] = known
    found = results.PAIR_SCORES.variables(axis, **numbers, confidence=confidence)
    found |= results.LABELS.variables(axis, labels=labels.astype(np.int64))
    if len(sizes) <= _MOST_CLUSTERS_PAIRED:
        by_cluster = pairs.by_cluster(replicates, labels, len(sizes))
        found |= results.CLUSTER_CONSENSUS.variables(axis, cluster_consensus=by_cluster)
    if draws.recipe:
        lost = len(draws.points) - np.array([(new >= 0).sum() for new in replicates])
        found |= results.MADE_CONSTANT.variables(axis, n_constant=lost)
    if consensus:
        sides = [(f"{axis}_{side}", distances.names) for side in range(2)]
        found["consensus"] = xr.DataArray(pairs.matrix(replicates), sides)
    result = _by_cluster(jaccard, sizes, len(draws.points))
    return result.assign_coords({axis: distances.names}).assign(found)


def node_outcomes(
    distances: Distances,
    method: Method,
    problem: Problem,
    draws: Draws,
    checkpoint: PathLike | None,
    *,
    exact: bool,
) -> tuple[xr.Dataset, Array]:
    """The tree, with `n_constant` if features are drawn, and `Nodes` of all merges but the last."""
    tree = linkage.tree_result(distances, problem.points, method.tree(problem)[0], method.name)
    children = np.ascontiguousarray(tree["linkage"].to_numpy()[:, :2], np.intp)
    rows = outcomes(problem.source, Nodes(method, children, draws.points, exact), draws, checkpoint)
    if draws.recipe:
        tree.update(results.MADE_CONSTANT.variables(n_constant=rows[:, -1].astype(np.int64)))
    return tree, rows[:, :-1]


def best_jaccard(original: Array, new: Array, k: int) -> Array:
    """For each of k original clusters, its best match in `new`, over the profiles drawn."""
    drawn = new >= 0
    # Profiles in no original cluster still count in the size of a new one.
    original, new = original[drawn].astype(np.int64) + 1, new[drawn]
    width = int(new.max(initial=0)) + 1
    cells, shared = np.unique(original * width + new, return_counts=True)
    old_cluster, new_cluster = np.divmod(cells, width)
    either = np.bincount(original)[old_cluster] + np.bincount(new)[new_cluster] - shared
    best = np.zeros(k + 1)
    np.maximum.at(best, old_cluster, shared / either)
    return best[1:]
