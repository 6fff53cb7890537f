"""Sums over two blocks of profiles: the inner loops of the metrics.

The second block is packed so that its profiles lie across the lanes, and each pair's terms are
added in the order of the features. A pair therefore gets the same bits in any tile and on
either side of the diagonal, which BLAS does not promise.
"""

import numpy as np

from daskcorr.kernels import lanes, packing
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.kernels.packing import SLAB, group_size, pack
from daskcorr.types import Array

PRODUCTS, SQUARES, DIFFERENCES = range(3)

# Features summed in registers before the sum moves to memory.
RUN = 128
# Up to this many features, the runs are few enough to be added in that precision too.
SHORT = 8 * RUN
_ROWS = 6  # twelve accumulators, two loads and a broadcast fit in sixteen registers


@inlined
def _step(term: int, x: Array, y: Array, total: Array) -> Array:
    if term == PRODUCTS:
        return lanes.fma(x, y, total)
    gap = y - x
    return lanes.fma(gap, gap, total) if term == SQUARES else total + lanes.absolute(gap)


@inlined
def _block(term: int, a: Array, i: int, start: int, stop: int, packed: Array, top: int) -> Array:
    """The sums of six profiles from a[i], with the panel whose feature 0 would be at `top`."""
    t0 = t1 = t2 = t3 = t4 = t5 = packing.zeros(a)
    for k in range(start, stop):
        y = packing.load_line(packed, top + k)
        t0 = _step(term, packing.splat(a, i, k), y, t0)
        t1 = _step(term, packing.splat(a, i + 1, k), y, t1)
        t2 = _step(term, packing.splat(a, i + 2, k), y, t2)
        t3 = _step(term, packing.splat(a, i + 3, k), y, t3)
        t4 = _step(term, packing.splat(a, i + 4, k), y, t4)
        t5 = _step(term, packing.splat(a, i + 5, k), y, t5)
        lanes.fence()
    return lanes.stack((t0, t1, t2, t3, t4, t5))


@inlined
def _any_block(
    term: int, a: Array, i: int, start: int, stop: int, packed: Array, top: int
) -> Array:
    """`_block`, compiled once for each term so that its loop holds no branch."""
    if term == PRODUCTS:
        return _block(PRODUCTS, a, i, start, stop, packed, top)
    if term == SQUARES:
        return _block(SQUARES, a, i, start, stop, packed, top)
    return _block(DIFFERENCES, a, i, start, stop, packed, top)


@kernel
def accumulate(term: int, a: Array, b: Array, sums: Array, fresh: bool) -> None:
    """Add each pair's terms to `sums`, or overwrite it when `fresh`."""
    length = a.shape[1]
    group = group_size(b)
    for first in range(0, length, SLAB):
        last = min(first + SLAB, length)
        for left in range(0, len(b), group):
            packed, pitch = pack(b[left : left + group], first, last)
            for i in range(0, len(a), _ROWS):
                for panel in range(len(packed) // pitch):
                    top, j = panel * pitch - first, left + panel * packing.width(b)
                    for start in range(first, last, RUN):
                        block = _any_block(term, a, i, start, min(start + RUN, last), packed, top)
                        if fresh and start == 0:
                            lanes.store(sums, i, j, block)
                        else:
                            lanes.add_to(sums, i, j, block)


def pair_sums(term: int, a: Array, b: Array) -> Array:
    """The sum of `term` over the features, for every profile of `a` with every one of `b`."""
    sums = np.empty((len(a), len(b)), a.dtype if a.shape[1] <= SHORT else np.float64)
    accumulate(term, a, b, sums, True)
    return sums
