"""Merging clusters for as long as short lists of their nearest others prove it right.

A cluster's list is sorted, and holds for each entry a distance or, where not `exact`, a lower
bound on it. Whatever it does not list is at least `bound` away. Two clusters that are provably
each other's nearest are merged in the true tree too, whatever happens elsewhere first.
"""

import numpy as np

from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.kernels.merging import WARD, merged, set_rule
from daskcorr.types import Array

# values, who, exact, length, bound
Lists = tuple[Array, Array, Array, Array, Array]
# A round walks every list, so it is repeated only after one that merged this share of them.
_WORTH_A_ROUND = 0.05


@inlined
def _insert(values: Array, who: Array, exact: Array, i: int, at: int, stop: int) -> None:
    """Move entry `at` of list i, whose value has risen, to its place."""
    value, other, known = values[i, at], who[i, at], exact[i, at]
    while at + 1 < stop and values[i, at + 1] < value:
        values[i, at], who[i, at] = values[i, at + 1], who[i, at + 1]
        exact[i, at] = exact[i, at + 1]
        at += 1
    values[i, at], who[i, at], exact[i, at] = value, other, known


@kernel
def _sharpen(lists: Lists, i: int) -> None:
    """Improve the bounds at the head of list i from what the other side knows."""
    values, who, exact, length, bound = lists
    while length[i] and not exact[i, 0]:
        other, before = who[i, 0], values[i, 0]
        known, value = False, bound[other]
        for at in range(length[other]):
            if who[other, at] == i:
                known, value = exact[other, at], values[other, at]
        values[i, 0], exact[i, 0] = value if known else max(value, before), known
        if values[i, 0] <= before:
            return
        _insert(values, who, exact, i, 0, length[i])


@inlined
def _rest(lists: Lists, i: int, but: int) -> float:
    """A lower bound on the distance from i to all others `but` one."""
    values, who, _, length, bound = lists
    at = np.intp(length[i] > 0 and who[i, 0] == but)
    return min(bound[i], values[i, at]) if at < length[i] else bound[i]


@kernel
def _combine(
    method: int,
    lists: Lists,
    i: int,
    merge: Array,
    pairs: Array,
    rule: Array,
    sizes: Array,
    room: Array,
) -> None:
    """Rewrite list i after a round: first its own merge, then those of the clusters in it.

    `merge` gives each cluster's merge in this round, or -1, and `sizes` are from before it.
    """
    values, who, exact, length, bound = lists
    k, t, power = values.shape[1], merge[i], 2 if method == WARD else 1
    parts = (np.intp(pairs[t, 0]), i) if t >= 0 else (i, i)
    # For each cluster as it will be: its distances by [its part, our part], and which are known.
    found, known = np.empty((2 * k, 2, 2)), np.zeros((2 * k, 2, 2), np.bool_)
    names, count = np.empty(2 * k, np.int32), 0
    for side in range(1 + (t >= 0)):
        for at in range(length[parts[side]]):
            other = who[parts[side], at]
            name = np.int32(pairs[merge[other], 1]) if merge[other] >= 0 else other
            if name == i:
                continue
            if room[name] < 0:
                room[name], names[count] = count, name
                for ours in range(2):
                    found[count, 0, ours] = found[count, 1, ours] = bound[parts[ours]] ** power
                count += 1
            entry = room[name], np.intp(name == other), side
            found[entry] = np.float64(values[parts[side], at]) ** power
            known[entry] = exact[parts[side], at]
    size, limit = sizes[i], bound[i]
    if t >= 0:
        size += sizes[parts[0]]
        limit = merged(method, bound[parts[0]] ** power, limit**power, 1.0, rule, t) ** (1 / power)
    result, sure = np.empty(count), np.ones(count, np.bool_)
    for at in range(count):
        name, room[names[at]] = names[at], -1
        theirs = merge[name]
        for half in range(0 if theirs >= 0 else 1, 2):
            sure[at] &= known[at, half, 0] and (t < 0 or known[at, half, 1])
            if t >= 0:
                other = name if half else np.int32(pairs[theirs, 0])
                first, second = found[at, half, 0], found[at, half, 1]
                found[at, half, 0] = merged(method, first, second, sizes[other], rule, t)
        value = found[at, 1, 0]
        if theirs >= 0:
            value = merged(method, found[at, 0, 0], value, size, rule, theirs)
        result[at] = np.sqrt(value) if method == WARD else value
    order = np.argsort(result, kind="mergesort")
    length[i], bound[i] = min(count, k), min(limit, result[order[k]]) if count > k else limit
    for at in range(length[i]):
        best = order[at]
        values[i, at], who[i, at], exact[i, at] = result[best], names[best], sure[best]


