"""Correlations of data with missing values, each over the features that both profiles have."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskcorr.data.survey import Survey
from daskcorr.kernels import bits, cores, missing_values
from daskcorr.metrics.coefficients import GAP, Coefficient, gaps
from daskcorr.metrics.registry import Metric, unchanged
from daskcorr.runtime import tiling
from daskcorr.types import Array


def over_pairs_present(
    metric: Metric, coefficient: Coefficient, survey: Survey, signed: bool
) -> Metric:
    """`metric` for incomplete data. Pairs use different features, so it is no longer a metric."""
    by_sums = coefficient.kind in (missing_values.PEARSON, missing_values.COSINE)
    return replace(
        metric,
        prepare=unchanged,
        core=partial(_by_sums if by_sums else _pair_by_pair, coefficient, signed),
        fused=None,
        stream=None,
        on_device=None,
        undefined=partial(_undefined, coefficient),
        is_metric=False,
        is_euclidean=False,
        allows_missing=True,
        needs_float64=not survey.exact_in_float32,
        term_seconds=1e-10 if by_sums else 1e-8,
    )


def _undefined(coefficient: Coefficient, block: Array) -> Array:
    too_few = (~np.isnan(block)).sum(axis=1) < min(missing_values.FEWEST, block.shape[1])
    return coefficient.undefined(block) | too_few


@np.errstate(over="ignore")  # such a row becomes zeros, and its pairs are done one by one
def _unit_rows(block: Array, centre: bool) -> Array:
    """Rows of length 1 over their own values, so that sums over shared ones rarely cancel."""
    values, there = block.astype(np.float64), ~np.isnan(block)
    if centre:
        values -= (np.nansum(values, axis=1) / np.maximum(there.sum(axis=1), 1))[:, None]
    lengths = np.sqrt(np.nansum(values * values, axis=1))
    return values / np.where(lengths > 0, lengths, 1)[:, None]


def _by_sums(coefficient: Coefficient, signed: bool, a: Array, b: Array) -> Array:
    centre = coefficient.kind == missing_values.PEARSON
    x, y = _unit_rows(a, centre), _unit_rows(b, centre)
    of_x = missing_values.sums_where_present(x.T.copy(), y)
    of_y = missing_values.sums_where_present(y.T.copy(), x)
    rho = cores.pair_sums(cores.PRODUCTS, *(np.where(np.isnan(u), 0, u) for u in (x, y)))
    missing_values.from_sums(rho, of_x, of_y, centre)
    rho[coefficient.undefined(a)] = rho[:, coefficient.undefined(b)] = 0
    return gaps(_filled_in(coefficient, a, b, rho), signed)


def _pair_by_pair(coefficient: Coefficient, signed: bool, a: Array, b: Array) -> Array:
    rho = np.full((len(a), len(b)), np.nan)
    rows, cols = (np.flatnonzero(~np.isnan(block).any(axis=1)) for block in (a, b))
    if len(rows) and len(cols):  # complete pairs still go the fast way
        ready = coefficient.prepare(a[rows]), coefficient.prepare(b[cols])
        rho[np.ix_(rows, cols)] = 1 - coefficient.distances(*ready, signed=True, form=GAP)
    return gaps(_filled_in(coefficient, a, b, rho), signed)


def _filled_in(coefficient: Coefficient, a: Array, b: Array, rho: Array) -> Array:
    if np.isnan(rho).any():
        missing_values.fill_in(coefficient.kind, a, np.argsort(a), b, np.argsort(b), rho)
    return rho


def packed_flags(flags: Array) -> Array:
    """Each row of flags as 64-bit words."""
    words = np.zeros((len(flags), -(-flags.shape[1] // 64)), np.uint64)
    words.view(np.uint8)[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    return words


def too_few_shared(presence: Array, length: int) -> tuple[int, int] | None:
    """Two rows of `packed_flags` that share too few features for a correlation, if any do."""
    counts = np.bitwise_count(presence).sum(axis=1, dtype=np.intp)
    order = np.argsort(counts, kind="stable")
    for rows in tiling.spans(len(order), 256):
        # Profiles with c and d of the features share at least c + d - length.
        enough = length + missing_values.FEWEST - counts[order[rows.start]]
        for cols in tiling.spans(int(np.searchsorted(counts[order], enough)), 4096, rows.start):
            first, second = order[rows], order[cols]
            few = bits.shared_bits(presence[first], presence[second]) < missing_values.FEWEST
            for i, j in np.argwhere(few & (first[:, None] != second))[:1]:
                return int(first[i]), int(second[j])
    return None
