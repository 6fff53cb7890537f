import itertools

import dask
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import median_abs_deviation, rankdata

import daskcorr as dc
from tests.containers import CONTAINERS, frame


def error_of(pixels, values, metric="euclidean", error="abs", pixel_distance="euclidean"):
    scaled = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    apart = pdist(pixels, "sqeuclidean" if pixel_distance == "euclidean" else "cityblock")
    gaps = rankdata(pdist(scaled.T, metric)) - rankdata(apart)
    return np.abs(gaps).sum() if error == "abs" else (gaps**2).sum()


@pytest.mark.parametrize("error", ["abs", "squared"])
@pytest.mark.parametrize("pixel_distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize(
    ("p", "shape"), [(7, "auto"), (23, (4, 7)), (18, (9, 2)), (5, (1, 9)), (17, (17, 1))]
)
@pytest.mark.parametrize("method", ["fast", "published"])
@pytest.mark.diagonal
def test_the_error_is_the_definitions_and_no_swap_lowers_it(
    method, error, pixel_distance, p, shape, rng
):
    values, options = rng.random((12, p)), {"error": error, "pixel_distance": pixel_distance}
    igtd = dc.IGTD("correlation", shape=shape, method=method, **options).fit(values)
    assert igtd.error_ == error_of(igtd.pixels_, values, "correlation", **options)
    assert sorted(igtd.pixels_ @ [igtd.shape_[1], 1]) == list(range(p))
    for i, j in itertools.combinations(range(p), 2):
        swapped = igtd.pixels_.copy()
        swapped[[i, j]] = swapped[[j, i]]
        assert error_of(swapped, values, "correlation", **options) >= igtd.error_


def test_seven_genes_on_three_by_three(rng):
    values = rng.random((5, 7))
    igtd = dc.IGTD(shape=(3, 3)).fit(values)
    images = igtd.transform(values)
    assert (images.shape, images.dtype) == ((5, 1, 3, 3), np.float32)
    assert images.any(axis=0).sum() == 7
    expected = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    np.testing.assert_allclose(images[:, 0, *igtd.pixels_.T], expected, 1e-6)
    assert np.array_equal(igtd.transform(values[3:4]), images[3:4])
    with pytest.raises(ValueError, match="10 features do not fit on 3 x 3"):
        dc.IGTD(shape=(3, 3)).fit(rng.random((5, 10)))


@pytest.mark.parametrize(("by", "spread"), [("variance", np.var), ("mad", median_abs_deviation)])
@pytest.mark.parametrize("container", ["frame", "zarr_csr"])
def test_feature_selection(container, by, spread, rng, tmp_path):
    data = frame(rng.standard_t(2, (30, 20)) * (rng.random((30, 20)) < 0.8))
    expected = data.columns[np.argsort(-spread(data.to_numpy(), axis=0))[:6]]
    with dask.config.set({"daskcorr.memory": "30kB"}):
        igtd = dc.IGTD(n_features=6, select_by=by).fit(CONTAINERS[container](data.values, tmp_path))
    assert set(igtd.features_) == set(expected)


@pytest.mark.filterwarnings("error")
def test_a_constant_feature_gets_a_blank_pixel(rng):
    values = rng.random((9, 4))
    values[:, 2] = 5
    igtd = dc.IGTD("correlation").fit(values)
    assert not igtd.transform(values + 1)[:, 0, *igtd.pixels_[2]].any()


def test_lazy_data_gives_lazy_images_matched_by_name(scheduler, tmp_path, rng):
    values = rng.poisson(1, (30, 11)).astype(np.float32)
    path = CONTAINERS["zarr_csr"](values, tmp_path)
    igtd = dc.IGTD().fit(path)
    images = igtd.transform(path)
    assert dask.is_dask_collection(images)
    assert np.array_equal(igtd.pixels_, dc.IGTD().fit(values).pixels_)
    assert np.array_equal(images.compute(), igtd.transform(frame(values).iloc[:, ::-1]))
    with pytest.raises(ValueError, match=r"lacks genes.*'g4'"):
        igtd.transform(frame(values).drop(columns="g4"))


@pytest.mark.parametrize(
    ("metric", "start", "end"),
    [
        ("euclidean", 5.461760e11, 2.526e11),
        pytest.param("correlation", 5.416654e11, 2.786e11, marks=pytest.mark.exhaustive),
    ],
)
def test_the_reference_programs_errors(metric, start, end, shared):
    data = dc.read(shared / "data/igtd/Example_Gene_Expression_Tabular_Data.txt", rows="obs")
    published, fast = (dc.IGTD(metric, method=how).fit(data) for how in ("published", "fast"))
    assert published.errors_[0] == fast.errors_[0] == pytest.approx(start, rel=1e-6)
    assert published.error_ == pytest.approx(end, rel=0.02)
    assert fast.error_ < end


