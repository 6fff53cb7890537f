"""The second block of a core, laid out in panels with its profiles across the lanes.

A panel is two vector registers wide. `width`, `zeros`, `load`, `load_line` and `splat` are those of
`lanes` for blocks of that width, which changes no result.
"""

import numpy as np
from numba.core.registry import cpu_target

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

SLAB = 512  # a few rows of this many features stay in the first cache,
_PACKED_BYTES = 2**18  # and this much of the second block in the second
_PANEL_BYTES = 128 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 64

width, zeros, load, load_line, splat = lanes.accessors(_PANEL_BYTES)


@kernel
def group_size(b: Array) -> int:
    """How many profiles of `b` to pack at a time."""
    return _PACKED_BYTES // (min(b.shape[1], SLAB) * _PANEL_BYTES) * width(b)


@kernel
def pack(b: Array, start: int, stop: int) -> tuple[Array, int]:
    """Features start:stop of `b` in panels that start on a cache line, and the rows of each."""
    across, pitch = width(b), -(-(stop - start) // lanes.SQUARE) * lanes.SQUARE
    rows = -(-len(b) // across) * pitch
    room = np.empty((rows + 1) * across, b.dtype)
    first = -np.intp(room.ctypes.data) % lanes.LINE_BYTES // b.itemsize
    packed = room[first : first + rows * across].reshape(rows, across)
    for j in range(0, rows // pitch * across, lanes.SQUARE):
        for k in range(start, stop, lanes.SQUARE):
            square = lanes.transposed(lanes.load_square(b, j, k))
            lanes.store(packed, j // across * pitch + k - start, j % across, square)
    return packed, pitch
