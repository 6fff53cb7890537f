"""Building an exact tree within the memory budget.

While the clusters' own matrix does not fit, a sweep finds each cluster's nearest few, and the
merges that those lists prove are made, with single distances computed where a proof needs them.
Then one last sweep fills the matrix, and the chain finishes. Where the lists prove little, as
along a chain of ever wider gaps or around one growing cluster, the chain runs on rows that are
computed as it needs them.
"""

import itertools
from pathlib import Path

import numpy as np

from daskcorr.cluster.merges import Merges
from daskcorr.kernels import chains, graphs, lists, merging
from daskcorr.pairwise import filling, nearest
from daskcorr.pairwise.reuse import for_reuse, for_scattered_use
from daskcorr.pairwise.sources import InMemory, Source
from daskcorr.runtime import memory, place
from daskcorr.runtime.progress import progress
from daskcorr.types import Array

_LISTED = 64, 512
_PAIRS_AN_ENTRY = 4_000
_ENTRY_BYTES = 40  # in the lists, and in the search that fills them
_PROFILE_BYTES = 200
_TASK_BYTES = 10**8
_WORTH_A_SWEEP = 0.15
_WORTH_A_STEP = 0.004
_FETCHED = 192
_FOR_ROWS = 0.7
_WAY_OUT = "cluster fewer profiles, or use PAM"


def matrix_fits(clusters: int, n: int, itemsize: int, resident: int = 0) -> bool:
    """Whether the matrix of this many clusters, of n profiles, can be held beside the tasks."""
    needed = clusters**2 * itemsize + _PROFILE_BYTES * n + resident * (1 + (clusters < n))
    return clusters == 1 or memory.fits(
        needed + min(1.5 * needed, _TASK_BYTES * place.threads()), local=True
    )


def _fits(source: Source, merges: Merges) -> bool:
    return matrix_fits(merges.left, merges.n, source.dtype.itemsize, source.resident_bytes)


def least_memory(n: int) -> int:
    """What a tree of n profiles needs with no matrix. Less than that is refused."""
    needed = n * 2 * (_PROFILE_BYTES + 2 * _ENTRY_BYTES)
    memory.require(needed, f"a tree of {n:,} profiles", _WAY_OUT)
    return needed


def tree(source: Source, method: int, checkpoint: Path | None = None) -> Array:
    """The linkage matrix of all of `source`."""
    merges, n = Merges(source, method, checkpoint), source.n
    if method == merging.SINGLE and (len(merges.pairs) or not _fits(source, merges)):
        least_memory(n)
        return _by_spanning_tree(source, merges)
    if merges.left > 1 and (len(merges.pairs) or not _fits(source, merges)):
        least_memory(n)
        source = for_scattered_use(source)
    while not _fits(source, merges):
        before = merges.left
        _merge_proven(source, merges)
        if merges.left > (1 - _WORTH_A_SWEEP) * before and not _fits(source, merges):
            _chain_on_demand(source, merges)
    if merges.left > 1:
        _chain_in_memory(source, merges)
    return merges.linkage()


def _chain_in_memory(source: Source, merges: Merges) -> None:
    between, names, sizes = merges.clusters(source)
    if isinstance(between, InMemory):  # it is someone else's
        matrix, pool = (
            between.matrix,
            np.empty((chains.pool_rows(between.n), between.n), between.dtype),
        )
    else:
        matrix = pool = filling.full_matrix(between, _WAY_OUT, "linkage")
    chain = chains.Chain.over(pool, sizes, matrix[0].max())
    chains.advance(merges.method, chain, matrix)
    if merges.method == merging.SINGLE:  # its checkpoints hold edges, which these are not
        merges.checkpoint = None
    merges.add(names[chain.pairs], chain.heights)


