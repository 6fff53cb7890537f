"""`dc.distances`: from data and options to a `Distances`."""

from functools import partial
from typing import Any

import numpy as np

from daskcorr.errors import InputError, one_of
from daskcorr.io.blocks import float_type
from daskcorr.io.containers import as_table
from daskcorr.io.table import AXES, Table, is_unnamed
from daskcorr.metrics import Metric, get_metric
from daskcorr.metrics.registry import PRECOMPUTED
from daskcorr.pairwise.computed import check_length, computed
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.precomputed import precomputed, squared_up
from daskcorr.types import Array


def distances(
    data: Any,
    *,
    axis: str = "obs",
    metric: str | Metric | None = None,
    dtype: Any = None,
    rows: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_var: Any = None,
    **options: Any,
) -> Distances:
    """The distances between the samples (`axis="obs"`) or the genes (`"var"`) of `data`.

    No distance is computed until it is needed. Data in memory is checked and prepared now; data
    on disk or in Dask is read on first use.

    Args:
        data: A path, AnnData, DataFrame, DataArray, or a NumPy, SciPy sparse, Dask or zarr
            array, with samples in rows.
        axis: Which profiles to compare.
        metric: A registered name, a `Metric`, or "precomputed" for a square of distances. The
            default is `sqrt_abs_pearson` for genes, `sqrt_signed_pearson` for samples, and
            `sqrt_signed_cosine` for principal components or `use_rep`.
        dtype: "float32" (the default) or "float64". A precomputed matrix keeps its own.
        rows: For a CSV or TSV path, "obs" if its rows are samples and "var" if they are genes.
        layer: A layer of an AnnData to use in place of `X`.
        use_rep: An entry of `obsm` to use in place of `X`.
        mask_var: One flag a gene, or the name of such a column of `var`.
        **options: The metric's own, such as `alpha`. "precomputed" takes `is_metric` and
            `is_euclidean`, which the caller vouches for.

    >>> distances([[0, 0], [3, 4]], metric="euclidean").to_numpy()
    array([[0., 5.],
           [5., 0.]], dtype=float32)
    """
    one_of("axis", axis, AXES)
    table = as_table(data, rows=rows, layer=layer, use_rep=use_rep, mask_var=mask_var)
    if metric == PRECOMPUTED:
        for option in options:
            one_of("an option of a precomputed matrix", option, ("is_metric", "is_euclidean"))
        table, name = squared_up(table), PRECOMPUTED
        dtype = _precision(dtype, float_type(table.values.dtype))
        names = table.var_names if is_unnamed(table.obs_names) else table.obs_names
        build = partial(precomputed, table, dtype, **options)
    else:
        chosen = get_metric(metric or default_metric(table, axis), **options)
        check_length(table, axis, chosen)
        name, options, dtype = chosen.name, dict(chosen.options), _precision(dtype, np.float32)
        names, build = table.names(axis), partial(computed, table, axis, chosen, dtype)
    record = {"metric": name, "metric_options": _plain(options), "dtype": dtype.name}
    if steps := table.history.get("options"):
        record["preprocessing"] = _plain(steps)
    return Distances(build if table.is_lazy else build(), names, axis, record)


def default_metric(table: Table, axis: str) -> str:
    """Genes may be co-regulated with either sign. Components have arbitrary signs of their own."""
    if axis == "var":
        return "sqrt_abs_pearson"
    return "sqrt_signed_cosine" if table.is_embedding else "sqrt_signed_pearson"


def _precision(dtype: Any, default: Any) -> Array:
    if dtype is None:
        return np.dtype(default)
    for allowed in map(np.dtype, ("float32", "float64")):
        if dtype in (allowed.name, allowed.type) or (dtype is float and allowed == np.float64):
            return allowed
    raise InputError(f"dtype must be float32 or float64, not {dtype!r}")


def _plain(options: Any) -> dict[str, Any]:
    return {key: np.asarray(value).tolist() for key, value in options.items()}
