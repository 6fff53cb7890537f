"""Copies of a table in scratch files."""

import functools
import itertools
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from daskcorr.data import blocks, row_readers
from daskcorr.data.table import Table
from daskcorr.runtime import tiling
from daskcorr.runtime.scratch import Scratch
from daskcorr.types import Array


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


def keeper(what: str) -> Callable[[Array], Callable[[], Array]]:
    """A function that puts a block in a scratch file, and returns what reads it back."""
    scratch = functools.cache(lambda: Scratch(0, what))
    return lambda block: _Piece.written(scratch(), "blocks", block)


def in_scratch(table: Table, panels: Iterable[Array]) -> Table:
    """A table like `table`, with the values of these sparse `panels` of columns, side by side."""
    import dask.array as da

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
    name = f"scratch-{uuid.uuid4().hex}"
    graph = {
        (name, i, j): Task((name, i, j), piece)
        for j, column in enumerate(columns)
        for i, piece in enumerate(column)
    }
    chunks = tuple(map(tiling.size, spans)), tuple(widths)
    return replace(table, values=da.Array(graph, name, chunks, meta=like))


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
    reader = row_readers.OfPieces([functools.partial(_sum_of, own) for own in parts], edges, 2**24)
    return Table(row_readers.as_dask(reader, shape, like), read_obs, None, stored_bytes=nbytes)


def _sum_of(pieces: Sequence[_Piece]) -> Array:
    return functools.reduce(operator.add, (piece() for piece in pieces))


def spooled(table: Table, what: str, piece: int = row_readers.LEAST_READ) -> Table:
    """The table with its values in scratch files, in pieces of about `piece` bytes."""
    scratch = Scratch(table.nbytes, what)
    write = functools.partial(_spool_pieces, scratch, piece)
    found = table.scan(write, with_rows=True, label="reading")
    edges, pieces = zip(*itertools.chain(*found), strict=True)
    copy = row_readers.OfPieces(
        [replace(one, scratch=scratch) for one in pieces], np.array(edges), piece
    )
    copied = table.with_values(row_readers.as_dask(copy, table.shape, table.empty_block()))
    return copied if table.is_lazy else replace(copied, stored_bytes=table.nbytes)


def _spool_pieces(
    scratch: Scratch, piece: int, rows: slice, block: Array
) -> list[tuple[int, _Piece]]:
    name, step = uuid.uuid4().hex, piece * block.shape[0] // blocks.nbytes(block) + 1
    return [
        (rows.start + span.start, _Piece.written(scratch, name, blocks.row_range(block, span)))
        for span in tiling.spans(block.shape[0], step)
    ]
