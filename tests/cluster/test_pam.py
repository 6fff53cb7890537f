import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

import daskcorr as dc
from daskcorr.cluster.pam import sampled
from tests import oracles
from tests.containers import frame

METHODS = ["auto", "classic", "fast", "sampled"]


def line(*points):
    return dc.distances(np.array(points)[:, None], metric="euclidean")


@pytest.fixture(scope="module")
def cells():
    return dc.distances(dc.datasets.cells(2_400, n_dims=12, n_types=9))


@pytest.mark.parametrize("method", METHODS)
def test_small_cases(method):
    fit = dc.pam(line(0, 1, 2, 10, 11, 12), 2, method=method)
    assert (fit.medoids.values.tolist(), fit.loss) == ([1, 4], 4)
    assert fit.labels.values.tolist() == [0, 0, 0, 1, 1, 1]
    five = line(0, 1, 3, 7, 20)
    assert dc.pam(five, 5, method=method).loss == 0
    assert dc.pam(five, 1, method=method).medoids.values.tolist() == [2]


@pytest.mark.parametrize("method", METHODS)
def test_duplicates_still_give_k_clusters(method):
    fit = dc.pam(line(*[0] * 300, *[1] * 300), 4, method=method)
    assert fit.labels[fit.medoids].values.tolist() == [0, 1, 2, 3]
    assert fit.loss == 0


@given(seed=st.integers(0, 2**32), n=st.integers(2, 14), share=st.floats(0, 1))
def test_classic_breaks_ties_as_r_does(seed, n, share):
    points, k = np.random.default_rng(seed).integers(0, 4, (n, 2)), 1 + int(share * (n - 1))
    square = cdist(points, points, "cityblock")
    fit, medoids = (
        dc.pam(dc.distances(square, metric="precomputed"), k),
        oracles.classic_pam(square, k),
    )
    nearest = np.array(medoids)[square[medoids].argmin(axis=0)]
    nearest[medoids] = medoids
    assert fit.medoids.values[fit.labels].tolist() == nearest.tolist()


@pytest.mark.parametrize("k", [1, 2, 9, 40])
@pytest.mark.parametrize("weighted", [False, True])
def test_fast_ends_where_no_swap_gains(k, weighted, cells, rng):
    weights = rng.uniform(0.1, 5, len(cells)) if weighted else np.ones(len(cells))
    fit, square = dc.pam(cells, k, weights=weights), cells.to_numpy()
    assert (fit.method, fit.swap_optimal) == ("fast", True)
    assert fit.loss == pytest.approx(oracles.loss(square, fit.medoids.values, weights), 1e-12)
    assert oracles.best_swap_loss(square, fit.medoids.values, weights) >= fit.loss * (1 - 1e-10)
    assert np.array_equal(square[fit.medoids].argmin(axis=0), fit.labels)


def test_one_answer_however_the_matrix_is_held_or_scheduled(cells, everywhere, tmp_path):
    expected = dc.pam(cells, 7, random_state=3)
    dc.save(cells, tmp_path / "d.zarr", chunks=600)
    with dask.config.set({"daskcorr.memory": "20MB"}):
        # A stored matrix has no profiles to keep for `assign`.
        stored = dc.load(tmp_path / "d.zarr"), expected.drop_vars("fitted_state")
        for held, answer in ((cells, expected), stored):
            for found in everywhere(lambda held=held: dc.pam(held, 7, random_state=3)):
                xr.testing.assert_identical(found, answer)


@pytest.mark.parametrize("hold", ["lazily", "persist", "save"])
def test_constant_profiles_are_left_out(hold, rng, tmp_path):
    table = frame(rng.random((12, 5)))
    table.iloc[[0, 7]] = 3.0
    with pytest.warns(UserWarning, match="'s0', 's7'"):
        matrix = dc.distances(table)
    dc.save(matrix, tmp_path / "d")
    matrix = {"lazily": matrix, "persist": matrix.persist(), "save": dc.load(tmp_path / "d")}[hold]
    rest = dc.distances(table.drop(["s0", "s7"]))
    for cluster in (
        lambda d: dc.pam(d, 3, method="classic"),
        lambda d: dc.pam(d, 3, method="fast"),
        lambda d: dc.cut(dc.linkage(d), k=3),
        lambda d: dc.stability(d, 3, n_boot=2),
    ):
        labels = cluster(matrix).labels
        assert labels.loc[["s0", "s7"]].values.tolist() == [-1, -1]
        assert np.array_equal(labels.loc[rest.names], cluster(rest).labels)
    assert dc.linkage(matrix).leaf.values.tolist() == rest.names.tolist()


