"""The merges of one tree, matched against the nodes and leaves of another.

Trees are their children, in SciPy's numbering. `places` gives each leaf of the first tree's leaf in
the second, or -1. Only the leaves that both have count.
"""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def _summed(children: Array, leaves: Array) -> Array:
    sums = np.concatenate((leaves, np.zeros(len(children), leaves.dtype)))
    for t in range(len(children)):
        sums[len(leaves) + t] = sums[children[t, 0]] + sums[children[t, 1]]
    return sums


@kernel
def recurring(ours: Array, theirs: Array, places: Array) -> Array:
    """Whether each merge has just the leaves of one of theirs, by sums of 64-bit hashes."""
    own, other = np.zeros(len(places), np.uint64), np.zeros(len(theirs) + 1, np.uint64)
    for leaf in range(len(places)):
        if places[leaf] >= 0:
            mixed = np.uint64(leaf + 1)
            for _ in range(3):
                mixed *= np.uint64(0x9E3779B97F4A7C15)
                mixed ^= mixed >> np.uint64(29)
            own[leaf] = other[places[leaf]] = mixed
    wanted, there = _summed(ours, own)[len(own) :], np.sort(_summed(theirs, other))
    return (there[np.searchsorted(there[:-1], wanted)] == wanted) & (wanted != 0)


@kernel
def best_jaccard(ours: Array, theirs: Array, places: Array) -> Array:
    """Each merge's greatest Jaccard similarity, or 0 if it has no leaf in the second tree.

    A node's overlaps with all of theirs are the sum of its children's. The larger child goes
    first, so that no more than about log2(n) rows of them are held.
    """
    n, m = len(places), len(theirs) + 1
    is_shared = np.zeros(m, np.float32)
    is_shared[places[places >= 0]] = 1
    sizes, own = _summed(theirs, is_shared), _summed(ours, (places >= 0).astype(np.float32))
    parents = np.full(len(sizes), -1)
    for t in range(m - 1):
        parents[theirs[t, 0]] = parents[theirs[t, 1]] = m + t
    rows, held = np.empty((int(np.log2(n)) + 3, len(sizes)), np.float32), 0
    best, stack, top = np.zeros(n - 1), np.empty(2 * n, np.intp), 1
    stack[0], ratios = 2 * n - 2, np.empty(len(sizes), np.float32)
    while top:
        top -= 1
        node = stack[top]
        if node >= n and own[node]:  # come back to it, as its complement, after its children
            left, right = ours[node - n]
            larger = left if own[left] >= own[right] else right
            stack[top], stack[top + 1], stack[top + 2] = ~node, left + right - larger, larger
            top += 3
        elif node >= 0:
            rows[held] = 0
            at = places[node] if node < n else -1
            while at >= 0:
                rows[held, at], at = 1, parents[at]
            held += 1
        else:
            held -= 1
            shared, more, size = rows[held - 1], rows[held], own[~node]
            for j in range(len(sizes)):
                shared[j] += more[j]
                ratios[j] = shared[j] / (size + sizes[j] - shared[j])
            bits, most = ratios.view(np.int32), np.int32(0)  # whose maximum vectorises
            for j in range(len(sizes)):
                most = max(most, bits[j])
            for j in range(len(sizes)):
                if bits[j] == most:
                    best[~node - n] = np.float64(shared[j]) / (size + sizes[j] - shared[j])
                    break
    return best
