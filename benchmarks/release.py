"""The work of S1 to S17, beside the released commit. Each version has a process of its own."""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np

import daskcorr as dc
from benchmarks import atlas, clustering, images, memory, metrics, millions
from benchmarks.timing import Row
from daskcorr.runtime.starting import local_workers

RELEASE = "8b85ee1"
ROOT = Path(__file__).parents[1]
_LEAST_SECONDS, _MOST_TURNS = 3, 15


def _cells(n, **options):
    return dc.datasets.cells(n, **options).X


def _matrix(metric, n, length, missing=0):
    values = metrics.profiles(n, length)
    values = np.abs(values) if metric == "jensenshannon" else values
    values[np.random.default_rng(0).random(values.shape) < missing] = np.nan
    return lambda: dc.distances(values, metric=metric).to_numpy()


def _genes(density):
    path = atlas.sparse_store(200_000, 5_000, density)
    return lambda: dc.distances(path, axis="var").to_numpy()


def _from_data(n, work, budget=None):
    values = _cells(n, random_state=1)

    def job():
        with dask.config.set({"daskcorr.memory": budget}):
            work(dc.distances(values, metric=millions.METRIC))

    return job


def _in_memory(n, work):
    return functools.partial(work, clustering.cells(n).persist())


def _layout():
    data = dc.read(images.real("igtd/Example_Gene_Expression_Tabular_Data.txt"), rows="obs")
    return lambda: dc.IGTD().fit(data)


def _epoch():
    path = images.count_store()
    batches = dc.nn.loader(path, dc.IGTD().fit(path), label="label")
    return lambda: sum(len(labels) for _, labels in batches)


def _on_workers(stack, n, work):
    path = millions.cell_store(n)
    stack.enter_context(local_workers(2))
    return lambda: work(dc.distances(path, metric=millions.METRIC))


def _command(stack):
    dc.datasets.cells(300).write_h5ad(path := memory.DATA / "few.h5ad")
    line = [sys.executable, "-m", "daskcorr", "cluster", path, "-k", "4", "--bootstrap", "10"]
    out = memory.DATA / f"few-{os.getpid()}"
    return lambda: subprocess.run([*line, "-o", out], check=True, capture_output=True)


# Each makes its input, and returns the job. S13 and S17 are smaller than in their own rows.
JOBS = {
    "S1": lambda _: _matrix(millions.METRIC, 10_000, 1_000),
    "S2": lambda _: _matrix(millions.METRIC, 10_000, 50),
    "S3, 2% dense": lambda _: _genes(0.02),
    "S3, 8% dense": lambda _: _genes(0.08),
    "S4": lambda _: _matrix(millions.METRIC, 2_000, 500, missing=0.05),
    "S5": lambda _: _matrix("jensenshannon", 2_000, 1_000),
    "S6, Wasserstein": lambda _: _matrix("wasserstein", 2_000, 1_000),
    "S6, tropical": lambda _: _matrix("tropical", 2_000, 1_000),
    "S7": lambda _: _matrix("signed_kendall", 1_000, 200),
    "S8": lambda _: _matrix("geodesic", 5_000, 100),
    "S9": lambda _: _from_data(100_000, lambda D: dc.neighbors(D, 15)),
    "S10, k = 10": lambda _: _in_memory(20_000, lambda D: dc.pam(D, 10)),
    "S10, k = 100": lambda _: _in_memory(20_000, lambda D: dc.pam(D, 100)),
    "S11": lambda _: _from_data(1_000_000, lambda D: dc.pam(D, 30)),
    "S12": lambda _: _in_memory(20_000, dc.linkage),
    "S13, 50,000 cells in 400 MB": lambda _: _from_data(50_000, dc.linkage, "400MB"),
    "S14": lambda _: _in_memory(5_000, lambda D: dc.stability(D, 10)),
    "S15": lambda _: _layout(),
    "S16": lambda _: _epoch(),
    "S17, PAM of 1,000,000": lambda stack: _on_workers(stack, 1_000_000, lambda D: dc.pam(D, 30)),
    "S17, 200 replicates": lambda stack: _on_workers(
        stack, 5_000, lambda D: dc.stability(D, 10, n_boot=200)
    ),
    "`daskcorr cluster --bootstrap 10`, 300 cells": _command,
}


def serve():
    """Run each job that is named on standard input, and print its seconds."""
    current = None
    with dask.config.set({"daskcorr.progress": False}), contextlib.ExitStack() as stack:
        for name in map(str.strip, sys.stdin):
            if name != current:
                stack.close()
                job = None  # so that its input is freed first
                current, job = name, JOBS[name](stack)
            start = time.perf_counter()
            job()
            print(time.perf_counter() - start, flush=True)


def _started(tree):
    code = "from benchmarks.release import serve; serve()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tree, ROOT]))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], cwd=tree, env=environment, **pipes)


def _timed(process, name):
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def against_the_release():
    """DASKCORR_RELEASE may name the jobs, as in "S1;S16"."""
    if not (tree := memory.DATA / RELEASE).exists():
        packed = subprocess.check_output(["git", "archive", RELEASE, "daskcorr"], cwd=ROOT)
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=packed, check=True)
    chosen = os.environ.get("DASKCORR_RELEASE")
    with _started(ROOT) as ours, _started(tree) as theirs:
        for name in chosen.split(";") if chosen else JOBS:
            turns = [[_timed(process, name) for process in (ours, theirs)]]  # it warms them up
            while len(turns) < 4 or (
                len(turns) <= _MOST_TURNS and np.sum(turns[1:]) < _LEAST_SECONDS
            ):
                turns.append([_timed(process, name) for process in (ours, theirs)])
            now, before = map(statistics.median, zip(*turns[1:], strict=True))
            yield Row(name, now, RELEASE, before, f"{now / before - 1:+.0%}")


BENCHMARKS = {"release": against_the_release}
