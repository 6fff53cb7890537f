"""The k nearest by selection from whole rows.

A square's pairs are computed twice, but no heap is kept. That pays for a large k or a small n.
"""

import numpy as np

from daskcorr.kernels.nearest import NO_KEY, collect
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array

# What heaps cost for each neighbour in the end, as `Source.pair_seconds` counts time.
_HEAP_SECONDS = 8e-7
_LEAST_K = 8
_KEY_BYTES = 24  # with the copies that a task makes of its result


def pays(source: Source, k: int) -> bool:
    """Whether `nearest` here is likely to be quicker than heaps."""
    suits = source.dtype == np.float32 and source.scatters_well and not source.device
    wasted = source.n * source.pair_seconds / 2 * source.is_square
    return suits and k >= _LEAST_K and wasted < k * _HEAP_SECONDS


def nearest(source: Source, k: int, journal: Journal, label: str) -> tuple[Array, Array]:
    """Each row's k nearest columns and their distances."""
    saved, shape = journal.arrays, (source.n_rows, k)
    if not saved:
        saved |= {"who": np.zeros(shape, np.int32), "values": np.zeros(shape, np.float32)}
    done = int(saved.get("rows", 0))

    def keep(found: tuple[Array, Array]) -> None:
        nonlocal done
        rows, done = slice(done, done + len(found[0])), done + len(found[0])
        saved["who"][rows], saved["values"][rows] = found
        journal.note({"rows": np.array(done)})

    seconds = shape[0] * (source.n * source.pair_seconds + k * 1e-7)
    step = tiling.task_spans(shape[0], seconds, multiple=96, local=source.is_local)[0].stop
    step = max(memory.allowance(step * k * _KEY_BYTES, 0.25) // (k * _KEY_BYTES), 1)
    tasks = tiling.spans(shape[0], step, done)
    run(_of_rows, tasks, source, k, consume=keep, label=label, local=source.is_local)
    return saved["who"], saved["values"]


def _of_rows(source: Source, k: int, rows: slice) -> tuple[Array, Array]:
    width = min(source.tile_shape[1], 384)
    each = 8 * (2 * k + width + 1)
    height = max(memory.allowance(min(source.tile_shape[0], 384) * each, 0.25) // each, 1)
    bands = tiling.spans(rows.stop, height, rows.start)
    keys = np.concatenate([_keys(source, k, band, width) for band in bands])
    return keys.astype(np.int32), _distances(keys)


def _distances(keys: Array) -> Array:
    return (keys >> 32).astype(np.int32).view(np.float32)


def _keys(source: Source, k: int, rows: slice, width: int) -> Array:
    """Entries are collected until a row has 2 k, and then cut back to the best k."""
    keys = np.full((tiling.size(rows), 2 * k + width + 1), NO_KEY)
    counts, bounds = np.zeros(len(keys), np.intp), np.full(len(keys), np.inf, np.float32)
    top = rows.start if source.is_square else source.n
    for cols in tiling.spans(source.n, width):
        collect(source.tile(rows, cols), top, cols.start, bounds, keys, counts)
        if (most := counts.max()) > (k if cols.stop == source.n else 2 * k):
            keys[:, :most].partition(k - 1)
            keys[:, k:most], counts[:], bounds = NO_KEY, k, _distances(keys[:, k - 1])
    return np.sort(keys[:, :k])
