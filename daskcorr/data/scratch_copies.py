"""Copies of a table in scratch files."""

import functools
import itertools
import operator
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy import sparse

from daskcorr.data import blocks, row_readers
from daskcorr.data.table import Table
from daskcorr.runtime import tiling
from daskcorr.runtime.scratch import Scratch
from daskcorr.types import Block, Sparse


@dataclass(frozen=True)
class _Piece:
    """A block in a scratch file. The folder is private, so its pickles are our own."""

    scratch: Scratch
    name: str
    offset: int

    @classmethod
    def written(cls, scratch: Scratch, name: str, block: Block) -> "_Piece":
        with (scratch / name).open("ab") as file:
            offset = file.tell()
            pickle.dump(block, file, protocol=5)
        return cls(scratch, name, offset)

    def __call__(self) -> Block:
        with (self.scratch / self.name).open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


def keeper(what: str) -> Callable[[Block], Callable[[], Block]]:
    """A function that puts a block in a scratch file, and returns what reads it back."""
    scratch = functools.cache(lambda: Scratch(0, what))
    return lambda block: _Piece.written(scratch(), "blocks", block)


def in_scratch(table: Table, panels: Iterable[Block]) -> Table:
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
    calls = [(piece,) for band in zip(*columns, strict=True) for piece in band]
    chunks = list(map(tiling.size, spans)), widths
    return replace(table, values=row_readers.lazy_array("scratch", calls, chunks, like))


def scattered(
    pieces: Iterable[Sparse], shape: tuple[int, int], nbytes: int, read_obs: Callable[[], Any]
) -> Table:
    """A table in scratch files, from sparse matrices of its shape that each hold some entries."""
    scratch = Scratch(2 * nbytes, "reordering the data")
    spans = tiling.spans(shape[0], blocks.block_rows(shape[1], is_sparse=True))
    parts = [list[_Piece]() for _ in spans]
    for piece in map(sparse.csr_matrix, pieces):
        like = piece[:0]
        for own, rows in zip(parts, spans, strict=True):
            if not own or piece.indptr[rows.start] < piece.indptr[rows.stop]:
                own.append(_Piece.written(scratch, "entries", blocks.row_range(piece, rows)))
    tops = [rows.start for rows in spans]
    reader = row_readers.OfPieces([functools.partial(_sum_of, own) for own in parts], tops, 2**24)
    return Table(row_readers.as_dask(reader, shape, like), read_obs, None, stored_bytes=nbytes)


def _sum_of(pieces: Sequence[_Piece]) -> Block:
    return functools.reduce(operator.add, (piece() for piece in pieces))


def spooled(table: Table, what: str, piece: int = row_readers.LEAST_READ) -> Table:
    """The table with its values in scratch files, in pieces of about `piece` bytes."""
    scratch = Scratch(table.nbytes, what)
    write = functools.partial(_spool_pieces, scratch, piece)
    found = table.scan(write, with_rows=True, label="reading")
    tops, pieces = zip(*itertools.chain(*found), strict=True)
    copy = row_readers.OfPieces([replace(one, scratch=scratch) for one in pieces], tops, piece)
    copied = table.with_values(row_readers.as_dask(copy, table.shape, table.empty_block()))
    return copied if table.is_lazy else replace(copied, stored_bytes=table.nbytes)


def _spool_pieces(
    scratch: Scratch, piece: int, rows: slice, block: Block
) -> list[tuple[int, _Piece]]:
    name, step = uuid.uuid4().hex, piece * block.shape[0] // blocks.nbytes(block) + 1
    return [
        (rows.start + span.start, _Piece.written(scratch, name, blocks.row_range(block, span)))
        for span in tiling.spans(block.shape[0], step)
    ]
