import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import calinski_harabasz_score, silhouette_score

import daskcorr as dc


def blobs(count, *more):
    centres = 12 * np.eye(8)[:count]
    points = np.vstack([make_blobs(150, centers=centres, random_state=0)[0], *more])
    return dc.distances(points, metric="euclidean")


@pytest.mark.filterwarnings("ignore:.*(largest tried|singleton)")
@pytest.mark.parametrize("method", ["pam", "ward"])
def test_curves_are_scikit_learns(method, scheduler, rng):
    points = rng.normal(size=(1_300, 6))
    matrix = dc.distances(points, metric="euclidean", dtype="float64")
    found = dc.choose_k(matrix, [2, 3, 5, 9, 14, 20, 40], method=method)
    for k in found.n_clusters.values:
        at = found.sel(n_clusters=k)
        alone = (
            dc.pam(matrix, k) if method == "pam" else dc.cut(dc.linkage(matrix, method=method), k=k)
        )
        assert np.array_equal(at.all_labels, alone.labels)
        assert at.calinski_harabasz == pytest.approx(calinski_harabasz_score(points, alone.labels))
        assert at.silhouette == pytest.approx(silhouette_score(points, alone.labels))


@pytest.mark.parametrize("method", ["pam", "average"])
@pytest.mark.parametrize(
    ("count", "criterion"),
    [(2, "calinski_harabasz"), (2, "silhouette"), (5, "calinski_harabasz"), (5, "elbow")],
)
def test_blobs_are_counted(count, criterion, method):
    found = dc.choose_k(blobs(count), range(2, 13), method=method, criterion=criterion)
    assert found.k == count == found.labels.max() + 1


def test_a_far_point_is_pointed_out():
    with pytest.warns(UserWarning, match="'150' is a singleton"):
        found = dc.choose_k(blobs(3, np.full(8, 200)), range(2, 9), method="average")
    assert found.calinski_harabasz.count() == 7
    assert found.smallest.sel(n_clusters=4) == 1


def test_the_largest_k_is_warned_about():
    with pytest.warns(UserWarning, match="largest tried"):
        assert dc.choose_k(blobs(6), [2, 3, 4]).k == 4


def test_a_sample_gives_nearly_the_same_curves():
    matrix = dc.distances(dc.datasets.cells(3_000, n_types=5))
    exact, found = (dc.choose_k(matrix, range(2, 7), sample_size=size) for size in (None, 1_000))
    np.testing.assert_allclose(found.calinski_harabasz, exact.calinski_harabasz, rtol=0.1)
    assert (abs(found.silhouette - exact.silhouette) < 4 * found.silhouette_error).all()


@pytest.mark.parametrize(
    ("ks", "message"), [([], "give the numbers"), ([1, 2], "at least 2"), ([150], "below")]
)
def test_bad_ranges(ks, message):
    with pytest.raises(ValueError, match=message):
        dc.choose_k(blobs(2), ks)
