"""The other metrics, and neighbours. Kendall's peer needs R with pcaPP."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import kneighbors_graph

import daskcorr as dc
from benchmarks import r
from benchmarks.matrices import check, ours
from benchmarks.timing import Row, race


def profiles(n, length):
    return dc.datasets.cells(n, n_dims=length, random_state=2).X


def with_missing():
    values = profiles(2_000, 500)
    values[np.random.default_rng(0).random(values.shape) < 0.05] = np.nan
    table = pd.DataFrame(values.T.astype(np.float64))
    check(ours(values, "correlation"), 1 - table.corr().to_numpy())
    time, theirs = race(lambda: ours(values, "correlation"), table.corr, repeats=3)
    yield Row("Pearson, 5% missing, 2,000 × 500", time, "`DataFrame.corr`", theirs)


def jensenshannon():
    import numkong

    values = np.exp(profiles(2_000, 1_000))
    shares, results = values / values.sum(axis=1, keepdims=True), []
    halves = shares.astype(np.float16)  # its fastest type on AVX2, and less precise than ours

    def by_numkong():
        return numkong.cdist(halves, halves, metric="jensenshannon", threads=2)

    time, simd = race(lambda: ours(values, "jensenshannon"), by_numkong, repeats=3)
    (plain,) = race(
        lambda: results.append(pdist(shares, "jensenshannon")), repeats=3, warm_up=False
    )
    check(ours(values, "jensenshannon"), squareform(results[0]) / np.sqrt(np.log(2)))
    error = np.abs(np.asarray(by_numkong()) - squareform(results[0])).max()
    notes = f"its distances are off by up to {error:.2g}"
    yield Row("Jensen-Shannon, 2,000 × 1,000", time, "SciPy `pdist`", plain)
    yield Row("Jensen-Shannon, 2,000 × 1,000", time, "NumKong, float16", simd, notes)


def wasserstein_and_tropical():
    values = profiles(2_000, 1_000)

    def by_sorting():
        return pdist(np.sort(values), "cityblock") / values.shape[1]

    def by_rows():
        return np.concatenate(
            [np.ptp(values[i + 1 :] - row, axis=1) for i, row in enumerate(values)]
        )

    for metric, name, peer in [
        ("wasserstein", "sort and `pdist`", by_sorting),
        ("tropical", "NumPy `ptp` by rows", by_rows),
    ]:
        np.testing.assert_allclose(squareform(ours(values, metric)), peer(), rtol=1e-4)
        time, theirs = race(lambda metric=metric: ours(values, metric), peer)
        yield Row(f"{metric.title()}, 2,000 × 1,000", time, name, theirs)


def kendall():
    values = profiles(1_000, 200)
    script = """y <- t(x); seconds <- median(replicate(3,
        system.time(answer <<- pcaPP::cor.fk(y))[["elapsed"]]))"""
    theirs, tau = r.run(script, values)
    check(ours(values, "signed_kendall"), 1 - tau.reshape(1_000, -1))
    (time,) = race(lambda: ours(values, "signed_kendall"))
    yield Row("Kendall, 1,000 × 200", time, "R `pcaPP::cor.fk`", theirs)


def geodesic():
    values = profiles(5_000, 100)

    def peer():
        graph = kneighbors_graph(values, 10, mode="distance")
        return dijkstra(graph.maximum(graph.T))

    expected = peer()
    joined = np.isfinite(expected)
    np.testing.assert_allclose(ours(values, "geodesic")[joined], expected[joined], rtol=1e-4)
    time, theirs = race(lambda: ours(values, "geodesic"), peer, repeats=3, warm_up=False)
    yield Row("Geodesic, 5,000 × 100", time, "scikit-learn and SciPy", theirs)


def neighbours():
    import faiss

    values, results = profiles(100_000, 50), {}

    def own():
        results["own"] = dc.neighbors(dc.distances(values, metric="sqrt_signed_pearson"), 15)

    def peer():
        unit = values - values.mean(axis=1, keepdims=True)
        faiss.normalize_L2(unit)
        index = faiss.IndexFlatIP(unit.shape[1])
        index.add(unit)
        results["peer"] = index.search(unit, 16)[0][:, 1:]

    dc.neighbors(dc.distances(values[:2_000]), 15)
    time, theirs = race(own, peer, repeats=3, warm_up=False)
    check(results["own"].distances.values, np.sqrt((1 - results["peer"]) / 2))
    yield Row("15 neighbours, 100,000 cells", time, "faiss flat index", theirs)


BENCHMARKS = {
    "S4": with_missing,
    "S5": jensenshannon,
    "S6": wasserstein_and_tropical,
    "S7": kendall,
    "S8": geodesic,
    "S9": neighbours,
}
