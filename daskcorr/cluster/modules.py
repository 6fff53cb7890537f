"""Modules of co-expressed genes, with their eigengenes."""

from functools import partial
from typing import Any

import numpy as np
import scipy.special
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions
from daskcorr.cluster.trees import cuts, linkage
from daskcorr.data import blocks
from daskcorr.data.moments import Moments, gene_moments
from daskcorr.data.names import no_notes
from daskcorr.data.scratch_copies import spooled
from daskcorr.data.table import Table
from daskcorr.data.table_caching import before_growing, staged
from daskcorr.errors import InputError, whole_number
from daskcorr.formats.inputs import as_table
from daskcorr.metrics import Metric
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.preprocessing.components import principal_components
from daskcorr.preprocessing.operations import Projection
from daskcorr.runtime import memory
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import Array, PathLike

_CHANCE = 0.01
_MOST_DEMANDED = 0.7


def modules(
    data: Any,
    *,
    min_size: int = 20,
    metric: str | Metric = "sqrt_abs_pearson",
    deep_split: int = 1,
    min_membership: float | None = None,
    checkpoint: PathLike | None = None,
    rows: str | None = None,
    layer: str | None = None,
    mask_var: Any = None,
    **options: Any,
) -> xr.Dataset:
    """Find modules among all genes at once: average linkage, then the dynamic cut.

    A module holds genes that rise and fall together, with either sign. Its eigengene is the first
    principal component of its standardised genes, turned to follow most of them.

    Args:
        data: Anything `dc.distances` takes. For the eigengenes, a missing value counts as the
            gene's mean.
        min_size: The fewest genes in a module.
        metric: The distance between genes.
        deep_split: From 0 to 4; higher gives more and smaller modules.
        min_membership: A gene that correlates less than this with its eigengene is left out. The
            default is what chance exceeds once in a hundred with this many samples, at most 0.7.
        checkpoint: As for `dc.linkage`.
        rows: As for `dc.distances`.
        layer: As for `dc.distances`.
        mask_var: As for `dc.distances`.
        **options: The metric's own, `dtype` and `device`.

    Returns:
        For each gene its `labels` (-1 outside any module), `sign` (1, -1, or 0 outside),
        `membership` (its correlation with its eigengene) and `kme` (with every eigengene);
        `eigengenes` (sample by module, with variance 1); each module's `size` and
        `variance_explained`; and the tree's `linkage` and `leaves`. Eigengenes that take over a
        third of the memory budget are a Dask array, over scratch files.

    Examples:
        >>> import numpy as np
        >>> import daskcorr as dc
        >>> rng = np.random.default_rng(0)
        >>> genes = np.repeat(rng.normal(size=(50, 2)), 10, axis=1) + rng.normal(0, 0.3, (50, 20))
        >>> dc.modules(genes, min_size=5)["size"].values
        array([10, 10])
    """
    whole_number("min_size", min_size, least=2)
    table = staged(as_table(data, rows=rows, layer=layer, mask_var=mask_var))
    between = distances(table, axis="var", metric=metric, **options)
    between = between.with_source(for_reuse(between.source))
    least = _least_membership(min_membership, table.shape[0])
    tree = linkage.linkage(between, checkpoint=checkpoint)
    labels = cuts.cut(tree, min_size=min_size, deep_split=deep_split)["labels"].to_numpy()
    attrs = between.describe(
        method="average", min_size=min_size, deep_split=deep_split, min_membership=least
    )
    names, tree = between.names, tree.drop_encoding()
    del between
    table = _filled(table)
    moments = gene_moments(table)
    found = [
        _module(table, moments, np.flatnonzero(labels == c), least, min_size)
        for c in range(labels.max() + 1)
    ]
    kept = sorted((module for module in found if module), key=lambda module: module[0][0])
    labels, loadings = np.full(len(names), partitions.UNASSIGNED), np.zeros((len(names), len(kept)))
    for number, (genes, weights, _) in enumerate(kept):
        labels[genes], loadings[genes, number] = number, weights
    eigengenes, kme = _eigengenes(table, moments, loadings)
    inside = labels >= 0
    membership = np.full(len(names), np.nan)
    membership[inside] = kme[inside, labels[inside]]
    variables = results.LABELS.variables("var", labels=labels) | results.MODULES.variables(
        "var",
        sign=np.sign(np.nan_to_num(membership)).astype(np.int8),
        membership=membership,
        kme=kme,
        eigengenes=eigengenes,
        size=np.bincount(labels[inside], minlength=len(kept)),
        variance_explained=np.array([module[2] for module in kept], float),
    )
    coords = {"var": names, "obs": table.obs_names, "module": np.arange(len(kept))}
    return xr.Dataset({**variables, **tree.data_vars}, coords, attrs)