def lists_of(values: Array, who: Array) -> Lists:
    """Lists from each cluster's nearest, sorted, with room for two of them joined."""
    lengths = np.count_nonzero(who < len(who), axis=1).astype(np.int32)
    values, who = (np.concatenate([part, part], axis=1) for part in (values, who))
    return values, who, np.ones(who.shape, bool), lengths, values[:, -1].astype(float)


@kernel
def doubts(lists: Lists, alive: Array) -> tuple[Array, Array]:
    """The entries, as (list, place), whose bounds keep a cluster from knowing its nearest."""
    values, _, exact, length, bound = lists
    counts = np.zeros(len(alive), np.intp)
    for row, i in enumerate(alive):
        at = 0
        while at < length[i] and not exact[i, at] and values[i, at] < bound[i]:
            at += 1
        counts[row] = at
    places, done = np.empty(counts.sum(), np.int32), 0
    for row in range(len(alive)):
        for at in range(counts[row]):
            places[done] = at
            done += 1
    return np.repeat(alive.astype(np.int32), counts), places


@kernel
def settle(lists: Lists, owners: Array, places: Array, found: Array) -> None:
    """Replace the bounds that `doubts` named by the distances `found`."""
    values, who, exact, length, _ = lists
    for t in range(len(owners) - 1, -1, -1):
        i, at = owners[t], places[t]
        values[i, at], exact[i, at] = max(found[t], values[i, at]), True
        _insert(values, who, exact, i, at, length[i])


@kernel
def merge_proven(method: int, lists: Lists, sizes: Array) -> tuple[Array, Array]:
    """Merge in rounds until little more is proven. A cluster that is gone gets size 0.

    Returns the pairs, in which the merged cluster takes the second's place, and their heights.
    """
    values, who, exact, length, _ = lists
    n, done = len(sizes), 0
    alive: Array = np.flatnonzero(sizes)
    pairs, heights, rule = np.empty((n, 2), np.uint32), np.empty(n), np.empty((n, 3))
    merge, room = np.full(n, -1, np.int32), np.full(n, -1, np.int32)
    while True:
        first = done
        for i in alive:
            _sharpen(lists, i)
        for i in alive:
            for at in range(length[i]):
                j, height = who[i, at], np.float64(values[i, at])
                if merge[i] >= 0 or height > _rest(lists, i, j):
                    break
                if exact[i, at] and merge[j] < 0 and height <= _rest(lists, j, i):
                    gone, kept = min(i, j), max(i, j)
                    pairs[done, 0], pairs[done, 1], heights[done] = gone, kept, height
                    set_rule(method, rule, done, sizes[gone], sizes[kept], height * height)
                    merge[i] = merge[j] = done
                    done += 1
        if done == first:
            break
        left = 0
        for i in alive:
            if merge[i] >= 0 and pairs[merge[i], 0] == i:
                continue
            alive[left], left, touched = i, left + 1, merge[i] >= 0
            for at in range(length[i]):
                touched |= merge[who[i, at]] >= 0
            if touched:
                _combine(method, lists, i, merge, pairs, rule, sizes, room)
        alive = alive[:left]
        for t in range(first, done):
            sizes[pairs[t, 1]] += sizes[pairs[t, 0]]
            sizes[pairs[t, 0]] = 0
            merge[pairs[t, 0]] = merge[pairs[t, 1]] = -1
        if done - first < _WORTH_A_ROUND * left:
            break
    return pairs[:done], heights[:done]
