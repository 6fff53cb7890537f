"""Holding a table the way that a job reads it: in memory, by whole genes, or in scratch files."""

import functools
import itertools
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from dask.task_spec import Task
from scipy import sparse

from daskcorr.io import blocks, runs
from daskcorr.io.moments import gene_moments
from daskcorr.io.reader import BlockReader
from daskcorr.io.table import Table
from daskcorr.runtime import memory, place, tiling
from daskcorr.runtime.scratch import Scratch, is_shared
from daskcorr.types import Array

# A panel is held several times over while it is joined, transposed and worked on.
_PANEL_COPIES = 6
_FOR_WORKERS = 2**26


def staged(table: Table, *, load: bool = True) -> Table:
    """The table ready for several passes by rows. With `load`, a small one is read only once."""
    if not table.is_lazy or (load and is_worth_loading(table)):
        return table.loaded()
    if table.is_sparse and table.values.numblocks[0] == 1 < table.values.numblocks[1]:
        return in_scratch(table, _stored_columns(table))
    return table


def is_worth_loading(table: Table) -> bool:
    """Whether a lazy table should come into this process. Workers read a large one themselves."""
    is_for_workers = table.nbytes > _FOR_WORKERS and place.client()
    return not is_for_workers and memory.fits(8 * table.nbytes, local=True)


def kept_for_passes(table: Table) -> Table:
    """A table that is costly to make again, in memory or else in shared scratch files."""
    if not table.is_lazy or (not place.client() and memory.fits(4 * table.nbytes)):
        return table.loaded()
    return spooled(table, "keeping the preprocessed data", 2**25) if is_shared() else table


def chosen_rows(table: Table, chosen: Array) -> Array:
    """A few rows as a dense block, by one pass unless they can be read alone."""
    if not table.is_lazy:
        return blocks.as_block(blocks.dense(table.values[chosen]))
    if table.runs and len(chosen) * max(table.runs.grain, runs.LEAST_READ) < table.nbytes:
        parts = [blocks.dense(table.runs.read(slice(row, row + 1))) for row in map(int, chosen)]
        return blocks.as_block(np.concatenate(parts))
    order = np.argsort(chosen)
    parts = table.scan(_rows_within, chosen[order], with_rows=True)
    return np.concatenate(parts)[np.argsort(order)]


def _rows_within(chosen: Array, rows: slice, block: Array) -> Array:
    start, stop = np.searchsorted(chosen, [rows.start, rows.stop])
    return blocks.dense(block[chosen[start:stop] - rows.start])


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
        spans.append(
            slice(start, int(np.searchsorted(ends, ends[start] - sizes[start] + room, "right")))
        )
    return spans[1:]


def _stored_columns(table: Table) -> Iterator[Array]:
    chunks = table.values.to_delayed()[0]
    sizes = np.array(table.values.map_blocks(_size_of, meta=np.empty((0, 0)), chunks=(1, 1)))[0]
    for span in _panel_spans(sizes, "reading one chunk of columns"):
        yield sparse.hstack(dask.compute(*chunks[span]))


def _size_of(chunk: Array) -> Array:
    return np.array([[blocks.nbytes(chunk)]])


def gene_panels(table: Table) -> Iterator[tuple[slice, Array]]:
    """Whole genes as rows, as many at a time as the budget allows. Each panel costs a pass."""
    n, genes = table.shape
    if not table.is_lazy:
        yield slice(0, genes), table.values.T.tocsr() if table.is_sparse else table.values.T
        return
    each = blocks.float_type(table.values.dtype).itemsize
    sizes = (
        (each + 4) * gene_moments(table).nonzero if table.is_sparse else np.full(genes, n * each)
    )
    for span in _panel_spans(sizes, "holding one gene"):
        yield span, _transposed(table.scan(blocks.columns, span, label="reading genes"))


def _transposed(parts: list[Array]) -> Array:
    panel = blocks.joined(parts).T
    parts.clear()
    return panel.tocsr() if sparse.issparse(panel) else panel


@dataclass(frozen=True)
class _Piece:
    """A block in a scratch file. The folder is private, so its pickles are our own."""

    scratch: Scratch
    name: str
    offset: int

    @classmethod
    def written(cls, scratch: Scratch, name: str, block: Array) -> "_Piece":
        with (scratch / name).open("ab") as file:
            offset = file.tell()
            pickle.dump(block, file, protocol=5)
        return cls(scratch, name, offset)

    def __call__(self) -> Array:
        with (self.scratch / self.name).open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


