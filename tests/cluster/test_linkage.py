import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import daskcorr as dc
from tests import oracles
from tests.cluster.test_pam import line

METHODS = ["single", "complete", "average", "weighted", "ward"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("persisted", [False, True])
def test_scipys_tree(method, persisted, rng):
    points = rng.normal(size=(700, 6))
    expected = hierarchy.linkage(points, method)
    for dtype, tolerance in (("float64", 1e-12), ("float32", 1e-5)):
        matrix = dc.distances(points, metric="euclidean", dtype=dtype)
        matrix = matrix.persist() if persisted else matrix
        before, found = matrix.to_numpy(), dc.linkage(matrix, method=method).linkage.values
        np.testing.assert_allclose(
            hierarchy.cophenet(found), hierarchy.cophenet(expected), tolerance
        )
        assert np.array_equal(matrix.to_numpy(), before)
        if dtype == "float64":
            np.testing.assert_allclose(found, expected, tolerance)


@pytest.mark.parametrize("method", METHODS)
@given(seed=st.integers(0, 2**32), n=st.integers(2, 30))
def test_ties_give_a_valid_tree_and_exactly_k_clusters(method, seed, n):
    points = np.random.default_rng(seed).integers(0, 3, (n, 2))
    tree = dc.linkage(dc.distances(points, metric="euclidean").persist(), method=method)
    assert hierarchy.is_valid_linkage(tree.linkage.values)
    assert (np.diff(tree.linkage[:, 2]) >= 0).all()
    assert all(len(set(dc.cut(tree, k=k).labels.values)) == k for k in (1, n // 2, n))


@pytest.mark.parametrize("method", METHODS)
def test_a_long_chain(method):
    matrix = line(*np.cumsum(np.linspace(2, 1, 5_000))).persist()
    tree = dc.linkage(matrix, method=method)
    expected = hierarchy.linkage(squareform(matrix.to_numpy()), method)
    np.testing.assert_allclose(tree.linkage[:2_000, 2], expected[:2_000, 2], 1e-5)
    assert dc.cut(tree, k=3).labels.max() == 2


def test_small_cases():
    assert dc.linkage(line(0, 1, 10)).linkage[:, 2].values.tolist() == [1, 9.5]
    assert dc.cut(dc.linkage(line(0, 1, 2, 3), method="single"), k=2).labels.max() == 1


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_ward_at_extreme_magnitudes(size, rng):
    points = size * rng.normal(size=(30, 2))
    found = dc.linkage(dc.distances(points, metric="euclidean"), method="ward").linkage
    np.testing.assert_allclose(found, hierarchy.linkage(points, "ward"), 1e-5)


def test_cuts(rng):
    tree = dc.linkage(dc.distances(rng.normal(size=(80, 5))))
    rows = tree.linkage.values
    assert oracles.same_partition(dc.cut(tree, k=6).labels, hierarchy.fcluster(rows, 6, "maxclust"))
    for height in (0, rows[50, 2], 9):
        expected = hierarchy.fcluster(rows, height, "distance")
        assert oracles.same_partition(dc.cut(tree, height=height).labels, expected)
    for options, message in [({}, "either k"), ({"k": 81}, "only 80"), ({"k": 0}, "at least 1")]:
        with pytest.raises(ValueError, match=message):
            dc.cut(tree, **options)


def test_ward_needs_euclidean_distances(rng):
    matrix = dc.distances(rng.normal(size=(9, 5)), metric="sqrt_abs_pearson")
    with pytest.raises(ValueError, match="Ward needs Euclidean"):
        dc.linkage(matrix, method="ward")
    vouched = dc.distances(line(0, 1, 5).to_numpy(), metric="precomputed", is_euclidean=True)
    assert dc.linkage(vouched, method="ward").linkage[0, 2] == 1
