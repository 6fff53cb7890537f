"""Where tiles come from."""

import abc
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from daskcorr.io.stores import digest
from daskcorr.kernels import squares
from daskcorr.types import Array

# A slice with explicit ends, or an array of positions. Never empty.
Selection: TypeAlias = Array


def positions(selection: Selection) -> Array:
    """A selection as an array."""
    return np.arange(selection.start, selection.stop) if isinstance(selection, slice) else selection


def count(selection: Selection) -> int:
    """The length of a selection."""
    return int(selection.stop - selection.start) if isinstance(selection, slice) else len(selection)


def part(selection: Selection, span: Selection) -> Selection:
    """`selection[span]`, which stays a slice if both are."""
    if not isinstance(selection, slice):
        return selection[span]
    if isinstance(span, slice):
        return slice(selection.start + span.start, selection.start + span.stop)
    return span + selection.start


def zero_diagonal(tile: Array, rows: Selection, cols: Selection) -> None:
    """Set the distance of each profile from itself to zero, whatever the metric made of it."""
    if not (isinstance(rows, slice) and isinstance(cols, slice)):
        squares.zero_where_same(tile, positions(rows), positions(cols))
    elif (first := max(rows.start, cols.start)) < min(rows.stop, cols.stop):
        np.fill_diagonal(tile[first - rows.start :, first - cols.start :], 0)


@dataclass(frozen=True)
class Facts:
    """What is known about a matrix, however it is held.

    `undefined` flags the profiles that have no correlation. `fingerprint` changes with anything
    that changes a value.
    """

    undefined: Array
    is_metric: bool
    is_euclidean: bool
    fingerprint: str


class Source(abc.ABC):
    """A symmetric matrix that gives the same bits for a pair in any tile."""

    is_immutable = True
    # Whether the values are in this process's memory, so that work on them should stay here.
    is_local = False
    # Whether a tile costs in proportion to its entries, however small it is.
    is_computed = False
    # The shape of the tiles that it is best asked for, and the rough time for one entry.
    tile_shape = (768, 384)
    pair_seconds = 1e-9

    def __init__(self, facts: Facts, dtype: Array) -> None:
        self.facts, self.dtype, self.n = facts, np.dtype(dtype), len(facts.undefined)

    @property
    def nbytes(self) -> int:
        """The size of the whole matrix."""
        return int(self.n * self.n * self.dtype.itemsize)

    @abc.abstractmethod
    def tile(self, rows: Selection, cols: Selection) -> Array:
        """A new C-contiguous array of the distances from `rows` to `cols`."""

    def window(self, rows: Selection, cols: slice) -> tuple[Array, Array, int]:
        """A tile without a copy, as (matrix, lines, left): its row i is matrix[lines[i], left:]."""
        return self.tile(rows, cols), np.arange(count(rows)), 0

    def take(self, chosen: Array) -> "Source":
        """The matrix of the profiles at `chosen`."""
        return Subset(self, chosen)


class InMemory(Source):
    """A whole matrix in this process."""

    is_local = True
    tile_shape = (1024, 12288)
    pair_seconds = 4e-10

    def __init__(self, matrix: Array, facts: Facts) -> None:
        super().__init__(facts, matrix.dtype)
        self.matrix = matrix

    def tile(self, rows: Selection, cols: Selection) -> Array:
        if isinstance(cols, slice):
            values = self.matrix[rows, cols]
            return values.copy() if isinstance(rows, slice) else values
        if isinstance(rows, slice) or len(rows) > 4 * len(cols):  # whole rows read faster
            mirrored = self.tile(cols, rows)
            tile = np.empty(mirrored.shape[::-1], self.dtype)
            squares.place_transposed(mirrored, tile, 0, 0)
            return tile
        return squares.gather(self.matrix, rows, cols)

    def window(self, rows: Selection, cols: slice) -> tuple[Array, Array, int]:
        return self.matrix, positions(rows), cols.start


class Subset(Source):
    """Some of another source's profiles, in any order and with repeats."""

    def __init__(self, whole: Source, chosen: Array) -> None:
        facts = replace(
            whole.facts,
            undefined=whole.facts.undefined[chosen],
            fingerprint=digest(whole.facts.fingerprint, chosen),
        )
        super().__init__(facts, whole.dtype)
        self.whole, self.chosen = whole, chosen
        self.is_local, self.pair_seconds = whole.is_local, whole.pair_seconds + 5e-10
        self.tile_shape = (whole.tile_shape[0], min(whole.tile_shape[1], 1024))

    def tile(self, rows: Selection, cols: Selection) -> Array:
        return self.whole.tile(self.chosen[rows], self.chosen[cols])

    def take(self, chosen: Array) -> Source:
        return Subset(self.whole, self.chosen[chosen])
