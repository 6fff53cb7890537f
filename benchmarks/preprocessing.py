"""From raw counts in sparse zarr to components and labels."""

import shutil
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import daskcorr as dc
from benchmarks import memory
from benchmarks.timing import Row, race

GENES, TYPES, BLOCK = 20_000, 20, 10_000


def count_store(cells):
    """Counts with 5% non-zero, of unequal types that each raise 2% of the genes."""
    path = memory.DATA / f"counts-{cells}.zarr"
    if path.exists():
        return path
    rng, draft = np.random.default_rng(0), path.with_suffix(".draft")
    raised = np.where(rng.random((TYPES, GENES)) < 0.02, rng.lognormal(1, 0.4, (TYPES, GENES)), 1)
    rates, shares = rng.lognormal(0, 1.5, GENES) * raised, rng.uniform(1, 4, TYPES)
    rates, types = rates / rates.sum(axis=1, keepdims=True), []
    # A read is a uniform draw from a table in which each gene has its share of the entries.
    reads = np.array([rng.choice(GENES, 2**20, p=own) for own in rates], np.int32)
    root = zarr.open_group(draft, mode="w")
    for start in range(0, cells, BLOCK):
        types.append(rng.choice(TYPES, BLOCK, p=shares / shares.sum()))
        depths = rng.poisson(1_230 * rng.lognormal(0, 0.35, BLOCK))
        genes = reads[types[-1].repeat(depths), rng.integers(2**20, size=depths.sum())]
        parts = np.ones(len(genes), np.float32), genes, np.r_[0, np.cumsum(depths)]
        block = sparse.csr_matrix(parts, (BLOCK, GENES))
        block.sum_duplicates()
        if start:
            ad.io.sparse_dataset(root["X"]).append(block)
        else:
            how = {"chunks": (2**19,), "indptr_dtype": "int64"}
            ad.io.write_elem(root, "X", block, dataset_kwargs=how)
    labels = pd.Categorical(np.concatenate(types).astype(str))
    obs = pd.DataFrame({"label": labels}, index=pd.RangeIndex(cells).astype(str))
    ad.io.write_elem(root, "obs", obs)
    ad.io.write_elem(root, "var", pd.DataFrame(index=[f"g{j}" for j in range(GENES)]))
    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    return draft.rename(path)


def by_scanpy(path, on_dask, solver):
    import scanpy as sc

    root = zarr.open_group(path, mode="r")
    obs, var = (ad.io.read_elem(root[axis]) for axis in ("obs", "var"))
    lazy = ad.experimental.read_elem_lazy
    values = lazy(root["X"], (BLOCK, GENES)) if on_dask else ad.io.read_elem(root["X"])
    adata = ad.AnnData(values, obs=obs, var=var)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
        adata.X = adata.X.persist() if on_dask else adata.X
        sc.pp.highly_variable_genes(adata, n_top_genes=2_000, subset=True)
        sc.pp.scale(adata, max_value=10)
        adata.X = adata.X.persist() if on_dask else adata.X
        sc.pp.pca(adata, n_comps=50, svd_solver=solver)
    return np.asarray(adata.obsm["X_pca"])


def against_scanpy():
    path, found = count_store(100_000), {}
    steps = dc.Preprocessor(
        target_sum=1e4, log1p=True, n_top_genes=2_000, scale=True, max_value=10, n_pcs=50
    )
    contenders = {
        "ours": lambda: np.asarray(steps.fit_transform(path).X),
        "scanpy in memory": lambda: by_scanpy(path, False, "covariance_eigh"),
        "scanpy on Dask": lambda: by_scanpy(path, True, "covariance_eigh"),
    }
    runs = [lambda name=name, f=f: found.update({name: f()}) for name, f in contenders.items()]
    time, *theirs = race(*runs, repeats=3)
    for peer, seconds in zip(list(contenders)[1:], theirs, strict=True):
        ours, other = (np.abs(found[name][:, : TYPES // 2]) for name in ("ours", peer))
        np.testing.assert_allclose(ours, other, atol=0.05)
        yield Row("Counts in zarr to 50 components, 100,000 × 20,000", time, peer, seconds)


def counts_to_labels():
    path, out = count_store(1_000_000), memory.DATA / "labels"
    shutil.rmtree(out, ignore_errors=True)
    options = "--preset", "single-cell", "-k", TYPES, "--memory", "3GB", "--label", "label"
    time, peak = memory.command("cluster", path, *options, "-o", out)
    data = dc.read(path)
    density = zarr.open_array(path / "X/data", mode="r").size / data.n_obs / GENES
    few = ad.AnnData(data.X[:20_000].compute(), obs=data.obs[:20_000], var=data.var)
    fit = dc.pam(dc.distances(dc.Preprocessor.preset().fit_transform(few)), TYPES)
    notes = (
        f"{memory.peak(peak)}; {density:.1%} non-zero; ARI {dc.load(out / 'result.zarr').ari:.3f}, "
        f"and {adjusted_rand_score(few.obs['label'], fit.labels):.3f} on 20,000 in memory"
    )
    yield Row("Command, counts to PAM labels, 1,000,000 × 20,000", time, notes=notes)


BENCHMARKS = {"scanpy": against_scanpy, "counts": counts_to_labels}
