import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import daskcorr as dc
from tests.containers import CONTAINERS, frame


@parametrize_with_checks([dc.KMedoids(), dc.Agglomerative()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["sqrt_abs_spearman", "tropical", "jensenshannon", "geodesic"])
def test_predict_on_the_training_data_gives_its_labels(metric, tmp_path, rng):
    values = rng.poisson(3, (200, 8)) + 0.0
    values[0, 0] = -1
    fitted = dc.KMedoids(5, metric=metric).fit(CONTAINERS["zarr"](values, tmp_path))
    dc.save(fitted, tmp_path / "fitted.zarr")
    for model in (fitted, dc.load(tmp_path / "fitted.zarr")):
        assert np.array_equal(model.predict(frame(values).iloc[1:, ::-1]), fitted.labels_[1:])
    with pytest.raises(ValueError, match=r"lacks genes.*'g3'"):
        fitted.predict(frame(values).drop(columns="g3"))


def test_precomputed(rng):
    points = rng.normal(size=(50, 3))
    fitted, direct = (
        dc.KMedoids(4, metric="precomputed").fit(cdist(points, points)),
        dc.KMedoids(4).fit(points),
    )
    assert np.array_equal(
        fitted.predict(cdist(points[:9] + 0.3, points)), direct.predict(points[:9] + 0.3)
    )


@pytest.mark.parametrize(
    "last", [dc.KMedoids(4), dc.Agglomerative(4, method="ward"), dc.Agglomerative(min_size=30)]
)
def test_in_a_pipeline(last):
    counts = dc.datasets.counts(300, 1_000, n_types=4)
    steps = dc.Preprocessor(target_sum=1e4, log1p=True, n_top_genes=200, scale=True, n_pcs=5)
    labels = make_pipeline(steps, last).fit_predict(counts)
    assert adjusted_rand_score(counts.obs["label"], labels) > 0.95
    scaled = make_pipeline(StandardScaler(), last).fit_predict(steps.transform(counts).X[:, :3])
    assert adjusted_rand_score(labels, scaled) > 0.95


def test_one_cell_type_alone_keeps_its_label():
    counts = dc.datasets.counts(300, 1_000, n_types=4)
    pipeline = make_pipeline(
        dc.Preprocessor(log1p=True, scale=True, n_pcs=5), dc.KMedoids(4, metric="cosine")
    )
    labels = pipeline.fit_predict(counts)
    assert (pipeline.predict(counts[labels == 2].copy()) == 2).all()
