from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph

import daskcorr as dc
from daskcorr.cli.matrices import MODELS
from daskcorr.datasets import simulations


def signals(model, n=4_000, **options):
    data = dc.datasets.simulate(model, n, n_noise=0, **options)
    return data.X.astype(float), data.obs["y"].to_numpy()


@pytest.mark.parametrize("model", simulations.MODELS)
def test_shape_noise_and_seed(model):
    data, again, other = (dc.datasets.simulate(model, random_state=seed) for seed in (0, 0, 1))
    noise = data.X[:, ~data.var["signal"]]
    assert model in MODELS
    assert (data.shape, noise.shape) == ((200, 2_500), (200, 2_400))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.01)
    assert 0.35 < data.obs["y"].mean() < 0.65
    assert np.array_equal(data.X, again.X)
    assert not np.array_equal(data.X, other.X)


def test_euclidean_and_correlation():
    x, y = signals("euclidean", n_signal=20)
    np.testing.assert_allclose(np.cov(x.T), np.eye(20), atol=0.08)
    assert LogisticRegression().fit(x, y).score(x, y) > 0.8
    x, y = signals("correlation", n_signal=20, rho=0.7)
    np.testing.assert_allclose(
        np.cov(x.T), 0.7 ** np.abs(np.subtract.outer(*[range(20)] * 2)), atol=0.08
    )
    predictor = x @ np.linspace(0.1, 1, 20)
    slope = LogisticRegression().fit(predictor[:, None] / predictor.std(), y).coef_.item()
    assert slope == pytest.approx(3, abs=0.3)


def test_geodesic_labels_follow_the_roll():
    x, y = signals("geodesic", 1_500)
    assert np.linalg.matrix_rank(x, tol=1e-2) == 3
    graph = kneighbors_graph(x, 8, mode="distance")
    paths = shortest_path(graph, directed=False, indices=np.linalg.norm(x, axis=1).argmin())
    assert np.mean((paths > np.median(paths)) == y) > 0.95


def test_jensenshannon_and_wasserstein():
    x, y = signals("jensenshannon")
    np.testing.assert_allclose(x.sum(axis=1), 1, 1e-5)
    expected = [0.01 * 0.99 / (100 * alpha + 1) for alpha in (1, 5)]
    assert [x[y == c].var() for c in (0, 1)] == pytest.approx(expected, rel=0.03)
    x, y = signals("wasserstein")
    assert (np.diff(x) >= 0).all()
    assert [x[y == c].mean() for c in (0, 1)] == pytest.approx([0, 0.5], abs=0.02)


def test_tropical():
    x, y = signals("tropical", delta=2)
    assert ((np.corrcoef(x.T) > 0.9).sum(axis=0) == 20).all()
    gaps = np.sort(x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0))
    np.testing.assert_allclose(gaps, np.repeat([-2, 0, 2], [20, 60, 20]), atol=0.12)
    np.testing.assert_allclose(signals("tropical", centre=True)[0].mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr", "x.csv"])
def test_the_command(name, command):
    job = f"simulate correlation -n 30 --n-noise 5 -o {name} --set"
    command(job, "rho=0.5")
    command(job, "rho=0.5")
    found, expected = (
        dc.read(name, rows="obs"),
        dc.datasets.simulate("correlation", 30, n_noise=5, rho=0.5),
    )
    np.testing.assert_allclose(found.X, expected.X, 1e-6)
    assert found.obs["label"].tolist() == expected.obs["label"].tolist()
    command(job, "rho=0.1", fails="choose another path" if name == "x.csv" else "--overwrite")
    command(job, "rho=2", fails="from -1 to 1")
    command(job, "colour=2", fails="it takes rho")


def test_only_an_untouched_simulation_is_overwritten(command):
    job = "simulate tropical -n 9 --n-noise 0 -o x.h5ad --overwrite --seed"
    command(job, 1)
    command(job, 2)
    data = ad.read_h5ad("x.h5ad")
    assert data.uns["simulation"]["random_state"] == 2
    data.obs["notes"] = 1
    data.write_h5ad("x.h5ad")
    before = Path("x.h5ad").read_bytes()
    command(job, 3, fails="holds other data")
    assert Path("x.h5ad").read_bytes() == before
