"""Highly variable genes, by the dispersion that scanpy calls the "seurat" flavour."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskcorr.data.moments import Moments, gene_moments
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.preprocessing.steps import Chain, Selection
from daskcorr.types import Array

# No expression value is this large after a logarithm.
LOGGED_BELOW = 50
_BINS = 20


def chosen(
    table: Table, steps: Selection, count: int, limits: tuple[float, float]
) -> tuple[Array, int]:
    """The `count` columns after `steps` that vary most for their mean, and their non-zero entries.

    `limits` are the table's least and greatest value.
    """
    if limits[0] < 0:  # log ratios and scaled values have no dispersion
        moments = gene_moments(table, steps)
        scores = moments.variance
    elif steps.log1p or (steps.target_sum is None and limits[1] <= LOGGED_BELOW):
        unlogged = replace(steps, log1p=False) if steps.log1p else Chain((steps, _unlogged))
        moments = gene_moments(table, unlogged)
        scores = np.nan_to_num(_normalised_dispersion(moments), nan=-np.inf)
    else:
        raise InputError(
            "variable genes are chosen on logged data, and these values are not logged; "
            "add log1p=True (--log1p)"
        )
    best = np.sort(np.argsort(-scores, kind="stable")[:count])
    return best, int(moments.nonzero[best].sum())


def _unlogged(block: Array) -> Array:
    return block.expm1() if hasattr(block, "expm1") else np.expm1(block)


def _normalised_dispersion(unlogged: Moments) -> Array:
    """log(variance / mean), standardised among genes of a like mean. NaN for a constant gene."""
    mean, variance = np.maximum(unlogged.mean, 1e-12), unlogged.variance
    dispersion = pd.Series(np.log(np.where(variance > 0, variance, np.nan) / mean))
    alike = dispersion.groupby(pd.cut(np.log1p(mean), _BINS, labels=False))
    centre, spread = alike.transform("mean"), alike.transform("std")
    alone = spread.isna()  # a gene with a bin to itself scores 1
    return ((dispersion - centre.mask(alone, 0)) / spread.mask(alone, centre)).to_numpy()
