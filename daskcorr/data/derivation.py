"""The one way a lazy matrix is made from others: tables stacked, rows chosen, blocks mapped.

The result is cut into pieces, each made from one block of one table. The pieces are the chunks of
a Dask array and, where every table has a reader of runs, they also make up the result's reader.
"""

import itertools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import DataNode, TaskRef

from daskcorr.data import blocks
from daskcorr.data.row_readers import Runs, lazy_array
from daskcorr.runtime import tiling
from daskcorr.types import Array, Block, Lazy, Matrix

if TYPE_CHECKING:
    from daskcorr.data.table import Table

# It must treat each row alone, since a reader gives it any run of them.
RowWise = Callable[[Block], Block]


class _Piece(NamedTuple):
    """Which table a piece comes from, and its ascending rows there."""

    source: int
    rows: range | Array


def derived(
    tables: Sequence["Table"], functions: Sequence[RowWise], like: Block, rows: Array | None = None
) -> Lazy:
    """The tables one below the other, each after its function. `like` is a result of no rows.

    With `rows`, which ascend, only those of each table are taken.
    """
    graph, calls, pieces = dict[Any, Any](), [], list[_Piece]()
    for source, (table, function) in enumerate(zip(tables, functions, strict=True)):
        needed, tasks = table.block_tasks()
        key = f"function-{uuid.uuid4().hex}"  # a node of its own, so a worker is sent it once
        graph |= needed | {key: DataNode(key, function)}
        if not table.is_lazy:  # or each task would take all the values to its worker
            tasks = [DataNode(None, task()) for task in tasks]
        for span, task in zip(table.row_spans(), tasks, strict=True):
            if len(wanted := _within(span, rows)):
                calls.append((_made, TaskRef(key), wanted, span.start, task))
                pieces.append(_Piece(source, wanted))
    heights = [len(piece.rows) for piece in pieces]
    readers, tops = [table.runs for table in tables], [0, *itertools.accumulate(heights)]
    runs = _Reader(readers, functions, pieces, tops) if all(readers) else None
    return lazy_array("blocks", calls, (heights, like.shape[1:]), like, graph, runs)


def stacked(tables: Sequence["Table"], functions: Sequence[RowWise], like: Block) -> Matrix:
    """As `derived`, but in memory if every table is."""
    if any(table.is_lazy for table in tables):
        return derived(tables, functions, like)
    pairs = zip(tables, functions, strict=True)
    return blocks.joined([function(blocks.as_block(table.values)) for table, function in pairs])


def _within(span: slice, rows: Array | None) -> range | Array:
    if rows is None:
        return range(span.start, span.stop)
    return rows[slice(*rows.searchsorted([span.start, span.stop]))]


def _made(function: RowWise, wanted: range | Array, top: int, block: Block) -> Block:
    """A piece, from a block that starts at the row `top`."""
    return function(block if len(wanted) == block.shape[0] else block[np.subtract(wanted, top)])


@dataclass(frozen=True)
class _Reader:
    """The runs of pieces that start at `tops`."""

    sources: Sequence[Runs]
    functions: Sequence[RowWise]
    pieces: Sequence[_Piece]
    tops: Sequence[int]

    @property
    def grain(self) -> int:
        return max(source.grain for source in self.sources)

    def read(self, span: slice) -> Block:
        cuts = tiling.overlaps(self.tops, span)
        return blocks.joined([self._part(self.pieces[number], cut) for number, cut in cuts])

    def _part(self, piece: _Piece, cut: slice) -> Block:
        wanted = piece.rows[cut]
        span = slice(int(wanted[0]), int(wanted[-1]) + 1)
        block = blocks.as_block(self.sources[piece.source].read(span))
        return _made(self.functions[piece.source], wanted, span.start, block)

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, sources=[source.cursor(nbytes) for source in self.sources])
