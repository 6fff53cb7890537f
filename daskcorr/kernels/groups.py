"""Sums of distances by group."""

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

_RUN = 16


@kernel
def add_by_group(sums: Array, matrix: Array, lines: Array, left: int, groups: Array) -> None:
    """Add each row of a tile to its group's row of `sums`. It is fastest if groups come in runs."""
    start = 0
    while start < len(lines):
        stop = start + 1
        while stop < min(start + _RUN, len(lines)) and groups[stop] == groups[start]:
            stop += 1
        for j in range(0, sums.shape[1], lanes.width(matrix)):
            total = lanes.as_float64(lanes.zeros(matrix))
            for t in range(start, stop):
                total = total + lanes.as_float64(lanes.load(matrix, lines[t], left + j))
            lanes.add_to(sums, groups[start], j, total)
        start = stop
