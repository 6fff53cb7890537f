"""Genes against genes, over cells in CSR."""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def add_products(
    sums: Array, a: tuple[Array, Array, Array], b: tuple[Array, Array, Array], upper: bool
) -> None:
    """Add a's genes times b's, cell by cell in order. If `upper`, they are the same genes.

    Each is (data, indices, indptr): `a` in CSC and `b` in CSR with sorted indices. One gene of `a`
    is done at a time, so that its row of `sums` stays in cache.
    """
    values, cells, starts = a
    data, genes, offsets = b
    first = offsets[:-1].copy()
    for i in range(len(sums)):
        row = sums[i]
        for at in range(starts[i], starts[i + 1]):
            cell, value = cells[at], np.float64(values[at])
            for entry in range(np.uintp(first[cell]), np.uintp(offsets[cell + 1])):
                row[np.uint32(genes[entry])] += value * data[entry]
            first[cell] += upper  # the genes before this one have had their turn


@kernel
def add_squares(squares: Array, data: Array, genes: Array) -> None:
    """Add each gene's squares, in the order that `add_products` would."""
    for entry in range(len(data)):
        squares[genes[entry]] += np.float64(data[entry]) * data[entry]


@kernel
def shifted_ranks(data: Array, order: Array, length: int, out: Array) -> None:
    """Average ranks of one gene's non-zero `data` among `length` cells, less the rank of zero."""
    zeros, start = length - len(data), 0
    origin = (data < 0).sum() + (zeros + 1) / 2
    for stop in range(1, len(data) + 1):
        if stop == len(data) or data[order[stop]] != data[order[start]]:
            rank = (start + stop + 1) / 2 + (zeros if data[order[start]] > 0 else 0)
            for at in range(start, stop):
                out[order[at]] = rank - origin
            start = stop
