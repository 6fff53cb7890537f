"""Agglomerative clustering by the nearest-neighbour chain, on rows of the matrix.

Columns are never written. Merges go to a log, and a row catches up with the log when it is next
read. Both sides of the diagonal get the same operations in the same order, so they stay equal.
"""

from typing import NamedTuple

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import borrowing_kernel, inlined, kernel
from daskcorr.kernels.merging import AVERAGE, WARD, WEIGHTED, merged, set_rule
from daskcorr.types import Array

# Rows of leaves deeper in the chain than this are dropped, which bounds the rows in use.
_DEPTH = 64
MERGES, LENGTH, SPARE = range(3)


def pool_rows(n: int) -> int:
    """The most rows that the chain needs beside a matrix that it must not change."""
    return min(n, n // 2 + _DEPTH + 2)


class Chain(NamedTuple):
    """Everything the algorithm knows, so that it can stop for a row and go on.

    Cluster x's row is `pool[home[x]]` (-1 if absent), and has `seen[x]` of the merges. A merged
    cluster takes the place of the second of its pair; the first's size becomes 0. `counts` holds
    the MERGES made, the LENGTH of `stack`, and the SPARE rows at the start of `free`. `line`
    is room for one block of lanes.
    """

    pool: Array
    sizes: Array
    home: Array
    seen: Array
    is_leaf: Array
    free: Array
    stack: Array
    on_stack: Array
    pairs: Array
    heights: Array
    rule: Array
    counts: Array
    scale: Array
    line: Array

    @classmethod
    def over(cls, pool: Array, sizes: Array, largest: float) -> "Chain":
        """The start, for clusters of these `sizes` whose distances are about `largest` at most."""
        n, dtype = len(sizes), pool.dtype
        # Ward works on squares, scaled by a power of two so that they stay in range.
        scale = np.full(1, 2.0 ** -np.ceil(np.log2(max(float(largest), 1e-30))), dtype)
        rows = (
            np.full(n, -1),
            np.zeros(n, np.intp),
            np.ones(n, bool),
            np.arange(len(pool))[::-1].copy(),
        )
        log = np.empty((n - 1, 2), np.uint32), np.empty(n - 1), np.empty((n - 1, 3), dtype)
        stack, counts = (np.empty(n, np.intp), np.zeros(n, bool)), np.array([0, 0, len(pool)])
        line = np.empty((1, lanes.LINE_BYTES // dtype.itemsize), dtype)
        return cls(pool, sizes.astype(dtype), *rows, *stack, *log, counts, scale, line)


@inlined
def _replay(method: int, row: Array, size: float, pairs: Array, rule: Array) -> None:
    for t in range(len(pairs)):
        gone, kept = pairs[t, 0], pairs[t, 1]
        row[kept] = merged(method, row[gone], row[kept], size, rule, t)
        row[gone] = np.inf


@borrowing_kernel
def _catch_up(method: int, row: Array, size: float, pairs: Array, rule: Array) -> None:
    if method in (AVERAGE, WEIGHTED):  # compiled apart, with no branch in its loop
        _replay(AVERAGE, row, size, pairs, rule)
    else:
        _replay(method, row, size, pairs, rule)


@borrowing_kernel
def _merge_rows(method: int, gone: Array, kept: Array, sizes: Array, rule: Array) -> None:
    for j in range(len(kept)):
        kept[j] = merged(method, gone[j], kept[j], sizes[j], rule, 0)


@borrowing_kernel
def _nearest(rows: Array, i: int, best: int, line: Array) -> int:
    """The first least entry of a row, unless entry `best` is as small."""
    n, width = rows.shape[1], lanes.width(rows)
    least, whole = rows[i, best], n - n % (2 * width)
    even = odd = lanes.splat(rows, i, best)
    for j in range(0, whole, 2 * width):
        even = lanes.minimum(even, lanes.load(rows, i, j))
        odd = lanes.minimum(odd, lanes.load(rows, i, j + width))
    lanes.store(line, 0, 0, lanes.minimum(even, odd))
    for lane in range(width):
        least = min(least, line[0, lane])
    for j in range(whole, n):
        least = min(least, rows[i, j])
    at = 0
    if least < rows[i, best]:
        while not lanes.at_most(lanes.load(rows, i, at), least):
            at += width
        best = at + lanes.first_lane(lanes.at_most(lanes.load(rows, i, at), least))
    return best


@kernel
def spanning_path(matrix: Array) -> tuple[Array, Array]:
    """The points in the order that Prim's tree takes them in, and each one's distance from it.

    Edges of those lengths from each point to the next give the same single linkage as the tree's.
    """
    n, line = len(matrix), np.empty((1, lanes.width(matrix)), matrix.dtype)
    order, lengths = np.zeros(n, np.intp), np.empty(n - 1)
    reach, floor = np.full((1, n), np.inf, matrix.dtype), np.zeros(n, matrix.dtype)
    for t in range(n - 1):
        row, best = matrix[order[t]], reach[0]
        floor[order[t]] = np.inf
        for j in range(n):
            best[j] = max(min(best[j], row[j]), floor[j])
        order[t + 1] = _nearest(reach, 0, order[t], line)
        lengths[t] = best[order[t + 1]]
    return order, lengths


@borrowing_kernel
def release(chain: Chain, x: int) -> None:
    """Give up the row of cluster x."""
    chain.free[chain.counts[SPARE]], chain.home[x] = chain.home[x], -1
    chain.counts[SPARE] += 1


@borrowing_kernel
def install(method: int, chain: Chain, x: int, distances: Array, seen: int, in_place: bool) -> None:
    """Give cluster x its row: its `distances` after the first `seen` merges."""
    chain.counts[SPARE] -= 1
    chain.home[x], chain.seen[x] = x if in_place else chain.free[chain.counts[SPARE]], seen
    row, scale = chain.pool[chain.home[x]], chain.scale[0]
    if method == WARD:
        for j in range(len(row)):
            row[j] = (distances[j] * scale) * (distances[j] * scale)
    elif not in_place:
        for j in range(len(row)):
            row[j] = distances[j]
    row[x] = np.inf


@borrowing_kernel
def restore(chain: Chain, x: int, row: Array) -> None:
    """Give cluster x back the row that it had when that was released."""
    chain.counts[SPARE] -= 1
    chain.home[x] = chain.free[chain.counts[SPARE]]
    for j in range(len(row)):
        chain.pool[chain.home[x], j] = row[j]


@borrowing_kernel
def _merge(method: int, chain: Chain, gone: int, kept: int) -> None:
    pool, home, sizes, t = chain.pool, chain.home, chain.sizes, chain.counts[MERGES]
    height = pool[home[kept], gone]
    chain.pairs[t, 0], chain.pairs[t, 1] = gone, kept
    chain.heights[t] = np.sqrt(np.float64(height)) / chain.scale[0] if method == WARD else height
    set_rule(method, chain.rule, t, sizes[gone], sizes[kept], height)
    _merge_rows(method, pool[home[gone]], pool[home[kept]], sizes, chain.rule[t:])
    pool[home[kept], gone] = pool[home[kept], kept] = np.inf
    sizes[gone], sizes[kept] = 0, sizes[gone] + sizes[kept]
    chain.seen[kept], chain.is_leaf[kept], chain.counts[MERGES] = t + 1, False, t + 1
    release(chain, gone)


@borrowing_kernel
def advance(method: int, chain: Chain, matrix: Array) -> int:
    """Merge until one cluster is left, and return -1; or else the cluster whose row is needed.

    Rows come from `matrix`, unless that has none. If it is the pool, they change where they lie.
    """
    pool, home, stack, counts = chain.pool, chain.home, chain.stack, chain.counts
    in_place, lowest, reciprocal = pool.ctypes.data == matrix.ctypes.data, 0, False
    while counts[MERGES] < len(home) - 1:
        while chain.sizes[lowest] == 0:
            lowest += 1
        if counts[LENGTH] == 0:
            stack[0], chain.on_stack[lowest], counts[LENGTH] = lowest, True, 1
        t, depth = counts[MERGES], counts[LENGTH]
        x = stack[depth - 1 - reciprocal]
        if home[x] < 0:
            if not len(matrix):
                return x
            install(method, chain, x, matrix[x], 0, in_place)
        since, chain.seen[x] = chain.seen[x], t
        _catch_up(method, pool[home[x]], chain.sizes[x], chain.pairs[since:t], chain.rule[since:t])
        if reciprocal:
            y, counts[LENGTH], reciprocal = stack[depth - 1], depth - 2, False
            chain.on_stack[x] = chain.on_stack[y] = False
            _merge(method, chain, min(x, y), max(x, y))
            continue
        y = _nearest(pool, home[x], stack[depth - 2] if depth > 1 else x, chain.line)
        # Rows that were computed afresh may round a tie differently, and point further back.
        reciprocal = chain.on_stack[y]
        if not reciprocal:
            stack[depth], chain.on_stack[y], counts[LENGTH] = y, True, depth + 1
            deep = stack[max(depth - _DEPTH, 0)]
            if depth > _DEPTH and chain.is_leaf[deep] and home[deep] >= 0 and not in_place:
                release(chain, deep)
    return -1
