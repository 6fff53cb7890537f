import itertools

import dask
import numpy as np
import pytest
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
def test_the_error_is_the_definitions_and_no_swap_lowers_it(error, pixel_distance, p, shape, rng):
    values, options = rng.random((12, p)), {"error": error, "pixel_distance": pixel_distance}
    igtd = dc.IGTD("correlation", shape=shape, **options).fit(values)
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
def test_feature_selection(by, spread, rng):
    data = frame(rng.standard_t(2, (30, 20)))
    expected = data.columns[np.argsort(-spread(data.to_numpy(), axis=0))[:6]]
    assert set(dc.IGTD(n_features=6, select_by=by).fit(data).features_) == set(expected)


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
    [("euclidean", 5.461760e11, 2.526e11), ("correlation", 5.416654e11, 2.786e11)],
)
def test_the_reference_programs_errors(metric, start, end, shared):
    data = dc.read(shared / "data/igtd/Example_Gene_Expression_Tabular_Data.txt", rows="obs")
    igtd = dc.IGTD(metric).fit(data)
    assert igtd.errors_[0] == pytest.approx(start, rel=1e-6)
    assert igtd.error_ == pytest.approx(end, rel=0.02)
