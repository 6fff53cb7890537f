"""Exact principal components, from the smaller of the two cross-product matrices."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import scipy

from daskcorr.data import blocks
from daskcorr.data.moments import Moments
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.kernels.sparse import add_products
from daskcorr.preprocessing.demands import FEWER_GENES
from daskcorr.preprocessing.operations import Projection, pieces
from daskcorr.preprocessing.steps import Step, Training
from daskcorr.runtime import memory, task_context
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import Array, Block, Sparse

_USUAL = 50
_SPARSE_BELOW = 0.18
_PANEL = 4096  # OpenBLAS can crash on one very large product of a matrix with itself


class Components(Step):
    """Replaces the genes by principal components."""

    n_pcs: int | str
    words = {"n_pcs": "the first {} principal components were kept"}
    fills_zeros = True

    def fit(self, data: Training) -> dict[str, Any]:
        match data.pending:
            case [Projection() as scaling]:  # left pending, it lets sparse data stay sparse
                table = data.table
            case _:
                table, scaling = data.settled(), Projection()
        n, genes = table.shape
        count = min(_USUAL, genes, max(n - 1, 1)) if self.n_pcs == "auto" else int(self.n_pcs)
        found = principal_components(table, scaling, data.moments(table), count)
        return dict(zip(("centre", "components", "explained_variance"), found, strict=True))

    def operation(self) -> Projection:
        return Projection(centre=self.fitted["centre"], components=self.fitted["components"])

    def describe(self) -> list[str]:
        count = f"{_USUAL} (or all)" if self.n_pcs == "auto" else self.n_pcs
        return [self.words["n_pcs"].format(count)]

    def width(self, genes: int) -> int:
        return min(genes, _USUAL if self.n_pcs == "auto" else int(self.n_pcs))

    def demand(self, n: int, genes: int, *, least: bool) -> tuple[str, int, int]:
        threads = 1 if least else _threads(n, genes)
        # Threads seldom all hold a finished sum beside the one that they are making.
        return "PCA", _needed_bytes(n, genes, (threads + 1) / 2), threads

    def seconds(self, n: int, genes: int) -> float:
        return 3e-11 * n * genes * min(genes, n)


def _needed_bytes(n: int, genes: int, threads: float = 1) -> int:
    """The sums of products and two copies for each thread, or else all the data."""
    return int((2 * threads + 1) * 8 * genes**2) if genes <= n else 8 * n * (genes + 2 * n)


def _threads(n: int, genes: int) -> int:
    """On how many threads the sums of products fit the budget."""
    counts = range(task_context.threads(), 1, -1)
    return next((t for t in counts if memory.fits(_needed_bytes(n, genes, t), local=True)), 1)


@dataclass
class _Sums:
    values: Array
    products: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        self.values += other.values
        self.products += other.products
        return self


def principal_components(
    table: Table, steps: Projection, moments: Moments, count: int
) -> tuple[Array, Array, Array]:
    """The centre, the components as rows, and their variances, of the table after `steps`."""
    n, genes = table.shape
    if count > min(n - 1, genes):
        raise InputError(
            f"n_pcs is {count}, but {n:,} samples of {genes:,} genes have at most "
            f"{min(n - 1, genes):,} principal components"
        )
    memory.require(_needed_bytes(n, genes), "PCA", FEWER_GENES)
    if genes <= n:
        # Something near the mean is taken off first, so that the sums of products do not cancel.
        density, is_steady = moments.nonzero.mean() / n, moments.mean**2 > 1e6 * moments.variance
        if table.is_sparse and density < _SPARSE_BELOW and not is_steady.any():
            near_mean = steps.scaled(np.zeros(genes))
            sums = _total(table, _sparse_sums, steps)
            sums.products += np.triu(sums.products, 1).T
        else:
            near_mean = steps.scaled(moments.mean)
            sums = _total(table, _block_sums, steps, near_mean)
        offset = sums.values / n
        sums.products -= np.outer(n * offset, offset)
        centre, (squares, components) = near_mean + offset, _leading(sums.products, count)
    else:
        values = table.mapped(steps.scaled, np.empty((0, genes)))
        values = replace(table, values=values, stored_bytes=None).loaded(FEWER_GENES).values
        centre = values.mean(axis=0)
        values -= centre
        squares, scores = _leading(_cross_product(values.T), count)
        with serial_blas():
            components = np.linalg.qr((scores @ values).T)[0].T
    largest = components[np.arange(count), np.abs(components).argmax(axis=1)]
    return centre, components * np.sign(largest)[:, None], np.maximum(squares, 0) / (n - 1)


def _total(table: Table, function: Callable[..., _Sums], *shared: Any) -> _Sums:
    """The sums of all blocks, on as many threads as there is room for."""
    threads = _threads(*table.shape)
    is_fewer = threads < task_context.threads()
    with dask.config.set(num_workers=threads) if is_fewer else contextlib.nullcontext():
        return table.total(function, *shared, label="PCA")


def _cross_product(values: Array) -> Array:
    if values.shape[1] <= _PANEL:
        return values.T @ values
    panels = range(0, values.shape[1], _PANEL)
    return np.concatenate([values[:, at : at + _PANEL].T @ values for at in panels])


def _sparse_sums(steps: Projection, block: Sparse) -> _Sums:
    """Only the upper triangle of the products is filled."""
    block, products = steps.above_zero(block)[0], np.zeros((block.shape[1],) * 2)
    add_products(products, blocks.parts(block.tocsc()), blocks.parts(block), True)
    return _Sums(np.bincount(block.indices, block.data, block.shape[1]), products)


def _block_sums(steps: Projection, near_mean: Array, block: Block) -> _Sums:
    total = None
    for rows in pieces(block):
        values = steps.scaled(blocks.row_range(block, rows))
        values -= near_mean
        with serial_blas():
            part = _Sums(values.sum(axis=0), _cross_product(values))
        total = total + part if total else part
    assert total is not None
    return total


@serial_blas()  # its last bits would depend on the number of cores
def _leading(products: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, descending, and their vectors as rows."""
    n = len(products)
    if n > max(3000, 20 * count):
        start = np.random.default_rng(0).standard_normal(n)
        values, vectors = scipy.sparse.linalg.eigsh(products, count, which="LA", v0=start)
    else:
        values, vectors = scipy.linalg.eigh(products, subset_by_index=(n - count, n - 1))
    return values[::-1], np.ascontiguousarray(vectors.T[::-1])
