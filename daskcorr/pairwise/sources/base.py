"""Where tiles come from. Their rows and columns are never empty, and slices have both ends."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np

from daskcorr.kernels import squares
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, DType, Index


def positions(selection: Index) -> Array:
    """A selection as an array."""
    return np.arange(selection.start, selection.stop) if isinstance(selection, slice) else selection


def count(selection: Index) -> int:
    """The length of a selection."""
    return int(selection.stop - selection.start) if isinstance(selection, slice) else len(selection)


@overload
def part(selection: slice, span: slice) -> slice: ...
@overload
def part(selection: Index, span: Index) -> Index: ...
def part(selection: Index, span: Index) -> Index:
    """`selection[span]`, which stays a slice if both are."""
    if not isinstance(selection, slice):
        return selection[span]
    if isinstance(span, slice):
        return slice(selection.start + span.start, selection.start + span.stop)
    return span + selection.start


def zero_diagonal(tile: Array, rows: Index, cols: Index) -> None:
    """Set the distance of each profile from itself to zero, whatever the metric made of it."""
    if not (isinstance(rows, slice) and isinstance(cols, slice)):
        squares.zero_where_same(tile, positions(rows), positions(cols))
    elif (first := max(rows.start, cols.start)) < min(rows.stop, cols.stop):
        np.fill_diagonal(tile[first - rows.start :, first - cols.start :], 0)


@dataclass(frozen=True)
class Facts:
    """What is known about a matrix, however it is held.

    `undefined` flags the rows that have no correlation. `fingerprint` changes with anything that
    changes a value. `options` are the metric's, with any that the data settled.
    """

    undefined: Array
    is_metric: bool
    is_euclidean: bool
    fingerprint: str
    options: Mapping[str, Any] = field(default_factory=dict)


class Source(abc.ABC):
    """A matrix of `n_rows` by `n` that gives the same bits for a pair in any tile."""

    is_immutable = True
    # Whether rows and columns are the same profiles, so that the matrix is symmetric.
    is_square = True
    # Whether the values are in this process's memory, so that work on them should stay here.
    is_local = False
    # Whether a tile costs in proportion to its entries, however small or scattered it is.
    is_computed = False
    # Whether scattered profiles are at hand in memory, so that tiny tiles are cheap.
    scatters_well = False
    # Whether any tile has a high fixed cost, so that tiles should be of `pass_shape`.
    by_passes = False
    # The shape of the tiles that it is best asked for, and the rough time for one entry.
    tile_shape = (768, 384)
    pair_seconds = 1e-9
    # The memory that its profiles take already.
    resident_bytes = 0
    # Where torch computes its tiles, if it does.
    device: str | None = None

    def __init__(self, facts: Facts, dtype: DType, shape: tuple[int, int] | None = None) -> None:
        self.facts, self.dtype = facts, np.dtype(dtype)
        self.n_rows, self.n = shape or (len(facts.undefined),) * 2

    def like(self, other: "Source") -> None:
        """Take on the costs of the source that this one wraps."""
        self.is_local, self.is_computed = other.is_local, other.is_computed
        self.scatters_well, self.resident_bytes = other.scatters_well, other.resident_bytes
        self.by_passes, self.pair_seconds = other.by_passes, other.pair_seconds + 2e-10
        self.device, (height, width) = other.device, other.tile_shape
        self.tile_shape = height, width if self.device else min(width, 1024)

    @property
    def nbytes(self) -> int:
        """The size of the whole matrix."""
        return int(self.n_rows * self.n * self.dtype.itemsize)

    @property
    def is_at_hand(self) -> bool:
        """Whether a scattered tile costs only its entries, and not whole chunks or passes."""
        return self.is_computed or self.is_local

    @property
    def mirrors(self) -> bool:
        """Whether the whole matrix should be made from its upper triangle."""
        return self.is_square

    @abc.abstractmethod
    def tile(self, rows: Index, cols: Index) -> Array:
        """A new C-contiguous array of the distances from `rows` to `cols`."""

    def pass_shape(self, unit: int) -> tuple[int, int]:
        """The tile that one task should take at once, in multiples of `unit`, if `by_passes`."""
        raise NotImplementedError

    def view(self, rows: Index, cols: Index) -> "View":
        """A block, made ready to give many tiles."""
        return self.held(rows, cols) if self.by_passes else View(self, rows, cols)

    def held(self, rows: Index, cols: Index) -> "View":
        """A `view` that gets all its values at once."""
        block = InMemory(self.tile(rows, cols), self.facts, is_square=False)
        return block.view(slice(0, block.n_rows), slice(0, block.n))

    def take(self, chosen: Array) -> "Source":
        """The matrix of the profiles at `chosen`."""
        return Subset(self, chosen)

    def compact(self, chosen: Array) -> "Source":
        """`take`, for a sample that will be swept many times."""
        return self.take(chosen)

    def tensor(self, rows: Index, cols: Index) -> Any:
        """`tile` as a new torch tensor on `device`, if there is one."""
        raise NotImplementedError

    def holding(self, chosen: Array) -> "Source":
        """The same matrix, ready for many tiles of the profiles at the ascending `chosen`."""
        return self


class View:
    """A block of a source. Its tiles are chosen by their places within the block."""

    def __init__(self, source: Source, rows: Index, cols: Index) -> None:
        self.source, self.rows, self.cols = source, rows, cols

    def tile(self, down: Index, across: Index) -> Array:
        """A new C-contiguous array."""
        return self.source.tile(part(self.rows, down), part(self.cols, across))

    def window(self, down: slice) -> tuple[Array, Array, int]:
        """Some rows without a copy, as (matrix, lines, left): row i is matrix[lines[i], left:]."""
        return self.tile(down, slice(0, count(self.cols))), np.arange(count(down)), 0


def _cut_out(matrix: Array, rows: Index, cols: Index) -> Array:
    if not isinstance(cols, slice):
        return squares.gather(matrix, positions(rows), cols)
    return matrix[rows, cols].copy() if isinstance(rows, slice) else matrix[rows, cols]


class InMemory(Source):
    """A whole matrix in this process."""

    is_local = scatters_well = True
    tile_shape = (1024, 12288)
    pair_seconds = 4e-10

    def __init__(self, matrix: Array, facts: Facts, *, is_square: bool = True) -> None:
        super().__init__(facts, matrix.dtype, matrix.shape)
        self.matrix, self.is_square = matrix, is_square
        # A source that a worker can fill the matrix from faster than it could be sent.
        self.cheaper: Source | None = None

    def tile(self, rows: Index, cols: Index) -> Array:
        tall = not isinstance(cols, slice) and count(rows) > 4 * len(cols)
        if tall and self.is_square:  # a few whole rows read faster than a few columns
            return squares.transposed(_cut_out(self.matrix, cols, rows))
        return _cut_out(self.matrix, rows, cols)

    def view(self, rows: Index, cols: Index) -> View:
        return (_InPlace if isinstance(cols, slice) else View)(self, rows, cols)


class _InPlace(View):
    source: InMemory
    cols: slice

    def window(self, down: slice) -> tuple[Array, Array, int]:
        return self.source.matrix, positions(part(self.rows, down)), self.cols.start


class Subset(Source):
    """Some of another source's rows, in any order and with repeats, and some of its columns.

    Without `cols`, the columns are the same profiles as the rows.
    """

    def __init__(self, whole: Source, rows: Index, cols: Index | None = None) -> None:
        self.whole, self.is_square = whole, cols is None
        self.rows, self.cols = rows, rows if cols is None else cols
        chosen = positions(self.rows), None if cols is None else positions(cols)
        facts = replace(
            whole.facts,
            undefined=whole.facts.undefined[rows],
            fingerprint=digest(whole.facts.fingerprint, *chosen),
        )
        super().__init__(facts, whole.dtype, (count(self.rows), count(self.cols)))
        self.like(whole)

    def pass_shape(self, unit: int) -> tuple[int, int]:
        height, width = self.whole.pass_shape(unit)
        return (self.n_rows if height >= self.whole.n_rows else height), width

    def tile(self, rows: Index, cols: Index) -> Array:
        return self.whole.tile(part(self.rows, rows), part(self.cols, cols))

    def tensor(self, rows: Index, cols: Index) -> Any:
        return self.whole.tensor(part(self.rows, rows), part(self.cols, cols))

    def view(self, rows: Index, cols: Index) -> View:
        return self.whole.view(part(self.rows, rows), part(self.cols, cols))

    def take(self, chosen: Array) -> Source:
        return Subset(self.whole, part(self.rows, chosen))
