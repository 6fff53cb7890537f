"""Whether a source that will be swept several times is recomputed, held in memory, or stored."""

import numpy as np
import pandas as pd

from daskcorr.data.scratch_rows import DiskRows
from daskcorr.kernels import squares
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.sources import stored
from daskcorr.pairwise.sources.base import InMemory, Source, count, part, positions
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.locations import free_bytes
from daskcorr.runtime.scheduling import run
from daskcorr.runtime.scratch import Scratch, is_shared, scratch_root
from daskcorr.types import Array, Index

RECOMPUTED, HELD, STORED = "recomputed", "held in memory", "stored in scratch files"
# Several sweeps of a store, with its writing, cost as much as recomputing at this rate.
_WORTH_STORING = 2e-8
# Past this size, a GPU makes the matrix again faster than the processor reads it.
_SMALL = 2**26
CHEAP_SECONDS = 4e-9


def keeping(
    n: int, itemsize: int, pair_seconds: float, *, by_passes: bool = False, resident: int = 0
) -> str:
    """How a matrix is best kept. This never changes a value."""
    nbytes, is_slow = n * n * itemsize, by_passes or pair_seconds > _WORTH_STORING
    if not is_slow and n * n * pair_seconds > 1 and task_context.client():
        return RECOMPUTED  # by the workers, which a matrix in this process would leave idle
    if memory.fits(1.5 * nbytes + resident, local=True):
        return HELD
    has_room = is_slow and 2 * nbytes < free_bytes(scratch_root()) and is_shared()
    return STORED if by_passes or has_room else RECOMPUTED


def is_cheap(source: Source) -> bool:
    """Whether a tile is computed about as fast as it would be copied or sent."""
    return source.is_computed and source.pair_seconds < CHEAP_SECONDS


def for_reuse(source: Source) -> Source:
    """The same matrix, kept as `keeping` says."""
    if isinstance(source, InMemory | _RowFiles) or (source.device and source.nbytes > _SMALL):
        return source
    way = keeping(
        source.n,
        source.dtype.itemsize,
        source.pair_seconds,
        by_passes=source.by_passes,
        resident=source.resident_bytes,
    )
    if way == HELD:
        held = dense_arrays.in_memory(source)
        held.cheaper = source if is_cheap(source) else None
        return held
    if way == RECOMPUTED or (source.is_local and not (source.by_passes or source.is_computed)):
        return source
    scratch, names = Scratch(source.nbytes, "storing the matrix"), pd.RangeIndex(source.n)
    stored.write_matrix(source, (names, names), "obs", {}, scratch / "matrix.zarr")
    return stored.Stored(stored.Chunks(scratch / "matrix.zarr", scratch), source.facts)


class _RowFiles(Source):
    """A copy of a matrix in scratch files, from which scattered rows are read without waste."""

    by_passes = True
    pair_seconds = 2e-9

    def __init__(self, whole: Source) -> None:
        super().__init__(whole.facts, whole.dtype)
        bands = tiling.spans(self.n, whole.tile_shape[0])
        self.rows = DiskRows(bands, self.n, self.dtype, "a copy of the matrix by rows")
        self.most = max(memory.allowance(2**26, 0.25) // (2 * self.n * self.dtype.itemsize), 1)
        run(_copy_band, bands, whole, self.rows, label="copying")

    def pass_shape(self, unit: int) -> tuple[int, int]:
        return self.n, max(self.most // unit, 1) * unit

    def tile(self, rows: Index, cols: Index) -> Array:
        if count(rows) > count(cols):
            return squares.transposed(self.tile(cols, rows))
        pieces = (self.rows[part(rows, span)] for span in tiling.spans(count(rows), self.most))
        return np.concatenate([piece.take(positions(cols), axis=1) for piece in pieces])


def _copy_band(whole: Source, copy: DiskRows, band: slice) -> None:
    for cols in tiling.spans(whole.n, whole.tile_shape[1]):
        copy.write(band.start, whole.tile(band, cols), cols.start)


def for_scattered_use(source: Source) -> Source:
    """`for_reuse`, for asking for profiles in no order, which a store serves badly."""
    source = for_reuse(source).holding(np.arange(source.n))
    return source if source.is_at_hand or isinstance(source, _RowFiles) else _RowFiles(source)
