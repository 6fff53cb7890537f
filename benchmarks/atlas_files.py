"""Atlases on disk as real ones come: with barcodes for names, and many columns in `obs`."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import zarr
from scipy import sparse

from benchmarks import memory

TYPES = 8


def _values(types, width, is_sparse, rng):
    centres = np.random.default_rng(0).normal(size=(TYPES, width)).astype(np.float32)
    if not is_sparse:
        return 3 * centres[types] + rng.standard_normal((len(types), width), np.float32)
    each, parts = min(width // 12, 200), []
    favoured = np.argsort(-centres, axis=1).astype(np.int32)
    for own in np.array_split(types, -(-len(types) // 50_000)):
        genes = favoured[own[:, None], (width * rng.random((len(own), each)) ** 3).astype(int)]
        counts = np.ones(genes.shape, np.float32) * (rng.random((len(own), 1)) > 0.02)
        starts = np.arange(len(own) + 1) * each
        parts.append(sparse.csr_matrix((counts.ravel(), genes.ravel(), starts), (len(own), width)))
        parts[-1].sum_duplicates()
        parts[-1].eliminate_zeros()
    return sparse.vstack(parts, format="csr")


def atlas(n, width, ending="h5ad", *, counts=False, columns=2, seed=0):
    """A file of n cells. `counts` are sparse, and a fiftieth of their cells are empty."""
    path = memory.DATA / f"atlas-{n}-{width}-{counts:d}-{columns}-{seed}.{ending}"
    if path.exists():
        return path
    rng, draft = np.random.default_rng(seed), path.with_name(f"draft-{path.name}")
    types = rng.integers(TYPES, size=n)
    obs = pd.DataFrame(
        {
            "type": pd.Categorical.from_codes(types, [f"type {i}" for i in range(TYPES)]),
            "donor": pd.Categorical.from_codes(np.arange(n) % 40, [f"D{i}" for i in range(40)]),
        },
        [f"AAACCTGAGAAACCAT-{i}" for i in range(n)],
    )
    var = pd.DataFrame(index=[f"gene{i}" for i in range(width)])
    data = ad.AnnData(_values(types, width, counts, rng), obs=obs, var=var)
    memory.DATA.mkdir(exist_ok=True)
    (data.write_h5ad if ending == "h5ad" else data.write_zarr)(draft)
    if columns > 2:
        root = h5py.File(draft, "r+") if ending == "h5ad" else _unconsolidated(draft)
        more = [f"column{i}" for i in range(2, columns)]
        for i, name in enumerate(more):
            column = obs["donor"].array if i % 10 else rng.random(n, np.float32)
            ad.io.write_elem(root["obs"], name, column)
        root["obs"].attrs["column-order"] = [*obs.columns, *more]
        root.close() if ending == "h5ad" else zarr.consolidate_metadata(draft)
    return draft.rename(path)


def _unconsolidated(path):
    return zarr.open_group(path, mode="r+", use_consolidated=False)


def sheet(n):
    """A sample sheet for `atlas(n, ...)`, in reverse order, with the columns `batch` and `age`."""
    path = memory.DATA / f"sheet-{n}.csv"
    if not path.exists():
        rows = (f"AAACCTGAGAAACCAT-{i},batch {i % 12},{i % 70}\n" for i in reversed(range(n)))
        path.write_text("cell,batch,age\n" + "".join(rows))
    return path
