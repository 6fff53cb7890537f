"""Fast PAM: swaps within a shortlist of candidates, which sweeps renew."""

import numpy as np

from daskcorr.cluster.pam.swaps import Medoids, no_state
from daskcorr.kernels.medoids import TIE, best_losses
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.sources.base import Source
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array

SHORTLIST = 256


def swap_optimal(
    source: Source,
    points: Array,
    k: int,
    weights: Array,
    rng: np.random.Generator,
    start: Array | None = None,
    journal: Journal | None = None,
) -> Medoids:
    """Swap within a shortlist until it is spent, then sweep all candidates for the next one."""
    n = len(points)
    size = min(n, max(SHORTLIST // 2, 2 * k))

    def distances_to(candidates: Array) -> Array:
        rows = slice(0, n) if n == source.n else points
        return dense_arrays.rectangle(source, rows, points[candidates])

    journal = journal or Journal()
    start = journal.arrays.get("medoids", start)
    shortlist = np.sort(rng.choice(n, size, replace=False) if start is None else start)
    medoids = Medoids.built(distances_to(shortlist), shortlist, weights, k)
    # The best candidates of every cluster: those that lose a little now may gain after a swap.
    each = np.full(k, max(SHORTLIST // k, 3))
    # An eighth of a sweep finds most swaps, and leaves the full one few to redo.
    if n > 8 * size and not journal.arrays:
        sample = rng.choice(n, n // 8, replace=False)
        losses = best_losses(medoids.estimated(source, points, sample))[points]
        shortlist = np.sort(firsts(medoids.state[0][0], np.argsort(losses), each))
        block = distances_to(shortlist)
        medoids.descend(medoids.table(block), block, shortlist)
    table, swept = None, no_state(n)
    while True:
        journal.note({"medoids": medoids.chosen.copy()})
        table = medoids.swept(source, points, table, swept)
        swept = medoids.state[0].copy(), medoids.state[1].copy()
        losses = best_losses(table)[points]
        if losses.min() >= medoids.loss * (1 - TIE):
            return medoids
        shortlist = np.sort(firsts(swept[0][0], np.argsort(losses), each))
        part = table.take(points[shortlist], axis=1)
        if not medoids.descend(part, distances_to(shortlist), shortlist):
            return medoids


def firsts(groups: Array, order: Array, counts: Array) -> Array:
    """The first `counts[g]` of each group g in `order`, group by group."""
    order = order[np.argsort(groups[order].astype(np.min_scalar_type(len(counts))), kind="stable")]
    sizes = np.bincount(groups, minlength=len(counts))
    starts = np.cumsum(sizes) - sizes
    stops = starts + np.minimum(counts, sizes)
    return np.concatenate([order[start:stop] for start, stop in zip(starts, stops, strict=True)])
