"""Every method's record against an oracle, and through all that takes a method."""

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskcorr as dc
from daskcorr import results
from daskcorr.cluster import METHODS
from tests import oracles

K = 3


@pytest.fixture
def values(rng):
    return rng.normal(size=(45, 4)) + 6 * np.eye(4)[np.arange(45) % K]


@pytest.fixture
def matrix(values):
    return dc.distances(values, metric="euclidean", dtype="float64")


@pytest.mark.parametrize("method", METHODS)
def test_a_method_gives_its_oracles_clusters_everywhere(method, values, matrix, everywhere):
    expected = oracles.clusters(method, values, K)

    def run():
        return dc.choose_k(matrix, range(2, 6), method=method, criterion="stability", n_boot=4)

    first, *others = everywhere(run)
    assert all(first.identical(other) for other in others)
    assert oracles.same_partition(first.all_labels.sel(n_clusters=K), expected)
    assert oracles.same_partition(dc.stability(matrix, K, method=method, n_boot=2).labels, expected)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "auto"])
def test_a_method_works_in_the_command(method, values, command, tmp_path):
    np.savetxt("data.csv", values, delimiter=",")
    flags = f"data.csv --rows obs --metric euclidean -k {K} --method {method} --bootstrap 2"
    assert "Memory: about" in command(f"plan cluster {flags}").output
    if method in ("pam", "ward"):  # a report takes a second
        command(f"cluster {flags} -o out")
        labels = dc.load(tmp_path / "out/result.zarr").labels
        assert oracles.same_partition(labels, oracles.clusters(method, values, K))


def test_results_hold_what_their_kinds_declare(matrix):
    made = [
        dc.choose_k(matrix, [2, 3, 4], criterion="stability", n_boot=3),
        dc.stability(matrix, K, n_boot=3, consensus=True, resample="features"),
        dc.multiscale(matrix, n_boot=2, scales=[1, 2, 3]),
        dc.neighbors(matrix, 2),
        dc.neighbors(matrix, radius=2),
    ]
    for result in made:
        declared = {}
        for kind in results.kinds_of(result):
            declared |= kind.variables("obs", **dict.fromkeys(kind.dims))
        assert all(declared[name][0] == result[name].dims for name in result)
    both = xr.merge([made[0][["medoids"]], made[2]], combine_attrs="drop")
    kinds = [results.MEDOIDS, results.TREE, results.MADE_CONSTANT, results.SUPPORT]
    assert results.kinds_of(both) == kinds


def jaccards(original, draw, new):
    """A profile that a replicate leaves out is a cluster of its own."""
    sets = [set(draw[new == c]) for c in set(new) - {-1}] + [{row} for row in draw[new < 0]]
    kept = (set(np.flatnonzero(original == c)) & set(draw) for c in range(original.max() + 1))
    return [max(len(own & other) / len(own | other) for other in sets) for own in kept]


