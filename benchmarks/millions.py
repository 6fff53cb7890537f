"""PAM and exact trees with no matrix."""

import os
import shutil
from pathlib import Path

import dask
import numpy as np
import zarr
from sklearn.datasets import make_blobs

import daskcorr as dc
from benchmarks import memory
from benchmarks.clustering import seeded
from benchmarks.timing import Row, race

METRIC = "sqrt_abs_pearson"


def trajectories(n, seed):
    """Cells along twelve branches, with heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    ends, branch = 2 * rng.normal(size=(13, 50)), rng.integers(1, 13, n)
    along = rng.random((n, 1))
    return (
        ends[branch // 3] * (1 - along) + ends[branch] * along + 0.6 * rng.standard_t(5, (n, 50))
    ).astype(np.float32)


GENERATORS = {
    "cells": lambda n, seed: dc.datasets.cells(n, random_state=seed).X,
    "trajectories": trajectories,
    "blobs": lambda n, seed: make_blobs(n, 50, centers=45, cluster_std=6, random_state=seed)[
        0
    ].astype(np.float32),
}


def cell_store(n, of=None):
    """The first n of `of` simulated cells, as AnnData zarr."""
    path = memory.DATA / f"cells-{n}-of-{of or n}.zarr"
    if not path.exists():
        cells = dc.datasets.cells(of or n, random_state=3)
        (cells[:n].copy() if of else cells).write_zarr(
            path.with_suffix(".draft"), chunks=(20_000, 50)
        )
        path.with_suffix(".draft").rename(path)
    return path


def loss_of(matrix, medoids):
    return matrix.tile(np.asarray(medoids), slice(None)).min(axis=0).sum(dtype=float)


def abs_pearson(a, b):
    """Rows of unit length to their distances, as fast as NumPy goes."""
    rho = a @ b.T
    np.subtract(1, np.abs(rho, out=rho), out=rho)
    return np.sqrt(np.maximum(rho, 0, out=rho), out=rho)


def one_batch(values, k, seed):
    from unittest import mock

    import onebatch

    unit = values - values.mean(axis=1, keepdims=True)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    # It takes scikit-learn's metrics, where one of our own would be called pair by pair.
    name = f"{onebatch.OneBatchPAM.__module__}.pairwise_distances"
    with mock.patch(name, lambda a, b, **_: abs_pearson(a, b)):
        return onebatch.OneBatchPAM(k, random_state=seed).fit(unit).medoid_indices_


def million_cells():
    for name, generate in GENERATORS.items():
        values = generate(1_000_000, 4)
        ours, fits = seeded(
            lambda seed, x=values: dc.pam(dc.distances(x, metric=METRIC), 30, random_state=seed)
        )
        peer, others = seeded(lambda seed, x=values: one_batch(x, 30, seed))
        dc.pam(dc.distances(values[:13_000]), 2, method="sampled")
        time, theirs = race(ours, peer, repeats=3, warm_up=False)
        matrix = dc.distances(values, metric=METRIC)
        gain = (
            np.mean([fit.loss for fit in fits]) / np.mean([loss_of(matrix, m) for m in others]) - 1
        )
        yield Row(
            f"PAM, 1,000,000 {name}, k = 30", time, "OneBatchPAM", theirs, f"loss {gain:+.2%}"
        )


def real_cells():
    steps = dc.Preprocessor(target_sum=1e4, log1p=True, n_top_genes=2_000, scale=True, n_pcs=50)
    for path in sorted(Path(os.environ["DASKCORR_TEST_DATA"], "data/single_cell").glob("*.h5ad")):
        yield path.stem, dask.compute(steps.fit_transform(path).X)[0]


def against_fasterpam(name, values, k, method, seeds=3):
    import kmedoids

    matrix = dc.distances(values, metric=METRIC)
    square = matrix.to_numpy()
    ours, fits = seeded(lambda seed: dc.pam(matrix, k, method=method, random_state=seed))
    peer, others = seeded(lambda seed: kmedoids.fasterpam(square.T, k, random_state=seed, n_cpu=1))
    time, theirs = race(ours, peer, repeats=seeds, warm_up=False)
    gain = (
        np.mean([fit.loss for fit in fits]) / np.mean([loss_of(matrix, o.medoids) for o in others])
        - 1
    )
    work = f"`{fits[0].method}` PAM from profiles, {len(values):,} {name}, k = {k}"
    return Row(work, time, "FasterPAM, given the matrix", theirs, f"loss {gain:+.3%}"), fits, others


def quality():
    for name, generate in GENERATORS.items():
        yield against_fasterpam(name, generate(40_000, 5), 30, "sampled")[0]
    for name, values in real_cells():
        yield against_fasterpam(f"cells of {name}", values, 10, "auto", seeds=9)[0]


def rare_type():
    """A tight type of 0.5%, with k such that it is about worth a medoid."""
    found = []
    for seed, k in enumerate((14, 18, 22, 26, 30)):
        rng = np.random.default_rng(seed)
        values = dc.datasets.cells(30_000, n_types=12, random_state=seed).X
        values[:150] = 1.5 * rng.normal(size=50) + rng.normal(size=(150, 50))
        _, fits, others = against_fasterpam("cells", values, k, "sampled", seeds=1)
        found.append([min(np.array(fit[0].medoids)) < 150 for fit in (fits, others)])
    ours, theirs = np.array(found).T
    notes = f"found in {ours.sum()} of 5 sets, and by FasterPAM in {theirs.sum()}; "
    notes += f"we missed {(theirs & ~ours).sum()} of those"
    yield f"A type of 0.5% among 30,000 cells, `sampled` | | | | {notes} |"


def from_zarr(path, budget, job):
    """Time, peak memory and last printed line of `job`, which uses the distances `d`."""
    setup = f"import dask, daskcorr as dc; dask.config.set({{'daskcorr.memory': {budget!r}}})"
    code = (
        f"{setup}\nimport time; t = time.time(); d = dc.distances({str(path)!r}, metric={METRIC!r})"
    )
    _, peak, lines = memory.measured(
        f"{code}\nprint({job}); print(time.time() - t, time.process_time())"
    )
    return *map(float, lines[-1].split()), peak, lines[-2]


def ten_million():
    for n in (1_000_000, 10_000_000):
        path = cell_store(n, 10_000_000 if n < 10_000_000 else None)
        time, _, peak, loss = from_zarr(path, "3GB", "float(dc.pam(d, 30).loss) / len(d)")
        yield Row(
            f"PAM from zarr, {n:,} cells, k = 30",
            time,
            notes=f"{memory.peak(peak)}; mean loss {float(loss):.5f}",
        )


def tree(n, budget, path=None):
    path = path or cell_store(n)
    time, processor, peak, _ = from_zarr(path, budget, "dc.linkage(d).linkage[-1, 2].item()")
    notes = f"{memory.peak(peak)} with a budget of {budget}; {processor:,.0f} processor seconds"
    return Row(f"Exact average linkage, {n:,} cells", time, notes=notes)


def large_tree():
    for name in ("cells", "trajectories"):
        values, path = GENERATORS[name](200_000, 6), memory.DATA / "tree.zarr"
        zarr.create_array(path, data=values, overwrite=True)
        dc.neighbors(dc.distances(values[:2_000]), 15)
        (sweep,) = race(
            lambda x=values: dc.neighbors(dc.distances(x, metric=METRIC), 15),
            repeats=1,
            warm_up=False,
        )
        row = tree(200_000, "3.4GB", path)
        row.work = row.work.replace("cells", name)
        row.notes = f"{row.ours / sweep:.1f} neighbour sweeps of {sweep:.1f} s; {row.notes}"
        shutil.rmtree(path)
        yield row


def million_tree():
    yield tree(100_000, "1.5GB")
    yield tree(1_000_000, "15GB")


def pruning():
    from daskcorr.pairwise.neighbors import pruning as module

    for dims in (3, 8, 50):
        matrix, least = (
            dc.distances(dc.datasets.cells(60_000, n_dims=dims).X, metric="euclidean"),
            module.FROM_PROFILES,
        )

        def search(start, matrix=matrix):
            module.FROM_PROFILES = start
            dc.neighbors(matrix, 15)

        plain, time = race(lambda: search(np.inf), lambda least=least: search(least), repeats=3)
        notes = "pruned" if module.balls_for(matrix.source, 15) else "the trial declines to prune"
        yield Row(f"15 neighbours, 60,000 × {dims}", time, "without pruning", plain, notes)


BENCHMARKS = {
    "S11": million_cells,
    "S11-quality": quality,
    "rare": rare_type,
    "ten-million": ten_million,
    "S13": large_tree,
    "million-tree": million_tree,
    "pruning": pruning,
}
