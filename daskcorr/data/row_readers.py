"""Reading any run of a table's rows, on the calling thread and in any process.

A Dask array can only be read by its chunks. One that we make carries a reader of runs in its
graph, under a key that no task needs, so the reader follows it into an AnnData and back.
"""

import functools
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from dask.task_spec import DataNode, Task
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.data.stamps import Stamp
from daskcorr.data.zarr_chunks import band_reader
from daskcorr.runtime import tiling
from daskcorr.types import Array

# A read of less than this is mostly overhead.
LEAST_READ = 2**19


class Runs(Protocol):
    """A reader of runs of rows."""

    @property
    def grain(self) -> int:
        """The bytes that are decoded for even one row."""

    def read(self, span: slice) -> Array:
        """These rows, as a NumPy or SciPy matrix."""

    def cursor(self, nbytes: int) -> "Runs":
        """A reader for one thread that moves steadily, and keeps up to `nbytes` decoded."""


def attach(graph: dict[Any, Any], name: str, runs: Runs) -> None:
    """Put the reader of the Dask array `name` in its graph."""
    graph[f"runs-{name}"] = DataNode(f"runs-{name}", runs)


def attached(values: Array) -> Runs | None:
    """The reader that a Dask array carries, if any."""
    node = values.dask.get(f"runs-{values.name}")
    return None if node is None else node.value


def as_dask(runs: Runs, shape: tuple[int, int], like: Array, step: int | None = None) -> Array:
    """A Dask array of these runs, in chunks of `step` rows. `like` is a block of no rows."""
    import dask.array as da

    step = step or blocks.block_rows(shape[1], is_sparse=sparse.issparse(like))
    spans = tiling.spans(shape[0], step) or [slice(0, 0)]
    # A name of its own, so that no cluster serves chunks from before a file changed.
    name = f"read-{uuid.uuid4().hex}"
    graph: dict[Any, Any] = {
        (name, i, 0): Task((name, i, 0), functools.partial(runs.read, span))
        for i, span in enumerate(spans)
    }
    attach(graph, name, runs)
    return da.Array(graph, name, (tuple(map(tiling.size, spans)), shape[1:]), meta=like)


def of_values(values: Array, like: Array) -> Array:
    """A Dask array of values that are in memory."""
    whole = OfPieces([functools.partial(blocks.as_block, values)], np.zeros(1, np.intp), 0)
    return as_dask(whole, values.shape, like)


class Buffer:
    """Serves runs from pieces that start at `edges`, keeping the one that the next will need."""

    def __init__(self, edges: Array) -> None:
        self.edges, self._held, self._last = edges, dict[int, Array](), -1

    def read(self, span: slice, load: Callable[[int], Array]) -> Array:
        """The rows `span`, of which there is at least one. `load` gives a piece by its number."""
        first, last = self.edges.searchsorted((span.start, span.stop - 1), "right") - 1
        kept, held, parts = first if span.start < self._last else last, self._held, []
        for number in range(first, last + 1):
            piece, top = held.pop(number) if number in held else load(number), self.edges[number]
            parts.append(blocks.row_range(piece, slice(max(span.start - top, 0), span.stop - top)))
            if number == kept:
                self._held, self._last = {kept: piece}, span.start
        return blocks.joined(parts)


class ArrayCursor:
    """Slices of a stored array, read by whole chunks as far as `nbytes` allows."""

    def __init__(self, stored: Any, nbytes: int) -> None:
        row = max(stored.dtype.itemsize * int(np.prod(stored.shape[1:])), 1)
        chunk = stored.chunks[0] if stored.chunks else 1
        self.step = min(-(-LEAST_READ // (chunk * row)) * chunk, max(nbytes // row, 1))
        self.direct = band_reader(stored) if chunk <= self.step else None
        self.step = chunk if self.direct else self.step
        self.buffer = Buffer(np.arange(0, stored.shape[0], self.step))

    def read(self, stored: Any, span: slice, check: Callable[..., None] | None = None) -> Array:
        """`stored[span]`. The array is passed afresh, since an HDF5 file does not stay open.

        `check` is given the array and the rows of each piece that was read from it.
        """

        def load(i: int) -> Array:
            rows = slice(i * self.step, min((i + 1) * self.step, stored.shape[0]))
            piece = self.direct(i) if self.direct else stored[rows]
            if check:
                check(stored, rows)
            return piece

        return self.buffer.read(span, load) if span.start < span.stop else stored[span]


def chunk_bytes(stored: Any) -> int:
    """The size of one band of a stored array's chunks."""
    rows = min(stored.chunks[0], stored.shape[0]) if stored.chunks else 1
    return int(rows * stored.dtype.itemsize * np.prod(stored.shape[1:]))


@dataclass(frozen=True)
class OfArray:
    """The runs of a zarr array."""

    stored: Any
    stamp: Stamp | None
    ahead: ArrayCursor | None = None

    @property
    def grain(self) -> int:
        return chunk_bytes(self.stored)

    def read(self, span: slice) -> Array:
        check = self.stamp.check if self.stamp else None
        if self.ahead:
            return self.ahead.read(self.stored, span, check)
        try:
            return self.stored[span]
        finally:
            if check:
                check(self.stored, span)

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, ahead=ArrayCursor(self.stored, nbytes))


@dataclass(frozen=True)
class OfPieces:
    """The runs of blocks that start at `edges`, each given by a function."""

    pieces: Sequence[Callable[[], Array]]
    edges: Array
    grain: int = LEAST_READ
    buffer: Buffer | None = field(default=None, repr=False)

    def read(self, span: slice) -> Array:
        return (self.buffer or Buffer(self.edges)).read(span, lambda i: self.pieces[i]())

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, buffer=Buffer(self.edges))


@dataclass(frozen=True)
class Stacked:
    """The runs of several tables, one below the other, that start at `edges`."""

    parts: Sequence[Runs]
    edges: Sequence[int]

    @property
    def grain(self) -> int:
        return max(part.grain for part in self.parts)

    def read(self, span: slice) -> Array:
        cuts = (
            (part, slice(max(span.start, top) - top, min(span.stop, bottom) - top))
            for part, top, bottom in zip(self.parts, self.edges, self.edges[1:], strict=False)
        )
        return blocks.joined([part.read(cut) for part, cut in cuts if cut.start < cut.stop])

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, parts=[part.cursor(nbytes) for part in self.parts])


@dataclass(frozen=True)
class _Derived:
    inner: Runs

    @property
    def grain(self) -> int:
        return self.inner.grain

    def cursor(self, nbytes: int) -> Any:
        return replace(self, inner=self.inner.cursor(nbytes))


@dataclass(frozen=True)
class Mapped(_Derived):
    """Runs after a function that treats each row alone."""

    function: Callable[[Array], Array]

    def read(self, span: slice) -> Array:
        return self.function(blocks.as_block(self.inner.read(span)))


@dataclass(frozen=True)
class Chosen(_Derived):
    """The runs of the ascending `rows` alone, read no more than `step` at a time."""

    rows: Array
    step: int

    def read(self, span: slice) -> Array:
        wanted = self.rows[span]
        breaks = np.flatnonzero(np.diff((wanted - wanted[0]) // self.step)) + 1
        return blocks.joined(
            [
                self.inner.read(slice(int(some[0]), int(some[-1]) + 1))[some - some[0]]
                for some in np.split(wanted, breaks)
            ]
        )
