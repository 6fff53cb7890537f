"""PAM's arithmetic, on a table that holds the loss after every possible swap.

With `first` and `second` a point's distances to its two nearest medoids, the loss after
candidate c replaces medoid m is `table[-1, c] + table[m, c]`, where

    table[-1, c] = sum over all points of  weight * min(d, first)
    table[m, c]  = sum over m's points of  weight * (min(d, second) - min(d, first))

A swap changes `first` or `second` for about 3 n / k points, and only their terms are taken out and
put back. The table is float64, so this does not drift.

A state is `(slots, reach)`, each of shape (2, points): the nearest and second medoid, and the
distances to them. Slot -1 means that the point has no terms in the table yet.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import borrowing_kernel, kernel, summing_kernel
from daskcorr.types import Array

# Losses closer than this, relatively, are tied.
TIE = 1e-12
_GROUP = 8  # rows read side by side; their second reading comes from cache


@borrowing_kernel
def _add_run(
    table: Array, matrix: Array, lines: Array, left: int, slot: int, terms: Array, sign: float
) -> None:
    """Add the terms of points that share a medoid. A row of `terms` is first, second, weight."""
    for j in range(0, table.shape[1], lanes.width(matrix)):
        kept = lost = lanes.as_float64(lanes.zeros(matrix))
        for t in range(len(lines)):
            d = lanes.as_float64(lanes.load(matrix, lines[t], left + j))
            kept = lanes.fma(lanes.minimum(d, terms[t, 0]), terms[t, 2], kept)
            lost = lanes.fma(lanes.minimum(d, terms[t, 1]), terms[t, 2], lost)
        lanes.add_to(table, len(table) - 1, j, kept * sign)
        lanes.add_to(table, slot, j, (lost - kept) * sign)


@kernel
def apply_changes(
    table: Array, matrix: Array, lines: Array, left: int, slots: Array, terms: Array
) -> None:
    """Take out each point's old terms (column 0 of `slots` and `terms`) and put in its new ones."""
    run = np.empty((_GROUP, 3))
    for group in range(0, len(lines), _GROUP):
        end = min(group + _GROUP, len(lines))
        for side in range(2):
            start = group
            while start < end:
                slot, stop = slots[start, side], start
                while stop < end and slots[stop, side] == slot:
                    for field in range(3):
                        run[stop - start, field] = terms[stop, side, field]
                    stop += 1
                if slot >= 0:
                    _add_run(table, matrix, lines[start:stop], left, slot, run, 2.0 * side - 1)
                start = stop


@kernel
def _sorted_by(points: Array, slot: Array, k: int) -> Array:
    starts = np.zeros(k + 2, np.intp)
    for i in points:
        starts[slot[i] + 2] += 1
    for m in range(k + 1):
        starts[m + 1] += starts[m]
    result = np.empty_like(points)
    for i in points:
        result[starts[slot[i] + 1]] = i
        starts[slot[i] + 1] += 1
    return result


@kernel
def changes(
    old_slots: Array, old: Array, slots: Array, reach: Array, weights: Array, k: int, band: int
) -> tuple[Array, Array, Array]:
    """The points whose terms differ between two states, with what `apply_changes` takes.

    They come in ascending runs of `band`, each sorted by medoid.
    """
    points, found = np.empty(len(weights), np.intp), 0
    for i in range(len(weights)):
        points[found] = i
        moved = (old[0, i] != reach[0, i]) | (old[1, i] != reach[1, i])
        found += moved | (old_slots[0, i] != slots[0, i])
    pairs, terms = np.empty((found, 2), np.intp), np.empty((found, 2, 3))
    for start in range(0, found, band):
        run = points[start : min(start + band, found)]
        for t, i in enumerate(_sorted_by(_sorted_by(run, old_slots[0], k), slots[0], k), start):
            points[t], pairs[t, 0], pairs[t, 1] = i, old_slots[0, i], slots[0, i]
            terms[t, 0, 0], terms[t, 0, 1], terms[t, 0, 2] = old[0, i], old[1, i], weights[i]
            terms[t, 1, 0], terms[t, 1, 1], terms[t, 1, 2] = reach[0, i], reach[1, i], weights[i]
    return points[:found], pairs, terms


@borrowing_kernel
def _offer(slots: Array, reach: Array, i: int, slot: int, d: float) -> None:
    if d < reach[0, i]:
        slots[1, i], reach[1, i] = slots[0, i], reach[0, i]
        slots[0, i], reach[0, i] = slot, d
    elif d < reach[1, i]:
        slots[1, i], reach[1, i] = slot, d


