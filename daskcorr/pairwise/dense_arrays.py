"""Arrays of any size, put together from a source's tiles."""

from operator import setitem

import numpy as np

from daskcorr.kernels import squares
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.sources.base import InMemory, Source, count, part
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Index

Place = tuple[slice, slice]
# Fetching one distance from a worker takes about this long.
_FETCH_SECONDS = 6e-9


def _stays(source: Source) -> bool:
    """Whether this process would have tiles sooner by making them than by fetching them."""
    is_quick = source.pair_seconds < _FETCH_SECONDS * task_context.threads() and not source.device
    return source.is_local or not task_context.is_sent() or (is_quick and source.is_computed)


def _fill(source: Source, rows: Index, cols: Index, out: Array, top: int, left: int) -> Array:
    (height, width), view = source.tile_shape, source.view(rows, cols)
    for across in tiling.spans(count(cols), width):
        for down in tiling.spans(count(rows), height):
            squares.place(view.tile(down, across), out, top + down.start, left + across.start)
    return out


def block(source: Source, rows: Index, cols: Index) -> Array:
    """A rectangle, computed on this thread."""
    shape = count(rows), count(cols)
    if source.by_passes or shape[0] * shape[1] <= source.tile_shape[0] * source.tile_shape[1]:
        return source.tile(rows, cols)
    out = np.empty(shape, source.dtype)
    if source.mirrors and isinstance(rows, slice) and isinstance(cols, slice) and rows == cols:
        _fill_symmetric(source, out, rows.start, (rows, cols))
        return out
    return _fill(source, rows, cols, out, 0, 0)


def rectangle(source: Source, rows: Index, cols: Index, *, local: bool = False) -> Array:
    """A rectangle, computed in parallel."""
    out = np.empty((count(rows), count(cols)), source.dtype)
    if not out.size:
        return out
    local = local or _stays(source)
    wide = out.shape[0] < out.shape[1]
    if wide and source.mirrors and source.by_passes:  # its passes are tall
        return squares.transposed(rectangle(source, cols, rows, local=local))
    if source.by_passes:
        grid = sweeps.grid(out.shape, source.pass_shape(16))
    else:
        multiple = 16 if source.is_at_hand else source.tile_shape[0]
        seconds = out.size * source.pair_seconds
        step = tiling.task_spans(max(out.shape), seconds, multiple=multiple, local=local)[0].stop
        grid = sweeps.grid(out.shape, (len(out), step) if wide else (step, out.shape[1]))

    def fill(at: Place) -> None:
        _fill(source, part(rows, at[0]), part(cols, at[1]), out, at[0].start, at[1].start)

    if local:
        run(fill, grid, local=True)
    else:
        run(placed_block, grid, source, rows, cols, consume=lambda found: setitem(out, *found))
    return out


def placed_block(source: Source, rows: Index, cols: Index, at: Place) -> tuple[Place, Array]:
    """A part of a rectangle, with its place for whoever receives it."""
    return at, block(source, part(rows, at[0]), part(cols, at[1]))


def _fill_symmetric(source: Source, out: Array, origin: int, at: Place) -> None:
    """Write a block's part of the upper triangle, and its mirror image, to out[i - origin]."""
    (height, width), (rows, cols), view = source.tile_shape, at, source.view(*at)

    def both(down: slice, across: slice) -> None:
        tile = view.tile(_less(down, rows.start), _less(across, cols.start))
        top, left = down.start - origin, across.start - origin
        if down == across:
            squares.mirror(tile)  # a user's core may round the two triangles differently
        else:
            squares.place_transposed(tile, out, left, top)
        squares.place(tile, out, top, left)

    for across in tiling.spans(cols.stop, width, cols.start):
        for down in tiling.spans(min(rows.stop, across.start), height, rows.start):
            both(down, across)
        if rows.start <= across.start < rows.stop:
            for down, beside in _triangle(source, across):
                both(down, beside)


def _triangle(source: Source, span: slice) -> list[Place]:
    """Tiles that cover the upper half of a square on the diagonal, and little of the lower."""
    half = tiling.size(span) // 96 * 48
    if not source.is_computed or half**2 * source.pair_seconds < 1e-4:
        return [(span, span)]
    first, second = slice(span.start, span.start + half), slice(span.start + half, span.stop)
    return [(first, second), *_triangle(source, first), *_triangle(source, second)]


def _less(span: slice, offset: int) -> slice:
    return slice(span.start - offset, span.stop - offset)


def full_matrix(source: Source, way_out: str, label: str = "distances") -> Array:
    """The whole matrix as a new array, from its upper triangle where that is less work."""
    shape, everyone = (source.n_rows, source.n), slice(0, source.n)
    memory.require(source.nbytes, f"the {shape[0]:,} x {shape[1]:,} matrix", way_out)
    if source.nbytes > 2**24:
        memory.release()
    if isinstance(source, InMemory):
        return source.matrix.copy()
    if not source.mirrors:
        return rectangle(source, slice(0, source.n_rows), everyone)
    with task_context.staying(stays := _stays(source)):
        out, grid = squares.aligned(shape, source.dtype), sweeps.cover(source)
    if stays:
        run(_fill_symmetric, grid, source, out, 0, local=True, label=label)
        return out

    def keep(found: tuple[Place, Array]) -> None:
        (rows, cols), values = found
        squares.place(values, out, rows.start, cols.start)
        if rows != cols:
            squares.place_transposed(values, out, cols.start, rows.start)

    run(placed_block, grid, source, everyone, everyone, consume=keep, label=label)
    return out


def in_memory(source: Source, way_out: str = "leave it lazy") -> InMemory:
    """The source as a whole matrix in this process."""
    if isinstance(source, InMemory):
        return source
    return InMemory(full_matrix(source, way_out), source.facts, is_square=source.is_square)
