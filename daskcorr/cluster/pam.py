"""Partitioning around medoids."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.cluster.swaps import Medoids, no_state
from daskcorr.errors import InputError, one_of, seed
from daskcorr.io.labels import in_order
from daskcorr.kernels.medoids import TIE, best_losses
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.sources import Source
from daskcorr.runtime import memory
from daskcorr.types import Array

METHODS = ("auto", "classic", "fast")
CLASSIC_UP_TO = 2_000
_SHORTLIST = 256


class Partition(NamedTuple):
    """Labels of the points that were clustered, and each cluster's medoid in the source."""

    labels: Array
    medoids: Array
    loss: float
    method: str


def pam(
    distances: Distances,
    k: int,
    *,
    method: str = "auto",
    weights: Any = None,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Choose k profiles as medoids, so that the sum of distances to the nearest is least.

    Args:
        distances: From `dc.distances`.
        k: The number of clusters.
        method: "classic" is BUILD and best-swap, and gives R's `cluster::pam` answer. "fast"
            starts from a random sample and also ends where no single swap gains. "auto" is
            classic up to 2,000 profiles, and fast beyond.
        weights: A positive weight for each profile.
        random_state: Seeds the sample of "fast".

    Returns:
        `labels` (from 0, by first appearance; -1 for a constant profile), `medoids` (positions;
        cluster c's is `medoids[c]`), `medoid_names`, `loss` and `swap_optimal`. `attrs["method"]`
        is the method that ran.

    >>> import daskcorr as dc
    >>> line = dc.distances([[0], [1], [2], [10], [11], [12]], metric="euclidean")
    >>> pam(line, 2).medoids.values
    array([1, 4])
    """
    require_distances(distances, "pam")
    one_of("method", method, METHODS)
    partitions.checked_k(k, len(distances))
    random_state, names, axis = seed(random_state), distances.names, distances.axis
    points = partitions.defined_profiles(distances)
    weights = None if weights is None else _checked_weights(in_order(weights, names))[points]
    k, rng = partitions.checked_k(k, len(points)), np.random.default_rng(random_state)
    found = solve(distances.source, points, k, method, rng, weights)
    return xr.Dataset(
        {
            "labels": (axis, partitions.spread(found.labels, points, len(names))),
            "medoids": ("cluster", found.medoids),
            "medoid_names": ("cluster", names[found.medoids].to_numpy()),
            "loss": found.loss,
            "swap_optimal": True,
        },
        coords={axis: names, "cluster": np.arange(k)},
        attrs=distances.describe(method=found.method, k=k, random_state=random_state),
    )


def _checked_weights(weights: Array) -> Array:
    if weights.dtype.kind not in "iuf" or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("weights must be positive numbers; leave profiles out with take")
    return weights.astype(np.float64)


def solve(
    source: Source,
    points: Array,
    k: int,
    method: str,
    rng: np.random.Generator,
    weights: Array = None,
) -> Partition:
    """PAM on the profiles of `source` at the ascending positions `points`."""
    weights = np.ones(len(points)) if weights is None else weights
    if method == "auto":
        method = "classic" if len(points) <= CLASSIC_UP_TO else "fast"
    if method == "classic":
        medoids = _classic(source, points, k, weights)
    else:
        medoids = _fast(sweeps.for_reuse(source), points, k, weights, rng)
    labels, order = partitions.by_first_appearance(medoids.nearest())
    return Partition(labels, points[order], medoids.loss, method)


def _classic(source: Source, points: Array, k: int, weights: Array) -> Medoids:
    among = source if len(points) == source.n else source.take(points)
    matrix = sweeps.in_memory(among, 'use method="fast", which needs no matrix').matrix
    return Medoids.built(matrix, np.arange(len(points)), weights, k)


def _fast(
    source: Source, points: Array, k: int, weights: Array, rng: np.random.Generator
) -> Medoids:
    """Swap within a shortlist until it is spent, then sweep all candidates for the next one."""
    n = len(points)
    size = min(n, max(_SHORTLIST // 2, 2 * k))
    needed = source.n * (24 * k + max(_SHORTLIST, 3 * k) * source.dtype.itemsize)
    memory.require(needed, f"PAM with k = {k} on {n:,} profiles", "use a smaller k")

    def distances_to(candidates: Array) -> Array:
        rows = slice(0, n) if n == source.n else points
        return sweeps.rectangle(source, rows, points[candidates])

    shortlist = np.sort(rng.choice(n, size, replace=False))
    medoids = Medoids.built(distances_to(shortlist), shortlist, weights, k)
    each = max(_SHORTLIST // k, 3)
    if n > 8 * size:  # an eighth of a sweep finds most swaps, and leaves the full one few to redo
        sample = rng.choice(n, n // 8, replace=False)
        losses = best_losses(medoids.estimated(source, points, sample))[points]
        shortlist = _most_promising(losses, medoids.state[0][0], each)
        block = distances_to(shortlist)
        medoids.descend(medoids.table(block), block, shortlist)
    table, swept = None, no_state(n)
    while True:
        table = medoids.swept(source, points, table, swept)
        swept = medoids.state[0].copy(), medoids.state[1].copy()
        losses = best_losses(table)[points]
        if losses.min() >= medoids.loss * (1 - TIE):
            return medoids
        shortlist = _most_promising(losses, swept[0][0], each)
        part = table.take(points[shortlist], axis=1)
        if not medoids.descend(part, distances_to(shortlist), shortlist):
            return medoids


def _most_promising(losses: Array, clusters: Array, each: int) -> Array:
    """The best candidates of every cluster: those that lose a little now may gain after a swap."""
    order = np.argsort(losses)
    order = order[np.argsort(clusters[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    return np.sort(order[rank < each])
