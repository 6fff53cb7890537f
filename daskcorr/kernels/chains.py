"""Agglomerative clustering of a square matrix by the nearest-neighbour chain.

Columns are never written. Merges go to a log, and a row catches up with the log when it is next
read. Both sides of the diagonal get the same operations in the same order, so they stay equal.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD = range(5)
# Rows of leaves deeper in the chain than this are dropped, which bounds the rows in use.
_DEPTH = 64


def pool_rows(n: int) -> int:
    """The most rows that `merge_all` needs beside a matrix that it must not change."""
    return min(n, n // 2 + _DEPTH + 2)


@inlined
def _merged(method: int, x: float, y: float, size: float, rule: Array, t: int) -> float:
    """Lance-Williams: the distance of a cluster of `size`, at x and y from the two of merge t."""
    low = min(x, y)
    if method == SINGLE:
        return low
    if method == COMPLETE:
        return max(x, y)
    a, b = rule[t, 0], rule[t, 1]
    if method == WARD:
        return max(low, ((a + size) * x + (b + size) * y - size * rule[t, 2]) / (a + b + size))
    return max(low, a * x + b * y)  # rounding must not bring a merged cluster nearer


@kernel
def _catch_up(method: int, row: Array, size: float, pairs: Array, rule: Array) -> None:
    for t in range(len(pairs)):
        gone, kept = pairs[t, 0], pairs[t, 1]
        row[kept] = _merged(method, row[gone], row[kept], size, rule, t)
        row[gone] = np.inf


@kernel
def _merge_rows(method: int, gone: Array, kept: Array, sizes: Array, rule: Array) -> None:
    for j in range(len(kept)):
        kept[j] = _merged(method, gone[j], kept[j], sizes[j], rule, 0)


@kernel
def _nearest(rows: Array, i: int, best: int) -> int:
    """The first least entry of a row, unless entry `best` is as small."""
    n, width = rows.shape[1], lanes.width(rows)
    least = rows[i, best]
    for j in range(0, n, 4 * width):
        low = lanes.minimum(
            lanes.minimum(lanes.load(rows, i, j), lanes.load(rows, i, j + width)),
            lanes.minimum(lanes.load(rows, i, j + 2 * width), lanes.load(rows, i, j + 3 * width)),
        )
        if lanes.below(low, least):
            for c in range(j, min(j + 4 * width, n)):
                if rows[i, c] < least:
                    least, best = rows[i, c], c
    return best


@kernel
def merge_all(method: int, matrix: Array, pool: Array, sizes: Array) -> tuple[Array, Array]:
    """Merge clusters of the given `sizes` until one is left; return the pairs and their heights.

    A merged cluster takes the place of the second of its pair. Working rows are copied to `pool`;
    if that is `matrix` itself, they are changed where they lie.
    """
    n, in_place = len(matrix), pool.ctypes.data == matrix.ctypes.data
    pairs, rule = np.empty((n - 1, 2), np.uint32), np.empty((n - 1, 3), matrix.dtype)
    heights, sizes = np.empty(n - 1), sizes.astype(matrix.dtype)
    home, seen, is_leaf = np.full(n, -1), np.zeros(n, np.intp), np.ones(n, np.bool_)
    free, spare = np.arange(len(pool))[::-1].copy(), len(pool)
    chain, depth, lowest = np.empty(n, np.intp), 0, 0
    # Ward works on squares, scaled by a power of two so that they stay in range.
    scale = np.full(1, 2.0 ** -np.ceil(np.log2(max(matrix[0].max(), 1e-30))), matrix.dtype)[0]

    for t in range(n - 1):
        while sizes[lowest] == 0:
            lowest += 1
        if depth == 0:
            chain[0], depth = lowest, 1
        reciprocal = False
        while True:
            x = chain[depth - 1 - reciprocal]
            if home[x] < 0:
                spare -= not in_place
                home[x], seen[x] = x if in_place else free[spare], 0
                source, row = matrix[x], pool[home[x]]
                if method == WARD:
                    for j in range(n):
                        row[j] = (source[j] * scale) * (source[j] * scale)
                elif not in_place:
                    for j in range(n):
                        row[j] = source[j]
                row[x] = np.inf
            _catch_up(method, pool[home[x]], sizes[x], pairs[seen[x] : t], rule[seen[x] : t])
            seen[x] = t
            if reciprocal:
                break
            y = _nearest(pool, home[x], chain[depth - 2] if depth > 1 else x)
            reciprocal = depth > 1 and y == chain[depth - 2]
            if not reciprocal:
                chain[depth], depth = y, depth + 1
                deep = chain[max(depth - _DEPTH, 0)]
                if depth > _DEPTH and is_leaf[deep] and home[deep] >= 0 and not in_place:
                    free[spare], home[deep], spare = home[deep], -1, spare + 1

        depth -= 2
        gone, kept = min(chain[depth], chain[depth + 1]), max(chain[depth], chain[depth + 1])
        height, total = pool[home[kept], gone], sizes[gone] + sizes[kept]
        pairs[t, 0], pairs[t, 1], rule[t, 2] = gone, kept, height
        heights[t] = np.sqrt(np.float64(height)) / scale if method == WARD else height
        for side, one in enumerate((gone, kept)):
            share = 0.5 if method == WEIGHTED else sizes[one] / total
            rule[t, side] = sizes[one] if method == WARD else share
        _merge_rows(method, pool[home[gone]], pool[home[kept]], sizes, rule[t:])
        pool[home[kept], gone] = pool[home[kept], kept] = np.inf
        sizes[gone], sizes[kept], seen[kept], is_leaf[kept] = 0, total, t + 1, False
        if not in_place:
            free[spare], spare = home[gone], spare + 1
    return pairs, heights
