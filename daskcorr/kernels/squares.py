"""Placing tiles in a symmetric matrix, and checking one."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array, DType

_STRIP = 32
# A matrix of more bytes will have left the cache before it is read, so it is written past it.
_CACHE_BYTES = 2**24


def aligned(shape: tuple[int, int], dtype: DType) -> Array:
    """An empty matrix that starts on a cache line, so that `place` writes whole lines."""
    size = shape[0] * shape[1] * dtype.itemsize
    raw = np.empty(size + lanes.LINE_BYTES, np.uint8)
    return raw[-raw.ctypes.data % lanes.LINE_BYTES :][:size].view(dtype).reshape(shape)


@kernel
def place(tile: Array, matrix: Array, top: int, left: int) -> None:
    """Copy `tile` into `matrix`, with its first entry at (top, left)."""
    width, length = lanes.width(tile), tile.shape[1]
    origin = np.intp(matrix.ctypes.data) // matrix.itemsize + left
    for i in range(len(tile)):
        source, target = tile[i], matrix[top + i, left : left + length]
        start = stop = length
        if matrix.nbytes > _CACHE_BYTES:
            start = min(-(origin + (top + i) * matrix.shape[1]) % width, length)
            stop = length - (length - start) % width
        for j in range(start):
            target[j] = source[j]
        for j in range(start, stop, width):
            lanes.stream(matrix, top + i, left + j, lanes.load(tile, i, j))
        for j in range(stop, length):
            target[j] = source[j]
    lanes.flush()


@kernel
def place_transposed(tile: Array, matrix: Array, top: int, left: int) -> None:
    """Copy the transpose of `tile` into `matrix`, with its first entry at (top, left)."""
    height, width = tile.shape
    strip = np.empty((2 * lanes.SQUARE, height), tile.dtype)
    for j in range(0, width, len(strip)):
        for i in range(0, height, lanes.SQUARE):
            for r in (0, lanes.SQUARE):
                lanes.store(strip, r, i, lanes.transposed(lanes.load_square(tile, i, j + r)))
        place(strip[: width - j], matrix, top + j, left)


def transposed(tile: Array) -> Array:
    """The transpose of a tile, C-contiguous."""
    result = np.empty(tile.shape[::-1], tile.dtype)
    place_transposed(tile, result, 0, 0)
    return result


@kernel
def mirror(matrix: Array) -> None:
    """Copy the upper triangle of a square to its lower one."""
    for i in range(0, len(matrix), lanes.SQUARE):
        for j in range(0, i, lanes.SQUARE):
            lanes.store(matrix, i, j, lanes.transposed(lanes.load_square(matrix, j, i)))
        for r in range(i, min(i + lanes.SQUARE, len(matrix))):
            for c in range(i, r):
                matrix[r, c] = matrix[c, r]


@kernel
def zero_where_same(tile: Array, rows: Array, cols: Array) -> None:
    """Set the distance of each profile from itself to zero."""
    low, high = cols.min(), cols.max()
    for i in range(len(rows)):
        if low <= rows[i] <= high:
            row, same, line = rows[i], 0, tile[i]
            for j in range(len(cols)):
                same += cols[j] == row
            if same:
                for j in range(len(cols)):
                    if cols[j] == row:
                        line[j] = 0


@kernel
def gather(matrix: Array, rows: Array, cols: Array) -> Array:
    """`matrix[np.ix_(rows, cols)]`."""
    tile = np.empty((len(rows), len(cols)), matrix.dtype)
    for i in range(len(rows)):
        line = matrix[rows[i]]
        for j in range(len(cols)):
            tile[i, j] = line[np.uintp(cols[j])]
    return tile


@kernel
def worst_asymmetry(matrix: Array, start: int, stop: int) -> tuple[float, int, int]:
    """The largest |m[i, j] - m[j, i]| with i in start:stop and j < stop, and where it is."""
    worst, row, col = 0.0, 0, 0
    for left in range(0, stop, _STRIP):
        for i in range(start, stop, lanes.SQUARE):
            for j in range(left, min(left + _STRIP, stop), lanes.SQUARE):
                mirrored = lanes.transposed(lanes.load_square(matrix, j, i))
                if lanes.differ(lanes.load_square(matrix, i, j), mirrored):
                    for r in range(i, min(i + lanes.SQUARE, stop)):
                        for c in range(j, min(j + lanes.SQUARE, stop)):
                            gap = abs(np.float64(matrix[r, c]) - matrix[c, r])
                            if gap > worst:
                                worst, row, col = gap, r, c
    return worst, row, col
