"""A copy or a pickle of distances gives the same bits, with the original gone, in any process."""

import copy
import gc
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import dask
import numpy as np
import pytest
import xarray as xr
from scipy import sparse

import daskcorr as dc
from daskcorr.data.scratch_copies import spooled
from daskcorr.formats.inputs import as_table
from tests.containers import CONTAINERS, frame

VALUES = np.random.default_rng(0).poisson(2, (30, 12)).astype(np.float32)
LONG = np.random.default_rng(1).poisson(0.1, (4200, 8)).astype(np.float32)
MANY = np.random.default_rng(2).random((700, 300), np.float32)


def unpickled(thing):
    return pickle.loads(pickle.dumps(thing))


def _stored(folder):
    dc.save(dc.distances(VALUES), folder / "d.zarr")
    return dc.load(folder / "d.zarr")


def _in_scratch(data):
    with dask.config.set({"daskcorr.memory": "1MB"}):
        distances = dc.distances(data)
        assert not distances.source.scatters_well
    return distances


def _own_metric(_, weight=2):
    gap = dc.Metric("gap", core=lambda a, b: weight * np.abs(a[:, None] - b).max(axis=2))
    return dc.distances(VALUES, metric=gap)


def _on_torch(_):
    pytest.importorskip("torch")
    return dc.distances(VALUES, device="torch-cpu")


KINDS = {
    "options": lambda _: dc.distances(frame(VALUES), metric="sqrt_abs_bicor", alpha=2),
    "missing": lambda _: dc.distances(np.where(VALUES == 5, np.nan, VALUES)),
    "h5ad": lambda at: dc.distances(CONTAINERS["h5ad_csc"](VALUES, at), metric="euclidean"),
    "read": lambda at: dc.distances(CONTAINERS["read"](VALUES, at)),
    "dask": lambda at: dc.distances(CONTAINERS["dask"](VALUES, at)),
    "streamed": lambda _: dc.distances(LONG, axis="var", metric="manhattan"),
    "summarised": lambda _: dc.distances(LONG, axis="var", metric="wasserstein_gaussian"),
    "ranked": lambda at: _ranked(CONTAINERS["zarr_csr"](LONG, at)),
    "scratch": lambda _: _in_scratch(MANY),
    "lazy scratch": lambda at: _in_scratch(CONTAINERS["h5ad"](MANY, at)),
    "taken": lambda at: _in_scratch(CONTAINERS["h5ad"](MANY, at)).take([5, 3, 3]),
    "input in scratch": lambda _: dc.distances(spooled(as_table(sparse.csr_matrix(VALUES)), "")),
    "stored": _stored,
    "persisted": lambda _: dc.distances(VALUES, metric="tropical").persist(),
    "reference": lambda _: dc.distances(VALUES[:4], reference=VALUES, metric="jaccard"),
    "precomputed": lambda _: dc.distances(1 - np.eye(4), metric="precomputed"),
    "own metric": _own_metric,
    "torch": _on_torch,
}


def _ranked(path):
    with dask.config.set({"daskcorr.memory": "1MB"}), pytest.MonkeyPatch.context() as patch:
        patch.setattr("daskcorr.pairwise.building.SMALL_BYTES", 0)
        distances = dc.distances(path, axis="var", metric="abs_spearman")
        assert distances.source.by_passes
    return distances


@pytest.fixture(scope="module")
def elsewhere():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(*call).result(240)


def _matrix_of(pickled):
    return pickle.loads(pickled).to_numpy()


@pytest.mark.parametrize("metric", dc.metric_names())
def test_every_metric(metric):
    distances = dc.distances(VALUES, metric=metric)
    assert (unpickled(distances).to_numpy() == distances.to_numpy()).all()
    assert unpickled(dc.metrics.get_metric(metric)).name == metric


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.diagonal
def test_copies_outlive_the_original(kind, elsewhere, tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path / "scratch")}):
        original = KINDS[kind](tmp_path)
        unread = pickle.dumps(original)
        expected, labels, record = original.to_numpy(), original.labels, original.describe()
        pickled, twins = pickle.dumps(original), [copy.copy(original), copy.deepcopy(original)]
        del original
        while twins:
            gc.collect(1)
            assert (twins.pop(0).to_numpy() == expected).all()
        if list(tmp_path.glob("scratch/*")):
            gc.collect()
        assert not list(tmp_path.glob("scratch/*"))
        for twin in map(pickle.loads, (unread, pickled)):
            assert (twin.to_numpy() == expected).all()
            assert twin.describe() == record
            assert all(a.equals(b) for a, b in zip(twin.labels, labels, strict=True))
    assert (elsewhere(_matrix_of, pickled) == expected).all()


@pytest.mark.parametrize("kind", ["lazy scratch", "taken"])
def test_what_can_be_read_again_is_not_carried(kind, tmp_path):
    assert len(pickle.dumps(KINDS[kind](tmp_path))) < MANY.nbytes / 4


def test_a_task_can_return_distances_whose_profiles_were_in_its_scratch_files(client):
    distances = client.submit(_in_scratch, MANY).result(240)
    client.run(gc.collect)
    assert (distances.to_numpy() == dc.distances(MANY).to_numpy()).all()


@pytest.mark.parametrize("twin", [unpickled, copy.deepcopy])
def test_results_and_fitted_estimators(twin):
    distances = dc.distances(VALUES, metric="euclidean")
    for result in (dc.pam(distances, 3), dc.linkage(distances), dc.neighbors(distances, 3)):
        xr.testing.assert_identical(twin(result), result)
    medoids = dc.KMedoids(3, metric="manhattan").fit(VALUES)
    assert (twin(medoids).predict(VALUES) == medoids.labels_).all()
    tree = dc.Agglomerative(3, metric="euclidean").fit(VALUES)
    assert (twin(tree).labels_ == tree.labels_).all()
    steps, layout = dc.Preprocessor(log1p=True).fit(VALUES), dc.IGTD().fit(VALUES)
    assert np.array_equal(twin(steps).transform(VALUES).X, steps.transform(VALUES).X)
    assert np.array_equal(twin(layout).transform(VALUES), layout.transform(VALUES))
