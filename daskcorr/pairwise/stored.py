"""A matrix in a zarr store: writing it resumably, and reading its tiles back, checked."""

import functools
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from daskcorr.errors import BudgetError, StoreError
from daskcorr.io import stores
from daskcorr.io.table import as_names
from daskcorr.kernels import squares
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.sources import Facts, Selection, Source, Subset, count, positions
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

KIND = "distances"
CHUNK = 1024
# Shuffled lz4 saves about a quarter on real distances; a job is refused only if even that fails.
_BEST_COMPRESSION = 0.7


class Chunks:
    """The square grid of a store's matrix. Any process can open it by its path."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunks, (self.path,)

    @functools.cached_property
    def array(self) -> Any:
        """The zarr array."""
        try:
            return zarr.open_array(self.path / KIND, mode="r")
        except stores.READ_FAULTS as error:
            raise StoreError(f"{self.path / KIND} cannot be opened ({error})") from error

    @functools.cached_property
    def _writable(self) -> Any:
        array = zarr.open_array(self.path / KIND, mode="r+")
        return array.with_config({"write_empty_chunks": True})

    @property
    def side(self) -> int:
        """The rows, and the columns, of a chunk."""
        return int(self.array.chunks[0])

    def present(self) -> set[tuple[int, int]]:
        """The chunks that have been written."""
        files = (self.path / KIND).glob("c/*/*")
        return {(int(f.parent.name), int(f.name)) for f in files if f.name.isdigit()}

    def read(self, i: int, j: int) -> Array:
        """One chunk. A missing one reads as NaN, which no distance is."""
        try:
            values = self.array.blocks[i, j]
        except stores.READ_FAULTS as error:
            raise self.fault(i, j, f"damaged ({error})") from error
        if np.isnan(values[0, 0]):
            raise self.fault(i, j, "missing")
        return values

    def is_sound(self, i: int, j: int) -> bool:
        """Whether a chunk is there and passes its checksum."""
        try:
            self.read(i, j)
        except StoreError:
            return False
        return True

    def fault(self, i: int, j: int, state: str) -> StoreError:
        """The error for a bad chunk."""
        return StoreError(
            f"chunk {KIND}/c/{i}/{j} of {self.path} (rows from {i * self.side:,}, columns from "
            f"{j * self.side:,}) is {state}; run the job that wrote it again to mend it"
        )

    def write(self, i: int, j: int, values: Array) -> None:
        """Write a chunk and its mirror image, which no other task touches."""
        self._writable.blocks[i, j] = values
        if i != j:
            mirrored = np.empty(values.shape[::-1], values.dtype)
            squares.place_transposed(values, mirrored, 0, 0)
            self._writable.blocks[j, i] = mirrored


class Stored(Source):
    """Tiles read from a finished store."""

    pair_seconds = 4e-9

    def __init__(self, chunks: Chunks, facts: Facts) -> None:
        super().__init__(facts, chunks.array.dtype)
        self.chunks, self.side = chunks, chunks.side
        self.tile_shape = (math.ceil(CHUNK / self.side) * self.side,) * 2

    def tile(self, rows: Selection, cols: Selection) -> Array:
        tile = np.empty((count(rows), count(cols)), self.dtype)
        for i, down, lines in self._by_chunk(rows):
            for j, across, entries in self._by_chunk(cols):
                values = self.chunks.read(i, j)[lines][:, entries]
                scattered = not isinstance(down, slice) and not isinstance(across, slice)
                tile[np.ix_(down, across) if scattered else (down, across)] = values
        return tile

    def _by_chunk(self, selection: Selection) -> list[tuple[int, Selection, Selection]]:
        """For each chunk that `selection` meets: its number, where in the selection, and in it."""
        numbers, offsets = np.divmod(positions(selection), self.side)
        found = [(int(number), np.flatnonzero(numbers == number)) for number in np.unique(numbers)]
        return [(number, _simplified(at), _simplified(offsets[at])) for number, at in found]


def _simplified(chosen: Array) -> Selection:
    return slice(chosen[0], chosen[-1] + 1) if (np.diff(chosen) == 1).all() else chosen


def write_matrix(
    source: Source,
    names: pd.Index,
    axis: str,
    record: Mapping[str, Any],
    path: Path,
    *,
    side: int = CHUNK,
    overwrite: bool = False,
) -> None:
    """Write `source` to a store, skipping the chunks that the same job has already finished."""
    facts, dims = source.facts, (f"{axis}_0", f"{axis}_1")
    fingerprint = stores.digest(facts.fingerprint, names, axis, facts.is_euclidean)
    resuming = stores.claim(path, fingerprint, overwrite=overwrite)
    origin = source.whole if isinstance(source, Subset) else source
    if isinstance(origin, Stored) and origin.chunks.path.resolve() == path.resolve():
        raise StoreError(f"these distances are read from {path}; save them to another path")
    chunks = Chunks(path)
    resuming = resuming and (path / KIND / "zarr.json").exists()
    _require_disk(source.nbytes, path)
    if resuming:
        root = zarr.open_group(path, mode="r+")
    else:
        flags = {"is_metric": facts.is_metric, "is_euclidean": facts.is_euclidean}
        attrs = {**record, **flags, "axis": axis, "source": facts.fingerprint}
        root = stores.begin(path, KIND, fingerprint, (KIND, *dims, "undefined"), attrs)
        shape, grid = (source.n,) * 2, (min(side, source.n),) * 2
        stores.create_array(
            root, KIND, dims, shape=shape, chunks=grid, dtype=source.dtype, fill_value=np.nan
        )
    labels = {dim: xr.Variable(dim, names.to_numpy()) for dim in dims}
    stores.write_variables(root, {**labels, "undefined": xr.Variable(dims[0], facts.undefined)})
    _write_chunks(source, chunks)
    stores.finish(root)
    for leftover in path.glob(f"{KIND}/c/*/*.partial"):
        leftover.unlink()


def _require_disk(nbytes: int, path: Path) -> None:
    written = sum(file.stat().st_size for file in path.glob(f"{KIND}/c/*/*"))
    free = shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
    if _BEST_COMPRESSION * nbytes > free + written:
        raise BudgetError(
            f"the matrix takes about {memory.readable(nbytes)}, but {path} has "
            f"{memory.readable(free)} free; write elsewhere, or cluster without storing it"
        )


def _write_chunks(source: Source, chunks: Chunks) -> None:
    n, side, present = source.n, chunks.side, chunks.present()
    seconds = n * n * (source.pair_seconds / 2 + 6e-9)
    tasks = 2 * tiling.task_count(seconds, local=source.is_local)
    panel = side * math.ceil(n / math.sqrt(2 * tasks) / side)
    items = []
    for rows, cols in sweeps.upper_blocks(n, panel):
        down, across = (range(s.start // side, math.ceil(s.stop / side)) for s in (rows, cols))
        pairs = [(i, j) for i in down for j in across if i <= j]
        items.append([(i, j, (i, j) in present and (j, i) in present) for i, j in pairs])
    run(_write_panel, items, source, chunks, label="writing", local=source.is_local)


def _write_panel(source: Source, chunks: Chunks, pairs: Sequence[tuple[int, int, bool]]) -> None:
    spans = tiling.spans(source.n, chunks.side)
    for i, j, written in pairs:
        if not (written and chunks.is_sound(i, j) and chunks.is_sound(j, i)):
            chunks.write(i, j, sweeps.grid_block(source, spans[i], spans[j]))


def read_matrix(path: Path) -> tuple[Stored, pd.Index, str, dict[str, Any]]:
    """A finished store's source, names, axis and record."""
    root, _ = stores.open_store(path)
    record = {key: value for key, value in root.attrs.items() if key != stores.MARK}
    axis, chunks = record.pop("axis"), Chunks(path)
    names = as_names(stores.read_variable(root, path, f"{axis}_0").to_numpy())
    undefined = stores.read_variable(root, path, "undefined").to_numpy()
    present = chunks.present()
    for at in np.ndindex(*chunks.array.cdata_shape):
        if at not in present:
            raise chunks.fault(at[0], at[1], "missing")
    flags = (record.pop(key) for key in ("is_metric", "is_euclidean", "source"))
    return Stored(chunks, Facts(undefined, *flags)), names, axis, record
