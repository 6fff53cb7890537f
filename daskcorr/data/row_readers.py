"""Reading any run of a table's rows, on the calling thread and in any process.

A Dask array can only be read by its chunks, which is too coarse for the loader's shuffled runs.
One that we make carries a reader of runs in its graph, under a key that no task needs, so the
reader follows it into an AnnData and back. Only files have readers of their own: whatever is made
from them gets one from `derivation`.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from dask.task_spec import DataNode, Task
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.data.stamps import Stamp
from daskcorr.data.zarr_chunks import band_reader, read_rows
from daskcorr.runtime import tiling
from daskcorr.types import Array, Block, Lazy

# A read of less than this is mostly overhead.
LEAST_READ = 2**19


class Runs(Protocol):
    """A reader of runs of rows."""

    @property
    def grain(self) -> int:
        """The bytes that are decoded for even one row."""

    def read(self, span: slice) -> Block:
        """These rows, as a NumPy or SciPy matrix."""

    def cursor(self, nbytes: int) -> "Runs":
        """A reader for one thread that moves steadily, and keeps up to `nbytes` decoded."""


def lazy_array(
    role: str,
    calls: Iterable[tuple[Any, ...]],
    chunks: Sequence[Sequence[int]],
    like: Block,
    graph: Mapping[Any, Any] | None = None,
    runs: Runs | None = None,
) -> Lazy:
    """A Dask array with `chunks` of these sizes, made row by row by `calls` that draw on `graph`.

    A call is a function and its arguments. `like` is an empty chunk.
    """
    import dask.array as da

    # A name of its own, so that no cluster serves chunks from before a file changed.
    name = f"{role}-{uuid.uuid4().hex}"
    keys = [(name, *at) for at in np.ndindex(*map(len, chunks))]
    tasks: dict[Any, Any] = {key: Task(key, *call) for key, call in zip(keys, calls, strict=True)}
    tasks[f"runs-{name}"] = DataNode(f"runs-{name}", runs)
    return da.Array({**(graph or {}), **tasks}, name, tuple(map(tuple, chunks)), meta=like)


def attached(values: Lazy) -> Runs | None:
    """The reader that a Dask array carries, if any."""
    node = values.dask.get(f"runs-{values.name}")
    return None if node is None else node.value


def as_dask(runs: Runs, shape: Sequence[int], like: Block, step: int | None = None) -> Lazy:
    """A Dask array of these runs, in chunks of `step` rows. `like` is a block of no rows."""
    step = step or blocks.block_rows(shape[1], is_sparse=sparse.issparse(like))
    spans = tiling.spans(shape[0], step) or [slice(0, 0)]
    chunks = [list(map(tiling.size, spans)), *([side] for side in shape[1:])]
    return lazy_array("read", [(runs.read, span) for span in spans], chunks, like, runs=runs)


class Buffer:
    """Serves runs from pieces that start at `tops`, keeping the one that the next will need."""

    def __init__(self, tops: Sequence[int]) -> None:
        self.tops, self._held, self._last = tops, dict[int, Block](), -1

    def read(self, span: slice, load: Callable[[int], Block]) -> Block:
        """The rows `span`, of which there is at least one. `load` gives a piece by its number."""
        cuts, held, parts = tiling.overlaps(self.tops, span), self._held, []
        kept, _ = cuts[0 if span.start < self._last else -1]
        for number, cut in cuts:
            piece = held.pop(number) if number in held else load(number)
            parts.append(blocks.row_range(piece, cut))
            if number == kept:
                self._held, self._last = {kept: piece}, span.start
        return blocks.joined(parts)


def checked_rows(stored: Any, stamp: Stamp | None, span: slice) -> Array:
    """`stored[span]`, unless the array has changed since its `stamp`."""
    try:
        return read_rows(stored, span)
    finally:
        if stamp:
            stamp.check(stored, span)


class ArrayCursor:
    """Stands in for `checked_rows`, and reads by whole chunks as far as `nbytes` allows.

    The array is passed afresh each time, since an HDF5 file does not stay open.
    """

    def __init__(self, stored: Any, nbytes: int) -> None:
        row = max(stored.dtype.itemsize * int(np.prod(stored.shape[1:])), 1)
        chunk = stored.chunks[0] if stored.chunks else 1
        self.step = min(-(-LEAST_READ // (chunk * row)) * chunk, max(nbytes // row, 1))
        self.direct = band_reader(stored) if chunk <= self.step else None
        self.step = chunk if self.direct else self.step
        self.buffer = Buffer(range(0, stored.shape[0], self.step))

    def __call__(self, stored: Any, stamp: Stamp | None, span: slice) -> Array:
        def load(i: int) -> Array:
            rows = slice(i * self.step, min((i + 1) * self.step, stored.shape[0]))
            piece = self.direct(i) if self.direct else stored[rows]
            if stamp:
                stamp.check(stored, rows)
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
    cut: Callable[..., Array] = checked_rows

    @property
    def grain(self) -> int:
        return chunk_bytes(self.stored)

    def read(self, span: slice) -> Array:
        return self.cut(self.stored, self.stamp, span)

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, cut=ArrayCursor(self.stored, nbytes))


@dataclass(frozen=True)
class OfPieces:
    """The runs of blocks that start at `tops`, each given by a function."""

    pieces: Sequence[Callable[[], Block]]
    tops: Sequence[int]
    grain: int = LEAST_READ
    buffer: Buffer | None = field(default=None, repr=False)

    def read(self, span: slice) -> Block:
        return (self.buffer or Buffer(self.tops)).read(span, lambda i: self.pieces[i]())

    def cursor(self, nbytes: int) -> Runs:
        return replace(self, buffer=Buffer(self.tops))