@pytest.mark.parametrize(("k", "message"), [(0, "at least 1"), (4, "only 3"), (1.5, "whole")])
def test_bad_k(k, message):
    with pytest.raises(ValueError, match=message):
        dc.pam(line(0, 1, 2), k)


@pytest.mark.parametrize(
    "call",
    [
        lambda d: dc.pam(d, 2),
        dc.linkage,
        lambda d: dc.silhouette(d, [0, 1]),
        lambda d: dc.stability(d, 2),
    ],
)
def test_a_bare_array_is_refused(call):
    with pytest.raises(ValueError, match='metric="precomputed"'):
        call(np.array([[0, 1], [1, 0]]))


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(sampled, "SOLVED", 1_000)
    monkeypatch.setattr(sampled, "JUDGES", 4_000)


@pytest.mark.usefixtures("small_samples")
@pytest.mark.parametrize("metric", ["sqrt_abs_pearson", "manhattan", "geodesic"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.diagonal
def test_sampled_comes_close_to_fast(metric, weighted, rng):
    matrix = dc.distances(dc.datasets.cells(5_000, n_dims=12, n_types=9), metric=metric)
    weights = rng.lognormal(0, 2, 5_000) if weighted else np.ones(5_000)
    fit, best = (dc.pam(matrix, 8, method=m, weights=weights) for m in ("sampled", "fast"))
    reach = matrix.tile(fit.medoids, slice(None))
    assert (fit.method, fit.swap_optimal) == ("sampled", False)
    assert np.array_equal(reach.argmin(axis=0), fit.labels)
    assert fit.loss == pytest.approx(reach.min(axis=0) @ weights)
    assert fit.loss < 1.01 * best.loss


@pytest.mark.usefixtures("small_samples")
def test_sampled_gives_one_answer_from_memory_scratch_files_and_stores(everywhere, tmp_path):
    data = dc.datasets.cells(5_000, n_dims=700, n_types=9)
    expected = dc.pam(dc.distances(data), 6, method="sampled")
    dc.save(dc.distances(data), tmp_path / "d.zarr")
    with dask.config.set({"daskcorr.memory": "25MB"}):
        stored = dc.pam(dc.load(tmp_path / "d.zarr"), 6, method="sampled")
        assert stored.identical(expected.drop_vars("fitted_state"))
        for found in everywhere(lambda: dc.pam(dc.distances(data), 6, method="sampled")):
            xr.testing.assert_identical(found, expected)


@pytest.mark.parametrize("seed", [4, pytest.param(7, marks=pytest.mark.exhaustive)])
def test_auto_samples_an_atlas_and_finds_a_rare_type(seed):
    """The types are drawn with PAM's own seed, which must not bias its samples."""
    rng = np.random.default_rng(seed)
    types = rng.choice(8, 60_000, p=[0.005, 0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.095])
    values = 4 * rng.normal(size=(8, 30))[types] + rng.normal(size=(60_000, 30))
    fit = dc.pam(dc.distances(values.astype(np.float32)), 8, random_state=seed)
    assert fit.method == "sampled"
    assert oracles.same_partition(fit.labels, types)


def test_silhouette_from_a_sample_has_exact_widths_and_an_honest_error(cells):
    labels = dc.pam(cells, 5).labels
    exact, found = dc.silhouette(cells, labels), dc.silhouette(cells, labels, sample_size=300)
    assert (found.count(), found.n_scored, exact.standard_error) == (300, 300, 0)
    np.testing.assert_allclose(found.dropna("obs"), exact[found.notnull()])
    means = [
        dc.silhouette(cells, labels, sample_size=300, random_state=s).mean() for s in range(40)
    ]
    assert np.std(means) == pytest.approx(found.standard_error, rel=0.3)


def test_silhouette(cells, scheduler, rng):
    labels = rng.integers(-1, 5, len(cells))
    labels[11], kept = 77, labels >= 0
    kept[11] = True
    square = cells.to_numpy().astype(np.float64)[np.ix_(kept, kept)]
    found = dc.silhouette(cells, labels)
    np.testing.assert_allclose(
        found[kept], silhouette_samples(square, labels[kept], metric="precomputed"), atol=1e-12
    )
    assert found[~kept].isnull().all()


def test_silhouette_matches_labels_by_name(cells):
    labels = dc.pam(cells, 3).labels
    shuffled = labels.to_series().map("abc".__getitem__).iloc[::-1]
    np.testing.assert_allclose(dc.silhouette(cells, shuffled), dc.silhouette(cells, labels))
    with pytest.raises(ValueError, match="at least two clusters"):
        dc.silhouette(cells, np.zeros(len(cells)))
