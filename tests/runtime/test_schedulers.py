"""Work goes where `dask.config` says, and gives the same bits there."""

import multiprocessing
import os
import pickle
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from dask.diagnostics import Profiler

import daskcorr as dc
from daskcorr.runtime.scheduling import run
from tests.containers import CONTAINERS

VALUES = np.random.default_rng(0).poisson(3, (700, 36)).astype(np.float32)
JOBS = {
    "matrix": lambda x: dc.distances(x).to_numpy(),
    "genes": lambda x: dc.distances(x, axis="var").to_numpy(),
    "neighbours": lambda x: dc.neighbors(dc.distances(x), 5).indices,
    "radius": lambda x: dc.neighbors(dc.distances(x), radius=0.6).distances,
    "pam": lambda x: dc.pam(dc.distances(x), 4).labels,
    "tree": lambda x: dc.cut(dc.linkage(dc.distances(x)), k=4).labels,
    "bootstrap": lambda x: dc.stability(dc.distances(x), 3, n_boot=4).jaccard,
    "layout": lambda x: dc.IGTD().fit(x).pixels_,
    "steps": lambda x: dc.Preprocessor(log1p=True, scale=True, n_pcs=3).fit_transform(x).X,
}


def answer(job, data=VALUES, **settings):
    with dask.config.set(settings):
        return np.asarray(JOBS[job](data))


class Counting:
    """A user's own scheduler, which may send tasks and results through pickles."""

    def __init__(self, copies=False):
        self.copy = (lambda x: pickle.loads(cloudpickle.dumps(x))) if copies else lambda x: x
        self.tasks = 0

    def __call__(self, graph, keys, **_):
        graph = graph.__dask_graph__()
        self.tasks += sum("probe" not in str(key) for key in graph)
        return self.copy(dask.get(self.copy(graph), keys))


class CountingPool(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *call):
        self.tasks += 1
        return super().submit(*call)


@pytest.mark.parametrize("job", JOBS)
def test_a_users_scheduler_runs_the_tasks(job):
    expected = answer(job, scheduler=None)
    with CountingPool(3) as executor, CountingPool(1) as pool:
        for key, own in (("scheduler", Counting()), ("scheduler", executor), ("pool", pool)):
            assert np.array_equal(answer(job, **{key: own}), expected)
            assert own.tasks


@pytest.mark.parametrize("name", ["sync", "threads"])
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.diagonal
def test_callbacks_see_the_tasks(job, name):
    with Profiler() as profile:
        found = answer(job, scheduler=name)
    threads = {task.worker_id for task in profile.results}
    assert threads == {None} if name == "sync" else threads - {None}
    assert np.array_equal(found, answer(job))


@pytest.mark.parametrize("budget", [None, "1MB"])
@pytest.mark.parametrize("container", ["numpy", "dask", "zarr_csr"])
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.diagonal
def test_under_a_scheduler_that_copies(job, container, budget, tmp_path, monkeypatch):
    monkeypatch.setattr("daskcorr.data.table_caching.is_worth_loading", lambda _: False)
    data, own = CONTAINERS[container](VALUES, tmp_path), Counting(copies=True)
    if container == "dask":
        data = da.from_array(VALUES, chunks=300)
    settings = {"daskcorr.memory": None if job in ("matrix", "pam", "bootstrap") else budget}
    assert np.array_equal(
        answer(job, data, scheduler=own, **settings), answer(job, data, **settings)
    )
    assert own.tasks or container == "numpy"


def test_processes_take_all_but_what_writes_into_our_arrays():
    spawn, out = multiprocessing.get_context("spawn"), np.zeros(4)
    with ProcessPoolExecutor(1, spawn) as pool:
        for settings in ({"scheduler": "processes"}, {"scheduler": pool}, {"pool": pool}):
            with dask.config.set(settings):
                assert os.getpid() not in run(lambda _: os.getpid(), range(2))
                run(lambda i: np.add.at(out, i, i), range(4), local=True)
        assert np.array_equal(answer("neighbours", scheduler=pool), answer("neighbours"))
    assert out.tolist() == [0, 3, 6, 9]


def test_copied_results_come_in_rounds_that_fit_the_budget():
    sizes, found = [], []

    def get(graph, keys):
        sizes.append(len(keys))
        return dask.get(pickle.loads(cloudpickle.dumps(graph)), keys)

    with dask.config.set({"scheduler": get, "daskcorr.memory": "4MB"}):
        run(lambda i: np.full(10**5, i, np.uint8), range(50), consume=lambda x: found.append(x[0]))
    assert found == list(range(50))
    assert 2 < max(sizes) <= 10


@pytest.mark.parametrize(("workers", "expected"), [(None, 3), (2, 2), (8, 3)])
@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ThreadPool])
def test_a_pool_is_filled_as_far_as_num_workers_allows(kind, workers, expected):
    meeting, running = threading.Barrier(expected, timeout=10), []

    def task(i):
        running.append(i)
        meeting.wait()
        count = len(running)
        meeting.wait()
        running.remove(i)
        return count

    with kind(3) as pool, dask.config.set(pool=pool, num_workers=workers):
        assert max(run(task, range(6))) == expected


def test_a_job_given_to_the_schedulers_only_thread():
    with ThreadPoolExecutor(1) as pool, dask.config.set(scheduler=pool):
        found = pool.submit(JOBS["matrix"], VALUES).result(60)
    assert np.array_equal(found, answer("matrix"))


def test_an_unknown_scheduler_is_refused():
    with pytest.raises(ValueError, match="Expected one of"):
        answer("matrix", scheduler="thread")


def test_tasks_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=10)
    with dask.config.set(num_workers=3):
        assert run(lambda i: (meeting.wait(), i)[1], range(9)) == list(range(9))


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failure_on_any_thread_is_raised_and_stops_the_rest(failing):
    started = []

    def task(i):
        started.append(i)
        time.sleep(0.01)
        return 1 / (i - failing)

    with dask.config.set(num_workers=2), pytest.raises(ZeroDivisionError):
        run(task, range(500))
    assert len(started) < 100


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_threads_of_its_own():
    meeting = threading.Barrier(2, timeout=10)
    with dask.config.set(num_workers=2):
        run(lambda _: meeting.wait(), range(2))
        if not (child := os.fork()):
            try:
                os._exit(sum(run(lambda _: meeting.wait(), range(2))))
            finally:
                os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
