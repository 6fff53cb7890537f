"""The entries below a square's diagonal, held row by row in a vector."""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

_TILE = 64


@kernel
def unfold(triangle: Array, scale: float, out: Array) -> None:
    """Fill a square of integers with the triangle times `scale`, rounded, on both sides."""
    for top in range(0, len(out), _TILE):
        bottom = min(top + _TILE, len(out))
        for i in range(top, bottom):
            source, target = triangle[i * (i - 1) // 2 :], out[i]
            for j in range(i):
                target[j] = np.int32(source[j] * scale + 0.5)
            target[i] = 0
        for j in range(bottom):
            for i in range(max(top, j + 1), bottom):
                out[j, i] = out[i, j]


@kernel
def sort_keys(bits: Array) -> Array:
    """Each float32's bits above its position. Non-negative floats order as integers."""
    keys = np.empty(len(bits), np.int64)
    for at in range(len(bits)):
        keys[at] = np.int64(bits[at] & 0x7FFFFFFF) << 32 | at
    return keys


@kernel
def doubled_ranks(keys: Array, out: Array) -> None:
    """Twice the average rank of each position, from its sorted `sort_keys`."""
    start = 0
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or keys[stop] >> 32 != keys[start] >> 32:
            for at in range(start, stop):
                out[np.uint32(keys[at])] = start + stop + 1
            start = stop
