"""Distances reduced by group, in float64 and in the order of the rows."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

SUM, SUM_OF_SQUARES, GREATEST = range(3)
_RUN = 8


@inlined
def _reduce_runs(
    how: int, out: Array, matrix: Array, lines: Array, left: int, groups: Array, weights: Array
) -> None:
    start = 0
    while start < len(lines):
        group, stop = groups[start], start + 1
        while stop < min(start + _RUN, len(lines)) and groups[stop] == group:
            stop += 1
        for j in range(0, out.shape[1], lanes.width(matrix)):
            total = lanes.load_like(out, group, j, lanes.zeros(matrix))
            for t in range(np.uintp(start), np.uintp(stop)):
                d = lanes.as_float64(lanes.load(matrix, lines[t], left + j))
                if how == GREATEST:
                    total = lanes.maximum(total, d)
                else:
                    total = lanes.fma(d * d if how == SUM_OF_SQUARES else d, weights[t], total)
                lanes.fence()
            lanes.store(out, group, j, total)
        start = stop


@kernel
def reduce_rows(
    how: int, out: Array, matrix: Array, lines: Array, left: int, groups: Array, weights: Array
) -> None:
    """Fold each row of a tile into its group's row of `out`. Runs of one group go fastest."""
    if how == SUM:
        _reduce_runs(SUM, out, matrix, lines, left, groups, weights)
    elif how == SUM_OF_SQUARES:
        _reduce_runs(SUM_OF_SQUARES, out, matrix, lines, left, groups, weights)
    else:
        _reduce_runs(GREATEST, out, matrix, lines, left, groups, weights)


@kernel
def capped_sums(tile: Array, caps: Array, weights: Array) -> Array:
    """Each column's weighted sum of min(distance, its row's cap)."""
    sums = np.zeros(tile.shape[1])
    for i in range(len(tile)):
        line, cap, weight = tile[i], caps[i], weights[i]
        for j in range(len(line)):
            sums[j] += weight * min(line[j], cap)
    return sums


@kernel
def reduce_entries(
    how: int,
    out: Array,
    tile: Array,
    edges: Array,
    owners: Array,
    left: int,
    col_weights: Array,
    entries: Array,
    weights: Array,
) -> None:
    """Fold row i of a tile into `out[entries[i]]`, over the columns of the group `owners[i]`.

    Group g has the columns from `edges[g] - left` to `edges[g + 1] - left`, as far as they exist.
    """
    for i in range(len(tile)):
        total = out[entries[i]]
        for j in range(
            max(edges[owners[i]] - left, 0), min(edges[owners[i] + 1] - left, tile.shape[1])
        ):
            d = np.float64(tile[i, j])
            if how == GREATEST:
                total = max(total, d)
            else:
                total += weights[i] * col_weights[j] * (d * d if how == SUM_OF_SQUARES else d)
        out[entries[i]] = total