def _merge_proven(source: Source, merges: Merges) -> None:
    between, names, sizes = merges.clusters(source)
    room = (memory.budget(local=True) - _PROFILE_BYTES * merges.n) // (_ENTRY_BYTES * between.n)
    # Longer lists prove more. They may take a fixed part of the sweep's time, which goes with n^2.
    worth = np.clip(merges.n**2 // (_PAIRS_AN_ENTRY * between.n), *_LISTED)
    k = int(min(worth, room, between.n - 1))
    label = f"linkage, {between.n:,} clusters"
    found = lists.lists_of(*nearest.nearest(between, k, label, at_most=True)[::-1])
    del between
    for step in itertools.count():
        pairs, heights = lists.merge_proven(merges.method, found, sizes)
        merges.add(names[pairs], heights, costly=not step)
        if _fits(source, merges) or (step and len(pairs) <= _WORTH_A_STEP * merges.left):
            break
        if (
            source.scatters_well and not source.device
        ):  # the few distances in doubt are far cheaper than a sweep
            alive, places = np.flatnonzero(sizes), (np.cumsum(sizes > 0) - 1).astype(np.int32)
            owners, entries = lists.doubts(found, alive)
            exact = merges.grouped(source).entries(
                places[owners], places[found[1][owners, entries]]
            )
            lists.settle(found, owners, entries, exact)
    merges.add(pairs[:0], heights[:0])


def _chain_on_demand(source: Source, merges: Merges) -> None:
    """Run the chain with a cache of rows, until the matrix of what is left fits."""
    between, names, sizes = merges.clusters(source)
    m, dtype = between.n, between.dtype
    spare = memory.budget(local=True) - _PROFILE_BYTES * merges.n - 2 * source.resident_bytes
    room = int(_FOR_ROWS * spare) // (m * dtype.itemsize)
    memory.release()
    pool, nothing = np.empty((min(max(room, 8), m), m), dtype), np.empty((0, m), dtype)
    chain, logged = chains.Chain.over(pool, sizes, between.tile(slice(0, 1), slice(0, m)).max()), 0
    points, fetched, fetched_at = _FETCHED, 0, np.zeros(m, np.intp)
    with progress("linkage", m - 1) as count:
        while True:
            wanted, done = (
                chains.advance(merges.method, chain, nothing),
                chain.counts[chains.MERGES],
            )
            merges.add(names[chain.pairs[logged:done]], chain.heights[logged:done], costly=False)
            count(done - logged)
            # Fetch more at once while the last batch is being used up, and less when it is not.
            points = points * 2 if done - logged > fetched / 4 else max(points // 2, _FETCHED)
            points = min(points, merges.n)
            logged = done
            if wanted < 0 or _fits(source, merges):
                return
            batch = _make_room(chain, wanted, points * chain.is_leaf[wanted], fetched_at)
            if chain.is_leaf[wanted]:  # as they were at the start; the log brings them up to date
                rows, seen = filling.rectangle(between, batch, slice(0, m), local=True), 0
            else:
                alive, rows, seen = (
                    np.flatnonzero(chain.sizes),
                    np.full((1, m), np.inf, dtype),
                    done,
                )
                at = np.searchsorted(alive, batch), slice(0, len(alive))
                rows[:, alive] = filling.rectangle(merges.grouped(source), *at, local=True)
            for x, row in zip(batch, rows, strict=True):
                chains.install(merges.method, chain, x, row, seen, False)
            fetched = len(batch)
            del rows, row


def _make_room(chain: chains.Chain, wanted: int, points: int, fetched_at: Array) -> Array:
    """The clusters to fetch: `wanted`, and about `points` profiles nearby. Stale rows make way."""
    top = chain.stack[max(chain.counts[chains.LENGTH] - 2, 0) : chain.counts[chains.LENGTH]]
    batch, held = np.array([wanted]), top[chain.home[top] >= 0]
    if len(held):
        is_small = chain.is_leaf & (chain.sizes > 0) & (chain.sizes <= points / 4)
        absent = np.flatnonzero((chain.home < 0) & is_small)
        absent = absent[absent != wanted]
        most = min(points, len(chain.pool) // 8, len(absent))
        reach = chain.pool[chain.home[held[0]], absent]
        near = np.argpartition(reach, most - 1)[:most] if most else absent
        near = absent[near[np.argsort(reach[near])]]
        batch = np.r_[batch, near[np.cumsum(chain.sizes[near]) <= points]]
    cached = np.setdiff1d(np.flatnonzero(chain.home >= 0), top, assume_unique=True)
    age = 1 + chain.counts[chains.MERGES] - np.maximum(chain.seen, fetched_at)[cached]
    worth = (chain.sizes[cached] + _FETCHED * ~chain.is_leaf[cached]) / age  # the cost of a miss
    fetched_at[batch] = chain.counts[chains.MERGES]
    for x in cached[np.argsort(worth)[: max(len(batch) - chain.counts[chains.SPARE], 0)]]:
        chains.release(chain, x)
    return batch


def _by_spanning_tree(source: Source, merges: Merges) -> Array:
    """Single linkage is the minimum spanning tree. Until the end, `merges` holds its edges."""
    if merges.left > 1:
        for ends, lengths in nearest.spanning_edges(for_reuse(source), merges.pairs):
            merges.add(ends, lengths)
    order = np.argsort(merges.heights, kind="stable")
    merges.pairs, merges.heights = graphs.as_merges(merges.pairs[order]), merges.heights[order]
    return merges.linkage()
