"""Data larger than the budget: genes streamed over cells, and profiles in scratch files."""

import functools
import gc
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import daskcorr as dc
from daskcorr.data import anndata_groups, blocks
from tests import oracles
from tests.containers import CONTAINERS

STREAMED = [
    "sqrt_abs_pearson",
    "signed_cosine",
    "euclidean",
    "manhattan",
    "tropical",
    "jaccard",
    "jensenshannon",
]
pytestmark = pytest.mark.filterwarnings("ignore:.*undefined", "ignore:Sending large graph")


def budget(size):
    return dask.config.set({"daskcorr.memory": size})


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "_DENSE_BLOCK", 2**15)
    monkeypatch.setattr(blocks, "_SPARSE_BLOCK", 2**15)
    with dask.config.set({"temporary-directory": str(tmp_path / "scratch")}):
        yield


@functools.cache
def atlas():
    """With an empty gene, twins, near twins, a constant gene, and two far from zero."""
    rng = np.random.default_rng(2)
    values = rng.gamma(2, 1, (4_300, 45)) * (rng.random((4_300, 45)) < 0.06)
    values[:, 0], values[:, 1], values[:, 3], values[:, 5] = 0, values[:, 2], values[:, 4], 2
    values[np.argmax(values[:, 3]), 3] *= 1 + 1e-6
    values[:, 6] = 1e4 + rng.random(4_300)
    values[:, 7] = values[:, 6] + (rng.random(4_300) < 0.01) / 500
    return values.astype(np.float32)


@functools.cache
def expected(metric):
    return oracles.matrix(metric, atlas().T)


def _cases():
    others = [
        "sqrt_sq_spearman",
        "abs_bicor",
        "sqrt_signed_kendall",
        "wasserstein",
        "wasserstein_gaussian",
        "geodesic",
    ]
    for i, metric in enumerate([*STREAMED, *others]):
        for j, container in enumerate(["zarr_csr", "h5ad", "h5ad_csc", "csr"]):
            quick = j == 0 or j == 1 + i % 3
            yield pytest.param(metric, container, marks=() if quick else pytest.mark.exhaustive)


@pytest.mark.parametrize(("metric", "container"), list(_cases()))
def test_genes_over_many_cells(metric, container, everywhere, tmp_path):
    data = CONTAINERS[container](atlas(), tmp_path)
    roomy = dc.distances(data, axis="var", metric=metric)
    whole = roomy.to_numpy()
    oracles.assert_precise(whole, expected(metric), metric)
    assert np.array_equal(roomy.tile([7, 3, 7], slice(2, 9)), whole[[7, 3, 7], 2:9])
    assert metric not in STREAMED or type(roomy.source).__name__ == "Streamed"
    with budget("900kB"):
        for found in everywhere(lambda: dc.distances(data, axis="var", metric=metric).to_numpy()):
            assert np.array_equal(found, whole)


def test_spearman_of_sparse_values_of_both_signs(rng):
    values = sparse.csr_matrix(rng.integers(-3, 4, (4_200, 9)) * (rng.random((4_200, 9)) < 0.1))
    values.data[::9] = 0
    found = dc.distances(values, axis="var", metric="signed_spearman").to_numpy()
    oracles.assert_precise(found, oracles.matrix("signed_spearman", values.toarray().T), "")


def test_genes_never_need_obs(tmp_path, monkeypatch):
    path, read, keys = CONTAINERS["zarr_csr"](atlas(), tmp_path), anndata_groups.read_part, []
    monkeypatch.setattr(
        anndata_groups, "read_part", lambda path, key: keys.append(key) or read(path, key)
    )
    dc.save(dc.distances(path, axis="var", metric="sqrt_abs_spearman"), tmp_path / "d.zarr")
    assert "var" in keys
    assert "obs" not in keys


def test_dask_arrays_with_shared_work_or_on_workers(client):
    lazy = da.from_array(atlas()[:, 8:].astype(np.float64), (100, -1))
    wanted = expected("euclidean")[8:, 8:]
    with budget("3MB"):
        centred = lazy - lazy.mean()
        oracles.assert_precise(
            dc.distances(centred, axis="var", metric="euclidean").to_numpy(), wanted, "euclidean"
        )
        with dask.config.set(scheduler=client):
            found = dc.distances((lazy + 0).persist(), axis="var", metric="euclidean").to_numpy()
    oracles.assert_precise(found, wanted, "euclidean")


@pytest.mark.parametrize("metric", ["sqrt_abs_pearson", "sqrt_abs_spearman"])
def test_the_data_is_never_held(metric, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_SPARSE_BLOCK", 2**19)
    values = sparse.random(150_000, 120, 0.15, "csr", np.float32, np.random.default_rng(0))
    path = CONTAINERS["h5ad_csr"](values, tmp_path)
    with budget("10MB"):
        dc.distances(values[:5_000], axis="var", metric=metric).to_numpy()  # loads the kernels
        tracemalloc.start()
        dc.distances(path, axis="var", metric=metric).to_numpy()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 10e6 < values.data.nbytes


@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.parametrize("container", ["numpy", "zarr_csr", "h5ad_csc"])
@pytest.mark.diagonal
def test_profiles_past_the_budget_go_to_scratch_files(axis, container, scheduler, tmp_path, rng):
    values = rng.poisson(0.3, (330, 2_900)).astype(np.float32)
    data = CONTAINERS[container](values if axis == "obs" else values.T, tmp_path)
    roomy, some = dc.distances(data, axis=axis).persist(), rng.integers(0, 330, 50)
    with budget("3MB"):
        tight = dc.distances(data, axis=axis)
        assert np.array_equal(tight.to_numpy(), roomy.to_numpy())
        assert np.array_equal(tight.tile(some, some[::-1]), roomy.tile(some, some[::-1]))
    assert type(tight.source.profiles).__name__ == "DiskRows"
    del tight
    gc.collect()
    assert not any((tmp_path / "scratch").glob("daskcorr-*"))


@pytest.mark.parametrize("metric", ["sqrt_abs_pearson", "geodesic"])
def test_slow_sources_feed_every_algorithm_within_a_budget(metric, scheduler, tmp_path):
    values = sparse.random(4_200, 1_100, 0.01, "csr", np.float32, np.random.default_rng(0))
    matrix = dc.distances(values, axis="var", metric=metric)
    held = matrix.persist()
    dc.save(matrix, tmp_path / "d.zarr", chunks=300)
    assert np.array_equal(dc.load(tmp_path / "d.zarr").to_numpy(), held.to_numpy())
    labels = dc.pam(held, 4, method="fast").labels
    with budget("4MB"):
        assert np.array_equal(dc.pam(matrix, 4, method="fast").labels, labels)
        assert dc.silhouette(matrix, labels).equals(dc.silhouette(held, labels))
        assert dc.neighbors(matrix, 5).equals(dc.neighbors(held, 5))
