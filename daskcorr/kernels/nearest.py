"""Each profile's k nearest, in a heap whose top is the worst. Ties go to the lower position."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

NOBODY = np.iinfo(np.int32).max
NO_KEY = 0x7F800000 << 32 | NOBODY  # nobody, infinitely far


@inlined
def _before(d: float, who: int, other_d: float, other: int) -> bool:
    return (d < other_d) | ((d == other_d) & (who < other))


@inlined
def _sink(values: Array, who: Array, i: int, size: int, d: float, newcomer: int) -> None:
    at, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        child += _before(values[i, child], who[i, child], values[i, right], who[i, right])
        if not _before(d, newcomer, values[i, child], who[i, child]):
            break
        values[i, at], who[i, at] = values[i, child], who[i, child]
        at, child = child, 2 * child + 1
    values[i, at], who[i, at] = d, newcomer


@inlined
def _offer(values: Array, who: Array, i: int, d: float, newcomer: int) -> None:
    if _before(d, newcomer, values[i, 0], who[i, 0]):
        _sink(values, who, i, values.shape[1], d, newcomer)


@kernel
def scan(
    tile: Array,
    top: int,
    left: int,
    row_names: Array,
    col_names: Array,
    values: Array,
    who: Array,
    col_values: Array,
    col_who: Array,
    both: bool,
) -> None:
    """Offer the columns of a tile to its rows' heaps, which keep them by their names.

    With `both`, only pairs above the diagonal count, and rows are offered to columns too.
    """
    width, bounds = lanes.width(tile), np.full((1, tile.shape[1]), -np.inf, tile.dtype)
    for j in range(len(col_values) if both else 0):
        bounds[0, j] = col_values[j, 0]
    for i in range(len(tile)):
        first, own = max(top + i + 1 - left, 0) if both else 0, values[i, 0]
        for j in range(first, tile.shape[1], width):
            bound = lanes.maximum(lanes.load(bounds, 0, j), own)
            hits = lanes.at_most(lanes.load(tile, i, j), bound)
            while hits:
                at = j + lanes.first_lane(hits)
                hits &= hits - 1
                if at < tile.shape[1]:
                    _offer(values, who, i, tile[i, at], col_names[at])
                    own = values[i, 0]
                    if both:
                        _offer(col_values, col_who, at, tile[i, at], row_names[i])
                        bounds[0, at] = col_values[at, 0]


def hits_in(values: Array, who: Array, top: int) -> tuple[Array, Array, Array]:
    """What heaps hold, as flat rows from `top`, distances and columns."""
    held = np.flatnonzero(who != NOBODY)
    return (top + held // who.shape[1]).astype(np.int32), values.take(held), who.take(held)


@kernel
def offer(values: Array, who: Array, rows: Array, distances: Array, cols: Array) -> None:
    """Offer each column to its row's heap."""
    for t in range(len(rows)):
        _offer(values, who, rows[t], distances[t], cols[t])


@kernel
def sort(values: Array, who: Array) -> None:
    """Turn each heap into a list, nearest first."""
    for i in range(len(values)):
        for size in range(values.shape[1] - 1, 0, -1):
            d, last = values[i, size], who[i, size]
            values[i, size], who[i, size] = values[i, 0], who[i, 0]
            _sink(values, who, i, size, d, last)


@kernel
def keep_smallest(kept: Array, matrix: Array, lines: Array, left: int) -> None:
    """Keep each column's smallest values, in rising order down the rows of `kept`."""
    for line in lines:
        for j in range(0, kept.shape[1], lanes.width(kept)):
            d = lanes.load(matrix, line, left + j)
            if lanes.below(d, lanes.load(kept, len(kept) - 1, j)):
                for rank in range(len(kept)):
                    held = lanes.load(kept, rank, j)
                    lanes.store(kept, rank, j, lanes.minimum(held, d))
                    d = lanes.maximum(held, d)


@kernel
def hide_within(tile: Array, row_groups: Array, col_groups: Array) -> None:
    """Make the distances within a group infinite."""
    for i in range(len(tile)):
        line, group, far = tile[i], row_groups[i], tile.dtype.type(np.inf)
        for j in range(len(line)):
            line[j] = far if col_groups[j] == group else line[j]


@kernel
def collect(tile: Array, top: int, left: int, bounds: Array, keys: Array, counts: Array) -> None:
    """Append each row's float32 entries within its bound to its `keys`, but for column top + i.

    A key is a distance's bits above its column, so keys order as heaps do.
    """
    bits, width = tile.view(np.int32), tile.shape[1]
    for i in range(len(tile)):
        count, own = np.uintp(counts[i]), top + i - left
        for j in range(0, width, lanes.width(tile)):
            hits = lanes.at_most(lanes.load(tile, i, j), bounds[i])
            hits &= (1 << min(width - j, lanes.width(tile))) - 1
            while hits:
                at = j + lanes.first_lane(hits)
                hits &= hits - 1
                keys[i, count] = np.int64(bits[i, np.uintp(at)] & 0x7FFFFFFF) << 32 | (left + at)
                count += np.uintp(at != own)
        keys[i, count], counts[i] = NO_KEY, count