def in_scratch(table: Table, panels: Iterable[Array]) -> Table:
    """A table like `table`, with the values of these sparse `panels` of columns, side by side."""
    scratch, spans = Scratch(table.nbytes, "reordering the data"), table.row_spans()
    columns, widths, like = [], list[int](), table.empty_block()
    for panel in panels:
        panel, name = blocks.as_block(panel), str(len(widths))
        columns.append(
            [_Piece.written(scratch, name, blocks.row_range(panel, rows)) for rows in spans]
        )
        widths.append(panel.shape[1])
        like = panel[:0]
        del panel  # before the next is made
    return _from_pieces(table, columns, widths, like)


def scattered(
    pieces: Iterable[Array], shape: tuple[int, int], nbytes: int, read_obs: Callable[[], Any]
) -> Table:
    """A table in scratch files, from sparse matrices of its shape that each hold some entries."""
    scratch = Scratch(2 * nbytes, "reordering the data")
    spans = tiling.spans(shape[0], blocks.block_rows(shape[1], is_sparse=True))
    parts, like = [list[_Piece]() for _ in spans], None
    for piece in map(blocks.as_block, pieces):
        like = piece[:0]
        for own, rows in zip(parts, spans, strict=True):
            if not own or piece.indptr[rows.start] < piece.indptr[rows.stop]:
                own.append(_Piece.written(scratch, "entries", blocks.row_range(piece, rows)))
    edges = np.array([rows.start for rows in spans])
    reader = runs.OfPieces([functools.partial(_sum_of, own) for own in parts], edges, 2**24)
    return Table(runs.as_dask(reader, shape, like), read_obs, None, stored_bytes=nbytes)


def _sum_of(pieces: Sequence[_Piece]) -> Array:
    return functools.reduce(operator.add, (piece() for piece in pieces))


def spooled(table: Table, what: str, piece: int = runs.LEAST_READ) -> Table:
    """The table with its values in scratch files, in pieces of about `piece` bytes."""
    scratch = Scratch(table.nbytes, what)
    write = functools.partial(_spool_pieces, scratch, piece)
    found = table.scan(write, with_rows=True, label="reading")
    edges, pieces = zip(*itertools.chain(*found), strict=True)
    copy = runs.OfPieces([replace(one, scratch=scratch) for one in pieces], np.array(edges), piece)
    copied = table.with_values(runs.as_dask(copy, table.shape, table.empty_block()))
    return copied if table.is_lazy else replace(copied, stored_bytes=table.nbytes)


def reader_of(table: Table) -> BlockReader:
    """A reader for many passes. Blocks that cannot be made alone go to scratch files first."""
    if (reader := BlockReader(table)).is_independent():
        return reader
    scratch = Scratch(table.nbytes, "a copy of the data")
    pieces = table.scan(functools.partial(_spool, scratch), label="reading")
    pieces = [replace(piece, scratch=scratch) for piece in pieces]  # not the workers' copies
    return BlockReader(_from_pieces(table, [pieces], table.shape[1:], table.empty_block()))


def _spool(scratch: Scratch, block: Array) -> _Piece:
    return _Piece.written(scratch, uuid.uuid4().hex, block)


def accessible(table: Table, grain: int) -> Table:
    """The table with any rows at hand: in memory by rows, or with a reader of runs.

    If that would decode more than `grain` bytes for a row, a copy goes to scratch files.
    """
    if not table.is_lazy:
        return table.with_values(table.values.tocsr()) if table.is_sparse else table
    if table.runs and table.runs.grain <= grain:
        return table
    return spooled(table, "a copy of the data in small pieces")


def _spool_pieces(
    scratch: Scratch, piece: int, rows: slice, block: Array
) -> list[tuple[int, _Piece]]:
    name, step = uuid.uuid4().hex, piece * block.shape[0] // blocks.nbytes(block) + 1
    return [
        (rows.start + span.start, _Piece.written(scratch, name, blocks.row_range(block, span)))
        for span in tiling.spans(block.shape[0], step)
    ]


def _from_pieces(
    table: Table,
    columns: Sequence[Sequence[Callable[[], Array]]],
    widths: Sequence[int],
    like: Array,
) -> Table:
    import dask.array as da

    name = f"scratch-{uuid.uuid4().hex}"
    graph = {
        (name, i, j): Task((name, i, j), piece)
        for j, column in enumerate(columns)
        for i, piece in enumerate(column)
    }
    chunks = tuple(map(tiling.size, table.row_spans())), tuple(widths)
    return replace(table, values=da.Array(graph, name, chunks, meta=like))
