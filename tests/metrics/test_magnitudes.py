"""Extreme and nearly constant values give the promised precision or a refusal, on every route."""

import functools

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import daskcorr as dc
from daskcorr.data import blocks
from daskcorr.errors import InputError
from daskcorr.pairwise import routes
from tests import oracles

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CORRELATIONS = ["sqrt_abs_pearson", "sqrt_signed_cosine", "abs_spearman", "sqrt_sq_bicor"]
SCALE_FREE = [*CORRELATIONS, "jaccard", "jensenshannon"]
WITH_UNITS = ["euclidean", "manhattan", "tropical", "wasserstein", "wasserstein_gaussian"]
WITH_UNITS += ["geodesic"]
LAYOUTS = {
    "obs": lambda profiles: (profiles, "obs"),
    "streamed": lambda profiles: (profiles.T, "var"),
    "sparse": lambda profiles: (sparse.csr_matrix(profiles.T), "var"),
    "lazy": lambda profiles: (da.from_array(profiles.T, chunks=50), "var"),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.fixture(autouse=True)
def _streamed_in_several_blocks(monkeypatch):
    monkeypatch.setattr(routes, "STREAM_FROM", 100)
    monkeypatch.setattr(blocks, "block_rows", lambda *_, **__: 64)


@functools.cache
def _profiles(layout):
    """Whole numbers, which stay exact when they are shifted or scaled by a power of two."""
    rng = np.random.default_rng(0)
    values = rng.integers(1, 1000, (6, 200)).astype(np.float64)
    return values * (rng.random(values.shape) < 0.15) if layout == "sparse" else values


@functools.cache
def _expected(metric, layout):
    return oracles.matrix(metric, _profiles(layout))


def square(profiles, layout, metric, **options):
    data, axis = LAYOUTS[layout](profiles)
    return dc.distances(data, axis=axis, metric=metric, **options).to_numpy()


@every_layout
@pytest.mark.parametrize("metric", SCALE_FREE)
def test_metrics_without_units_ignore_the_size_of_each_profile(metric, layout):
    mixed = 2.0 ** np.array([900, -900, 530, -530, 0, 260])[:, None]
    for size in (2.0**900, 2.0**260, 2.0**-140, 2.0**-535, 2.0**-900, mixed):
        found = square(_profiles(layout) * size, layout, metric)
        oracles.assert_precise(found, _expected(metric, layout), metric)


@pytest.mark.parametrize("metric", [*CORRELATIONS, "signed_kendall"])
def test_so_do_correlations_with_missing_values(metric, rng):
    values = np.where(rng.random((6, 200)) < 0.1, np.nan, _profiles("obs"))
    expected = oracles.matrix(metric, values)
    changed = [values * 2.0**power for power in (900, 510, 260, -280, -545, -900)]
    for profiles in changed + [1 + values * 2.0**-52] * ("cosine" not in metric):
        oracles.assert_precise(square(profiles, "obs", metric), expected, metric)


@every_layout
@pytest.mark.parametrize("metric", WITH_UNITS)
def test_metrics_with_units_are_right_where_the_dtype_holds_them(metric, layout):
    cases = ("float32", 100), ("float32", -110), ("float64", 400), ("float64", -400)
    for dtype, power in cases:
        found = square(_profiles(layout) * 2.0**power, layout, metric, dtype=dtype)
        oracles.assert_precise(found / 2.0**power, _expected(metric, layout), metric)


@every_layout
@pytest.mark.parametrize("metric", WITH_UNITS)
def test_and_are_refused_where_it_does_not(metric, layout):
    for size, fault in ((1e40, "large"), (1e200, "large"), (1e-48, "small"), (1e-200, "small")):
        with pytest.raises(InputError, match=f"too {fault} for float32; scale"):
            square(_profiles(layout) * size, layout, metric)


@every_layout
@pytest.mark.parametrize("metric", ["euclidean", "wasserstein_gaussian"])
def test_squares_past_float64_are_refused(metric, layout):
    for size, fault in ((1e200, "large"), (1e-200, "small")):
        with pytest.raises(InputError, match=f"too {fault} for float64; scale"):
            square(_profiles(layout) * size, layout, metric, dtype="float64")


@every_layout
@pytest.mark.parametrize("metric", ["euclidean", "sqrt_abs_pearson", "jensenshannon"])
def test_the_very_ends_of_float64_are_refused(metric, layout):
    for size, fault in ((1e305, "large"), (5e-324, "small")):
        with pytest.raises(InputError, match=f"too {fault} to compute with"):
            square(_profiles(layout) * size, layout, metric)


@every_layout
@pytest.mark.parametrize("metric", WITH_UNITS[:-1])
def test_faint_profiles_beside_ordinary_ones(metric, layout):
    sizes = 2.0 ** np.array([0, 0, 0, -100, -100, -100])[:, None]
    profiles = (_profiles(layout) * sizes).astype(np.float32)
    expected = oracles.matrix(metric, profiles)
    oracles.assert_precise(square(profiles, layout, metric), expected, metric)
    with pytest.raises(InputError, match="too small"):
        square(_profiles(layout) * sizes**2, layout, metric)


@every_layout
@pytest.mark.parametrize("metric", ["sqrt_abs_pearson", "sqrt_sq_bicor", *WITH_UNITS])
def test_profiles_that_differ_in_their_last_bits(metric, layout):
    for level, step in ((1, 2.0**-52), (-(2.0**50), 1)):
        found = square(level + _profiles(layout) * step, layout, metric)
        found = found / step if metric in WITH_UNITS else found
        oracles.assert_precise(found, _expected(metric, layout), metric)


def test_a_nearly_constant_gene_among_sparse_ones():
    plain = np.vstack([np.tile(_profiles("sparse"), (4, 1)), _profiles("obs")[:1]])
    profiles = np.vstack([plain[:-1], 1 + plain[-1] * 2.0**-52])
    found = square(profiles, "sparse", "sqrt_abs_pearson")
    expected = oracles.matrix("sqrt_abs_pearson", plain)
    oracles.assert_precise(found, expected, "sqrt_abs_pearson")


@every_layout
def test_differences_too_small_for_float32_are_refused(layout):
    with pytest.raises(InputError, match="too small"):
        square(1e-33 * (1 + _profiles(layout) * 1e-15), layout, "manhattan")


def test_a_path_can_overflow_where_no_edge_does():
    line = np.linspace(-3e38, 3e38, 40)[:, None]
    with pytest.raises(InputError, match="too large"):
        dc.distances(line, metric="geodesic", n_neighbors=2).to_numpy()


@pytest.mark.parametrize("size", [1e40, 1e-50])
def test_a_precomputed_matrix_is_not_squeezed_into_float32(size):
    matrix = (1 - np.eye(3)) * size
    assert (dc.distances(matrix, metric="precomputed").to_numpy() == matrix).all()
    with pytest.raises(InputError, match="cannot hold"):
        dc.distances(matrix, metric="precomputed", dtype="float32")
