import numpy as np
import pytest
import xarray as xr
from sklearn.datasets import make_blobs

import daskcorr as dc


def flat(matrix, k, method):
    if method == "pam":
        return dc.pam(matrix, k).labels.values
    return dc.cut(dc.linkage(matrix, method=method), k=k).labels.values


@pytest.mark.parametrize("method", ["pam", "average"])
def test_scores_equal_the_definition(method, rng):
    matrix, resamples = dc.distances(rng.normal(size=(40, 6))), rng.integers(0, 40, (12, 40))
    found = dc.stability(matrix, 6, method=method, resamples=resamples)
    original, expected = flat(matrix, 6, method), np.zeros((12, 6))
    for replicate, draw in enumerate(resamples):
        drawn = np.unique(draw)
        new = flat(matrix.take(drawn), 6, method)
        for cluster in range(6):
            old, sets = (
                set(drawn[original[drawn] == cluster]),
                [set(drawn[new == c]) for c in range(6)],
            )
            expected[replicate, cluster] = max(len(old & s) / len(old | s) for s in sets)
    assert np.array_equal(found.labels, original)
    np.testing.assert_allclose(found.jaccard, expected)
    assert np.array_equal(found.dissolved, (expected < 0.5).mean(axis=0) > 0.4)


def test_blobs_are_stable_and_noise_is_not(rng):
    blobs, noise = make_blobs(200, 50, centers=5, random_state=0)[0], rng.normal(size=(200, 50))
    assert dc.stability(dc.distances(blobs), 5, n_boot=30).jaccard.min() == 1
    assert dc.stability(dc.distances(noise), 5, n_boot=30).dissolved.all()


@pytest.mark.parametrize(("n", "method"), [(150, "pam"), (150, "ward"), (3_400, "pam")])
def test_one_seed_gives_one_answer(n, method, everywhere, rng):
    matrix = dc.distances(rng.normal(size=(n, 8)))
    first, *others = everywhere(lambda: dc.stability(matrix, 4, method=method, n_boot=6))
    for other in others:
        xr.testing.assert_identical(other, first)
    assert len(np.unique(first.jaccard, axis=0)) == 6
    assert not dc.stability(matrix, 4, method=method, n_boot=6, random_state=1).equals(first)


def test_a_cluster_of_nearly_everything_is_pointed_out(rng):
    found = dc.stability(dc.distances(rng.normal(size=(100, 9))), 2, method="single", n_boot=5)
    assert found.dominant.values.tolist() == [True, False]


def test_draws_with_fewer_profiles_than_k():
    matrix = dc.distances([[0], [1], [5]], metric="euclidean")
    assert dc.stability(matrix, 3, resamples=[[0, 0, 2]]).jaccard.values.tolist() == [[1, 0, 1]]
    with pytest.raises(ValueError, match="positions below 3"):
        dc.stability(matrix, 2, resamples=[[0, 3]])
