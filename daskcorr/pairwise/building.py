"""`dc.distances`: from data and options to a `Distances`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data.blocks import float_type
from daskcorr.data.joined_tables import joint_table
from daskcorr.data.moments import gene_moments
from daskcorr.data.names import AXES, NOUNS, is_unnamed
from daskcorr.data.table import Table
from daskcorr.data.table_caching import SMALL_BYTES, staged
from daskcorr.errors import InputError, listed, one_of
from daskcorr.formats.inputs import as_table
from daskcorr.metrics import Metric, get_metric, magnitudes
from daskcorr.metrics.missing import too_few_shared
from daskcorr.metrics.registry import PRECOMPUTED
from daskcorr.pairwise import derived, routes
from daskcorr.pairwise.feature_subsets import Recipe
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.preparing import Findings, prepare
from daskcorr.pairwise.sources import on_device, streamed
from daskcorr.pairwise.sources.base import Facts, Source, Subset
from daskcorr.pairwise.sources.computed import Computed
from daskcorr.pairwise.sources.precomputed import precomputed, squared_up
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, DType


def distances(
    data: Any,
    *,
    reference: Any = None,
    axis: str = "obs",
    metric: str | Metric | None = None,
    dtype: Any = None,
    device: Any = None,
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
        reference: A second data set. The rows are then the profiles of `data`, and the columns
            those of `reference`, over its features, which are matched by name.
        axis: Which profiles to compare.
        metric: A registered name, a `Metric`, or "precomputed" for a square of distances. The
            default is `sqrt_abs_pearson` for genes, `sqrt_signed_pearson` for samples, and
            `sqrt_signed_cosine` for principal components or `use_rep`.
        dtype: "float32" (the default) or "float64". A precomputed matrix keeps its own.
        device: "cuda" or "cuda:N" to compute and reduce tiles on a GPU, through torch. On a
            cluster, each worker uses one of its own. "torch-cpu" runs that code with no GPU.
        rows: For a plain table's path, "obs" if its rows are samples and "var" if they are genes.
        layer: A layer of an AnnData to use in place of `X`.
        use_rep: An entry of `obsm` to use in place of `X`.
        mask_var: One flag a gene, or the name of such a column of `var`.
        **options: The metric's own: `alpha`, `p` or `n_neighbors`. "precomputed" takes
            `is_metric` and `is_euclidean`, which the caller vouches for.

    Returns:
        The matrix, which `dc.pam`, `dc.linkage`, `dc.neighbors` and the rest take.

    Examples:
        >>> import daskcorr as dc
        >>> dc.distances([[0, 0], [3, 4]], metric="euclidean").to_numpy()
        array([[0., 5.],
               [5., 0.]], dtype=float32)
    """
    one_of("axis", axis, AXES)
    choice = {"rows": rows, "layer": layer, "use_rep": use_rep, "mask_var": mask_var}
    table, others, recipe = as_table(data, **choice), None, None
    if metric == PRECOMPUTED:
        for option in (*options, *["reference"] * (reference is not None)):
            one_of("an option of a precomputed matrix", option, ("is_metric", "is_euclidean"))
        table, name = squared_up(table), PRECOMPUTED
        dtype = precision(dtype, float_type(table.values.dtype))
        names = table.var_names if is_unnamed(table.obs_names) else table.obs_names
        build = partial(precomputed, table, dtype, **options)
    else:
        chosen = get_metric(metric or default_metric(table, axis), **options)
        name, options, dtype = chosen.name, dict(chosen.options), precision(dtype, np.float32)
        if device := on_device.checked(device, chosen):
            chosen = replace(chosen, stream=None)  # a GPU takes whole profiles
        made = partial(_source, metric=chosen, dtype=dtype, device=device)
        names, build = table.names(axis), partial(made, table, axis)
        if reference is not None:
            against = as_table(reference, **choice)
            others, table = against.names(axis), joint_table(table, against, axis)
            build = partial(_against_reference, table, len(names), made)
        else:
            again = partial(made, axis="obs", quiet=True)
            recipe = Recipe(table, axis, again, chosen.min_length)
        routes.check_length(table, axis if others is None else "obs", chosen)
    record = {"metric": name, "metric_options": _plain(options), "dtype": dtype.name}
    if steps := table.history.get("options"):
        record["preprocessing"] = _plain(steps)
    if (table.origin or "").startswith("obsm/"):
        record["use_rep"] = str(table.origin).removeprefix("obsm/")
    return Distances(build if table.is_lazy else build(), names, axis, record, others, recipe)


