import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import daskcorr as dc
from daskcorr.data import blocks
from daskcorr.metrics import get_metric, registry
from tests import oracles
from tests.containers import frame

seeds = st.integers(0, 2**32)


def square(values, metric, **options):
    return dc.distances(np.asarray(values), metric=metric, **options).to_numpy()


def test_euclidean_far_from_the_origin():
    assert square(np.float32([[20000, 0], [20001, 0], [0, 0]]), "euclidean")[0, 1] == 1


def test_euclidean_does_not_wrap_small_integers():
    assert square(np.uint8([[0, 0], [200, 200]]), "euclidean")[0, 1] == pytest.approx(282.843, 1e-5)


def test_euclidean_keeps_the_digits_of_float64_input():
    assert square([[1e6], [1e6 + 1e-3], [0]], "euclidean")[0, 1] == pytest.approx(1e-3, 1e-4)


@pytest.mark.parametrize("size", [1e-30, 1e30])
@pytest.mark.parametrize("metric", ["euclidean", "sqrt_abs_pearson", "signed_cosine"])
def test_extreme_magnitudes(metric, size, rng):
    values = np.float32(size * rng.normal(size=(6, 9)))
    oracles.assert_precise(square(values, metric), oracles.matrix(metric, values), metric)


def test_multiples_are_at_distance_zero(rng):
    x = rng.normal(size=300).astype(np.float32)
    assert 0 <= square([x, 3 * x, -x], "sqrt_abs_pearson").max() < 2e-5


def test_spiked_profiles_stay_precise(rng):
    """Equal tiny terms after one large one round the same way every time."""
    values = np.zeros((40, 5000), np.float32)
    values[:, 0], values[:, 1] = 1, np.geomspace(1e-3, 1, 40)
    for metric in ("sqrt_abs_pearson", "sqrt_sq_pearson"):
        oracles.assert_precise(square(values, metric), oracles.matrix(metric, values), metric)


def test_spearman_ranks_whole_profiles_not_chunks():
    values = da.from_array(np.array([[1, 2, 3, 4], [1, 3, 2, 4]]), chunks=2)
    assert dc.distances(values, metric="signed_spearman").to_numpy()[0, 1] == pytest.approx(
        0.2, 1e-5
    )


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_constant_profile_is_named_and_has_no_correlation(order):
    table = frame(np.array([[1, 2, 3], [3, 2, 1], [5, 5, 5]])).iloc[list(order)]
    with pytest.warns(UserWarning, match="'s2'") as caught:
        found = dc.distances(table, metric="correlation").to_xarray()
    assert len(caught) == 1
    assert found.loc["s0", "s1"] == pytest.approx(2)
    assert found.loc["s2", ["s0", "s1", "s2"]].values.tolist() == [1, 1, 0]


def test_only_all_zero_is_undefined_for_cosine():
    with pytest.warns(UserWarning, match="'1'"):
        found = dc.distances([[5, 5], [0, 0], [1, 2]], metric="cosine")
    assert found.undefined.tolist() == [False, True, False]


@pytest.mark.parametrize("alpha", [0.3, 1, 2, 6])
def test_alpha(alpha, rng):
    values = rng.normal(size=(30, 12)).astype(np.float32)
    found = dc.distances(values, metric="sqrt_abs_pearson", alpha=alpha)
    expected = oracles.matrix("sqrt_abs_pearson", values, alpha=alpha)
    oracles.assert_precise(found.to_numpy(), expected, found.metric)
    assert found.is_metric == (alpha >= 1)


@pytest.mark.parametrize("name", ["correlation", "cosine", "euclidean"])
def test_scipy_names_mean_the_same(name, rng):
    values = rng.normal(size=(9, 5))
    np.testing.assert_allclose(square(values, name), cdist(values, values, name), atol=2e-5)


@pytest.mark.filterwarnings("ignore:.*undefined")
@pytest.mark.parametrize("metric", [m for m in dc.metric_names() if get_metric(m).is_metric])
@given(seed=seeds, length=st.integers(3, 8))
def test_triangle_inequality(metric, seed, length):
    d = square(np.random.default_rng(seed).integers(0, 6, (12, length)), metric)
    assert (d[:, :, None] <= d[:, None, :] + d[None, :, :] + 1e-5).all()


def test_abs_form_breaks_the_triangle_inequality_and_says_so():
    found = dc.distances([[6, 4, 9], [6, 9, 5], [3, 10, 7]], metric="abs_pearson")
    d = found.to_numpy()
    assert d[0, 1] + d[1, 2] < d[0, 2]
    assert not found.is_metric


