"""The same jobs on two one-thread Dask workers and on two threads."""

import shutil

import dask
import numpy as np
import zarr

import daskcorr as dc
from benchmarks import memory
from benchmarks.millions import METRIC, cell_store
from benchmarks.timing import Row, race
from daskcorr.runtime.starting import local_workers


def wide_store():
    path = memory.DATA / "wide.zarr"
    if not path.exists():
        values = np.random.default_rng(0).standard_normal((40_000, 1_000), np.float32)
        zarr.create_array(path, data=values, chunks=(1_000, 1_000))
    return path


def stored_matrix(path):
    out = memory.DATA / "matrix.zarr"
    dc.save(dc.distances(path, metric=METRIC), out)
    found = dc.load(out).tile([7, 39_000], slice(None))
    shutil.rmtree(out)
    return found


def against_threads():
    wide, many, few = wide_store(), cell_store(3_000_000), cell_store(5_000)
    jobs = {
        "Matrix of 40,000 × 1,000, zarr to zarr": lambda: stored_matrix(wide),
        "PAM from zarr, 3,000,000 cells, k = 30": lambda: (
            dc.pam(dc.distances(many, metric=METRIC), 30).labels
        ),
        "1,000 PAM replicates, 5,000 cells": lambda: (
            dc.stability(dc.distances(few, metric=METRIC), 10, n_boot=1_000).jaccard
        ),
    }
    with local_workers(2) as client:
        for work, job in jobs.items():
            found = {}

            def on(scheduler, job=job, found=found):
                with dask.config.set(scheduler=scheduler):
                    found[scheduler] = job()

            time, threads = race(lambda: on(client), lambda: on("threads"), repeats=3)
            assert np.array_equal(*found.values())
            yield Row(work, time, "threads", threads, f"{time / threads:.2f} times as long")


BENCHMARKS = {"S17": against_threads}
