"""Holding a table the way that a job reads it: in memory, by whole genes, or in scratch files."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.local import get_sync
from dask.optimization import cull
from scipy import sparse

from daskcorr.data import blocks, row_readers
from daskcorr.data.moments import gene_moments
from daskcorr.data.scratch_copies import in_scratch, spooled
from daskcorr.data.table import Table
from daskcorr.runtime import cluster, memory, task_context
from daskcorr.runtime.lazy_values import computed
from daskcorr.runtime.scratch import is_shared
from daskcorr.types import Array, Block

# A panel is held several times over while it is joined, transposed and worked on.
_PANEL_COPIES = 6
# Up to this size, a table is better read once, here, than again for each pass or by workers.
SMALL_BYTES = 2**26


def staged(table: Table, *, load: bool = True) -> Table:
    """The table ready for several passes by rows. With `load`, a small one is read only once."""
    if not table.is_lazy or (load and is_worth_loading(table)):
        return table.loaded()
    if table.is_sparse and table.chunked.numblocks[0] == 1 < table.chunked.numblocks[1]:
        return in_scratch(table, _stored_columns(table))
    return table


def is_worth_loading(table: Table) -> bool:
    """Whether a lazy table should come into this process. Workers read a large one themselves."""
    is_for_workers = table.nbytes > SMALL_BYTES and task_context.client()
    return not is_for_workers and memory.fits(8 * table.nbytes, local=True)


def is_worth_keeping(table: Table) -> bool:
    """Whether a lazy table that is costly to make again should come into this process."""
    return not task_context.client() and memory.fits(4 * table.nbytes)


def before_growing(table: Table, nbytes: int) -> Table:
    """The table, made lazy if what will be made of it takes `nbytes` that are too many to hold."""
    return table if table.is_lazy or memory.fits(8 * nbytes, local=True) else made_lazy(table)


def made_lazy(table: Table) -> Table:
    """A table in memory, with its values behind a Dask array."""
    whole = row_readers.OfPieces([partial(blocks.as_block, blocks.as_block(table.values))], [0], 0)
    lazy = table.with_values(row_readers.as_dask(whole, table.shape, table.empty_block()))
    return replace(lazy, stored_bytes=table.nbytes if table.is_sparse else None)


def kept_for_passes(table: Table) -> Table:
    """A table that is costly to make again, in memory or else in shared scratch files."""
    if not table.is_lazy or is_worth_keeping(table):
        return table.loaded()
    return spooled(table, "keeping the preprocessed data", 2**25) if is_shared() else table


def chosen_rows(table: Table, chosen: Array) -> Array:
    """A few rows as a dense block, by one pass unless they can be read alone."""
    if not table.is_lazy:
        return blocks.as_block(blocks.dense(table.values[chosen]))
    if table.runs and len(chosen) * max(table.runs.grain, row_readers.LEAST_READ) < table.nbytes:
        parts = [blocks.dense(table.runs.read(slice(row, row + 1))) for row in map(int, chosen)]
        return blocks.as_block(np.concatenate(parts))
    rows, places = np.unique(chosen, return_inverse=True)
    parts = replace(table, values=table.rows_at(rows)).scan(blocks.dense)
    return np.concatenate(parts)[places]


def _panel_spans(sizes: Array, what: str) -> list[slice]:
    """Runs of items whose `sizes` in bytes add up to what the budget allows a panel."""
    memory.require(_PANEL_COPIES * sizes.max(), what, "use fewer samples")
    ends, spans = np.cumsum(sizes), [slice(0, 0)]
    room = (
        ends[-1]
        if memory.fits(_PANEL_COPIES * ends[-1], local=True)
        else memory.budget(local=True) / _PANEL_COPIES
    )
    while (start := spans[-1].stop) < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] - sizes[start] + room, "right"))
        spans.append(slice(start, max(stop, start + 1)))
    return spans[1:]


def _stored_columns(table: Table) -> Iterator[Block]:
    chunks = table.chunked.to_delayed()[0]
    sizes = computed(table.chunked.map_blocks(_size_of, meta=np.empty((0, 0)), chunks=(1, 1)))
    for span in _panel_spans(sizes[0], "reading one chunk of columns"):
        yield sparse.hstack(computed(dask.delayed(list(chunks[span]))))


def _size_of(chunk: Block) -> Array:
    return np.array([[blocks.nbytes(chunk)]])


def gene_panels(table: Table) -> Iterator[tuple[slice, Block]]:
    """Whole genes as rows, as many at a time as the budget allows. Each panel costs a pass."""
    n, genes = table.shape
    if not table.is_lazy:
        yield slice(0, genes), _transposed([table.values])
        return
    each = blocks.float_type(table.values.dtype).itemsize
    sizes = (
        (each + 4) * gene_moments(table).nonzero if table.is_sparse else np.full(genes, n * each)
    )
    for span in _panel_spans(sizes, "holding one gene"):
        yield span, _transposed(table.scan(blocks.columns, span, label="reading genes"))


def _transposed(parts: list[Block]) -> Block:
    panel = blocks.joined(parts).T
    parts.clear()
    return panel.tocsr() if blocks.is_sparse(panel) else panel


class BlockReader:
    """A table's blocks in order. No thread pool is used: one hangs in a forked process."""

    is_immutable = True

    def __init__(self, table: Table) -> None:
        self._graph, self._tasks = table.block_tasks()

    def __iter__(self) -> Iterator[Block]:
        """A chunk that several blocks share is made once."""
        chunks: dict[Any, Block] = {}
        for task in self._tasks:
            chunks = {key: chunks[key] for key in task.dependencies if key in chunks}
            for key in task.dependencies - chunks.keys():
                chunks[key] = get_sync(cull(self._graph, [key])[0], key, callbacks=())
            yield task(chunks)

    def is_independent(self) -> bool:
        """Whether a block can be read alone, without redoing most of the work of the others."""
        try:
            needed, _ = cull(self._graph, list(self._tasks[0].dependencies))
        except KeyError:  # the graph leaves out what is persisted on a cluster
            return False
        remote = any(map(cluster.is_future, needed.values()))
        return not remote and len(needed) <= 8 + 4 * len(self._graph) / len(self._tasks)


def reader_of(table: Table) -> BlockReader:
    """A reader for many passes. Blocks that cannot be made alone go to scratch files first."""
    if (reader := BlockReader(table)).is_independent():
        return reader
    return BlockReader(spooled(table, "a copy of the data", table.nbytes))


def accessible(table: Table, grain: int) -> Table:
    """The table with any rows at hand: in memory by rows, or with a reader of runs.

    If that would decode more than `grain` bytes for a row, a copy goes to scratch files.
    """
    if not table.is_lazy:
        return table.with_values(table.by_rows())
    if table.runs and table.runs.grain <= grain:
        return table
    return spooled(table, "a copy of the data in small pieces")
