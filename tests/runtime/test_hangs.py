"""Every feature works inside a user's own tasks, with all threads taken, and after a fork."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata as ad
import dask
import dask.array as da
import joblib
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from numba.core.compiler_lock import global_compiler_lock

import daskcorr as dc
from daskcorr.runtime import blas, memory, task_context
from daskcorr.runtime.scratch import Scratch
from tests.containers import CONTAINERS

PATIENCE = 240  # seconds, with room to compile every kernel
VALUES = np.random.default_rng(0).poisson(3, (40, 16)).astype(np.float32)

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def features(folder):
    """Every way in which the package computes something lazy, and what each gave."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    lazy, path = da.from_array(VALUES, chunks=(15, 8)), folder.parent / "x.zarr"
    inputs = [folder.parent / "x.h5ad", path, lazy[lazy[:, 0] > 1], ad.experimental.read_lazy(path)]
    found = [dc.distances(data).to_numpy() for data in inputs]
    found.append(dc.distances(path, mask_var=da.arange(16) > 3).to_numpy())
    found.append(dc.distances(dc.Preprocessor(log1p=True).fit_transform(path)).to_numpy())
    dc.save(dc.distances(path), folder / "d.zarr", chunks=16)
    stored = dc.load(folder / "d.zarr")
    dc.save(stored.to_xarray(chunks=16), folder / "array.zarr")
    found += [
        dc.load(folder / "array.zarr"),
        dc.pam(stored, 3).labels,
        dc.cut(dc.linkage(stored), k=3).labels,
        dc.neighbors(stored, 3).indices,
        dc.silhouette(stored, da.arange(40) % 2),
    ]
    return [np.asarray(values).tolist() for values in found]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder of inputs, and what `features` gives at the top level."""
    folder = tmp_path_factory.mktemp("hangs")
    for container in ("h5ad_csc", "zarr"):
        CONTAINERS[container](VALUES, folder)
    with dask.config.set(scheduler="threads", num_workers=2):
        return folder, features(folder)


def in_a_child(function, *args, start="fork"):
    """The child is ended if it hangs, and takes its stuck threads along."""
    with multiprocessing.get_context(start).Pool(1) as pool:
        return pool.apply_async(function, args).get(PATIENCE)


def on_each_worker(client, function, *args):
    futures = [
        client.submit(function, *args, workers=[address], pure=False)
        for address in client.nthreads()
    ]
    return [future.result(PATIENCE) for future in futures]


def test_in_tasks_on_worker_processes(client, job):
    assert on_each_worker(client, features, job[0]) == [job[1]] * 2


def _on_worker_threads(folder):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    client = Client(n_workers=1, threads_per_worker=2, processes=False, **settings)
    with dask.config.set({"scheduler": client, "daskcorr.memory": "80MB"}):
        busy = client.map(features, [folder] * 2, pure=False)
        meanwhile = dc.distances(folder / "x.zarr").to_numpy().tolist()
        return client.gather(busy), meanwhile, client.submit(memory.budget).result()


def test_in_tasks_on_worker_threads_while_the_client_works_too(job):
    found = in_a_child(_on_worker_threads, job[0], start="spawn")
    assert found == ([job[1]] * 2, job[1][1], 40e6)


def _on_one_pool(folder):
    with ThreadPoolExecutor(2) as pool, dask.config.set(pool=pool):
        return dask.compute(*[dask.delayed(features)(folder) for _ in range(2)])


@forks
def test_in_delayed_tasks_that_share_one_pool(job):
    assert in_a_child(_on_one_pool, job[0]) == (job[1],) * 2


def _square(data):
    return dc.distances(data).to_numpy()


def test_under_joblib_and_map_blocks(client):
    lazy, expected = da.from_array(VALUES, chunks=20), _square(VALUES)
    with dask.config.set(scheduler=client), joblib.parallel_config("dask"):
        jobs = [joblib.delayed(_square)(lazy) for _ in range(4)]
        assert np.array_equal(joblib.Parallel(timeout=PATIENCE)(jobs), [expected] * 4)
    squares = lazy.map_blocks(_square, chunks=(20, 20), meta=expected).compute()
    assert (squares[20:] == expected[20:, 20:]).all()


def test_a_task_reads_what_is_persisted_on_its_cluster(client):
    persisted = client.persist(da.from_array(VALUES, chunks=15) + 0)
    dimmed = xr.DataArray(persisted)

    def work():
        return _square(persisted), _square(dimmed[:, :9])

    for whole, part in on_each_worker(client, work):
        assert (whole == _square(VALUES)).all()
        assert (part == _square(VALUES[:, :9])).all()


def test_while_another_task_is_importing_a_library(monkeypatch):
    expected = _square(VALUES)
    for name in ("anndata", "upath", "zarr"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    assert (_square(VALUES) == expected).all()


def _means():
    return memory.budget(), memory.task_share(), task_context.threads()


def test_a_users_tasks_share_the_budget(client):
    with dask.config.set({"daskcorr.memory": "80MB", "num_workers": 4}):
        assert dask.delayed(_means)().compute() == (20e6, 20e6, 1)
        with ThreadPoolExecutor(1) as plain:
            assert plain.submit(_means).result() == (80e6, 20e6, 4)
    assert dask.delayed(memory.budget)().compute() == memory.budget() // 2
    with dask.config.set(scheduler=client):
        assert on_each_worker(client, memory.budget) == [memory.task_share()] * 2


def _after_a_fork(folder):
    return features(folder), dc.distances(VALUES).to_xarray().to_numpy().tolist()


@forks
@pytest.mark.parametrize("scheduler_name", ["threads", "dask.distributed"])
def test_after_a_fork(scheduler_name, client, job):
    scratch = Scratch(0, "")
    with dask.config.set(num_workers=None):
        da.ones(8, chunks=1).sum().compute()
    with dask.config.set(scheduler=scheduler_name, num_workers=None):
        assert in_a_child(_after_a_fork, job[0]) == (job[1], job[1][1])
    assert (scratch / "").is_dir()
    assert client.submit(int, pure=False).result(PATIENCE) == 0


def _take_the_locks():
    with global_compiler_lock, blas.serial_blas():
        return True


@forks
@pytest.mark.parametrize("lock", [global_compiler_lock, blas._blas_lock], ids=["numba", "blas"])
def test_a_fork_while_another_thread_holds_a_lock(lock):
    is_held = threading.Event()

    def hold():
        with lock:
            is_held.set()
            time.sleep(0.2)

    threading.Thread(target=hold).start()
    is_held.wait()
    assert in_a_child(_take_the_locks)


def _on_torch(values):
    return dc.distances(values, device="torch-cpu").to_numpy()


@forks
def test_torch_after_a_fork(rng):
    pytest.importorskip("torch")
    values = rng.random((400, 100))
    expected = _on_torch(values)
    np.testing.assert_allclose(in_a_child(_on_torch, values), expected, atol=2e-5)


@forks
@pytest.mark.exhaustive
def test_when_only_the_child_imports_the_package(job):
    code = f"""
import multiprocessing, dask.array as da, distributed
def work():
    import daskcorr as dc
    return dc.distances({str(job[0] / "x.h5ad")!r}).to_numpy().tolist()
da.ones(8, chunks=1).sum().compute(num_workers=2), da.ones(8, chunks=1).sum().compute()
client = distributed.Client(
    processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address=None,
    scheduler_kwargs=dict(dashboard=False, dashboard_address="127.0.0.1:0"),
)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get({PATIENCE}))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == str(job[1][0]), done.stderr
