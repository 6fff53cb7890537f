"""Shortest paths and spanning trees."""

import numpy as np

from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

_ARITY = 4


@kernel
def shortest_paths(
    graph: tuple[Array, Array, Array], sources: Array, targets: Array, out: Array
) -> None:
    """Dijkstra's lengths from each source to the targets, over (lengths, ends, offsets) in CSR."""
    lengths, ends, offsets = graph
    n = len(offsets) - 1
    best, heap, where = np.empty(n), np.empty(n, np.uint32), np.empty(n, np.intp)
    keys = np.empty(n + _ARITY)
    for row, source in enumerate(sources):
        for node in range(n):
            best[node], where[node], keys[node] = np.inf, -1, np.inf
        keys[n:] = np.inf
        best[source], heap[0], keys[0], size = 0, source, 0, 1
        while size:
            node, reached = heap[0], keys[0]
            size -= 1
            last, key, at = heap[size], keys[size], 0
            keys[size] = np.inf
            while _ARITY * at + 1 < size:
                child = _ARITY * at + 1
                first = child + (keys[child + 1] < keys[child])
                second = child + 2 + (keys[child + 3] < keys[child + 2])
                child = second if keys[second] < keys[first] else first
                if keys[child] >= key:
                    break
                heap[at], keys[at], where[heap[child]], at = heap[child], keys[child], at, child
            if size:
                heap[at], keys[at], where[last] = last, key, at
            for edge in range(np.uintp(offsets[node]), np.uintp(offsets[node + 1])):
                end, key = np.uint32(ends[edge]), reached + lengths[edge]
                if key < best[end]:
                    best[end], at = key, where[end]
                    if at < 0:
                        at, size = size, size + 1
                    while at and keys[(at - 1) // _ARITY] > key:
                        parent = (at - 1) // _ARITY
                        heap[at], keys[at], where[heap[parent]] = heap[parent], keys[parent], at
                        at = parent
                    heap[at], keys[at], where[end] = end, key, at
        for col, target in enumerate(targets):
            out[row, col] = best[target]


@inlined
def _find(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@kernel
def join_components(groups: Array, values: Array, who: Array) -> tuple[Array, Array]:
    """Boruvka's steps, for as long as sorted lists of nearest outsiders prove each shortest edge.

    `groups` gives each point a member of its component, and is updated. Returns the new edges'
    ends and lengths.
    """
    n, k = who.shape
    ends, lengths, found = np.empty((n, 2), np.intp), np.empty(n), 0
    used = np.zeros(n, np.intp)
    while True:
        best, unseen, owner = np.full(n, np.inf), np.full(n, np.inf), np.full(n, -1)
        for i in range(n):
            group = groups[i]
            while used[i] < k and values[i, used[i]] < np.inf and groups[who[i, used[i]]] == group:
                used[i] += 1
            if used[i] == k:  # whatever this point does not list is at least so far
                unseen[group] = min(unseen[group], values[i, k - 1])
            elif values[i, used[i]] < best[group]:
                best[group], owner[group] = values[i, used[i]], i
        before = found
        for group in np.argsort(best, kind="mergesort"):
            i = owner[group]
            if i >= 0 and best[group] <= unseen[group]:
                j = who[i, used[i]]
                if _find(groups, i) != _find(groups, j):
                    groups[_find(groups, i)] = _find(groups, j)
                    ends[found, 0], ends[found, 1], lengths[found] = i, j, best[group]
                    found += 1
        if found == before:
            return ends[:found], lengths[:found]
        for i in range(n):
            groups[i] = _find(groups, i)


@kernel
def as_merges(ends: Array) -> Array:
    """The edges of a spanning tree, shortest first, as merges that keep the second's place."""
    parent, pairs = np.arange(len(ends) + 1), np.empty(ends.shape, np.uint32)
    for t in range(len(ends)):
        gone, kept = _find(parent, ends[t, 0]), _find(parent, ends[t, 1])
        pairs[t, 0], pairs[t, 1], parent[gone] = gone, kept, kept
    return pairs
