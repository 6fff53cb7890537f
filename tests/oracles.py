"""Slow, obvious float64 references. None of this shares code with the package."""

import itertools

import numpy as np
from scipy import stats


def cosine(x, y):
    return x @ y / np.sqrt((x @ x) * (y @ y)) if x.any() and y.any() else 0.0


def pearson(x, y):
    return cosine(x - x.mean(), y - y.mean()) if np.ptp(x) and np.ptp(y) else 0.0


CORRELATIONS = {
    "pearson": pearson,
    "spearman": lambda x, y: pearson(stats.rankdata(x), stats.rankdata(y)),
    "cosine": cosine,
}
FORMS = {
    "sqrt_abs": lambda rho, alpha=1: np.sqrt(1 - abs(rho) ** alpha),
    "abs": lambda rho: 1 - abs(rho),
    "sqrt_sq": lambda rho: np.sqrt(1 - rho**2),
    "sqrt_signed": lambda rho: np.sqrt((1 - rho) / 2),
    "signed": lambda rho: 1 - rho,
}
OTHERS = {
    "euclidean": lambda x, y: np.sqrt(((x - y) ** 2).sum()),
}


def pair(metric, x, y, **options):
    if metric in OTHERS:
        return OTHERS[metric](x, y, **options)
    form, _, correlation = metric.rpartition("_")
    return FORMS[form](np.clip(CORRELATIONS[correlation](x, y), -1, 1), **options)


def matrix(metric, profiles, **options):
    profiles = np.asarray(profiles, np.float64)
    result = np.zeros((len(profiles),) * 2)
    for i, j in itertools.combinations(range(len(profiles)), 2):
        result[i, j] = result[j, i] = pair(metric, profiles[i], profiles[j], **options)
    return result


def assert_precise(found, expected, metric):
    """The promised precision of float32."""
    bounded = metric not in OTHERS
    np.testing.assert_allclose(found, expected, atol=2e-5 * bounded, rtol=1e-4 * (not bounded))


def loss(square, medoids, weights=1):
    return (square[list(medoids)].min(axis=0).astype(np.float64) * weights).sum()


def best_swap_loss(square, medoids, weights=1):
    best = np.inf
    for slot in range(len(medoids)):
        rest = square[np.delete(medoids, slot)].min(axis=0, initial=np.inf)
        best = min(best, (np.minimum(square, rest).astype(np.float64) * weights).sum(axis=1).min())
    return best


def classic_pam(square, k):
    """BUILD takes the last of tied points, and SWAP the first of tied pairs."""
    medoids, points = [], range(len(square))
    for _ in range(k):
        others = [c for c in reversed(points) if c not in medoids]
        medoids.append(min(others, key=lambda c: loss(square, [*medoids, c])))
    while True:
        swaps = [
            sorted({*medoids, c} - {m}) for c in points if c not in medoids for m in sorted(medoids)
        ]
        best = min(swaps, key=lambda chosen: loss(square, chosen), default=medoids)
        if loss(square, best) >= loss(square, medoids):
            return sorted(medoids)
        medoids = best


def same_partition(a, b):
    pairs = set(zip(np.asarray(a).tolist(), np.asarray(b).tolist(), strict=True))
    return len(pairs) == len({x for x, _ in pairs}) == len({y for _, y in pairs})
