"""The survey's inputs, from a generator that no other benchmark uses."""

import functools
from dataclasses import dataclass, replace

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

from benchmarks import memory

FOLDER = memory.DATA / "survey"


@dataclass(frozen=True)
class Input:
    """n profiles of `width` values of a `kind`, `held` in memory or in a kind of file."""

    n: int
    width: int
    k: int = 12
    kind: str = "float32"
    held: str = "memory"
    workers: bool = False

    @property
    def data(self):
        """The matrix, or the path of its file."""
        values = _values(self.n, self.width, self.kind)
        if self.held == "memory":
            return values
        path = FOLDER / f"{self.n}-{self.width}-{self.kind}-{self.held}"
        if not path.exists():
            draft = path.with_name(f"draft-{path.name}")
            FOLDER.mkdir(parents=True, exist_ok=True)
            _WRITERS[self.held](self.annotated, draft)
            draft.rename(path)
        return path

    @property
    def annotated(self):
        obs = pd.DataFrame(
            {"label": pd.Categorical(_groups(self.n) % 3)}, [f"s{i}" for i in range(self.n)]
        )
        var = pd.DataFrame(index=[f"g{j}" for j in range(self.width)])
        return ad.AnnData(_values(self.n, self.width, self.kind), obs=obs, var=var)


def _groups(n):
    return np.minimum(np.random.default_rng(n).geometric(0.15, n), 16) - 1


@functools.lru_cache(2)
def _values(n, width, kind):
    """Sixteen groups of falling sizes, over six factors, with noise that differs by feature."""
    rng = np.random.default_rng([n, width])
    scores = 1.5 * rng.normal(size=(16, 6))[_groups(n)] + rng.normal(size=(n, 6))
    values = scores.astype(np.float32) @ rng.laplace(0, 0.15, (6, width)).astype(np.float32)
    values += rng.standard_normal((n, width), np.float32) * rng.uniform(0.3, 1, width)
    if kind in ("counts", "sparse", "ties"):
        depth = {"counts": 20, "sparse": 0.03, "ties": 0.7}[kind]
        counts = rng.poisson(depth * np.exp(values.clip(-4, 4))).astype(np.int32)
        counts[:, :2] += np.int32([1, 2]) * (np.ptp(counts, axis=1) == 0)[:, None]
        counts[:2] += np.int32([[1], [2]]) * (np.ptp(counts, axis=0) == 0)
        return sparse.csr_matrix(counts, dtype=np.float32) if kind == "sparse" else counts
    values = np.logaddexp(0, values + 2)
    if kind == "duplicates":
        values[::3] = values[rng.integers(5, size=len(values[::3]))]
    if kind == "missing":
        values[rng.random(values.shape) < 0.04] = np.nan
    return values * (1 + np.float64(1e-9)) if kind == "float64" else values


def _write_zarr(chunks, adata, path):
    adata.write_zarr(path)
    if chunks and sparse.issparse(adata.X):
        values = adata.X.tocsc() if chunks[0] is None else adata.X
        how = {"chunks": (2**18 if chunks[0] is None else 2**10,)}
    elif chunks:
        values, how = adata.X, {"chunks": (chunks[0] or adata.n_obs, chunks[1])}
    if chunks:
        root = zarr.open_group(path, mode="r+", use_consolidated=False)
        ad.io.write_elem(root, "X", values, dataset_kwargs=how)
        zarr.consolidate_metadata(path)


def _write_10x(adata, path):
    import scipy.io

    path.mkdir()
    scipy.io.mmwrite(path / "matrix.mtx", adata.X.T.astype(np.int32))
    (path / "genes.tsv").write_text("".join(f"{g}\t{g}\n" for g in adata.var_names))
    (path / "barcodes.tsv").write_text("".join(f"{name}\n" for name in adata.obs_names))


_WRITERS = {
    "file.h5ad": ad.AnnData.write_h5ad,
    "rows.zarr": functools.partial(_write_zarr, None),
    "columns.zarr": functools.partial(_write_zarr, (None, 8)),
    "crumbs.zarr": functools.partial(_write_zarr, (32, 32)),
    "table.csv": lambda adata, path: adata.to_df().to_csv(path),
    "table.parquet": lambda adata, path: adata.to_df().to_parquet(path),
    "10x": _write_10x,
}

VARIANTS = {
    "tiny": lambda usual: replace(usual, n=60, k=min(usual.k, 4)),
    "tenfold": lambda usual: replace(usual, n=10 * usual.n),
    "tall": lambda usual: replace(usual, n=4 * usual.n, width=max(usual.width // 16, 8)),
    "wide": lambda usual: replace(usual, n=max(usual.n // 8, 60), width=64 * usual.width),
    "sparse": lambda usual: replace(usual, kind="sparse", width=10 * usual.width),
    **{
        kind: functools.partial(replace, kind=kind)
        for kind in ("float64", "counts", "ties", "duplicates", "missing")
    },
    "h5ad": functools.partial(replace, held="file.h5ad"),
    "zarr": functools.partial(replace, held="rows.zarr"),
    "zarr by columns": functools.partial(replace, held="columns.zarr"),
    "zarr in crumbs": functools.partial(replace, held="crumbs.zarr"),
    "k = 2": functools.partial(replace, k=2),
    "k = 500": functools.partial(replace, k=500),
    "workers": lambda usual: replace(usual, n=10 * usual.n, workers=True),
}
