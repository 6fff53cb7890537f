"""Distances reduced by group, in float64 and in the order of the rows."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

SUM, SUM_OF_SQUARES, GREATEST = range(3)
_RUN = 16


@inlined
def _reduce_run(
    how: int, out: Array, group: int, matrix: Array, lines: Array, left: int, weights: Array
) -> None:
    for j in range(0, out.shape[1], lanes.width(matrix)):
        total = lanes.load_like(out, group, j, lanes.zeros(matrix))
        for t in range(len(lines)):
            d = lanes.as_float64(lanes.load(matrix, lines[t], left + j))
            if how == GREATEST:
                total = lanes.maximum(total, d)
            else:
                total = lanes.fma(d * d if how == SUM_OF_SQUARES else d, weights[t], total)
        lanes.store(out, group, j, total)


@kernel
def reduce_rows(
    how: int, out: Array, matrix: Array, lines: Array, left: int, groups: Array, weights: Array
) -> None:
    """Fold each row of a tile into its group's row of `out`. Runs of one group go fastest."""
    start = 0
    while start < len(lines):
        stop = start + 1
        while stop < min(start + _RUN, len(lines)) and groups[stop] == groups[start]:
            stop += 1
        _reduce_run(how, out, groups[start], matrix, lines[start:stop], left, weights[start:stop])
        start = stop


@kernel
def capped_sums(tile: Array, caps: Array, weights: Array) -> Array:
    """Each column's weighted sum of min(distance, its row's cap)."""
    sums = np.zeros(tile.shape[1])
    for i in range(len(tile)):
        line, cap, weight = tile[i], caps[i], weights[i]
        for j in range(len(line)):
            sums[j] += weight * min(line[j], cap)
    return sums
