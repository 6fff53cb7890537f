"""The second block of a core, laid out with its profiles across the lanes."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

SLAB = 512  # a few rows of this many features stay in the first cache,
_PACKED_BYTES = 2**18  # and this much of the second block in the second


@kernel
def group_size(b: Array) -> int:
    """How many profiles of `b` to pack at a time."""
    return _PACKED_BYTES // (min(b.shape[1], SLAB) * lanes.LINE_BYTES) * lanes.width(b)


@kernel
def pack(b: Array, start: int, stop: int) -> tuple[Array, int]:
    """Features start:stop of `b`, in panels one line wide, and the rows that a panel takes."""
    width, pitch = lanes.width(b), -(-(stop - start) // lanes.SQUARE) * lanes.SQUARE
    packed = np.empty((-(-len(b) // width) * pitch, width), b.dtype)
    for j in range(0, len(packed) // pitch * width, lanes.SQUARE):
        for k in range(start, stop, lanes.SQUARE):
            square = lanes.transposed(lanes.load_square(b, j, k))
            lanes.store(packed, j // width * pitch + k - start, j % width, square)
    return packed, pitch
