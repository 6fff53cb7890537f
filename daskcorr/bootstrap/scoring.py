"""`dc.stability`: how well each cluster comes back in bootstrap replicates."""

from typing import Any

import numpy as np
import xarray as xr

from daskcorr.bootstrap.replicates import METHODS, Clustering, Draws, replicate_labels
from daskcorr.cluster import linkage, partitions
from daskcorr.errors import InputError, one_of, seed, whole_number
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.reuse import for_reuse
from daskcorr.types import Array

DISSOLVES_BELOW = 0.5
DISSOLVED_ABOVE = 0.4
# A cluster with more than this share of the profiles scores high even on noise.
DOMINANT_ABOVE = 0.9


def stability(
    distances: Distances,
    k: int,
    *,
    method: str = "pam",
    n_boot: int = 100,
    resamples: Any = None,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Cluster bootstrap draws from scratch, and score each original cluster against them.

    A draw takes n profiles with replacement and clusters the distinct ones, as `fpc::clusterboot`
    does. An original cluster, restricted to the drawn profiles, scores its best Jaccard
    similarity to any new cluster, or 0 if none of it was drawn.

    Args:
        distances: From `dc.distances`.
        k: The number of clusters.
        method: "pam", a PAM method, or a linkage whose tree is cut at k.
        n_boot: The number of replicates.
        resamples: Drawn positions of shape (replicates, draws), in place of random draws.
        random_state: Seeds the draws, and PAM as it would `dc.pam`.

    Returns:
        `labels` of the original clustering; `jaccard` (replicate by cluster); and for each
        cluster its `size`, `dissolved` (Jaccard below 0.5 in more than 40% of replicates) and
        `dominant` (it holds over 90% of the profiles, so it would score high even on noise).
    """
    require_distances(distances, "stability")
    one_of("method", method, METHODS)
    if method in linkage.METHODS:
        linkage.check_method(distances, method)
    points, n, random_state = (
        partitions.defined_profiles(distances),
        len(distances),
        seed(random_state),
    )
    clustering = Clustering(method, partitions.checked_k(k, len(points)))
    given = None if resamples is None else _checked_resamples(resamples, n)
    n_boot = whole_number("n_boot", n_boot) if given is None else len(given)

    source = for_reuse(distances.source)
    own = clustering.labels(source, points, np.random.default_rng(random_state))
    labels, sizes = partitions.spread(own, points, n), np.bincount(own)
    replicates = replicate_labels(source, clustering, Draws(points, n_boot, random_state, given))
    jaccard = np.array([best_jaccard(labels, new, clustering.k) for new in replicates])
    return xr.Dataset(
        {
            "labels": (distances.axis, labels),
            "jaccard": (("replicate", "cluster"), jaccard),
            "size": ("cluster", sizes),
            "dissolved": ("cluster", (jaccard < DISSOLVES_BELOW).mean(axis=0) > DISSOLVED_ABOVE),
            "dominant": ("cluster", sizes > DOMINANT_ABOVE * len(points)),
        },
        coords={distances.axis: distances.names, "cluster": np.arange(clustering.k)},
        attrs=distances.describe(
            method=method, k=clustering.k, n_boot=n_boot, random_state=random_state
        ),
    )


def best_jaccard(original: Array, new: Array, k: int) -> Array:
    """For each of k original clusters, its best match in `new`, over the profiles drawn."""
    drawn = new >= 0
    original, new = original[drawn], new[drawn]
    pairs, shared = np.unique(original * k + new, return_counts=True)
    old_cluster, new_cluster = np.divmod(pairs, k)
    either = np.bincount(original)[old_cluster] + np.bincount(new)[new_cluster] - shared
    best = np.zeros(k)
    np.maximum.at(best, old_cluster, shared / either)
    return best


def _checked_resamples(resamples: Any, n: int) -> Array:
    given = np.asarray(resamples)
    shaped = given.ndim == 2 and given.size and given.dtype.kind in "iu"
    if not shaped or not 0 <= given.min() <= given.max() < n:
        raise InputError(f"resamples must be positions below {n:,}, of shape (replicates, draws)")
    return given
