"""Building an exact tree within the memory budget.

While the clusters' own matrix does not fit, a sweep finds each cluster's nearest few, and the
merges that those lists prove are made, with single distances computed where a proof needs them.
Then one last sweep fills the matrix, and the chain finishes. Where the lists prove little, as
along a chain of ever wider gaps or around large clusters that grow by one at a time, the matrix
goes to scratch files instead. With no room there, rows are computed as the chain needs them.
"""

import itertools

import numpy as np

from daskcorr.cluster.trees import cached_chain
from daskcorr.cluster.trees.merges import PROFILE_BYTES, Merges
from daskcorr.kernels import chains, graphs, merging, neighbor_merges
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix_caching import for_reuse, for_scattered_use
from daskcorr.pairwise.neighbors import nearest, spanning_trees
from daskcorr.pairwise.sources.base import InMemory, Source
from daskcorr.runtime import memory, task_context
from daskcorr.runtime.locations import free_bytes
from daskcorr.runtime.scratch import scratch_root
from daskcorr.types import Array, PathLike

_LISTED = 64, 512
_PAIRS_AN_ENTRY = 4_000
_ENTRY_BYTES = 40  # in the lists, and in the search that fills them
_TASK_BYTES = 10**8
_WORTH_A_SWEEP = 0.15
_WORTH_A_STEP = 0.004
_DISK_SECONDS_A_BYTE = 5e-9
WAY_OUT = "cluster fewer profiles, or use PAM"


def bytes_with_matrix(clusters: int, n: int, itemsize: int, resident: int = 0) -> int:
    """The memory for the matrix of this many clusters, of n profiles, and the tasks beside it."""
    needed = clusters**2 * itemsize + PROFILE_BYTES * n + resident * (1 + (clusters < n))
    return int(needed + min(1.5 * needed, _TASK_BYTES * task_context.threads()))


def matrix_fits(clusters: int, n: int, itemsize: int, resident: int = 0) -> bool:
    """Whether `bytes_with_matrix` are within the budget."""
    needed = bytes_with_matrix(clusters, n, itemsize, resident)
    return clusters == 1 or memory.fits(needed, local=True)


def _fits(source: Source, merges: Merges) -> bool:
    return matrix_fits(merges.left, merges.n, source.dtype.itemsize, source.resident_bytes)


def demand(n: int) -> tuple[int, str, str]:
    """What a tree of n profiles needs with no matrix, and the words of a refusal."""
    return n * 2 * (PROFILE_BYTES + 2 * _ENTRY_BYTES), f"a tree of {n:,} profiles", WAY_OUT


def tree(source: Source, method: int, checkpoint: PathLike | None = None) -> Array:
    """The linkage matrix of all of `source`."""
    merges, n = Merges(source, method, checkpoint), source.n
    if method == merging.SINGLE:
        return _by_spanning_tree(source, merges)
    if merges.left > 1 and (len(merges.pairs) or not _fits(source, merges)):
        memory.require(*demand(n))
        source = for_scattered_use(source)
    is_stuck = False
    while not _fits(source, merges):
        before = merges.left
        nbytes, sweep = before**2 * source.dtype.itemsize, n * n / 2 * source.pair_seconds
        slots = task_context.slots(local=source.is_local)
        is_quicker = nbytes * _DISK_SECONDS_A_BYTE < sweep / slots
        if (is_stuck or is_quicker) and nbytes < 0.6 * free_bytes(scratch_root()):
            cached_chain.through_scratch(source, merges)
        elif is_stuck:
            cached_chain.on_demand(source, merges, lambda: _fits(source, merges))
        else:
            _merge_proven(source, merges)
        is_stuck = merges.left > (1 - _WORTH_A_SWEEP) * before
    if merges.left > 1:
        _chain_in_memory(source, merges)
    return merges.linkage()


def _chain_in_memory(source: Source, merges: Merges) -> None:
    between, names, sizes = merges.clusters(source)
    if isinstance(between, InMemory):  # it is someone else's
        matrix = between.matrix
        pool = np.empty((chains.pool_rows(between.n), between.n), between.dtype)
    else:
        matrix = pool = dense_arrays.full_matrix(between, WAY_OUT, "linkage")
    chain = chains.Chain.over(pool, sizes, matrix[0].max())
    chains.advance(merges.method, chain, matrix)
    merges.add(names[chain.pairs], chain.heights)


def _merge_proven(source: Source, merges: Merges) -> None:
    between, names, sizes = merges.clusters(source)
    room = (memory.budget(local=True) - PROFILE_BYTES * merges.n) // (_ENTRY_BYTES * between.n)
    # Longer lists prove more. They may take a fixed part of the sweep's time, which goes with n^2.
    worth = np.clip(merges.n**2 // (_PAIRS_AN_ENTRY * between.n), *_LISTED)
    k = int(min(worth, max(room, 2), between.n - 1))
    label = f"linkage, {between.n:,} clusters"
    found = neighbor_merges.lists_of(*nearest.nearest(between, k, label, at_most=True)[::-1])
    del between
    for step in itertools.count():
        pairs, heights = neighbor_merges.merge_proven(merges.method, found, sizes)
        merges.add(names[pairs], heights, costly=not step)
        if _fits(source, merges) or (step and len(pairs) <= _WORTH_A_STEP * merges.left):
            break
        # The few distances in doubt are far cheaper than a sweep.
        if source.scatters_well and not source.device:
            alive, places = np.flatnonzero(sizes), (np.cumsum(sizes > 0) - 1).astype(np.int32)
            owners, entries = neighbor_merges.doubts(found, alive)
            exact = merges.grouped(source).entries(
                places[owners], places[found[1][owners, entries]]
            )
            neighbor_merges.settle(found, owners, entries, exact)
    merges.add(pairs[:0], heights[:0])


def _by_spanning_tree(source: Source, merges: Merges) -> Array:
    """Single linkage is the minimum spanning tree. Until the end, `merges` holds its edges."""
    if not len(merges.pairs) and _fits(source, merges):
        path, lengths = chains.spanning_path(dense_arrays.in_memory(source, WAY_OUT).matrix)
        merges.add(np.column_stack([path[:-1], path[1:]]), lengths)
    elif merges.left > 1:
        memory.require(*demand(merges.n))
        for ends, lengths in spanning_trees.spanning_edges(for_reuse(source), merges.pairs):
            merges.add(ends, lengths)
    order = np.argsort(merges.heights, kind="stable")
    merges.pairs, merges.heights = graphs.as_merges(merges.pairs[order]), merges.heights[order]
    return merges.linkage()
