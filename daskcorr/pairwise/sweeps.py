"""Work over a whole source, cut into tasks that each walk cache-sized tiles."""

import abc
import math
from typing import Any, NamedTuple

import numpy as np

from daskcorr.pairwise.sources.base import Source, count, part
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Index

# Rows that a reducer folds at a time. It is fixed, so that sums have one order for every source.
BAND = 1024
_WIDEST = 12_288
_MOST_BLOCKS = 100_000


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
    """Folds each column of the matrix into a result, whatever the other columns hold.

    A subclass gives `start` and `fold`, and an instance goes to `Distances.sweep`.

    Examples:
        >>> import numpy as np
        >>> import daskcorr as dc
        >>> class Total(dc.Reducer):
        ...     def start(self, cols):
        ...         return np.zeros(cols.stop - cols.start)
        ...
        ...     def fold(self, state, tile):
        ...         state += tile.values.sum(axis=0)
        >>> dc.distances([[0], [1], [5]], metric="euclidean").sweep(Total())
        array([6., 5., 9.])
    """

    @abc.abstractmethod
    def start(self, cols: slice) -> Array:
        """Begin some columns.

        Args:
            cols: Which.

        Returns:
            Their state, whose last axis runs over them.
        """

    @abc.abstractmethod
    def fold(self, state: Array, tile: Tile) -> None:
        """Take in the next band of rows.

        Args:
            state: What `start` gave, to be updated in place.
            tile: The distances. `tile.values` has them as an array.
        """

    def fold_tensor(self, state: Any, band: slice, tile: Any) -> None:
        """`fold` on a GPU. Without it, tiles come back for `fold`.

        Args:
            state: As a tensor, to be updated in place.
            band: The rows.
            tile: The distances, as a tensor.
        """
        raise NotImplementedError

    def column_bytes(self) -> int:
        """Say how large the state is, if that matters.

        Returns:
            The bytes for one column.
        """
        return 8

    def finish(self, state: Array, cols: slice) -> Array:
        """End some columns.

        Args:
            state: After the last band.
            cols: Which.

        Returns:
            Their results, again along the last axis. By default, their state.
        """
        return state


def sweep(
    source: Source, reducer: Reducer, rows: Index | None = None, *, label: str | None = None
) -> Array:
    """Fold the `rows` of every column, in order, and join the results."""
    rows = slice(0, source.n_rows) if rows is None else rows
    if source.by_passes:
        height, width = source.pass_shape(16)
        height = count(rows) if height >= count(rows) else max(height // BAND, 1) * BAND
        tasks = tiling.spans(source.n, width)
    else:
        height, seconds = count(rows), count(rows) * source.n * source.pair_seconds
        multiple = 16 if source.is_local else source.tile_shape[1]
        tasks = tiling.task_spans(source.n, seconds, multiple=multiple, local=source.is_local)
    each = reducer.column_bytes()
    width = width if source.by_passes else min(source.tile_shape[1], source.n)
    shared = source, reducer, rows, height, max(memory.allowance(width * each, 0.25) // each, 1)
    return np.concatenate(
        run(_sweep_columns, tasks, *shared, label=label, local=source.is_local), -1
    )


def _sweep_columns(
    source: Source, reducer: Reducer, rows: Index, height: int, width: int, span: slice
) -> Array:
    results = []
    for cols in tiling.spans(span.stop, width, span.start):
        state = reducer.start(cols)
        on_device = source.device and type(reducer).fold_tensor is not Reducer.fold_tensor
        if on_device:
            state = _folded_on_device(source, reducer, rows, cols, state)
        for taken in () if on_device else tiling.spans(count(rows), height):
            view = source.view(part(rows, taken), cols)
            for band in tiling.spans(tiling.size(taken), BAND):
                reducer.fold(state, Tile(part(taken, band), cols, *view.window(band)))
        results.append(reducer.finish(state, cols))
    return np.concatenate(results, axis=-1)


def _folded_on_device(
    source: Source, reducer: Reducer, rows: Index, cols: slice, start: Array
) -> Array:
    from daskcorr.kernels.tensors import devices

    state = None
    for band in tiling.spans(count(rows), source.tile_shape[0]):
        tile = source.tensor(part(rows, band), cols)
        state = devices.beside(tile, start) if state is None else state
        reducer.fold_tensor(state, band, tile)
    return start if state is None else state.cpu().numpy()


def grid(
    shape: tuple[int, ...], block: tuple[int, int], *, upper: bool = False
) -> list[tuple[slice, slice]]:
    """Blocks that cover a matrix, or only its upper triangle."""
    return [
        (rows, cols)
        for cols in tiling.spans(shape[1], block[1])
        for rows in tiling.spans(cols.stop if upper else shape[0], block[0])
    ]


def widest(source: Source) -> int:
    """The longest side of a block. It grows with the matrix, so that graphs stay small."""
    if source.device:
        return min(_WIDEST, source.tile_shape[1] * 2)
    return max(_WIDEST, math.ceil(math.sqrt(source.n_rows * source.n / _MOST_BLOCKS)))


def cover(
    source: Source, *, unit: int | None = None, most: int | None = None, more_seconds: float = 0
) -> list[tuple[slice, slice]]:
    """Blocks, one a task, that hold every pair once. Their edges are multiples of `unit`.

    `most` limits their side, and `more_seconds` is what the task adds to each pair's time.
    """
    shape, most = (source.n_rows, source.n), most or widest(source)
    if source.by_passes:
        return grid(shape, source.pass_shape(unit or 16), upper=source.is_square)
    unit = unit or min(source.tile_shape[1], max(most, 16), 1024)
    seconds = shape[0] * shape[1] * (source.pair_seconds + more_seconds) / (1 + source.is_square)
    tasks = tiling.task_count(seconds, local=source.is_local)
    side = max(shape) if tasks == 1 else math.sqrt(shape[0] * shape[1] / (8 * tasks))
    side = max(side, math.sqrt(shape[0] * shape[1] / _MOST_BLOCKS))
    side = max(min(math.ceil(side / unit), most // unit), 1) * unit
    # The blocks on the diagonal are half the work, so they come last and even the threads out.
    return sorted(grid(shape, (side, side), upper=source.is_square), key=lambda at: at[0] == at[1])