@pytest.mark.parametrize("metric", [m for m in dc.metric_names() if get_metric(m).is_euclidean])
def test_euclidean_flag_means_an_embedding_exists(metric, rng):
    d = square(rng.gamma(2, size=(25, 6)), metric, dtype="float64")
    centring = np.eye(25) - 1 / 25
    assert np.linalg.eigvalsh(-centring @ d**2 @ centring).min() > -1e-9


@pytest.mark.parametrize("correlation", oracles.CORRELATIONS)
@given(seed=seeds)
def test_correlations_ignore_scale_and_abs_ignores_sign(correlation, seed):
    rng = np.random.default_rng(seed)
    values, factors = rng.normal(size=(8, 10)), rng.uniform(0.1, 9, (8, 1))
    shift = 0 if correlation == "cosine" else rng.normal(size=(8, 1))
    for form, signs in (("signed", 1), ("sqrt_abs", rng.choice([-1, 1], (8, 1)))):
        metric, moved = f"{form}_{correlation}", values * factors * signs + shift
        np.testing.assert_allclose(square(moved, metric), square(values, metric), atol=2e-5)


def test_jensenshannon_at_its_ends():
    found = square([[0, 1], [5e-324, 1], [1, 0], [0, 0], [7, 7]], "jensenshannon")
    assert (found[0, 1], found[3, 4]) == (0, 0)
    assert found[0, 2] == pytest.approx(1, abs=1e-6)


def test_jensenshannon_of_sparse_counts(rng):
    counts = rng.poisson(rng.lognormal(-2, 2.5, 3_000) * np.geomspace(1, 1e4, 30)[:, None])
    expected = cdist(counts, counts, "jensenshannon") / np.sqrt(np.log(2))
    oracles.assert_precise(square(counts, "jensenshannon"), expected, "jensenshannon")


def test_one_negative_value_sends_every_profile_through_softmax(rng, monkeypatch):
    monkeypatch.setattr(blocks, "_DENSE_BLOCK", 1)
    values = rng.random((40, 6))
    values[-1, -1] = -0.1
    found = dc.distances(da.from_array(values, (10, 6)), metric="jensenshannon")
    oracles.assert_precise(
        found.to_numpy(), oracles.matrix(found.metric, np.exp(values)), found.metric
    )
    assert dc.pam(found, 2).metric_options == {"softmax": True}


def test_softmax_of_raw_intensities_is_refused(rng):
    with pytest.raises(ValueError, match="scale or log"):
        dc.distances(rng.normal(500, 900, (20, 50)), metric="jensenshannon")


def test_softmax_of_real_intensities_is_refused(shared):
    table = pd.read_csv(
        shared / "data/as_published/gct/Leukemia_hgu95av2.gct", sep="\t", skiprows=2
    )
    with pytest.raises(ValueError, match="scale or log"):
        dc.distances(table.iloc[:, 2:].T, metric="jensenshannon")


def test_wasserstein_takes_values_for_samples(rng):
    assert square([[0.2, 0.8], [0.8, 0.2]], "wasserstein")[0, 1] == 0
    values = rng.normal(size=(9, 30))
    found = dc.distances(values, metric="wasserstein", p=2)
    oracles.assert_precise(
        found.to_numpy(), oracles.matrix("wasserstein", values, p=2), "wasserstein"
    )
    assert found.is_euclidean


@given(seed=seeds)
def test_invariances(seed):
    rng = np.random.default_rng(seed)
    values, each = rng.poisson(2, (7, 9)) + 0.0, rng.uniform(0.5, 900, (7, 1))
    values[:, 0] += np.arange(7) + 20
    for metric, moved in [
        ("tropical", values + each),
        ("jensenshannon", values * each),
        ("jaccard", -values * each),
        ("wasserstein", rng.permuted(values, axis=1)),
        ("wasserstein_gaussian", rng.permuted(values, axis=1)),
        ("manhattan", 5 - values),
        ("signed_kendall", values**3),
        ("signed_spearman", np.sqrt(values)),
    ]:
        np.testing.assert_allclose(square(moved, metric), square(values, metric), 1e-5, 2e-5)


def test_tropical_of_a_large_shift(rng):
    values = np.float32([rng.random(50), rng.random(50) / 1000 + 3_000])
    values = np.vstack([values, values[0] + 9_000])
    oracles.assert_precise(
        square(values, "tropical"), oracles.matrix("tropical", values), "tropical"
    )


@pytest.mark.parametrize("length", [700, 3_500])
def test_kendall_of_long_tied_profiles(length, rng):
    values = rng.poisson(rng.gamma(1, 9, length), (5, length))
    oracles.assert_precise(
        square(values, "signed_kendall"), oracles.matrix("signed_kendall", values), ""
    )


