"""The options of a layout, and what follows from them before any search."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.labels import gene_positions
from daskcorr.data.moments import Moments, gene_moments
from daskcorr.data.table import Table
from daskcorr.data.table_caching import gene_panels
from daskcorr.errors import InputError, one_of, whole_number
from daskcorr.formats.channels import Channels
from daskcorr.igtd import ranks, search
from daskcorr.igtd.painting import Painter
from daskcorr.metrics import Metric, get_metric
from daskcorr.preprocessing.demands import widest
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

# Twice the largest rank must fit in int32.
MOST_FEATURES = 46_000
SELECTIONS = ("variance", "sd", "mad")
FEWER = "keep fewer with n_features (--n-features)"


@dataclass(eq=False, repr=False)
class LayoutOptions:
    """The arguments of `dc.IGTD`, which an estimator that holds a layout takes too."""

    metric: str | Metric = "euclidean"
    _: KW_ONLY
    shape: tuple[int, int] | str = "auto"
    error: str = "abs"
    pixel_distance: str = "euclidean"
    n_features: int | None = None
    select_by: str = "variance"
    scale: bool = True
    channel_weights: Sequence[float] | None = None
    method: str = "fast"
    max_steps: int = 30_000
    random_state: int | None = 0


def check(options: LayoutOptions, available: int, channels: int) -> tuple[int, tuple[int, int]]:
    """Check the options against this many features; return how many are kept, and the shape."""
    get_metric(options.metric)
    one_of("error", options.error, search.ERRORS)
    one_of("pixel_distance", options.pixel_distance, ranks.PIXEL_DISTANCES)
    one_of("select_by", options.select_by, SELECTIONS)
    one_of("method", options.method, search.METHODS)
    whole_number("max_steps", options.max_steps, least=0)
    weights_of(options, channels)
    p = available
    if options.n_features is not None:
        p = min(p, whole_number("n_features", options.n_features))
    if p > MOST_FEATURES:
        raise InputError(f"IGTD lays out at most {MOST_FEATURES:,} features, not {p:,}; {FEWER}")
    memory.require(ranks.needed_bytes(p, channels), f"laying out {p:,} features", FEWER)
    if isinstance(options.shape, str) and options.shape == "auto":
        return p, (math.isqrt(p - 1) + 1,) * 2
    if np.shape(options.shape) != (2,):
        raise InputError(f"shape must be 'auto' or (height, width), not {options.shape!r}")
    height, width = (whole_number("a side of the shape", side) for side in options.shape)
    if height * width < p:
        raise InputError(
            f"{p:,} features do not fit on {height} x {width} pixels; enlarge the shape, or {FEWER}"
        )
    return p, (height, width)


def check_after(options: LayoutOptions, steps: Preprocessor | None, tables: Channels) -> None:
    """`check` against what the preprocessing `steps`, if any, will make of `tables`."""
    if steps is not None and len(tables) > 1:
        raise InputError("preprocessing takes one table; preprocess each channel beforehand")
    check(options, widest(steps.options() if steps else {}, tables[0].shape[1]), len(tables))


def weights_of(options: LayoutOptions, channels: int) -> Array:
    """Each channel's share of the weight."""
    given = options.channel_weights
    weights = np.asarray([1] * channels if given is None else given)
    is_numbers = weights.shape == (channels,) and weights.dtype.kind in "iuf"
    if not (is_numbers and weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(
            f"channel_weights must be one number for each of the {channels} tables, "
            f"none negative and not all zero, not {given!r}"
        )
    return weights / weights.sum()


def unarranged(options: LayoutOptions, tables: Channels) -> Painter:
    """The selection and scaling that `tables` give, with the features in their own order."""
    genes, widths = tables[0].var_names, [table.shape[1] for table in tables]
    p, shape = check(options, len(genes), len(tables))
    columns = np.array([gene_positions(one, genes, np.arange(len(genes))) for one in tables])
    for table in tables:
        table.require_complete("IGTD")
    moments = [gene_moments(table) for table in tables]
    if p < len(genes):
        each = zip(tables, moments, columns, strict=True)
        places = np.array([_places(*channel, options.select_by) for channel in each])
        best = np.argsort(weights_of(options, len(tables)) @ places, kind="stable")[:p]
        columns = columns.take(np.sort(best), 1)
    none = np.zeros(columns.shape)
    plain = Painter(widths, columns, none, none + 1, np.arange(p), shape)
    return plain.rescaled(moments) if options.scale else plain


def _places(table: Table, moments: Moments, columns: Array, by: str) -> Array:
    """Where each of `columns` stands among them, from 0 for the one that varies most."""
    variance = moments.variance[columns]
    spread = _median_deviations(table)[columns] if by == "mad" else variance
    return np.argsort(np.lexsort((-variance, -spread)))


def _median_deviations(table: Table) -> Array:
    found, step = [], max(2**20 // table.shape[0], 1)
    for _, genes in gene_panels(table):
        found += run(_of_genes, tiling.spans(genes.shape[0], step), genes, local=True)
    return np.concatenate(found)


def _of_genes(genes: Array, span: slice) -> Array:
    values = blocks.dense(blocks.as_block(blocks.row_range(genes, span)))
    return np.median(np.abs(values - np.median(values, axis=1, keepdims=True)), axis=1)
