"""The nearest-neighbour chain with only some rows of the clusters' matrix in memory."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from daskcorr.cluster.trees.merges import PROFILE_BYTES, Merges
from daskcorr.data.scratch_rows import DiskRows
from daskcorr.kernels import chains, squares
from daskcorr.pairwise import dense_arrays, sweeps
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.progress import progress
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_FETCHED = 96
_BLOCK, _PAGE = 4_096, 1_024
_LOGGED_AT_ONCE = 4_096


def _started(between: Source, sizes: Array, merges: Merges) -> chains.Chain:
    m, spare = between.n, memory.budget(local=True) - PROFILE_BYTES * merges.n
    memory.release()
    pool = np.empty((min(max(spare // (3 * m * between.dtype.itemsize), 8), m), m), between.dtype)
    return chains.Chain.over(pool, sizes, between.tile(slice(0, 1), slice(0, m)).max())


def _wanted(chain: chains.Chain, names: Array, merges: Merges, unlogged: int) -> Iterator[int]:
    """Run the chain, and give each cluster whose row it stops for. `unlogged` merges may wait."""
    nothing, logged = np.empty((0, len(names)), chain.pool.dtype), 0
    with progress("linkage", len(names) - 1) as count:
        while logged < len(names) - 1:
            x, done = chains.advance(merges.method, chain, nothing), chain.counts[chains.MERGES]
            if x < 0 or done > logged + unlogged:
                new = slice(logged, done)
                merges.add(names[chain.pairs[new]], chain.heights[new], costly=x < 0)
                count(done - logged)
                logged = done
            if x >= 0:
                yield x


def through_scratch(source: Source, merges: Merges) -> None:
    """Finish the tree. One sweep writes the matrix to scratch files, where rows wait their turn."""
    between, names, sizes = merges.clusters(source)
    rows, chain = _written(between), _started(between, sizes, merges)
    ages = np.zeros(between.n, np.intp)
    for turn, x in enumerate(_wanted(chain, names, merges, _LOGGED_AT_ONCE)):
        if not chain.counts[chains.SPARE]:
            _write_back(chain, rows, ages)
        row, ages[x] = rows[slice(x, x + 1)][0, : between.n], turn
        if chain.is_leaf[x]:
            chains.install(merges.method, chain, x, row, 0, False)
        else:
            chains.restore(chain, x, row)


def _written(between: Source) -> DiskRows:
    m, each = between.n, 6 * between.dtype.itemsize
    side = max(math.isqrt(memory.allowance(_BLOCK**2 * each, 0.5) // each), 16)
    # Whole pages of the disk, so that none is read back in order to be written in part.
    side, width = side // _PAGE * _PAGE or side, -(-m // _PAGE) * _PAGE
    rows = DiskRows(tiling.spans(m, side), width, between.dtype, "the clusters' matrix")

    def keep(found: tuple[dense_arrays.Place, Array]) -> None:
        (down, across), values = found
        rows.write(down.start, values, across.start)
        if down != across:
            rows.write(across.start, squares.transposed(values), down.start)

    grid, label = sweeps.grid((m, m), (side, side), upper=True), f"linkage, {m:,} clusters"
    whole = between, slice(0, m), slice(0, m)
    run(dense_arrays.placed_block, grid, *whole, consume=keep, label=label, local=between.is_local)
    return rows


def _write_back(chain: chains.Chain, rows: DiskRows, ages: Array) -> None:
    """Make room by the rows that were fetched longest ago. A leaf's is in the files as it began."""
    cached = np.setdiff1d(np.flatnonzero(chain.home >= 0), _top(chain), assume_unique=True)
    for x in cached[np.argsort(ages[cached])[: len(cached) // 4 + 1]]:
        if not chain.is_leaf[x]:
            rows.write(x, chain.pool[chain.home[x]][None])
        chains.release(chain, x)


def _top(chain: chains.Chain) -> Array:
    return chain.stack[max(chain.counts[chains.LENGTH] - 2, 0) : chain.counts[chains.LENGTH]]


def on_demand(source: Source, merges: Merges, is_done: Callable[[], bool]) -> None:
    """Compute each row when it is needed, with a few nearby, until `is_done`."""
    between, names, sizes = merges.clusters(source)
    chain, points, fetched, before = _started(between, sizes, merges), _FETCHED, 0, 0
    for wanted in _wanted(chain, names, merges, 0):
        if is_done():
            return
        done = chain.counts[chains.MERGES]
        # Fetch more at once while the last batch is being used up, and less when it is not.
        points = points * 2 if done - before > fetched / 4 else max(points // 2, _FETCHED)
        points = min(points, merges.n)
        batch, alive = _make_room(chain, wanted, points), np.flatnonzero(chain.sizes)
        fetched, before = len(batch), done
        rows = np.full((len(batch), len(names)), np.inf, source.dtype)
        between, places = merges.grouped(source), np.searchsorted(alive, batch)
        rows[:, alive] = dense_arrays.rectangle(between, places, slice(0, len(alive)), local=True)
        for x, row in zip(batch, rows, strict=True):
            chains.install(merges.method, chain, x, row, done, False)


def _make_room(chain: chains.Chain, wanted: int, points: int) -> Array:
    """The clusters to fetch: `wanted`, and about `points` profiles nearby. Stale rows make way."""
    top = _top(chain)
    batch, held = np.array([wanted]), top[chain.home[top] >= 0]
    if len(held):
        absent = np.flatnonzero((chain.home < 0) & (chain.sizes > 0) & (chain.sizes <= points / 4))
        absent = absent[absent != wanted]
        most = min(points, len(chain.pool) // 4, len(absent))
        reach = chain.pool[chain.home[held[0]], absent]
        near = np.argpartition(reach, most - 1)[:most] if most else absent
        near = absent[near[np.argsort(reach[near])]]
        batch = np.r_[batch, near[np.cumsum(chain.sizes[near]) <= points]]
    cached = np.setdiff1d(np.flatnonzero(chain.home >= 0), top, assume_unique=True)
    worth = chain.sizes[cached] / (1 + chain.counts[chains.MERGES] - chain.seen[cached])
    for x in cached[np.argsort(worth)[: max(len(batch) - chain.counts[chains.SPARE], 0)]]:
        chains.release(chain, x)
    return batch
