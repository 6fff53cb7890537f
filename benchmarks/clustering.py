"""PAM and linkage on a matrix in memory."""

import itertools

import numpy as np
from scipy.spatial.distance import squareform

import daskcorr as dc
from benchmarks.timing import Row, race


def cells(n, seed=1):
    return dc.distances(dc.datasets.cells(n, random_state=seed), metric="sqrt_abs_pearson")


def seeded(function):
    """`function` of seeds 0, 1, 2 and so on, and the list that its results go to."""
    seeds, results = itertools.count(), []
    return lambda: results.append(function(next(seeds))), results


def pam_in_memory():
    import kmedoids

    square = cells(20_000).to_numpy()
    matrix = dc.distances(square, metric="precomputed")
    for k in (10, 30, 100):
        ours, fits = seeded(lambda seed, k=k: dc.pam(matrix, k, random_state=seed))
        peer, others = seeded(  # it is fastest on one thread, in Fortran order
            lambda seed, k=k: kmedoids.fasterpam(square.T, k, random_state=seed, n_cpu=1)
        )
        time, theirs = race(ours, peer, repeats=7)
        loss, their_loss = (
            np.mean([square[np.array(fit.medoids)].min(axis=0).sum(dtype=float) for fit in each])
            for each in (fits, others)
        )
        again = kmedoids.fasterpam(square.T, fits[0].medoids.values, n_cpu=1)
        assert square[again.medoids].min(axis=0).sum(dtype=float) > fits[0].loss * (1 - 1e-9)
        notes = f"mean loss {loss / their_loss - 1:+.3%}; FasterPAM finds no gain from our medoids"
        yield Row(f"PAM, 20,000 cells, k = {k}", time, "FasterPAM", theirs, notes)


def linkage_in_memory():
    import fastcluster

    matrix = cells(20_000).persist()
    condensed = squareform(matrix.to_numpy(), checks=False).astype(np.float64)
    ours, trees = seeded(lambda _: dc.linkage(matrix).linkage.values)
    peer, others = seeded(lambda _: fastcluster.linkage(condensed, "average"))
    time, theirs = race(ours, peer, repeats=3)
    np.testing.assert_allclose(trees[0][:, 2], others[0][:, 2], rtol=1e-4)
    yield Row("Average linkage, 20,000 cells", time, "fastcluster", theirs)


BENCHMARKS = {"S10": pam_in_memory, "S12": linkage_in_memory}
