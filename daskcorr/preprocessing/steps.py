"""The fitted steps, as a plain function of one block of samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.kernels import cores, counts
from daskcorr.runtime import tiling
from daskcorr.types import Array

_DENSE_VALUES = 2**21


@dataclass(frozen=True)
class Selection:
    """The steps that keep zeros: normalise over the columns `counted`, take `kept`, and log.

    None means all columns.
    """

    counted: Array = None
    target_sum: float | None = None
    kept: Array = None
    log1p: bool = False

    def __call__(self, block: Array) -> Array:
        if self.kept is None and self.target_sum is None and not self.log1p:
            return block
        factors = np.ones(block.shape[0])
        if self.target_sum is not None:
            totals = row_sums(block, self.counted)
            factors = self.target_sum / np.where(totals == 0, 1, totals)
        if sparse.issparse(block):
            block = self._of_sparse(block, factors)
        else:
            block = block.copy() if self.kept is None else blocks.columns(self.kept, block)
            block *= factors[:, None]
        if self.log1p:
            np.log1p(blocks.stored_values(block), out=blocks.stored_values(block))
        return block

    def _of_sparse(self, block: Array, factors: Array) -> Array:
        kept = np.arange(block.shape[1]) if self.kept is None else self.kept
        targets = np.full(block.shape[1], -1, np.int32)
        targets[kept] = np.arange(len(kept))
        parts = counts.selected(blocks.parts(block), targets, factors)
        found = sparse.csr_matrix(parts, (block.shape[0], len(kept)))
        if (kept[1:] < kept[:-1]).any():
            found.sort_indices()
        found.has_canonical_format = True
        return found


def row_sums(block: Array, counted: Array = None) -> Array:
    """Each sample's total in float64, over the columns `counted` or over all."""
    if not sparse.issparse(block):
        return (block if counted is None else block.take(counted, 1)).sum(1, dtype=np.float64)
    flags = np.zeros(0 if counted is None else block.shape[1], np.float32)
    flags[counted] = 1
    return counts.totals(blocks.parts(block), flags)


@dataclass(frozen=True)
class Projection:
    """The steps that fill zeros in: scale, clip, and PCA. Each is skipped while it is None."""

    mean: Array = None
    sd: Array = None
    max_value: float | None = None
    centre: Array = None
    components: Array = None

    def __call__(self, block: Array) -> Array:
        if self.mean is None and self.components is None:
            return block
        width = block.shape[1] if self.components is None else len(self.components)
        result = np.empty((block.shape[0], width), block.dtype)
        if self.components is not None and sparse.issparse(block):
            block, zero = self.above_zero(block)
            start = np.einsum("cg,g", self.components, zero - self.centre)
            counts.projected(blocks.parts(block), self.components.T.copy(), start, result)
            return result
        loadings = None if self.components is None else np.ascontiguousarray(self.components)
        for rows in pieces(block):
            values = self.scaled(blocks.row_range(block, rows))
            if self.components is not None:
                # Unlike BLAS, this gives a sample the same bits in any block.
                values = cores.pair_sums(cores.PRODUCTS, values - self.centre, loadings)
            result[rows] = values
        return result

    def scaled(self, block: Array) -> Array:
        """A block as a new float64 array, standardised if that step is on."""
        values = blocks.dense(block).astype(np.float64)
        if self.mean is not None:
            values -= self.mean
            values /= self.sd
        if self.max_value is not None:
            np.clip(values, -self.max_value, self.max_value, out=values)
        return values

    def above_zero(self, block: Array) -> tuple[Array, Array]:
        """`scaled` of a sparse block, as a sparse one plus a row that every sample has."""
        zero = self.scaled(np.zeros(block.shape[1]))
        if self.mean is None:
            return block.astype(np.float64), zero
        scaling, limit = np.array([self.mean, self.sd, zero]), float(self.max_value or np.inf)
        data = counts.above_zero(block.data, block.indices, scaling, limit)
        return sparse.csr_matrix((data, block.indices, block.indptr), block.shape), zero


def pieces(block: Array) -> list[slice]:
    """Rows few enough to be made dense at once."""
    return tiling.spans(block.shape[0], max(1, _DENSE_VALUES // block.shape[1]))


@dataclass(frozen=True)
class Chain:
    """Functions of a block, one after the other."""

    steps: tuple[Callable[[Array], Array], ...]

    def __call__(self, block: Array) -> Array:
        for step in self.steps:
            block = step(block)
        return block
