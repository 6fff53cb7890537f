"""Genes against genes, from sparse zarr."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from scipy import sparse
from scipy.linalg.blas import ssyrk

import daskcorr as dc
from benchmarks import memory
from benchmarks.matrices import check, formula
from benchmarks.timing import Row, race

BLOCK = 10_000


def sparse_store(cells, genes, density):
    """Log counts in which genes differ widely in how often they are seen, written by blocks."""
    path = memory.DATA / f"atlas-{cells}-{genes}-{density}.zarr"
    if path.exists():
        return path
    rng, draft = np.random.default_rng(0), path.with_suffix(".draft")
    seen = rng.lognormal(0, 1, genes)
    for _ in range(20):
        seen = np.minimum(seen * density / seen.mean(), 0.9)
    root = zarr.open_group(draft, mode="w")
    for start in range(0, cells, BLOCK):
        if start < 20 * BLOCK:  # later blocks are earlier ones, shuffled
            block = sparse.csr_matrix(
                rng.random((BLOCK, genes), np.float32) < seen, dtype=np.float32
            )
        block = block[rng.permutation(BLOCK)]
        block.data = np.log1p(
            rng.geometric(0.5, block.nnz)
            * rng.uniform(0.5, 2, BLOCK).repeat(np.diff(block.indptr)),
            dtype=np.float32,
        )
        if start:
            ad.io.sparse_dataset(root["X"]).append(block)
        else:
            ad.io.write_elem(
                root, "X", block, dataset_kwargs={"chunks": (2**19,), "indptr_dtype": "int64"}
            )
    for axis, n in (("obs", cells), ("var", genes)):
        ad.io.write_elem(root, axis, pd.DataFrame(index=pd.RangeIndex(n).astype(str)))
    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    return draft.rename(path)


def by_blocks(path, use_blas):
    """SciPy's sparse product on two threads, or BLAS's symmetric one on dense blocks."""
    stored = ad.io.sparse_dataset(zarr.open_group(path, mode="r")["X"])
    cells, genes = stored.shape
    step = BLOCK if use_blas else cells // 4

    def part(starts):
        products, sums = np.zeros((genes, genes), np.float32, order="F"), np.zeros(genes)
        for start in starts:
            block = stored[start : start + step]
            sums += block.T @ np.ones(block.shape[0])
            if use_blas:
                ssyrk(1, block.toarray().T, 1, products, overwrite_c=True)
            else:
                products += (block.T.tocsr() @ block).toarray()
        return products, sums

    if use_blas:
        products, sums = part(range(0, cells, BLOCK))
        products += np.triu(products, 1).T
    else:
        starts = range(0, cells, step)
        with ThreadPoolExecutor(2) as pool:
            products, sums = map(
                sum, zip(*pool.map(part, [starts[::2], starts[1::2]]), strict=True)
            )
    covariance = products - np.outer(sums, sums / cells)
    spread = np.sqrt(covariance.diagonal())
    return formula(covariance / np.outer(spread, spread))


def stored_job(path, *options):
    out = memory.DATA / "out.zarr"
    shutil.rmtree(out, ignore_errors=True)
    found = memory.command("distances", path, "-o", out, *options)
    shutil.rmtree(out)
    return found


def genes_over_cells():
    for density in (0.02, 0.08):
        path = sparse_store(200_000, 5_000, density)
        ours = lambda path=path: dc.distances(path, axis="var").to_numpy()  # noqa: E731
        peers = [lambda path=path, blas=blas: by_blocks(path, blas) for blas in (False, True)]
        short, results = sparse_store(20_000, 5_000, density), []
        trials = [lambda blas=blas, short=short: by_blocks(short, blas) for blas in (False, True)]
        seconds = race(*trials, repeats=1, warm_up=False)
        if max(seconds) < 2 * min(seconds):  # their fixed costs differ, so the trial cannot tell
            seconds = race(*peers, repeats=1, warm_up=False)
        better, found = int(np.argmin(seconds)), ours()
        keep = lambda peer=peers[better], results=results: results.append(peer())  # noqa: E731
        time, theirs = race(ours, keep, repeats=3, warm_up=False)
        check(found, results[0])
        peer = ["SciPy's sparse product", "densify and BLAS"][better]
        yield Row(f"5,000 genes over 200,000 cells, {density:.0%} dense", time, peer, theirs)


def memory_over_cells():
    for density in (0.02, 0.08):
        for cells in (200_000, 2_000_000):
            time, peak = stored_job(sparse_store(cells, 5_000, density), "--axis", "var")
            work = f"Command, 5,000 genes over {cells:,} cells, {density:.0%} dense"
            yield Row(work, time, notes=memory.peak(peak))


def whole_genome():
    for metric in ("sqrt_abs_pearson", "sqrt_abs_spearman"):
        options = "--axis", "var", "--metric", metric, "--memory", "3GB"
        time, peak = stored_job(sparse_store(200_000, 20_000, 0.05), *options)
        work = f"Command, 20,000 genes over 200,000 cells, 5% dense, `{metric}`"
        yield Row(work, time, notes=f"{memory.peak(peak)} with `--memory 3GB`")


def small_budget():
    folder = Path(os.environ["DASKCORR_TEST_DATA"], "data")
    for axis in ("obs", "var"):
        stored_job(folder / "single_cell/cao_worm_neuron.h5ad", "--axis", axis, "--memory", "256MB")
        _, base = stored_job(folder / "cancer_clustering/chen-2002.h5ad", "--axis", axis)
        time, peak = stored_job(
            folder / "single_cell/cao_worm_neuron.h5ad", "--axis", axis, "--memory", "256MB"
        )
        notes = f"{memory.peak(peak - base)} above a tiny job's {base / 1e6:.0f} MB"
        yield Row(f"Command, worm neurons, `--axis {axis} --memory 256MB`", time, notes=notes)


BENCHMARKS = {
    "S3": genes_over_cells,
    "S3-memory": memory_over_cells,
    "genome": whole_genome,
    "budget": small_budget,
}
