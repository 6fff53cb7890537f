"""Work over a whole source, cut into tasks that each walk cache-sized tiles."""

import abc
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskcorr.kernels import squares
from daskcorr.pairwise.sources import InMemory, Selection, Source, count, part
from daskcorr.runtime import memory, place, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

# Rows that a reducer folds at a time. It is fixed, so that sums have one order for every source.
BAND = 1024


class Tile(NamedTuple):
    """The distances from the swept rows `band` to the profiles `cols`.

    `values` gives them as an array. Kernels read them in place: row i is `matrix[lines[i], left:]`.
    """

    band: slice
    cols: slice
    matrix: Array
    lines: Array
    left: int

    @property
    def values(self) -> Array:
        """The tile as a new array."""
        return self.matrix[self.lines, self.left : self.left + tiling.size(self.cols)]


class Reducer(abc.ABC):
    """Folds each column of the matrix into a result, whatever the other columns hold."""

    @abc.abstractmethod
    def start(self, cols: slice) -> Array:
        """The state of the columns `cols`, which its last axis runs over."""

    @abc.abstractmethod
    def fold(self, state: Array, tile: Tile) -> None:
        """Update `state` with the next band of rows."""

    def finish(self, state: Array, cols: slice) -> Array:
        """The columns' results, again along the last axis. By default, their state."""
        return state


def sweep(
    source: Source, reducer: Reducer, rows: Selection | None = None, *, label: str | None = None
) -> Array:
    """Fold the `rows` of every column, in order, and join the results."""
    rows = slice(0, source.n) if rows is None else rows
    seconds = count(rows) * source.n * source.pair_seconds
    multiple = 16 if source.is_local else source.tile_shape[1]
    tasks = tiling.task_spans(source.n, seconds, multiple=multiple, local=source.is_local)
    states = run(_sweep_columns, tasks, source, reducer, rows, label=label, local=source.is_local)
    return np.concatenate(states, axis=-1)


def _sweep_columns(source: Source, reducer: Reducer, rows: Selection, span: slice) -> Array:
    states = []
    for cols in tiling.spans(span.stop, source.tile_shape[1], span.start):
        state = reducer.start(cols)
        for band in tiling.spans(count(rows), BAND):
            reducer.fold(state, Tile(band, cols, *source.window(part(rows, band), cols)))
        states.append(reducer.finish(state, cols))
    return np.concatenate(states, axis=-1)


def block(source: Source, rows: Selection, cols: Selection, out: Array = None) -> Array:
    """A rectangle of any size, put together from tiles on this thread."""
    height, width = source.tile_shape
    if out is None:
        if count(rows) * count(cols) <= height * width:
            return source.tile(rows, cols)
        out = np.empty((count(rows), count(cols)), source.dtype)
    for across in tiling.spans(count(cols), width):
        for down in tiling.spans(count(rows), height):
            tile = source.tile(part(rows, down), part(cols, across))
            squares.place(tile, out, down.start, across.start)
    return out


def rectangle(source: Source, rows: Selection, cols: Selection) -> Array:
    """A rectangle of any size, computed in parallel."""
    out = np.empty((count(rows), count(cols)), source.dtype)
    if not out.size:
        return out
    local = source.is_local or not place.client()
    tasks = tiling.task_spans(len(out), out.size * source.pair_seconds, multiple=16, local=local)
    if local:
        run(lambda span: block(source, part(rows, span), cols, out[span]), tasks, local=True)
    else:
        np.concatenate(run(_rows_of, tasks, source, rows, cols), out=out)
    return out


def _rows_of(source: Source, rows: Selection, cols: Selection, span: slice) -> Array:
    return block(source, part(rows, span), cols)


def upper_blocks(n: int, side: int) -> list[tuple[slice, slice]]:
    """The blocks of a grid that lie on or above the diagonal."""
    spans = tiling.spans(n, side)
    return [(rows, cols) for i, rows in enumerate(spans) for cols in spans[i:]]


def _fill_symmetric(source: Source, rows: slice, cols: slice, out: Array, origin: int = 0) -> None:
    """Write a block's part of the upper triangle to `out`, and its mirror image."""
    height, width = source.tile_shape
    for across in tiling.spans(cols.stop, width, cols.start):
        if rows == cols:
            _fill_square(source, across, out, origin)
        for down in tiling.spans(min(rows.stop, across.start), height, rows.start):
            _place_both(source.tile(down, across), out, down.start - origin, across.start - origin)


def _fill_square(source: Source, span: slice, out: Array, origin: int) -> None:
    top, half = span.start - origin, tiling.size(span) // 96 * 48
    if half**2 * source.pair_seconds > 1e-4 and source.is_computed:
        first, second = slice(span.start, span.start + half), slice(span.start + half, span.stop)
        _place_both(source.tile(first, second), out, top, top + half)
        _fill_square(source, first, out, origin)
        _fill_square(source, second, out, origin)
    else:
        square = source.tile(span, span)
        squares.mirror(square)  # a user's core may round the two triangles differently
        squares.place(square, out, top, top)


def _place_both(tile: Array, out: Array, top: int, left: int) -> None:
    squares.place(tile, out, top, left)
    squares.place_transposed(tile, out, left, top)


def grid_block(source: Source, rows: slice, cols: slice) -> Array:
    """A block of a square grid, with half the work if it lies on the diagonal."""
    if rows != cols:
        return block(source, rows, cols)
    out = np.empty((tiling.size(rows),) * 2, source.dtype)
    _fill_symmetric(source, rows, cols, out, rows.start)
    return out


def full_matrix(source: Source, way_out: str) -> Array:
    """The whole matrix as a new array, from its upper triangle."""
    n, local = source.n, source.is_local or not place.client()
    memory.require(source.nbytes, f"the {n:,} x {n:,} matrix", way_out)
    if isinstance(source, InMemory):
        return source.matrix.copy()
    out = squares.aligned((n, n), source.dtype)
    tasks = tiling.task_count(n * n * source.pair_seconds / 2, local=local)
    unit = source.tile_shape[1]
    side = n if tasks == 1 else unit * min(math.ceil(n / math.sqrt(8 * tasks) / unit), 16)
    # The blocks on the diagonal are half the work, so they come last and even the threads out.
    grid = sorted(upper_blocks(n, side), key=lambda at: at[0] == at[1])
    if local:
        run(
            lambda at: _fill_symmetric(source, at[0], at[1], out),
            grid,
            local=True,
            label="distances",
        )
        return out
    places = iter(grid)

    def keep(values: Array) -> None:
        rows, cols = next(places)
        _place_both(values, out, rows.start, cols.start)

    run(_grid_block, grid, source, consume=keep, label="distances")
    return out


def _grid_block(source: Source, at: Sequence[slice]) -> Array:
    return grid_block(source, *at)


def in_memory(source: Source, way_out: str = "leave it lazy") -> InMemory:
    """The source as a whole matrix in this process."""
    if isinstance(source, InMemory):
        return source
    return InMemory(full_matrix(source, way_out), source.facts)


def for_reuse(source: Source) -> Source:
    """The source to sweep several times: in memory if it fits, unless workers can share the job."""
    worth_sharing = source.n**2 * source.pair_seconds > 1 and place.client()
    return source if worth_sharing or not memory.fits(1.5 * source.nbytes) else in_memory(source)
