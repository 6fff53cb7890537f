"""The torch cores and reducers: always on torch's CPU device, and on a GPU where there is one."""

import dask
import numpy as np
import pytest
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import daskcorr as dc
from daskcorr.metrics import get_metric
from daskcorr.pairwise import matrix_caching
from daskcorr.pairwise.sources import on_device
from tests import oracles

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
pytestmark = pytest.mark.parametrize("device", ["torch-cpu", GPU])


@pytest.fixture(autouse=True)
def _always_on_the_device(monkeypatch):
    monkeypatch.setattr(matrix_caching, "_SMALL", 0)
    monkeypatch.setattr(on_device, "_WORTH_A_GPU", 0)


def awkward(rng, length):
    """With twins, near twins, an opposite, a scaled copy, ties, and profiles far from zero."""
    values = rng.gamma(2, 1, (24, length)) * (rng.random((24, length)) < 0.8)
    values[1], values[2], values[3] = (
        values[0],
        values[0] * (1 + 1e-5 * rng.random(length)),
        3 * values[0],
    )
    values[4], values[5:8] = values[0].max() - values[0], values[5:8].round()
    values[8], values[9] = 1e3 + values[8], 1e3 + values[8] + (np.arange(length) == 0) / 64
    return values.astype(np.float32)


@pytest.mark.parametrize("metric", [x for x in dc.metric_names() if get_metric(x).on_device])
def test_every_metric_keeps_its_precision(metric, device, rng):
    for length, dtype in ((9, "float32"), (300, "float32"), (2_100, "float32"), (40, "float64")):
        if length > 300 and "kendall" in metric:
            continue
        values = awkward(rng, length)
        found = dc.distances(values, metric=metric, device=device, dtype=dtype).to_numpy()
        assert found.dtype == dtype
        oracles.assert_precise(found, oracles.matrix(metric, values), metric)


@pytest.mark.parametrize("options", [{"alpha": 0.5}, {"metric": "wasserstein", "p": 2}])
def test_options_and_genes(options, device, rng):
    values, options = awkward(rng, 4_200).T, {"axis": "var", **options}
    found = dc.distances(values, device=device, **options).to_numpy()
    np.testing.assert_allclose(found, dc.distances(values, **options).to_numpy(), 1e-4, 2e-5)


def test_reduced_precision_set_elsewhere_is_not_used(device, rng):
    values, kind = awkward(rng, 300), "cuda" if device == "cuda" else "cpu"
    matrix = dc.distances(values, device=device)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(kind, torch.bfloat16):
            found = matrix.to_torch()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert found.device.type == kind
    oracles.assert_precise(found.cpu().numpy(), oracles.matrix(matrix.metric, values), "")


def test_a_matrix_left_on_the_device(device, rng):
    values = rng.normal(size=(1_100, 5))
    found = dc.distances(values, device=device).to_torch().cpu().numpy()
    assert np.array_equal(found, found.T)
    np.testing.assert_allclose(found, dc.distances(values).to_numpy(), atol=2e-5)


def test_whole_numbers_that_tie_stay_tied(device, rng):
    values = rng.integers(0, 9, (300, 7))
    ours, plain = (dc.distances(values, metric="euclidean", device=d) for d in (device, None))
    assert len(np.unique(ours.to_numpy())) == len(np.unique(plain.to_numpy()))


def test_neighbours_with_ties(device, scheduler, rng):
    values, queries = rng.integers(0, 5, (2_300, 3)), rng.integers(0, 5, (70, 3))
    for options in ({"data": values}, {"data": queries, "reference": values}):
        ours, plain = (
            dc.distances(metric="manhattan", device=d, **options) for d in (device, None)
        )
        assert dc.neighbors(ours, 25).equals(dc.neighbors(plain, 25))


@pytest.mark.parametrize("method", ["fast", "sampled"])
def test_pam_and_its_scores(method, device, monkeypatch):
    monkeypatch.setattr("daskcorr.cluster.pam.sampled.SOLVED", 500)
    cells = dc.datasets.cells(1_500, n_types=6)
    ours, plain = (dc.distances(cells, device=one) for one in (device, None))
    found, expected = (dc.choose_k(one, [3, 6, 20], method=method) for one in (ours, plain))
    assert np.array_equal(found.all_labels, expected.all_labels)
    for curve in ("calinski_harabasz", "silhouette"):
        np.testing.assert_allclose(found[curve], expected[curve], rtol=1e-5)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward"])
def test_trees_by_sweeps(method, device):
    cells = dc.datasets.cells(1_100, n_dims=5)
    expected = hierarchy.linkage(squareform(oracles.matrix("euclidean", cells.X)), method)
    with dask.config.set({"daskcorr.memory": "3.5MB"}):
        found = dc.linkage(dc.distances(cells, metric="euclidean", device=device), method=method)
    np.testing.assert_allclose(found.linkage[:, 2], expected[:, 2], rtol=1e-4)


def test_mistakes_are_named(device, scheduler, rng, command):
    values = rng.random((5, 4))
    with pytest.raises(ValueError, match="cuda:99 is not available"):
        dc.distances(values, device="cuda:99")
    with pytest.raises(ValueError, match="device must be"):
        dc.distances(values, device="gpu")
    np.savetxt("t.txt", values)
    command("cluster t.txt --rows obs -k 2 --device cuda:99 -o out", fails="not available")
    command(f"cluster t.txt --rows obs -k 2 --device {device} -o out")
    values[0, 0] = np.nan
    with pytest.raises(ValueError, match="with missing values runs only on the processor"):
        dc.distances(values, device=device)