@kernel
def nearest_two(to_medoids: Array) -> tuple[Array, Array]:
    """The state for medoids whose distances to the points are the rows of `to_medoids`."""
    k, n = to_medoids.shape
    slots, reach = np.zeros((2, n), np.int32), np.full((2, n), np.inf)
    for slot in range(k):
        for i in range(n):
            _offer(slots, reach, i, slot, to_medoids[slot, i])
    return slots, reach


@summing_kernel
def weighted_sum(values: Array, weights: Array) -> float:
    """The sum of `values * weights`, in float64."""
    total = 0.0
    for i in range(len(weights)):
        total += values[i] * weights[i]
    return total


@kernel
def build(block: Array, weights: Array, k: int) -> Array:
    """BUILD: add the best column of `block`, k times. Of tied columns the last is taken."""
    n, m = block.shape
    table, chosen, taken = np.zeros((2, m)), np.empty(k, np.intp), np.zeros(m, np.bool_)
    lines, slots, terms = np.arange(n), np.zeros((n, 2), np.intp), np.full((n, 2, 3), np.inf)
    slots[:, 0], terms[:, 1, 2] = -1, weights
    apply_changes(table, block, lines, 0, slots, terms)
    slots[:, 0] = 0
    nearest, slack = np.full(n, np.inf), TIE * table[1].min()
    for step in range(k):
        least = np.inf
        for c in range(m):
            if not taken[c]:
                least = min(least, table[1, c])
                if table[1, c] <= least + slack:
                    chosen[step] = c
        taken[chosen[step]], found = True, 0
        for i in range(n if step < k - 1 else 0):
            d = block[i, chosen[step]]
            if d < nearest[i]:
                terms[found, 0, 0] = terms[found, 0, 1] = nearest[i]
                terms[found, 1, 0] = terms[found, 1, 1] = d
                terms[found, 0, 2] = terms[found, 1, 2] = weights[i]
                lines[found], nearest[i] = i, d
                found += 1
        apply_changes(table, block, lines[:found], 0, slots, terms)
    return chosen


@kernel
def best_losses(table: Array) -> Array:
    """For each candidate, the loss after its best swap."""
    best = table[0].copy()
    for m in range(1, len(table) - 1):
        for c in range(len(best)):
            best[c] = min(best[c], table[m, c])
    return best + table[-1]


@kernel
def _best_swap(table: Array, medoids: Array, slack: float) -> tuple[int, int]:
    """The first of the best swaps: candidates ascending, then medoids by position."""
    best = best_losses(table)
    limit = best.min() + slack
    candidate, slot = np.argmax(best <= limit), -1
    for m in range(len(medoids)):
        tied = table[m, candidate] + table[-1, candidate] <= limit
        if tied and (slot < 0 or medoids[m] < medoids[slot]):
            slot = m
    return int(candidate), slot


@borrowing_kernel
def _replace(to_medoids: Array, slots: Array, reach: Array, slot: int) -> None:
    """Bring the state up to date, now that row `slot` of `to_medoids` is another medoid's."""
    for i in range(to_medoids.shape[1]):
        if slots[0, i] == slot or slots[1, i] == slot:
            reach[0, i] = reach[1, i] = np.inf
            for m in range(len(to_medoids)):
                _offer(slots, reach, i, m, to_medoids[m, i])
        else:
            _offer(slots, reach, i, slot, to_medoids[slot, i])


@kernel
def descend(
    table: Array,
    block: Array,
    candidates: Array,
    weights: Array,
    medoids: Array,
    to_medoids: Array,
    slots: Array,
    reach: Array,
) -> int:
    """SWAP: make the best swap with a column of `block` until none gains; return how many.

    `table` must match the state. The medoids, their distances and the state change in place.
    """
    k, n = to_medoids.shape
    loss, swaps, column = weighted_sum(reach[0], weights), 0, np.empty(n, block.dtype)
    after = np.empty(n)
    while True:
        candidate, slot = _best_swap(table, medoids, TIE * loss)
        # The gain is taken from the points again, so rounding in the table can never cycle.
        for i in range(n):
            column[i] = block[i, candidate]
            after[i] = min(column[i], reach[np.intp(slots[0, i] == slot), i])
        new_loss = weighted_sum(after, weights)
        if not new_loss < loss * (1 - TIE):
            return swaps
        old_slots, old = slots.copy(), reach.copy()
        medoids[slot], loss, swaps = candidates[candidate], new_loss, swaps + 1
        for i in range(n):
            to_medoids[slot, i] = column[i]
        _replace(to_medoids, slots, reach, slot)
        lines, pairs, terms = changes(old_slots, old, slots, reach, weights, k, n)
        apply_changes(table, block, lines, 0, pairs, terms)
