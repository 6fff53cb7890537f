"""Every job under every fault, with real worker processes. CI takes a diagonal of the grid."""

import functools
import gc
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata as ad
import dask
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import LocalCluster
from distributed.security import Security
from scipy import sparse

import daskcorr as dc
from daskcorr.cli import main
from daskcorr.runtime import cluster, scheduling, scratch
from daskcorr.runtime.starting import local_workers
from daskcorr.store.checkpoints import Checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they use signals and /proc")
ROOT = Path(__file__).parents[2]
# Budgets so small that the data stays on disk and the matrix is never held.
JOBS = {
    "distances": "distances {}/cells.zarr --memory 3MB",
    "neighbours": "neighbors {}/cells.zarr -k 5 --memory 2MB",
    "pam": "cluster {}/cells.zarr -k 6 --memory 8MB",
    "linkage": "cluster {}/cells.zarr -k 6 --method average --memory 5MB",
    "stability": "cluster {}/cells.zarr -k 4 --method fast --bootstrap 6 --memory 16MB",
    "preprocessing": "cluster {}/counts.zarr -k 3 --preset single-cell --n-top-genes 50 --n-pcs 4 "
    "--method fast --memory 12MB",
    "cross-validation": "train {}/cells.zarr --label label --n-features 9 --n-splits 2 "
    "--n-repeats 1 --max-epochs 1 --memory 3MB",
}


def grid(**quick):
    """Each of these faults on every job; outside `make test-all`, only on the job given, if any."""
    return pytest.mark.parametrize(
        ("fault", "job"),
        [
            pytest.param(fault, job, marks=() if job == chosen else pytest.mark.exhaustive)
            for fault, chosen in quick.items()
            for job in JOBS
        ],
    )


def sparse_counts(n, genes, each):
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=n)
    columns = (rng.random((n, each)) ** (1 + kinds[:, None]) * genes).astype(np.int32)
    values = sparse.csr_matrix(
        (np.ones(columns.size, np.float32), columns.ravel(), np.arange(n + 1) * each), (n, genes)
    )
    values.sum_duplicates()
    obs = pd.DataFrame({"label": pd.Categorical(kinds)}, index=np.arange(n).astype(str))
    return ad.AnnData(values, obs=obs)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    dc.datasets.cells(2_200, n_types=4).write_zarr(folder / "cells.zarr")
    sparse_counts(2_500, 15_000, 120).write_zarr(folder / "counts.zarr")
    return folder


def words(job, folder):
    return JOBS[job].format(folder).split()


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def answer(out):
    if (out / "scores.csv").exists():
        return [(out / "scores.csv").read_text()]
    if not (out / "result.zarr").exists():
        return [dc.load(out).to_numpy()]
    result = dc.load(out / "result.zarr")
    return [result[name].to_numpy() for name in ("labels", "indices", "jaccard") if name in result]


@pytest.fixture(scope="module")
def check(inputs):
    @functools.cache
    def on_threads(job):
        assert run(*words(job, inputs), "-o", inputs / job).exit_code == 0
        return answer(inputs / job)

    def check(job, out):
        for found, expected in zip(answer(out), on_threads(job), strict=True):
            assert np.array_equal(found, expected)

    return check


def on(client, job, folder, out):
    return run(*words(job, folder), "--scheduler", client.scheduler.address, "-o", out)


