"""`dc.pam`: choosing a variant of PAM, and running it."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions, references
from daskcorr.cluster.pam import sampled
from daskcorr.cluster.pam.shortlists import SHORTLIST, swap_optimal
from daskcorr.cluster.pam.swaps import Medoids
from daskcorr.data.labels import in_order
from daskcorr.errors import InputError, one_of, seed
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import memory
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, PathLike

METHODS = ("auto", "classic", "fast", "sampled")
CLASSIC_UP_TO = 2_000
FAST_UP_TO = 50_000


class Partition(NamedTuple):
    """Labels of the points that were clustered, and each cluster's medoid in the source."""

    labels: Array
    medoids: Array
    loss: float
    method: str
    swap_optimal: bool


def pam(
    distances: Distances,
    k: int,
    *,
    method: str = "auto",
    weights: Any = None,
    checkpoint: PathLike | None = None,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Choose k profiles as medoids, so that the sum of distances to the nearest is least.

    Args:
        distances: From `dc.distances`.
        k: The number of clusters.
        method: "classic" is BUILD and best-swap, and gives R's `cluster::pam` answer. "fast"
            starts from a random sample and also ends where no single swap gains. "sampled"
            judges swaps on a sample, so its time grows in proportion to n. "auto" is classic up
            to 2,000 profiles, fast up to 50,000, and sampled beyond.
        weights: A positive weight for each profile.
        checkpoint: A path where progress is kept. The same call resumes from it.
        random_state: Seeds the samples.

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
    random_state, names = seed(random_state), distances.names
    points = partitions.defined_profiles(distances)
    weights = None if weights is None else _checked_weights(in_order(weights, names))[points]
    k, rng = partitions.checked_k(k, len(points)), np.random.default_rng(random_state)
    job = distances.source.facts.fingerprint, k, method, weights, random_state
    journal = Journal(checkpoint, *job, what="PAM")
    found = solve(distances.source, points, k, method, rng, weights, journal)
    return as_result(distances, points, found, random_state)


def as_result(
    distances: Distances, points: Array, found: Partition, random_state: int
) -> xr.Dataset:
    """What `pam` returns."""
    names, axis, k = distances.names, distances.axis, len(found.medoids)
    result = xr.Dataset(
        {
            "labels": (axis, partitions.spread(found.labels, points, len(names))),
            "medoids": ("cluster", found.medoids),
            "medoid_names": ("cluster", names[found.medoids].to_numpy()),
            "loss": found.loss,
            "swap_optimal": found.swap_optimal,
        },
        coords={axis: names, "cluster": np.arange(k)},
        attrs=distances.describe(method=found.method, k=k, random_state=random_state),
    )
    return result.assign(references.of_medoids(distances, found.medoids))


def resolved(method: str, n: int, k: int) -> str:
    """The method that will run. It depends on the problem alone, never on the machine."""
    if method in ("auto", "pam"):  # beside the linkages, the choice is called "pam"
        method = "classic" if n <= CLASSIC_UP_TO else "fast" if n <= FAST_UP_TO else "sampled"
    return "fast" if method == "sampled" and n <= sampled.sample_size(k) else method


def needed_bytes(method: str, n: int, k: int, dtype: Array) -> int:
    """The memory that a method needs beside its source."""
    if method == "sampled":
        return sampled.needed_bytes(n, k, dtype.itemsize)
    if method == "classic":
        return int(n * (n * dtype.itemsize + 16 * k))
    return int(n * (24 * k + max(SHORTLIST, 3 * k) * dtype.itemsize))


def most_bytes(method: str, n: int, k: int, dtype: Array) -> int:
    """`needed_bytes` for up to n profiles. Fewer may get a method that needs more."""
    sizes = {min(n, most) for most in (n, CLASSIC_UP_TO, FAST_UP_TO, sampled.sample_size(k))}
    return max(needed_bytes(resolved(method, size, k), size, k, dtype) for size in sizes)


def required_bytes(method: str, n: int, k: int, dtype: Array) -> int:
    """`needed_bytes`. More than the budget is refused."""
    needed = needed_bytes(method, n, k, dtype)
    memory.require(needed, *demand(method, n, k))
    return needed


def demand(method: str, n: int, k: int) -> tuple[str, str]:
    """How a refusal names this work, and the way out."""
    way_out = {"classic": 'use method "fast"', "fast": 'use method "sampled"'}
    return f"{method} PAM with k = {k} on {n:,} profiles", way_out.get(method, "use a smaller k")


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
    journal: Journal | None = None,
) -> Partition:
    """PAM on the profiles of `source` at the ascending positions `points`."""
    ran = resolved(method, len(points), k)
    weights = np.ones(len(points)) if weights is None and ran != "sampled" else weights
    required_bytes(ran, len(points), k, source.dtype)
    if ran == "classic":
        matrix = dense_arrays.in_memory(partitions.among(source, points)).matrix
        medoids = Medoids.built(matrix, np.arange(len(points)), weights, k)
    elif ran == "fast":
        medoids = swap_optimal(for_reuse(source), points, k, weights, rng, journal=journal)
    else:
        chosen, slots, loss = sampled.solve(source, points, k, weights, rng, journal or Journal())
        labels, order = partitions.by_first_appearance(slots)
        return Partition(partitions.narrowed(labels), chosen[order], loss, ran, False)
    labels, order = partitions.by_first_appearance(medoids.nearest())
    return Partition(labels, points[order], medoids.loss, ran, True)