@pytest.mark.parametrize("error", ["abs", "squared"])
@pytest.mark.parametrize("shape", ["auto", (10, 40)])
def test_the_fast_search_recovers_a_planted_grid(error, shape, rng):
    height, width = (20, 20) if shape == "auto" else shape
    places = rng.permutation(np.indices((height, width)).reshape(2, -1).T)
    fast, published = (
        dc.IGTD(shape=shape, error=error, scale=False, method=method).fit(places.T)
        for method in ("fast", "published")
    )
    assert fast.error_ <= published.error_
    assert np.corrcoef(pdist(fast.pixels_), pdist(places))[0, 1] > 0.98


def test_the_fast_search_has_an_exact_error_and_one_answer_everywhere(everywhere, rng):
    values = rng.random((40, 3)) @ rng.random((3, 300)) + rng.random((40, 300))
    first, *others = everywhere(lambda: dc.IGTD().fit(values))
    assert all(np.array_equal(other.pixels_, first.pixels_) for other in others)
    assert first.error_ == pytest.approx(error_of(first.pixels_, values), rel=1e-5)
    assert not np.array_equal(dc.IGTD(random_state=1).fit(values).pixels_, first.pixels_)


@pytest.mark.parametrize("error", ["abs", "squared"])
def test_screening_leaves_the_published_searchs_swaps_as_they_are(error, monkeypatch, rng):
    values, igtd = rng.random((20, 333)), dc.IGTD(error=error, method="published", max_steps=700)
    screened = igtd.fit(values).errors_
    monkeypatch.setattr("daskcorr.igtd.search.SCREENED_FROM", np.inf)
    assert np.array_equal(igtd.fit(values).errors_, screened)


@pytest.mark.parametrize("metric", dc.metric_names())
def test_every_metric_ranks_the_features(metric, rng):
    values = rng.gamma(2, 2, (15, 12)) * (rng.random((15, 12)) < 0.8)
    igtd = dc.IGTD(metric).fit(sparse.csr_matrix(values))
    scaled = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    between = dc.distances(scaled, axis="var", metric=metric).to_numpy()[np.triu_indices(12, 1)]
    gaps = rankdata(between) - rankdata(pdist(igtd.pixels_, "sqeuclidean"))
    assert igtd.error_ == pytest.approx(np.abs(gaps).sum(), abs=4)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_very_few_features(p, rng):
    values = rng.random((4, p))
    assert np.count_nonzero(dc.IGTD().fit_transform(values).any(axis=0)) == p


@pytest.mark.parametrize("method", ["fast", "published"])
def test_channels_share_a_layout_from_their_weighted_ranks(method, rng, tmp_path):
    a, b = frame(rng.random((9, 14))), frame(rng.normal(size=(9, 14)))
    igtd = dc.IGTD(channel_weights=[3, 1], method=method).fit([a, b.iloc[::-1, ::-1]])
    scaled = [((x - x.min()) / (x.max() - x.min())).to_numpy() for x in (a, b)]
    mean = np.average([rankdata(pdist(x.T)) for x in scaled], axis=0, weights=[3, 1])
    gaps = mean - rankdata(pdist(igtd.pixels_, "sqeuclidean"))
    assert igtd.error_ == pytest.approx(np.abs(gaps).sum())
    dc.save(igtd, tmp_path / "igtd.zarr")
    lazy = CONTAINERS["zarr_csr"](b.to_numpy(), tmp_path)
    images = np.asarray(dc.load(tmp_path / "igtd.zarr").transform({"a": a, "b": lazy}))
    np.testing.assert_allclose(images[:, :, *igtd.pixels_.T], np.stack(scaled, 1), atol=1e-7)
    with pytest.raises(ValueError, match="fitted on 2 tables"):
        igtd.transform(a)
    with pytest.raises(ValueError, match=r"same samples.*'s0'"):
        igtd.transform([a, b.rename({"s0": "other"})])


def test_an_atlas_is_fitted_out_of_core(scheduler, tmp_path):
    counts = dc.datasets.counts(5_000, 400, depth=60)
    counts.write_zarr(tmp_path / "atlas.zarr")
    with dask.config.set({"daskcorr.memory": "12MB"}):
        igtd = dc.IGTD("correlation", n_features=60).fit(tmp_path / "atlas.zarr")
    kept = counts[:, igtd.features_].X.toarray().astype(float)
    assert igtd.error_ == pytest.approx(error_of(igtd.pixels_, kept, "correlation"), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "fast, published"),
        ({"channel_weights": [1, 2]}, "each of the 1 tables"),
        ({"shape": 5}, "height, width"),
        ({"n_features": 0}, "at least 1"),
    ],
)
def test_bad_options(options, message, rng):
    with pytest.raises(ValueError, match=message):
        dc.IGTD(**options).fit(rng.random((5, 4)))


def test_too_many_features_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 46,000"):
        dc.IGTD().fit(sparse.csr_matrix((3, 50_000)))
    with dask.config.set({"daskcorr.memory": "1GB"}), pytest.raises(ValueError, match=r"2\.8 GB"):
        dc.IGTD().fit(sparse.csr_matrix((3, 20_000)))
