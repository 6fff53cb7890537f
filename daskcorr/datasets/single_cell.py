"""Simulated single cells: as principal components, and as raw counts."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from daskcorr.errors import seed, whole_number
from daskcorr.runtime import tiling
from daskcorr.types import Array


def _labelled(values: Array, types: Array, n_types: int, feature: str) -> Any:
    label = pd.Categorical.from_codes(types, [f"type_{i:02}" for i in range(n_types)])
    obs = pd.DataFrame({"label": label}, index=[f"cell_{i}" for i in range(len(types))])
    var = pd.DataFrame(index=[f"{feature}_{j}" for j in range(values.shape[1])])
    return AnnData(values, obs=obs, var=var)


def cells(
    n_cells: int = 2_000, *, n_dims: int = 50, n_types: int = 30, random_state: int | None = 0
) -> Any:
    """Cells as components: unequal, elongated, overlapping types, some of them rare.

    Args:
        n_cells: Rows.
        n_dims: Components.
        n_types: Cell types, of which the rarest may get no cell.
        random_state: Seeds the draws.

    Returns:
        An `AnnData` of float32, with each cell's type in `obs["label"]`.

    Examples:
        >>> import daskcorr as dc
        >>> dc.datasets.cells(100, n_types=4).shape
        (100, 50)
    """
    rng = np.random.default_rng(seed(random_state))
    shares = rng.lognormal(0, 1.1, whole_number("n_types", n_types))
    spread = np.arange(1, whole_number("n_dims", n_dims) + 1) ** -0.4
    centres = 3 * spread * rng.standard_normal((n_types, n_dims))
    axes = 0.8 * spread * rng.standard_normal((n_types, 3, n_dims))
    types = rng.choice(n_types, whole_number("n_cells", n_cells), p=shares / shares.sum())
    values = rng.standard_normal((n_cells, n_dims), np.float32)
    for kind in range(n_types):
        members = np.flatnonzero(types == kind)
        values[members] += centres[kind] + rng.standard_normal((len(members), 3)) @ axes[kind]
    return _labelled(values, types, n_types, "component")


def counts(
    n_cells: int = 2_000,
    n_genes: int = 2_000,
    *,
    n_types: int = 6,
    depth: float = 1_500,
    random_state: int | None = 0,
) -> Any:
    """Sparse Poisson counts, of types that each raise 4% of the genes.

    Args:
        n_cells: Rows.
        n_genes: Columns.
        n_types: Cell types.
        depth: The median of the cells' expected totals.
        random_state: Seeds the draws.

    Returns:
        An `AnnData` of float32 in CSR, with each cell's type in `obs["label"]`.

    Examples:
        >>> import daskcorr as dc
        >>> dc.datasets.counts(100, 300).X.format
        'csr'
    """
    rng = np.random.default_rng(seed(random_state))
    shape = whole_number("n_types", n_types), whole_number("n_genes", n_genes)
    markers = np.where(rng.random(shape) < 0.04, rng.lognormal(1.6, 0.4, shape), 1)
    rates = rng.lognormal(0, 1.3, n_genes) * markers
    rates /= rates.sum(axis=1, keepdims=True)
    shares = rng.uniform(1, 3, n_types)
    types = rng.choice(n_types, whole_number("n_cells", n_cells), p=shares / shares.sum())
    depths = depth * rng.lognormal(0, 0.35, (n_cells, 1))
    parts = [
        sparse.csr_matrix(rng.poisson(depths[rows] * rates[types[rows]]), dtype=np.float32)
        for rows in tiling.spans(n_cells, max(1, 2**22 // n_genes))
    ]
    return _labelled(sparse.vstack(parts, format="csr"), types, n_types, "gene")
