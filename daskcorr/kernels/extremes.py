"""The greatest and least difference between two profiles, for the tropical distance."""

import numpy as np

from daskcorr.kernels import lanes, packing
from daskcorr.kernels.compiling import kernel
from daskcorr.kernels.packing import SLAB, group_size, pack
from daskcorr.types import Array

# A float32 difference is off by 6e-8 of itself, which a range this much smaller would magnify.
_NARROW = 4e-3


@kernel
def widen(a: Array, b: Array, high: Array, low: Array) -> None:
    """Raise `high` and lower `low` to the extremes of b[j] - a[i]."""
    length, group, last_row = a.shape[1], group_size(b), len(a) - 1
    for first in range(0, length, SLAB):
        last = min(first + SLAB, length)
        for left in range(0, len(b), group):
            packed, pitch = pack(b[left : left + group], first, last)
            for i in range(0, len(a), 2):
                second = min(i + 1, last_row)
                for panel in range(len(packed) // pitch):
                    top, j = panel * pitch - first, left + panel * packing.width(b)
                    h0, l0 = packing.load(high, i, j), packing.load(low, i, j)
                    h1, l1 = packing.load(high, second, j), packing.load(low, second, j)
                    for k in range(first, last):
                        y = packing.load_line(packed, top + k)
                        gap = y - packing.splat(a, i, k)
                        h0, l0 = lanes.maximum(h0, gap), lanes.minimum(l0, gap)
                        gap = y - packing.splat(a, second, k)
                        h1, l1 = lanes.maximum(h1, gap), lanes.minimum(l1, gap)
                        lanes.fence()
                    lanes.store(high, i, j, lanes.stack((h0, h1)))
                    lanes.store(low, i, j, lanes.stack((l0, l1)))


@kernel
def to_ranges(a: Array, b: Array, high: Array, low: Array) -> None:
    """Replace `high` by `high - low`, in float64 where the profiles differ mostly by a shift."""
    for i in range(len(a)):
        for j in range(len(b)):
            top: float = np.float64(high[i, j])
            bottom: float = np.float64(low[i, j])
            if top - bottom < _NARROW * max(top, -bottom):
                top, bottom = -np.inf, np.inf
                for k in range(a.shape[1]):
                    gap = np.float64(b[j, k]) - a[i, k]
                    top, bottom = max(top, gap), min(bottom, gap)
            high[i, j] = top - bottom
