"""Exact principal components, from the smaller of the two cross-product matrices."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from daskcorr.errors import InputError
from daskcorr.io import blocks
from daskcorr.io.table import Table
from daskcorr.preprocessing.steps import Steps
from daskcorr.runtime import memory, place
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import Array

_WAY_OUT = "keep fewer genes with n_top_genes (--n-top-genes)"
_PANEL = 4096  # OpenBLAS can crash on one very large product of a matrix with itself


@dataclass
class _Sums:
    values: Array
    products: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        self.values += other.values
        self.products += other.products
        return self


def principal_components(
    table: Table, steps: Steps, near_mean: Array, count: int
) -> tuple[Array, Array, Array]:
    """The centre, the components as rows, and their variances, of the table after `steps`.

    `near_mean` is taken off first, so that the sums of products do not cancel.
    """
    n, genes = table.shape[0], len(near_mean)
    if count > min(n - 1, genes):
        raise InputError(
            f"n_pcs is {count}, but {n:,} samples of {genes:,} genes have at most "
            f"{min(n - 1, genes):,} principal components"
        )
    if genes <= n:
        memory.require((2 * place.threads() + 1) * 8 * genes**2, "PCA", _WAY_OUT)
        sums = table.total(_block_sums, steps, near_mean, label="PCA")
        offset = sums.values / n
        sums.products -= np.outer(n * offset, offset)
        centre, (squares, components) = near_mean + offset, _leading(sums.products, count)
    else:
        memory.require(8 * n * (genes + 2 * n), "PCA", _WAY_OUT)
        values = table.mapped(_Scaled(steps), np.empty((0, genes)))
        values = replace(table, values=values, stored_bytes=None).loaded(_WAY_OUT).values
        centre = values.mean(axis=0)
        values -= centre
        squares, scores = _leading(_cross_product(values.T), count)
        components = np.linalg.qr((scores @ values).T)[0].T
    largest = components[np.arange(count), np.abs(components).argmax(axis=1)]
    return centre, components * np.sign(largest)[:, None], np.maximum(squares, 0) / (n - 1)


@dataclass(frozen=True)
class _Scaled:
    steps: Steps

    def __call__(self, block: Array) -> Array:
        return self.steps.scaled(self.steps.selected(block))


def _cross_product(values: Array) -> Array:
    if values.shape[1] <= _PANEL:
        return values.T @ values
    panels = range(0, values.shape[1], _PANEL)
    return np.concatenate([values[:, at : at + _PANEL].T @ values for at in panels])


def _block_sums(steps: Steps, near_mean: Array, block: Array) -> _Sums:
    block, total = steps.selected(block), None
    for rows in steps.pieces(block):
        values = steps.scaled(blocks.row_range(block, rows))
        values -= near_mean
        with serial_blas():
            part = _Sums(values.sum(axis=0), _cross_product(values))
        total = total + part if total else part
    assert total is not None
    return total


def _leading(products: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, descending, and their vectors as rows."""
    n = len(products)
    if n > max(3000, 20 * count):
        start = np.random.default_rng(0).standard_normal(n)
        values, vectors = scipy.sparse.linalg.eigsh(products, count, which="LA", v0=start)
    else:
        values, vectors = scipy.linalg.eigh(products, subset_by_index=(n - count, n - 1))
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])