@pytest.mark.parametrize(
    ("estimator", "k"),
    [
        (KMeans(4, n_init=1, random_state=1), None),
        (GaussianMixture(4, random_state=1), 4),
        (make_pipeline(StandardScaler(), KMeans(4, random_state=1)), 4),
        (AgglomerativeClustering(4, metric="precomputed", linkage="complete"), 4),
        (DBSCAN(eps=1.5, min_samples=3), None),
        (DBSCAN(eps=1.5, min_samples=3, metric="precomputed"), None),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_clusterer_is_scored_by_the_definition(estimator, k, values, matrix, rng, scheduler):
    def fitted(rows):
        given = values[rows]
        is_square = getattr(estimator, "metric", None) == "precomputed"
        return clone(estimator).fit_predict(cdist(given, given) if is_square else given)

    resamples = rng.integers(0, len(values), (6, len(values)))
    found = dc.stability(matrix, k, method=estimator, resamples=resamples, consensus=True)
    original, expected = found.labels.values, fitted(np.arange(len(values)))
    assert oracles.same_partition(original, expected)
    assert np.array_equal(original < 0, expected < 0)
    draws = [np.unique(draw) for draw in resamples]
    np.testing.assert_allclose(found.jaccard, [jaccards(original, d, fitted(d)) for d in draws])
    drawn, together = np.zeros((2, len(values), len(values)))
    for draw, new in zip(draws, map(fitted, draws), strict=True):
        drawn[np.ix_(draw, draw)] += 1
        together[np.ix_(draw, draw)] += (new[:, None] == new) & (new >= 0) | np.eye(
            len(new), dtype=bool
        )
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found.consensus, together / drawn, rtol=1e-6)
    assert np.isnan(found.confidence[original < 0]).all()


class Splitting(ClusterMixin, BaseEstimator):
    """Two clusters of all 300 profiles, and one for each profile of a draw."""

    def fit(self, X, y=None):
        self.labels_ = np.arange(len(X)) % 2 if len(X) == 300 else np.arange(len(X))
        return self


def test_a_replicate_may_have_more_clusters_than_the_original(rng):
    matrix = dc.distances(rng.normal(size=(300, 3)))
    found = dc.stability(matrix, method=Splitting(), resamples=[np.arange(200)])
    np.testing.assert_allclose(found.jaccard, [[1 / 100, 1 / 100]])
    assert not found.cluster_consensus.any()


def test_k_is_given_to_a_clusterer_and_its_seed_is_ours(values, matrix, everywhere):
    unseeded = KMeans(n_init=1, init="random")
    first, *others = everywhere(lambda: dc.stability(matrix, 7, method=unseeded, n_boot=5))
    assert all(first.identical(other) for other in others)
    assert first.sizes["cluster"] == 7
    assert unseeded.get_params() == KMeans(n_init=1, init="random").get_params()
    assert dc.choose_k(matrix, range(2, 6), method=KMeans(n_init=5)).k == K
    table = dc.compare(values, metrics=["euclidean"], methods=["pam", KMeans()], k=K, n_boot=2)
    assert table["method"].tolist() == ["pam", "KMeans()"]


@pytest.mark.parametrize("options", [{"duplicates": "keep"}, {"resample": "features"}])
def test_a_clusterer_gets_repeats_and_drawn_features(options, rng):
    values = rng.normal(size=(30, 30))
    matrix = dc.distances(values, metric="euclidean", dtype="float64")
    ours, theirs = (
        dc.stability(matrix, K, method=method, n_boot=5, **options).jaccard
        for method in ("ward", AgglomerativeClustering())
    )
    np.testing.assert_allclose(ours, theirs)


def test_a_checkpoint_knows_its_clusterer(matrix, values, tmp_path):
    def run(rows):
        method = KMeans(K, init=values[rows], n_init=1)
        return dc.stability(matrix, method=method, n_boot=2, checkpoint=tmp_path / "kept")

    assert run([0, 1, 2]).identical(run([0, 1, 2]))
    with pytest.raises(dc.StoreError, match="not a checkpoint of this"):
        run([0, 1, 5])


@pytest.mark.parametrize(
    ("method", "k", "words"),
    [
        (DBSCAN(), 3, "finds the number of clusters itself"),
        (DBSCAN(eps=1e-9), None, "no profile in a cluster"),
        (KMeans, 3, "an instance"),
        (SpectralClustering(affinity="precomputed"), 3, "takes similarities"),
        (StandardScaler(), 3, "method must be one of"),
        ("pam", None, "needs k"),
    ],
)
def test_a_method_that_cannot_serve_is_refused(method, k, words, matrix):
    with pytest.raises(dc.InputError, match=words):
        dc.stability(matrix, k, method=method, n_boot=2)


def test_a_clusterer_of_profiles_needs_the_data(matrix):
    square = dc.distances(matrix.to_numpy(), metric="precomputed")
    with pytest.raises(dc.InputError, match="needs the data"):
        dc.stability(square, K, method=KMeans())


def test_a_users_metric_may_be_derived(values):
    def city_blocks(a, b):
        return cdist(a, b, "cityblock")

    options = {"n_neighbors": len(values) - 1}  # so that each path is the direct one
    for how in ({"derived": "geodesic"}, {"over_graph": True}):
        metric = dc.Metric("paths", city_blocks, options=options, **how)
        model = dc.KMedoids(K, metric=metric).fit(values)
        expected = city_blocks(values[:5] + 0.1, model.cluster_centers_)
        np.testing.assert_allclose(model.transform(values[:5] + 0.1), expected, rtol=1e-5)
