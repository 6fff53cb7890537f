"""Genes against genes, over cells in CSR."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

_AHEAD = 3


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
    one, four = np.uintp(1), np.uintp(4)
    for i in range(len(sums)):
        row, fetched = sums[i], sums.shape[1] + i * upper
        for at in range(starts[i], starts[i + 1]):
            soon = first[cells[min(at + _AHEAD, len(cells) - 1)]]
            for line in range(0, 48, 16):
                lanes.prefetch(data, soon + line)
                lanes.prefetch(genes, soon + line)
            for _ in range(4 if fetched < 2 * len(row) else 0):  # the next gene's row
                lanes.prefetch(row, fetched)
                fetched += 8
            cell, value = cells[at], np.float64(values[at])
            entry, stop = np.uintp(first[cell]), np.uintp(offsets[cell + 1])
            first[cell] += upper  # the genes before this one have had their turn
            while entry + four <= stop:
                for step in range(four):
                    row[np.uint32(genes[entry + step])] += value * data[entry + step]
                entry += four
            while entry < stop:
                row[np.uint32(genes[entry])] += value * data[entry]
                entry += one


@kernel
def column_range(
    data: Array, genes: Array, offsets: Array, start: int, stop: int
) -> tuple[Array, Array, Array]:
    """The columns start:stop of a CSR matrix with sorted indices."""
    first, ends = np.empty_like(offsets), np.zeros_like(offsets)
    for cell in range(len(offsets) - 1):
        own = genes[offsets[cell] : offsets[cell + 1]]
        first[cell] = offsets[cell] + np.searchsorted(own, start)
        ends[cell + 1] = ends[cell] + offsets[cell] + np.searchsorted(own, stop) - first[cell]
    kept, places = np.empty(ends[-1], data.dtype), np.empty(ends[-1], genes.dtype)
    for cell in range(len(offsets) - 1):
        source, target = np.uintp(first[cell]), np.uintp(ends[cell])
        for at in range(np.uintp(ends[cell + 1] - ends[cell])):
            kept[target + at], places[target + at] = data[source + at], genes[source + at] - start
    return kept, places, ends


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