def _least_membership(given: float | None, samples: int) -> float:
    if given is None:
        freedom = max(samples - 2, 1)
        t = scipy.special.stdtrit(freedom, 1 - _CHANCE / 2)
        return float(min(t / np.sqrt(freedom + t * t), _MOST_DEMANDED))
    if not 0 <= given <= 1:
        raise InputError(f"min_membership must be from 0 to 1, not {given!r}")
    return float(given)


def _filled(table: Table) -> Table:
    if not table.survey.first_missing:
        return table
    memory.require(
        16 * table.shape[0] * table.shape[1], "filling missing values", "fill them first"
    )
    values = np.ma.masked_invalid(blocks.dense(blocks.as_block(table.loaded().values)))
    means = values.mean(axis=0).filled(0)
    return Table(
        np.where(np.ma.getmaskarray(values), means, values.data), table.read_obs, table.var
    )


def _spread(moments: Moments) -> Array:
    return np.where(moments.is_constant, np.inf, np.sqrt(moments.variance))


def _module(
    table: Table, moments: Moments, genes: Array, least: float, min_size: int
) -> tuple[Array, Array, float] | None:
    """The genes that stay, the weights that make their eigengene, and the share it explains."""
    for attempt in range(2):
        steps = Projection(moments.mean[genes], _spread(moments[genes]))
        own = table.with_columns(genes)
        _, (component,), (variance,) = principal_components(own, steps, moments[genes], 1)
        stays = np.abs(component) * np.sqrt(variance) >= least
        if variance == 0 or stays.sum() < min_size:
            return None
        if attempt or stays.all():
            break
        genes = genes[stays]
    majority = np.sign(np.sign(component).sum() or component[0])
    return genes, majority * component / np.sqrt(variance), variance / len(genes)


def _eigengenes(table: Table, moments: Moments, loadings: Array) -> tuple[Array, Array]:
    """The modules' eigengenes, and every gene's correlation with each."""
    weights, nbytes = loadings / _spread(moments)[:, None], 8 * table.shape[0] * loadings.shape[1]
    products = table.total(_products, weights, moments.mean, label="eigengenes")
    kme = np.clip(products / (_spread(moments)[:, None] * max(table.shape[0] - 1, 1)), -1, 1)
    scoring = partial(_scores, weights, moments.mean)
    table = before_growing(table, nbytes)
    empty, var = np.empty((0, loadings.shape[1])), no_notes(loadings.shape[1])
    scores = Table(table.mapped(scoring, empty), table.read_obs, var)
    if memory.fits(3 * nbytes, local=True):
        return scores.loaded().values, kme
    return spooled(scores, "keeping the eigengenes").values, kme


def _scores(weights: Array, mean: Array, block: Array) -> Array:
    with serial_blas():
        return block @ weights - mean @ weights


def _products(weights: Array, mean: Array, block: Array) -> Array:
    scores = _scores(weights, mean, block)
    with serial_blas():
        return block.T @ scores - np.outer(mean, scores.sum(axis=0))