@grid(one_killed="pam", all_replaced="neighbours", late="linkage")
def test_workers_come_and_go(fault, job, inputs, check, tmp_path, monkeypatch):
    gather, struck = cluster.gather_in_order, []

    def strike(client):
        if fault == "late":
            return workers.cluster.scale(2)
        # A nanny gives up on a worker that dies before it has reported its start.
        while any(n.process.status.name != "running" for n in workers.cluster.workers.values()):
            time.sleep(0.05)
        pids = client.run(os.getpid)
        holders = {address for address, keys in client.has_what().items() if keys}
        for address in pids if fault == "all_replaced" else sorted(holders or pids)[:1]:
            os.kill(pids[address], signal.SIGKILL)

    def with_a_fault(client, graph, keys, consume):
        """Once the shared data has been sent, and once more when results are coming in."""

        def consume_and_strike(result):
            consume(result)
            if len(struck) == 1 and len(keys) > 2:
                struck.append(strike(client))

        if not struck:
            struck.append(strike(client))
        gather(client, graph, keys, consume_and_strike)

    monkeypatch.setattr(cluster, "gather_in_order", with_a_fault)
    with local_workers(1 if fault == "late" else 2) as workers:
        result = on(workers, job, inputs, tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert struck
    check(job, tmp_path / "out")


def python(*arguments, before=(), **environment):
    environment = os.environ | {"DASK_DASKCORR__CHECKPOINT_SECONDS": "0"} | environment
    line = [*before, sys.executable, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, cwd=ROOT, env=environment)


@grid(SIGKILL="neighbours", SIGINT="preprocessing", SIGTERM="stability")
def test_a_stopped_client_resumes(fault, job, inputs, check, client, tmp_path, monkeypatch):
    out, where = tmp_path / "out", ["--scheduler", client.scheduler.address]
    stopped = python("-m", "tests.runtime.faults", fault, *words(job, inputs), *where, "-o", out)
    assert stopped.returncode == (-signal.SIGKILL if fault == "SIGKILL" else 1), stopped.stderr
    assert "Traceback" not in stopped.stderr
    chunks, read, found = (
        {c: c.stat().st_mtime_ns for c in out.glob("distances/c/*/*")},
        Checkpoint.read,
        [],
    )
    monkeypatch.setattr(Checkpoint, "read", lambda self: found.append(read(self)) or found[-1])
    assert on(client, job, inputs, out).exit_code == 0
    assert chunks or any(saved is not None for saved in found)
    assert all(chunk.stat().st_mtime_ns == written for chunk, written in chunks.items())
    assert not list(out.glob(".*checkpoint*"))
    check(job, out)


@pytest.fixture(scope="module")
def private_mounts():
    line = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run(["env", *line, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    return line


@grid(full="distances")
def test_a_full_disk_is_named_and_the_job_resumes(
    fault, job, inputs, check, private_mounts, tmp_path
):
    (disk := tmp_path / "disk").mkdir()
    done = python(
        "-m", "tests.runtime.faults", fault, disk, *words(job, inputs), before=private_mounts
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Error: the disk is full")
    check(job, tmp_path / "disk-kept")


@grid(no_path="preprocessing", version="neighbours")
def test_workers_that_differ_are_refused(fault, job, inputs, client, tmp_path, monkeypatch):
    monkeypatch.chdir(inputs)
    if fault == "version":
        monkeypatch.setattr(cluster, "__version__", "99")
    folder = "/proc/self/cwd" if fault == "no_path" else inputs  # it differs by process
    result = on(client, job, folder, tmp_path / "out")
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert {"no_path": "cannot see", "version": "install the same"}[fault] in result.stderr


@grid(read_only="distances")
def test_a_read_only_install_and_home(fault, job, inputs, check, private_mounts, tmp_path):
    """For `distances` there is no cache. For the others, all fill a new one at the same moment."""
    (home := tmp_path / "home").mkdir()
    mounts = "; ".join(
        f"mount --bind '{folder}' '{folder}'; mount -o remount,ro,bind '{folder}'"
        for folder in (ROOT / "daskcorr", home)
    )
    before = [*private_mounts, "sh", "-ec", f'{mounts}; exec "$@"', "-"]
    where = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    where |= {} if job == "distances" else {"NUMBA_CACHE_DIR": str(inputs / "cache")}
    arguments = *words(job, inputs), "--workers", 2, "-o", tmp_path / "out"
    done = python("-m", "daskcorr", *arguments, before=before, **where)
    assert done.returncode == 0, done.stderr
    check(job, tmp_path / "out")


ATLASES = {
    "distances": "distances counts.zarr --axis var --log1p --n-top-genes 3000",
    "neighbours": "neighbors 100000.zarr",
    "pam": "cluster 1000000.zarr -k 30",
    "linkage": "cluster 100000.zarr -k 30 --method single",
    "stability": "cluster 100000.zarr -k 10 --bootstrap 4",
    "preprocessing": "cluster counts.zarr --preset single-cell -k 3",
    "cross-validation": "train counts.zarr --label label --n-features 100 --n-splits 2 "
    "--n-repeats 1 --max-epochs 1",
}


@grid(small=None)
def test_workers_of_one_gigabyte_are_never_restarted(fault, job, command):
    name = ATLASES[job].split()[1]
    cells = name.removesuffix(".zarr")
    (
        dc.datasets.cells(int(cells)) if cells.isdigit() else sparse_counts(55_000, 20_000, 500)
    ).write_zarr(name)
    limit = 1_150_000_000 if job == "cross-validation" else 10**9
    with local_workers(2, limit=limit) as client:
        before = client.run(os.getpid)
        command(f"{ATLASES[job]} -o out --scheduler {client.scheduler.address}")
        assert client.run(os.getpid) == before
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_folds_stay_here_if_the_workers_are_too_small_for_torch():
    cells = dc.datasets.cells(60, n_types=2)
    how = {"label": "label", "metrics": ["euclidean"], "n_splits": 2, "n_repeats": 1}
    expected = dc.nn.cross_validate(cells, max_epochs=2, **how)
    with local_workers(1, limit=10**9) as client, dask.config.set(scheduler=client):
        with pytest.warns(UserWarning, match="runs in this process.*one has 1 GB"):
            found = dc.nn.cross_validate(cells, max_epochs=2, **how)
        has_torch = client.run(lambda: "torch" in sys.modules)
    assert not any(has_torch.values())
    assert found["accuracy"].equals(expected["accuracy"])


def test_graphs_hold_no_data(client, tmp_path, monkeypatch):
    gather, sizes = cluster.gather_in_order, []

    def measured(client, graph, keys, consume):
        sizes.append(len(pickle.dumps(graph)))
        gather(client, graph, keys, consume)

    dc.datasets.cells(400_000).write_zarr(tmp_path / "x.zarr")
    monkeypatch.setattr(cluster, "gather_in_order", measured)
    with dask.config.set(scheduler=client):
        dc.pam(dc.distances(tmp_path / "x.zarr"), 5)
    assert 0 < max(sizes) < 50_000


def test_sampled_pam_resumes_to_the_same_medoids(tmp_path, monkeypatch):
    monkeypatch.setattr("daskcorr.cluster.pam.sampled.SOLVED", 500)
    matrix, write = dc.distances(dc.datasets.cells(4_000)), Checkpoint.write
    expected, stops = dc.pam(matrix, 8, method="sampled"), 0

    def write_and_stop(self, variables):
        write(self, variables)
        raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write_and_stop)
    with dask.config.set({"daskcorr.checkpoint-seconds": 0}):
        for stops in range(9):  # noqa: B007
            try:
                found = dc.pam(matrix, 8, method="sampled", checkpoint=tmp_path / "kept")
                break
            except KeyboardInterrupt:
                pass
    assert 3 <= stops <= 6
    assert found.equals(expected)


def test_a_task_that_kills_every_worker_ends_in_a_clear_error(monkeypatch):
    monkeypatch.setattr(scheduling, "_MOST_FAILURES", 0)
    with local_workers(1), pytest.raises(ValueError, match="workers keep dying"):
        scheduling.run(os._exit, [1])


def test_a_worker_that_pauses_for_good_ends_in_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_STALLED_SECONDS", 1.5)
    with local_workers(1, limit=10**9) as client:
        client.run(
            lambda dask_worker: setattr(dask_worker.memory_manager, "memory_pause_fraction", 0.01)
        )
        with pytest.raises(ValueError, match=r"has paused.* give workers more memory"):
            scheduling.run(time.sleep, [0.2] * 20)


def test_a_killed_jobs_scratch_folder_is_cleared_and_a_live_ones_kept(tmp_path):
    code = "from daskcorr.runtime.scratch import *; s = Scratch(0, ''); os.kill(os.getpid(), 9)"
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        live = scratch.Scratch(0, "")
        python("-c", code, DASK_TEMPORARY_DIRECTORY=str(tmp_path))
        assert len(list(tmp_path.iterdir())) == 2
        new = scratch.Scratch(0, "")
    assert set(tmp_path.iterdir()) == {(live / "x").parent, (new / "x").parent}


def test_tls_by_dasks_own_settings(inputs, check, tmp_path):
    keys = Security.temporary()
    for name, text in (("ca", keys.tls_ca_file), ("key", keys.tls_client_key)):
        (tmp_path / name).write_text(text)
    files = {"ca-file": "ca", "client.cert": "ca", "client.key": "key"}
    settings = {f"distributed.comm.tls.{key}": str(tmp_path / name) for key, name in files.items()}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    how = {"host": "127.0.0.1", "security": keys, "protocol": "tls", "silence_logs": 50}
    with LocalCluster(n_workers=1, threads_per_worker=1, **how, **quiet) as workers:
        line = *words("neighbours", inputs), "--scheduler", workers.scheduler_address, "-o"
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            assert "accepts this client" in run(*line, tmp_path / "out").stderr
        gc.collect()  # the refused client, whose end would else stall the next one's thread
        with dask.config.set(settings):
            assert run(*line, tmp_path / "out").exit_code == 0
    assert workers.scheduler_address.startswith("tls://127.0.0.1")
    check("neighbours", tmp_path / "out")
