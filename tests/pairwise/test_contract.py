"""Every metric, container and scheduler gives the oracle's matrix."""

import functools

import numpy as np
import pytest

import daskcorr as dc
from tests import oracles
from tests.containers import CONTAINERS

METRICS = dc.metric_names()


def _data():
    """Sparse, tied, with a repeated sample and a repeated gene."""
    rng = np.random.default_rng(1)
    values = (rng.gamma(2, 2, (23, 19)).round(1) * (rng.random((23, 19)) < 0.7)).astype(np.float32)
    values[7], values[:, 5] = values[2], values[:, 11]
    values[7] = values[2]
    return values


@functools.cache
def _expected(metric, axis):
    return oracles.matrix(metric, _data() if axis == "obs" else _data().T)


def _grid():
    """Each container meets a fifth of the metrics in every run, and all under `make test-all`."""
    for i, container in enumerate(CONTAINERS):
        for part in range(5):
            quick = part == i % 5 or container == "numpy"
            marks = () if quick else pytest.mark.exhaustive
            yield pytest.param(container, METRICS[part::5], id=f"{container}-{part}", marks=marks)


@pytest.mark.parametrize(("container", "metrics"), list(_grid()))
@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.diagonal
def test_matrix(container, metrics, axis, scheduler, tmp_path):
    data = CONTAINERS[container](_data(), tmp_path)
    for metric in metrics:
        found = dc.distances(data, axis=axis, metric=metric).to_numpy()
        assert found.dtype == np.float32
        oracles.assert_precise(found, _expected(metric, axis), metric)
        assert (found == found.T).all()
        assert not found.diagonal().any()
        assert found.min() >= 0


@pytest.mark.parametrize("metric", METRICS)
def test_float64(metric):
    found = dc.distances(_data(), metric=metric, dtype="float64").to_numpy()
    expected = _expected(metric, "obs")
    assert found.dtype == np.float64
    # The oracle's own square root of a rounding error is 1e-8, between the repeated samples.
    np.testing.assert_allclose(found[expected > 1e-6], expected[expected > 1e-6], rtol=1e-10)
    assert found[2, 7] < 1e-12


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("length", [3, 17, 130, 1100])
@pytest.mark.diagonal
def test_profiles_of_every_closeness(metric, length, rng):
    base = rng.gamma(2, 2, length)
    noise = np.geomspace(1e-7, 1, 20)[:, None] * rng.random((20, length))
    profiles = (base + noise).astype(np.float32)
    found = dc.distances(profiles, metric=metric).to_numpy()
    oracles.assert_precise(found, oracles.matrix(metric, profiles), metric)


@pytest.mark.parametrize("container", ["numpy", "frame", "dask", "h5ad", "zarr_array", "csv"])
def test_precomputed(container, scheduler, tmp_path):
    square = _expected("euclidean", "obs")
    found = dc.distances(CONTAINERS[container](square, tmp_path), metric="precomputed")
    assert (found.to_numpy() == square).all()
