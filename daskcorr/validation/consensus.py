"""Scores over pairs of profiles. They come from a histogram of the counts, and need no n x n array.

n1 counts the replicates that drew both of a pair, and n2 those that put them together.
"""

import numpy as np

from daskcorr.kernels import pairs
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, DType

EXACT_UP_TO = 30_000
_SAMPLES, _SAMPLED = 16, 3_000
_PARTNERS = 512
_BAND = 256


def _count_type(labels: Array) -> DType:
    return np.min_scalar_type(len(labels))


def histogram_bytes(replicates: int) -> int:
    """What the histograms of all threads take."""
    return 8 * (replicates + 1) ** 2 * (task_context.threads() + 3)


def require_room(replicates: int) -> None:
    """Refuse more replicates than a histogram can be held for."""
    what = f"scoring pairs over {replicates:,} replicates"
    memory.require(histogram_bytes(replicates), what, "use fewer")


def _tallied(labels: Array, clusters: Array) -> tuple[Array, Array]:
    """The histogram of all pairs, and each profile's mean consensus with its cluster."""
    order, n = np.argsort(clusters, kind="stable"), len(clusters)
    labels, clusters = labels.take(order, axis=1), clusters[order].astype(np.int64)
    totals = np.zeros((len(labels) + 1,) * 2, np.int64), np.zeros((2, n))
    # A fixed number of tasks, so that the sums do not depend on the threads.
    tasks = min(-(-n * n * len(labels) // 2**27), 32)

    def part(first: int) -> tuple[Array, Array]:
        found, room = tuple(map(np.zeros_like, totals)), np.empty((2, 2048), _count_type(labels))
        pairs.tally(labels, clusters, np.arange(first, n, tasks), found[0], found[1], room)
        return found[0], found[1]

    def add(found: tuple[Array, Array]) -> None:
        for total, more in zip(totals, found, strict=True):
            total += more

    run(part, range(tasks), consume=add, local=True)
    confidence = np.empty(n)
    confidence[order] = _ratio(*totals[1])
    return totals[0], confidence


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, np.nan)


def _median(values: Array, counts: Array) -> float:
    if not len(values):
        return np.nan
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    return float(
        values[order][ends.searchsorted([(ends[-1] - 1) // 2, ends[-1] // 2], "right")].mean()
    )


def _of_histogram(histogram: Array) -> dict[str, float]:
    n1, n2 = np.nonzero(histogram[1:])
    counts, n1 = histogram[1:][n1, n2], n1 + 1
    close, unclear = 2 * n2 > n1, (10 * n2 > n1) & (10 * n2 <= 9 * n1)
    together = _median((n2 / n1)[close], counts[close])
    apart = _median(((n1 - n2) / n1)[~close], counts[~close])
    return {
        "m_together": together,
        "m_not_together": apart,
        "upsilon": together * apart,
        "pac": float(_ratio(counts[unclear].sum(), counts.sum())),
    }


def _counts(labels: Array, others: Array, rows: Array) -> tuple[Array, Array]:
    n1, n2 = np.empty((2, len(rows), others.shape[1]), _count_type(labels))
    pairs.against(labels, rows, others, n1, n2)
    return n1, n2


def scores(labels: Array, clusters: Array, seed: int) -> tuple[dict[str, float], Array]:
    """Upsilon, its two medians and PAC, with standard errors; and each profile's confidence.

    Past `EXACT_UP_TO` profiles, pairs are taken within disjoint random samples.
    """
    labels, n = np.ascontiguousarray(labels), len(clusters)
    if n <= EXACT_UP_TO:
        histogram, confidence = _tallied(labels, clusters)
        return {**_of_histogram(histogram), "upsilon_error": 0.0, "pac_error": 0.0}, confidence
    rng, each = np.random.default_rng([seed, n]), []
    pooled = np.zeros((len(labels) + 1,) * 2, np.int64)
    for sample in np.array_split(rng.permutation(n)[: _SAMPLES * _SAMPLED].copy(), _SAMPLES):
        histogram = _tallied(labels[:, sample], clusters[sample])[0]
        pooled += histogram
        each.append(_of_histogram(histogram))
    errors = {
        f"{name}_error": float(np.std([one[name] for one in each], ddof=1) / np.sqrt(_SAMPLES))
        for name in ("upsilon", "pac")
    }
    return {**_of_histogram(pooled), **errors}, _sampled_confidence(labels, clusters, rng)


def _sampled_confidence(labels: Array, clusters: Array, rng: np.random.Generator) -> Array:
    confidence = np.empty(len(clusters))

    def fill(partners: Array, others: Array, rows: Array) -> None:
        n1, n2 = _counts(labels, others, rows)
        counted = (n1 > 0) & (rows[:, None] != partners)
        confidence[rows] = _ratio(
            (n2 / np.maximum(n1, 1)).sum(axis=1, where=counted), counted.sum(axis=1)
        )

    order = np.argsort(clusters, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        partners = rng.permutation(members)[:_PARTNERS]
        bands = [members[span] for span in tiling.spans(len(members), 2 * _BAND)]
        run(fill, bands, partners, labels.take(partners, axis=1), local=True)
    return confidence


def by_cluster(labels: Array, clusters: Array, k: int) -> Array:
    """The sum of n2 over the sum of n1, for the pairs with one profile in each of two clusters."""
    together, drawn = np.zeros((2, k, k))
    for new in labels:
        is_in = (new >= 0) & (clusters >= 0)
        cells, width = clusters[is_in].astype(np.int64), int(new.max()) + 1
        shared = np.bincount(cells * width + new[is_in], minlength=k * width).reshape(k, -1) * 1.0
        sizes = shared.sum(axis=1)
        together += shared @ shared.T - np.diag(sizes)
        drawn += np.outer(sizes, sizes) - np.diag(sizes)
    return _ratio(together, drawn)


def matrix(labels: Array) -> Array:
    """The consensus n2 / n1 of every pair in float32, or NaN if it was never drawn."""
    labels, n = np.ascontiguousarray(labels), labels.shape[1]
    out = np.empty((n, n), np.float32)

    def fill(band: slice) -> None:
        out[band] = _ratio(*_counts(labels, labels, np.arange(band.start, band.stop))[::-1])

    run(fill, tiling.spans(n, max(2**18 // n, 1)), local=True)
    return out
