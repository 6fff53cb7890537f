"""Preprocessing of cells in CSR, given as (data, indices, indptr)."""

import numpy as np

from daskcorr.kernels.compiling import kernel, summing_kernel
from daskcorr.types import Array

Rows = tuple[Array, Array, Array]


@summing_kernel
def totals(rows: Rows, counted: Array) -> Array:
    """Each cell's sum over the genes flagged 1 in `counted`, or over all if that is empty."""
    data, genes, offsets = rows
    sums = np.empty(len(offsets) - 1)
    for cell in range(len(sums)):
        total, own = 0.0, data[offsets[cell] : offsets[cell + 1]]
        places = genes[offsets[cell] : offsets[cell + 1]]
        if len(counted):
            for at in range(len(own)):
                total += np.float64(own[at]) * counted[np.uint32(places[at])]
        else:
            for at in range(len(own)):
                total += own[at]
        sums[cell] = total
    return sums


@kernel
def values_at(rows: Rows, columns: Array) -> Array:
    """Each cell's values of the genes in its row of `columns`. SciPy would scan the whole cell."""
    data, genes, offsets = rows
    found = np.zeros(columns.shape)
    for cell, i in np.ndindex(*columns.shape):
        at, stop = offsets[cell], offsets[cell + 1]
        at += np.searchsorted(genes[at:stop], columns[cell, i])
        if at < stop and genes[at] == columns[cell, i]:
            found[cell, i] = data[at]
    return found


@kernel
def selected(rows: Rows, targets: Array, factors: Array) -> Rows:
    """Gene g becomes column `targets[g]`, or is dropped at -1. Each cell gets its factor."""
    data, genes, offsets = rows
    values, places = np.empty(len(data) + 1, data.dtype), np.empty(len(data) + 1, genes.dtype)
    ends, done = np.zeros_like(offsets), np.uintp(0)
    for cell in range(len(factors)):
        factor = factors[cell]
        for at in range(np.uintp(offsets[cell]), np.uintp(offsets[cell + 1])):
            target = targets[np.uint32(genes[at])]
            values[done], places[done] = data[at] * factor, target
            done += np.uintp(target >= 0)
        ends[cell + 1] = done
    if 2 * done < len(data):
        return values[:done].copy(), places[:done].copy(), ends
    return values[:done], places[:done], ends


@kernel
def above_zero(data: Array, genes: Array, scaling: Array, limit: float) -> Array:
    """Each entry once scaled and clipped, less what a zero becomes.

    The rows of `scaling` are each gene's mean, standard deviation and scaled zero.
    """
    result = np.empty(len(data))
    for at in range(len(data)):
        j = np.uint32(genes[at])
        scaled = (data[at] - scaling[0, j]) / scaling[1, j]
        result[at] = min(max(scaled, -limit), limit) - scaling[2, j]
    return result


@kernel
def projected(rows: Rows, loadings: Array, start: Array, out: Array) -> None:
    """Write `start` plus each cell's product with `loadings`, which has one gene a row."""
    data, genes, offsets = rows
    for cell in range(len(out)):
        sums = start.copy()
        for at in range(offsets[cell], offsets[cell + 1]):
            value, line = data[at], loadings[np.uint32(genes[at])]
            for c in range(len(sums)):
                sums[c] += value * line[c]
        out[cell] = sums
