"""`dc.pam`, and its `Method`: choosing a variant, running it, and what it costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions, references
from daskcorr.cluster.methods import Cost, Fit, Method, Problem, Size
from daskcorr.cluster.pam import sampled
from daskcorr.cluster.pam.shortlists import SHORTLIST, swap_optimal
from daskcorr.cluster.pam.swaps import Medoids
from daskcorr.data.labels import in_order
from daskcorr.errors import InputError, one_of
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import CHEAP_SECONDS, for_reuse
from daskcorr.runtime import memory
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, DType, PathLike

_VARIANTS = ("auto", "classic", "fast", "sampled")
CLASSIC_UP_TO = 2_000
FAST_UP_TO = 50_000


@dataclass(frozen=True)
class Partition(Fit):
    """With each cluster's medoid in the source, and the variant that ran."""

    medoids: Array
    loss: float
    variant: str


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

    Examples:
        >>> import daskcorr as dc
        >>> line = dc.distances([[0], [1], [2], [10], [11], [12]], metric="euclidean")
        >>> dc.pam(line, 2).medoids.values
        array([1, 4])
    """
    require_distances(distances, "pam")
    one_of("method", method, _VARIANTS)
    partitions.checked_k(k, len(distances))
    record = Pam(method)
    problem = record.problem(distances, random_state, checkpoint)
    if weights is not None:
        weights = _checked_weights(in_order(weights, distances.names))
        problem = replace(problem, weights=weights[problem.points])
    found = record.fit(problem, partitions.checked_k(k, len(problem.points)))
    return record.result(distances, problem, found)


def _checked_weights(weights: Array) -> Array:
    if weights.dtype.kind not in "iuf" or not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("weights must be positive numbers; leave profiles out with take")
    return weights.astype(np.float64)


class Pam(Method):
    """Partitioning around medoids. "pam" and "auto" choose among the variants."""

    def __init__(self, name: str) -> None:
        self.name, self.title = name, "PAM"

    @property
    def words(self) -> str:
        how = {"sampled": ", with swaps judged on a sample", "fast": ", from a random start"}
        return f"partitioning around medoids (Kaufman and Rousseeuw 1990){how.get(self.name, '')}"

    def _variant(self, n: int, k: int) -> str:
        """The one that will run. It depends on the problem alone, never on the machine."""
        name = self.name
        if name in ("auto", "pam"):
            name = "classic" if n <= CLASSIC_UP_TO else "fast" if n <= FAST_UP_TO else "sampled"
        return "fast" if name == "sampled" and n <= sampled.sample_size(k) else name

    def fit(self, problem: Problem, k: int) -> Partition:
        source, points, rng = problem.source, problem.points, problem.rng
        variant = self._variant(len(points), k)
        weights = None if problem.weights is None else problem.weights.astype(np.float64)
        asked = "auto" if self.name == "pam" else self.name
        job = source.facts.fingerprint, k, asked, weights, problem.seed
        journal = Journal(problem.checkpoint, *job, what="PAM")
        memory.require(*self.demand(len(points), k, source.dtype))
        if variant == "sampled":
            chosen, slots, loss = sampled.solve(source, points, k, weights, rng, journal)
            labels, order = partitions.by_first_appearance(slots)
            return Partition(partitions.narrowed(labels), chosen[order], loss, variant)
        weights = np.ones(len(points)) if weights is None else weights
        if variant == "classic":
            matrix = dense_arrays.in_memory(partitions.among(source, points)).matrix
            medoids = Medoids.built(matrix, np.arange(len(points)), weights, k)
        else:
            medoids = swap_optimal(for_reuse(source), points, k, weights, rng, journal=journal)
        labels, order = partitions.by_first_appearance(medoids.nearest())
        return Partition(labels, points[order], medoids.loss, variant)

    def fit_each(self, problem: Problem, ks: Sequence[int]) -> Iterator[Fit]:
        problem = replace(problem, checkpoint=None)  # it would hold only one k
        if len(problem.points) > CLASSIC_UP_TO:
            return super().fit_each(problem, ks)
        # A small problem cannot use several threads, but several of them can.
        return iter(run(lambda k: self.fit(problem.forked(), k), ks, local=True))

    def result(self, distances: Distances, problem: Problem, fit: Partition) -> xr.Dataset:
        result = super().result(distances, problem, fit)
        own = results.MEDOIDS.variables(
            distances.axis,
            medoids=fit.medoids,
            medoid_names=distances.names[fit.medoids].to_numpy(),
            loss=fit.loss,
            swap_optimal=fit.variant != "sampled",
        )
        result = result.assign(own).assign_coords(cluster=np.arange(len(fit.medoids)))
        result.attrs["method"] = fit.variant
        return result.assign(references.of_medoids(distances, fit.medoids))

    def demand(self, n: int, k: int, dtype: DType) -> tuple[int, str, str]:
        variant = self._variant(n, k)
        what = f"{variant} PAM with k = {k} on {n:,} profiles"
        if variant == "classic":
            return n * (n * dtype.itemsize + 16 * k), what, 'use method "fast"'
        if variant == "fast":
            each = 24 * k + max(SHORTLIST, 3 * k) * dtype.itemsize
            return n * each, what, 'use method "sampled"'
        return sampled.needed_bytes(n, k, dtype.itemsize), what, "use a smaller k"

    def most_bytes(self, n: int, k: int, dtype: DType) -> int:
        """Fewer profiles may get a variant that needs more."""
        sizes = {min(n, most) for most in (n, CLASSIC_UP_TO, FAST_UP_TO, sampled.sample_size(k))}
        return max(self.demand(size, k, dtype)[0] for size in sizes)

    def pairs(self, n: int) -> int:
        return min(n, FAST_UP_TO) ** 2

    def cost(self, size: Size, ks: Sequence[int]) -> Cost:
        n, k, itemsize = size.n, ks[-1], size.dtype.itemsize
        variant, nbytes = self._variant(n, k), self.demand(n, k, size.dtype)[0] + n * (len(ks) - 1)
        steps = [f"PAM runs by the {variant} method."]
        if variant != "sampled":
            pairs = n * n / 2 * (16 if variant == "classic" else 5)
            return Cost(nbytes, len(ks) * pairs * (size.pair_seconds + 4e-10), steps)
        drawn = sampled.sample_size(k)
        pairs = 9 * drawn**2 + n * (1_500 + 4 * k)
        judges = sampled.JUDGES * size.row_bytes * (not size.resident)
        nbytes += judges * memory.fits(4 * judges)
        if size.pair_seconds >= CHEAP_SECONDS and memory.fits(1.5 * drawn**2 * itemsize):
            nbytes = max(nbytes, drawn * (drawn * itemsize + size.row_bytes))
        return Cost(nbytes, len(ks) * pairs * (size.pair_seconds + 1e-9), steps)
