"""The fitted steps, as a plain function of one block of samples."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskcorr.io import blocks
from daskcorr.runtime import tiling
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import Array

_DENSE_VALUES = 2**21


@dataclass(frozen=True)
class Steps:
    """Each step is skipped while its fields are None. Sparse blocks stay sparse until scaled.

    `order` finds the fitted genes in the input, and `kept` the variable ones among those.
    """

    order: Array = None
    target_sum: float | None = None
    log1p: bool = False
    kept: Array = None
    mean: Array = None
    sd: Array = None
    max_value: float | None = None
    centre: Array = None
    components: Array = None

    def __call__(self, block: Array) -> Array:
        block = self.selected(block)
        if self.mean is None and self.components is None:
            return block
        width = block.shape[1] if self.components is None else len(self.components)
        result = np.empty((block.shape[0], width), block.dtype)
        for rows in self.pieces(block):
            values = self.scaled(blocks.row_range(block, rows))
            if self.components is not None:
                with serial_blas():
                    values = (values - self.centre) @ self.components.T
            result[rows] = values
        return result

    def selected(self, block: Array) -> Array:
        """The steps that keep zeros: normalise, take the variable genes, and log."""
        if self.order is not None:
            block = blocks.columns(self.order, block)
        if self.target_sum is not None:
            totals = _row_sums(block)
        if self.kept is not None:
            block = blocks.columns(self.kept, block)
        if self.target_sum is None and not self.log1p:
            return block
        block = block.copy()
        values = block.data if sparse.issparse(block) else block
        if self.target_sum is not None:
            factors = self.target_sum / np.where(totals == 0, 1, totals)
            is_sparse = sparse.issparse(block)
            values *= np.repeat(factors, np.diff(block.indptr)) if is_sparse else factors[:, None]
        if self.log1p:
            np.log1p(values, out=values)
        return block

    def scaled(self, selected: Array) -> Array:
        """Selected rows as a new float64 array, standardised if that step is on."""
        values = blocks.dense(selected).astype(np.float64)
        if self.mean is not None:
            values -= self.mean
            values /= self.sd
        if self.max_value is not None:
            np.clip(values, -self.max_value, self.max_value, out=values)
        return values

    @staticmethod
    def pieces(block: Array) -> list[slice]:
        """Rows few enough to be made dense at once."""
        return tiling.spans(block.shape[0], max(1, _DENSE_VALUES // block.shape[1]))


def _row_sums(block: Array) -> Array:
    if sparse.issparse(block):
        return block @ np.ones(block.shape[1])
    return block.sum(axis=1, dtype=np.float64)