def test_geodesic_joins_components_and_keeps_twins():
    found = square([[0], [0], [1], [10], [11]], "geodesic", n_neighbors=1)
    assert (found[0, 4], found[0, 1]) == (11, 0)


@pytest.mark.parametrize("n_neighbors", [1, 3, 500])
def test_geodesic_of_many_islands(n_neighbors, scheduler, rng):
    points = (rng.normal(size=(240, 3)) + 20 * rng.normal(size=(12, 3)).repeat(20, 0)).astype("f4")
    found = square(points, "geodesic", n_neighbors=n_neighbors)
    oracles.assert_precise(found, oracles.geodesic(points, n_neighbors), "geodesic")


@pytest.mark.filterwarnings("ignore:.*(undefined|share fewer)")
@pytest.mark.parametrize("correlation", oracles.CORRELATIONS)
@pytest.mark.parametrize("share", [0.02, 0.3, 0.7])
def test_missing_values_use_the_pairs_present(correlation, share, scheduler, rng):
    values = rng.poisson(1.5, (30, 16)) + 1e4 * (np.arange(16) == 3)
    values[5] = values[4]
    values[rng.random(values.shape) < share] = np.nan
    for metric in (f"sqrt_abs_{correlation}", f"signed_{correlation}"):
        found = dc.distances(values, metric=metric)
        oracles.assert_precise(found.to_numpy(), oracles.matrix(metric, values), metric)
        assert np.array_equal(
            found.tile(slice(9), slice(9, 30)), found.tile(slice(9, 30), slice(9)).T
        )
        assert not found.is_metric


@pytest.mark.parametrize("method", ["pearson", "spearman", "kendall"])
def test_missing_values_agree_with_pandas(method, rng):
    table = frame(rng.normal(size=(60, 20)).round(1)).mask(rng.random((60, 20)) < 0.1)
    found = dc.distances(table, axis="var", metric=f"signed_{method}").to_numpy()
    np.testing.assert_allclose(found, 1 - table.corr(method), atol=2e-6)


def test_nan_is_never_ranked():
    assert square([[1, np.nan, 3, 4], [1, 2, 3, 4]], "signed_spearman")[0, 1] == 0


def test_too_few_shared_values_count_as_no_correlation():
    table = frame(np.array([[1, 2, 3, 4, np.nan, np.nan], [np.nan, np.nan, 1, 2, 3, 4], range(6)]))
    with pytest.warns(UserWarning, match="'s0', 's1', share fewer than 3"):
        assert dc.distances(table, metric="correlation").to_numpy()[0].tolist() == pytest.approx(
            [0, 1, 0]
        )


def test_a_registered_metric_works_everywhere(scheduler, rng, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    core = lambda a, b: np.abs(a[:, None] - b).max(axis=2)  # noqa: E731
    dc.register_metric(dc.Metric("chebyshev", core, prepare=np.sqrt, is_metric=True))
    values = rng.random((40, 5))
    found = dc.distances(values, metric="chebyshev")
    expected = cdist(values**0.5, values**0.5, "chebyshev")
    np.testing.assert_allclose(found.to_numpy(), expected, atol=1e-6)
    assert sorted(dc.pam(found, 3).medoids) == oracles.classic_pam(expected, 3)
    with pytest.raises(ValueError, match="exists"):
        dc.register_metric(dc.Metric("chebyshev", core))


def test_a_faulty_or_changed_metric_is_noticed(rng, tmp_path):
    values = rng.random((9, 4))
    with pytest.raises(ValueError, match="NaN, negative"):
        dc.linkage(dc.distances(values, metric=dc.Metric("mine", lambda a, b: -a @ b.T)))
    dc.save(dc.distances(values, metric=dc.Metric("mine", cdist)), tmp_path / "d.zarr")
    with pytest.raises(ValueError, match="other data or options"):
        dc.save(
            dc.distances(values, metric=dc.Metric("mine", cdist, finish=np.sqrt)),
            tmp_path / "d.zarr",
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "sqrt_abs_person"}, "try sqrt_abs_pearson"),
        ({"metric": "euclidean", "alpha": 2}, "no option 'alpha'"),
        ({"metric": "sqrt_abs_pearson", "alpha": 0}, "alpha must be a positive"),
        ({"axis": "genes"}, "axis must be one of obs, var"),
        ({"axis": "var"}, "at least 3 values"),
        ({"dtype": "int8"}, "float32 or float64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        dc.distances([[1, 2, 4], [3, 1, 2]], **options)
