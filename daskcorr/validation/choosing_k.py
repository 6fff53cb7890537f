"""`dc.choose_k`."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions, scatter
from daskcorr.cluster.methods import get_method
from daskcorr.errors import InputError, listed, one_of, whole_number
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.runtime import memory
from daskcorr.types import Array, PathLike
from daskcorr.validation import consensus, replicates, stability
from daskcorr.validation.draws import Draws

CRITERIA = ("calinski_harabasz", "silhouette", "elbow", "stability")


def choose_k(
    distances: Distances,
    ks: Iterable[int] = range(2, 21),
    *,
    method: Any = "pam",
    criterion: str = "calinski_harabasz",
    sample_size: int | None = None,
    checkpoint: PathLike | None = None,
    random_state: int | None = 0,
    **resampling: Any,
) -> xr.Dataset:
    """Cluster for each of `ks`, and choose the one whose score is highest, the ends included.

    All k share one matrix or one tree, and one sweep scores them all. A choice of the largest k
    tried, and a chosen cluster of one profile, are warned about.

    Args:
        distances: From `dc.distances`.
        ks: Numbers of clusters, each at least 2 and less than the number of profiles.
        method: "pam", a PAM method, a linkage, or a scikit-learn clusterer with `n_clusters`.
        criterion: "calinski_harabasz" (sums of squares taken from the distances), "silhouette",
            "elbow", the k where the Calinski-Harabasz curve bends down most sharply, or
            "stability", the clusters' mean Jaccard score, with a tie going to the larger k.
        sample_size: As for `dc.silhouette`.
        checkpoint: As for `dc.linkage` or, for "stability", as for `dc.stability`.
        random_state: Seeds PAM, the sample and the draws.
        **resampling: For "stability": `n_boot`, `resample`, `duplicates`, `subsample`, `groups`
            or `resamples`, as in `dc.stability`. Every k gets the same draws.

    Returns:
        `k` and its `labels`; over `n_clusters`, the curves `calinski_harabasz`, `silhouette`,
        `silhouette_error` (0 unless sampled), `smallest` (a cluster's size) and `all_labels`; and
        PAM's `medoids`, `medoid_names`, `loss` and `swap_optimal` at `k`, or the tree.
        "stability" adds the curves `mean_jaccard`, `n_dissolved`, `all_upsilon` and `all_pac`,
        and what `dc.stability` gives at `k`.

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [10], [11], [20], [21]], metric="euclidean")
        >>> int(dc.choose_k(line, range(2, 5)).k)
        3
    """
    require_distances(distances, "choose_k")
    method = get_method(method)
    one_of("criterion", criterion, CRITERIA)
    if resampling and criterion != "stability":
        raise InputError(f"{min(resampling)} is for the criterion 'stability'")
    ks = partitions.ascending(ks, least=2)
    problem = method.problem(distances, random_state)
    points, random_state, n = problem.points, problem.seed, len(problem.points)
    check_choice(ks, n, criterion)
    method.check_k(ks[0])
    what = f"keeping the labels of {n:,} profiles for {len(ks):,} values of k"
    memory.require(choice_bytes(ks, n), what, "try fewer values")
    ks, draws = list(ks), None
    if criterion == "stability":
        draws = Draws.checked(distances, problem, **resampling)
        consensus.require_room(draws.count)
    source = for_reuse(distances.source)
    problem = replace(problem, source=source, checkpoint=None if draws else checkpoint)
    fits = list(method.fit_each(problem, ks))
    labels = [fit.labels for fit in fits]
    if not method.is_exact and any(each.min() < 0 or not each.max() for each in labels):
        raise InputError(
            f"{method.name} left profiles out or made one cluster, so k cannot be scored"
        )
    found = scatter.scores(source, points, labels, sample_size, random_state, squares=True)
    within, overall, counts = found.within.sum(axis=1), found.overall.sum(axis=1), np.array(ks)
    ratio = np.divide(overall - within, within, out=np.full(len(ks), np.inf), where=within > 0)
    made = np.array([int(each.max()) + 1 for each in labels])
    curves = {
        "calinski_harabasz": ratio * (n - made) / (made - 1),
        "silhouette": found.widths.mean(axis=1),
        "silhouette_error": scatter.standard_error(found.widths, n),
        "smallest": np.array([np.bincount(each).min() for each in labels]),
    }
    everyone = np.full((len(ks), len(distances)), partitions.UNASSIGNED, np.int32)
    for row, each in zip(everyone, labels, strict=True):
        row[points] = each
    if draws:
        drawn = replicates.outcomes(source, replicates.Labels(method, ks), draws, checkpoint)

        # Scores have arrays by profile, so only the best so far are kept.
        summaries, best, scores = [], 0, xr.Dataset()
        for at in range(len(ks)):
            own = stability.of_labels(distances, everyone[at], drawn[:, at], draws)
            summaries.append(stability.summary(own))
            if summaries[at]["jaccard"] >= summaries[best]["jaccard"]:
                best, scores = at, own
            del own
        curves |= _stability_curves(summaries)
        stability.warn_of_constants(scores)
    elif criterion == "elbow":
        best = _elbow(counts, curves["calinski_harabasz"])
    else:
        best = int(curves[criterion].argmax())
    _warn(ks, best, labels[best], points, distances.names)
    chosen = method.result(distances, problem, fits[best])
    if draws:
        chosen = chosen.assign(scores.data_vars).assign_attrs(n_boot=draws.count)
    variables = results.CHOICE.variables(distances.axis, **curves, k=ks[best], all_labels=everyone)
    return chosen.assign(variables).assign_coords(n_clusters=ks).assign_attrs(criterion=criterion)


def check_options(ks: Sequence[int], n: int, criterion: str, n_boot: int, resampling: Any) -> None:
    """Refuse options that cannot serve n profiles."""
    for k in (*ks[:1], *ks[-1:]):
        partitions.checked_k(k, n)
    if len(ks) > 1:
        check_choice(ks, n, criterion)
    if resampling and not (n_boot or (len(ks) > 1 and criterion == "stability")):
        raise InputError(f"--{min(resampling)} is for the bootstrap; add --bootstrap 100")


def check_choice(ks: Sequence[int], n: int, criterion: str) -> None:
    """Refuse the ascending `ks` if no choice can be made among them for n profiles."""
    if len(ks[:3]) < (3 if criterion == "elbow" else 1):
        raise InputError("give the numbers of clusters to try; an elbow needs three")
    whole_number("k", ks[0], least=2)
    if ks[-1] >= n:
        raise InputError(f"k must be below the {n:,} profiles to be scored, not {ks[-1]}")


def choice_bytes(ks: Sequence[int], n: int) -> int:
    """What the labels and the scores of every k take."""
    scored = n if n <= scatter.EXACT_UP_TO else scatter.SAMPLE
    return len(ks) * (n * (4 + np.min_scalar_type(-ks[-1]).itemsize) + 50 * scored)


def _stability_curves(summaries: list[dict[str, float]]) -> dict[str, Array]:
    rows = [each.values() for each in summaries]
    names = "mean_jaccard", "n_dissolved", "all_upsilon", "all_pac"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def _elbow(ks: Array, curve: Array) -> int:
    slopes = np.diff(np.minimum(curve, 1e300)) / np.diff(ks)
    return 1 + int((slopes[:-1] - slopes[1:]).argmax())


def _warn(ks: list[int], best: int, labels: Array, points: Array, names: Array) -> None:
    if len(ks) > 1 and best == len(ks) - 1:
        warnings.warn(
            f"the best k, {ks[best]}, is the largest tried; try larger ones", stacklevel=3
        )
    if (alone := (np.bincount(labels) == 1)[labels]).any():
        warnings.warn(
            f"at k = {ks[best]}, each of {listed(names[points[alone]])} is a singleton: "
            "a cluster of its own, and perhaps an outlier",
            stacklevel=3,
        )
