"""Highly variable genes, by the dispersion that scanpy calls the "seurat" flavour."""

import numpy as np
import pandas as pd

from daskcorr.io.moments import Moments
from daskcorr.types import Array

_BINS = 20


def most_variable(unlogged: Moments, count: int) -> Array:
    """The positions, ascending, of the `count` genes that vary most for their mean."""
    scores = _normalised_dispersion(unlogged)
    return np.sort(np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")[:count])


def _normalised_dispersion(unlogged: Moments) -> Array:
    """log(variance / mean), standardised among genes of a like mean. NaN for a constant gene."""
    mean, variance = np.maximum(unlogged.mean, 1e-12), unlogged.variance
    dispersion = pd.Series(np.log(np.where(variance > 0, variance, np.nan) / mean))
    alike = dispersion.groupby(pd.cut(np.log1p(mean), _BINS, labels=False))
    centre, spread = alike.transform("mean"), alike.transform("std")
    alone = spread.isna()  # a gene with a bin to itself scores 1
    return ((dispersion - centre.mask(alone, 0)) / spread.mask(alone, centre)).to_numpy()