def _against_reference(joint: Table, queries: int, made: Callable[..., Source]) -> Source:
    return Subset(made(joint, "obs"), slice(0, queries), slice(queries, joint.shape[0]))


def _source(
    table: Table,
    axis: str,
    metric: Metric,
    dtype: DType,
    device: str | None,
    *,
    quiet: bool = False,
) -> Source:
    """Check the data, adapt the metric to it, and make ready whatever its route needs."""
    if table.is_lazy:
        expected = routes.choose(table, axis, metric, dtype)  # refuses before anything is read
        is_streamed = expected.kind in (routes.STREAMED, routes.SUMMARISED)
        table = staged(table, load=not is_streamed or table.nbytes <= SMALL_BYTES)
    survey = replace(table.survey, length=table.shape[axis == "obs"])
    magnitudes.require_summable(survey.magnitude)
    metric = metric.adapt(metric, survey) if metric.adapt else metric
    if device:
        on_device.require_core(metric)
        metric = replace(metric, stream=None)
    if not metric.allows_missing:
        table.require_complete(metric.name, "fill it, or use a correlation metric")
    route = routes.choose(table, axis, metric, dtype)
    names = partial(table.names, axis)  # only messages need them
    fingerprint = digest(survey.digest, axis, metric.name, _plain(metric.options), str(dtype))

    def facts(undefined: Array) -> Facts:
        if undefined.any() and not quiet:
            warnings.warn(
                f"{metric.name} is undefined for the constant {NOUNS[axis]}s "
                f"{listed(names()[undefined])}; their correlations count as 0, "
                "and clustering labels them -1",
                stacklevel=2,
            )
        return Facts(
            undefined, metric.is_metric, metric.is_euclidean, fingerprint, _plain(metric.options)
        )

    source: Source
    if route.kind == routes.STREAMED and (stream := metric.stream):
        table = streamed.ranked(table) if stream.values == "ranks" else table
        moments = gene_moments(table)
        largest = moments.magnitude
        undefined = stream.undefined(moments) if stream.undefined else np.zeros(route.n, bool)
        source = streamed.Streamed(table, moments, metric, route, facts(undefined), dtype)
    elif route.kind == routes.SUMMARISED and metric.of_moments:
        moments = gene_moments(table)
        summaries, largest = metric.of_moments(moments), moments.magnitude
        source = Computed(metric, summaries, route, facts(np.zeros(route.n, bool)), dtype)
    else:
        profiles, found = prepare(table, axis, metric, route)
        largest = found.magnitude
        if not metric.is_trusted:  # a user's function can change and keep its name
            few = profiles[slice(0, min(route.n, 8))]
            fingerprint = digest(fingerprint, np.asarray(metric.between(few, few)))
        if not quiet:
            _check_findings(found, metric, names, route.length)
        source = Computed(metric, profiles, route, facts(found.undefined), dtype)
    if careful := magnitudes.for_faint_profiles(metric, largest, dtype):
        return _source(table, axis, careful, dtype, device, quiet=quiet)
    if device and isinstance(source, Computed):
        source = on_device.OnDevice(source, device)
    return record.source(source, metric) if (record := derived.record_of(metric)) else source


def _check_findings(
    found: Findings, metric: Metric, names: Callable[[], pd.Index], length: int
) -> None:
    if metric.refuses and found.refused.mean() > 0.5:
        raise InputError(metric.refuses[1])
    if found.presence.ndim == 2 and metric.undefined:
        defined = ~found.undefined
        if pair := too_few_shared(found.presence[defined], length):
            warnings.warn(
                f"some profiles, such as {listed(names()[defined][list(pair)])}, share fewer than "
                "3 values; their correlation counts as 0",
                stacklevel=2,
            )


def default_metric(table: Table, axis: str) -> str:
    """Genes may be co-regulated with either sign. Components have arbitrary signs of their own."""
    if axis == "var":
        return "sqrt_abs_pearson"
    return "sqrt_signed_cosine" if table.is_embedding else "sqrt_signed_pearson"


def precision(dtype: Any, default: Any) -> DType:
    """The dtype of the distances."""
    if dtype is None:
        return np.dtype(default)
    for allowed in map(np.dtype, ("float32", "float64")):
        if dtype in (allowed.name, allowed.type) or (dtype is float and allowed == np.float64):
            return allowed
    raise InputError(f"dtype must be float32 or float64, not {dtype!r}")


def _plain(options: Any) -> dict[str, Any]:
    return {key: np.asarray(value).tolist() for key, value in options.items()}
