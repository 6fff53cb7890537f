"""Slow, obvious float64 references. None of this shares code with the package."""

import itertools

import numpy as np
from scipy import special, stats
from scipy.cluster import hierarchy
from scipy.sparse import csgraph
from scipy.spatial import distance


def cosine(x, y):
    return x @ y / np.sqrt((x @ x) * (y @ y)) if x.any() and y.any() else 0.0


def pearson(x, y):
    return cosine(x - x.mean(), y - y.mean()) if np.ptp(x) and np.ptp(y) else 0.0


def kendall(x, y):
    return stats.kendalltau(x, y).statistic if np.ptp(x) and np.ptp(y) else 0.0


def biweight(x):
    deviations = x - np.median(x)
    if not (mad := np.median(np.abs(deviations))):
        return (x - x.mean()) * (np.ptp(x) > 0)
    u = deviations / (9 * mad)
    return deviations * (1 - u**2) ** 2 * (np.abs(u) < 1)


def jensenshannon(x, y):
    p, q = ((v / v.sum() if v.any() else np.full(len(v), 1 / len(v))) for v in (x, y))
    return np.sqrt(
        max((special.kl_div(p, (p + q) / 2) + special.kl_div(q, (p + q) / 2)).sum(), 0) / np.log(4)
    )


def wasserstein(x, y, p=1):
    return (
        stats.wasserstein_distance(x, y)
        if p == 1
        else np.sqrt(np.mean((np.sort(x) - np.sort(y)) ** 2))
    )


def geodesic(profiles, n_neighbors=10):
    direct = distance.cdist(profiles, profiles)
    edges = np.full(direct.shape, np.inf)
    for i, row in enumerate(direct):
        near = [j for j in np.argsort(row, kind="stable") if j != i][:n_neighbors]
        edges[i, near] = edges[near, i] = row[near]
    while True:
        paths = csgraph.floyd_warshall(csgraph.csgraph_from_dense(edges, null_value=np.inf))
        if np.isfinite(paths).all():
            return paths
        i, j = np.unravel_index(np.where(np.isinf(paths), direct, np.inf).argmin(), paths.shape)
        edges[i, j] = edges[j, i] = direct[i, j]


CORRELATIONS = {
    "pearson": pearson,
    "spearman": lambda x, y: pearson(stats.rankdata(x), stats.rankdata(y)),
    "cosine": cosine,
    "kendall": kendall,
    "bicor": lambda x, y: cosine(biweight(x), biweight(y)),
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
    "manhattan": distance.cityblock,
    "tropical": lambda x, y: np.ptp(x - y),
    "jaccard": lambda x, y: distance.jaccard(x != 0, y != 0),
    "wasserstein": wasserstein,
    "wasserstein_gaussian": lambda x, y: np.hypot(x.mean() - y.mean(), x.std() - y.std()),
    "jensenshannon": jensenshannon,
}


def pair(metric, x, y, **options):
    if metric in OTHERS:
        return OTHERS[metric](x, y, **options)
    form, _, correlation = metric.rpartition("_")
    both = ~np.isnan(x + y)
    rho = CORRELATIONS[correlation](x[both], y[both]) if both.all() or both.sum() >= 3 else 0
    return FORMS[form](np.clip(rho, -1, 1), **options)


def matrix(metric, profiles, **options):
    profiles = np.asarray(profiles, np.float64)
    if metric == "geodesic":
        return geodesic(profiles, **options)
    result = np.zeros((len(profiles),) * 2)
    for i, j in itertools.combinations(range(len(profiles)), 2):
        result[i, j] = result[j, i] = pair(metric, profiles[i], profiles[j], **options)
    return result


def assert_precise(found, expected, metric):
    """The promised precision of float32."""
    bounded = metric in ("jaccard", "jensenshannon") or metric not in (*OTHERS, "geodesic")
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


def clusters(method, profiles, k):
    """Each profile's cluster by Euclidean distance. Every variant of PAM finds plain clusters."""
    square = matrix("euclidean", profiles)
    if method in ("pam", "auto", "classic", "fast", "sampled"):
        return square[classic_pam(square, k)].argmin(axis=0)
    return hierarchy.fcluster(hierarchy.linkage(profiles, method), k, "maxclust")


def same_partition(a, b):
    pairs = set(zip(np.asarray(a).tolist(), np.asarray(b).tolist(), strict=True))
    return len(pairs) == len({x for x, _ in pairs}) == len({y for _, y in pairs})
