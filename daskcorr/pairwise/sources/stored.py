"""A matrix in a zarr store: writing it resumably, and reading its tiles back, checked."""

import contextlib
import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.data.names import as_names
from daskcorr.errors import BudgetError, StoreError
from daskcorr.kernels import squares
from daskcorr.pairwise import dense_arrays, sweeps
from daskcorr.pairwise.sources.base import Facts, Source, Subset, count, part, positions
from daskcorr.runtime import locations, memory, task_context, tiling
from daskcorr.runtime.locations import free_bytes
from daskcorr.runtime.scheduling import run
from daskcorr.runtime.scratch import Scratch
from daskcorr.store import drafts, guard, stores
from daskcorr.store.fingerprints import digest
from daskcorr.store.guard import Found
from daskcorr.types import Array, DType, Index

WRITE_SECONDS = 1.2e-8  # for each pair
KIND = "distances"
CHUNK = 1024
_SUMS = "checksums"
_FLAGS = ("is_metric", "is_euclidean", "source", "is_square")
# Shuffled lz4 saves about a quarter on real distances; a job is refused only if even that fails.
_BEST_COMPRESSION = 0.7


class Chunks:
    """The grid of a store's matrix. Any process can open it by its path.

    A store in `scratch` lasts as long as this object. With a `seal`, the digest of its checksums,
    no other store at that path is read in its place.
    """

    def __init__(self, path: Path, scratch: Scratch | None = None, seal: str | None = None) -> None:
        self.path, self.scratch, self.seal = path, scratch, seal

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunks, (self.path, None, self.seal)

    @functools.cached_property
    def expected(self) -> Array | None:
        """Each chunk's checksum when the store was finished, or None if it is not."""
        return self._checksums()

    def _checksums(self) -> Array | None:
        found = None
        if (stores.read_mark(self.path) or {}).get("complete"):
            found = stores.read_variable(stores.group(self.path), self.path, _SUMS).to_numpy()
        if self.seal and digest(found) != self.seal:
            task_context.require_visible(self.path)
            raise StoreError(f"{self.path} has changed since it was opened; open it again")
        return found

    def checksum(self, i: int, j: int) -> int:
        """The CRC that ends a chunk's file."""
        return int.from_bytes(locations.tail(self.path / KIND / f"c/{i}/{j}", 4), "little")

    @functools.cached_property
    def array(self) -> Any:
        """The zarr array."""
        task_context.require_visible(self.path)
        with stores.naming(self.path / KIND):
            return stores.group(self.path)[KIND]

    @functools.cached_property
    def _writable(self) -> Any:
        return stores.group(self.path, "r+")[KIND].with_config({"write_empty_chunks": True})

    @property
    def side(self) -> int:
        """The rows, and the columns, of a chunk."""
        return int(self.array.chunks[0])

    def present(self) -> set[tuple[int, int]]:
        """The chunks that have been written."""
        places = (name.split("/") for name in locations.files_under(self.path / KIND / "c"))
        return {(int(at[0]), int(at[-1])) for at in places if at[-1].isdigit()}

    def read(self, i: int, j: int) -> Array:
        """One chunk, as a new array."""
        expected = self.expected
        rows, cols = (n - at * self.side for n, at in zip(self.array.shape, (i, j), strict=True))
        try:
            values, checksum = stores.read_chunk(self.path / KIND / f"c/{i}/{j}", self.array)
        except FileNotFoundError:
            raise self.fault(i, j, "missing") from None
        except stores.READ_FAULTS as error:
            raise self.fault(i, j, f"damaged ({error})") from error
        if expected is not None and checksum != expected[i, j]:
            raise self.fault(i, j, "not the one that was written")
        return values[:rows, :cols]

    def is_sound(self, i: int, j: int) -> bool:
        """Whether a chunk is there and passes its checksum."""
        try:
            return self.read(i, j) is not None
        except StoreError:
            return False

    def has_strangers(self) -> bool:
        """Whether a finished store has a sound chunk that is none of those that were written."""
        known = set() if self.expected is None else set(self.expected.ravel().tolist())
        for i, j in self.present():
            with contextlib.suppress(*stores.READ_FAULTS):
                if self.checksum(i, j) not in known:
                    return bool(stores.read_chunk(self.path / KIND / f"c/{i}/{j}", self.array))
        return False

    def fault(self, i: int, j: int, state: str) -> StoreError:
        """The error for a bad chunk."""
        if self.seal:
            self._checksums()
        return StoreError(
            f"chunk {KIND}/c/{i}/{j} of {self.path} (rows from {i * self.side:,}, columns from "
            f"{j * self.side:,}) is {state}; run the job that wrote it again to mend it"
        )

    def write(self, i: int, j: int, values: Array) -> None:
        """Write a chunk, which no other task touches."""
        self._writable.blocks[i, j] = values


class Stored(Source):
    """Tiles read from a finished store."""

    pair_seconds = 4e-9

    def __init__(self, chunks: Chunks, facts: Facts, *, is_square: bool = True) -> None:
        super().__init__(facts, chunks.array.dtype, chunks.array.shape)
        self.chunks, self.side, self.is_square = chunks, chunks.side, is_square
        self.tile_shape = (math.ceil(256 / self.side) * self.side,) * 2

    def tile(self, rows: Index, cols: Index) -> Array:
        tile = np.empty((count(rows), count(cols)), self.dtype)
        for i, down, lines in self._by_chunk(rows):
            for j, across, entries in self._by_chunk(cols):
                values = self.chunks.read(i, j)[lines][:, entries]
                if values.shape == tile.shape:
                    return np.ascontiguousarray(values)
                if isinstance(down, slice) or isinstance(across, slice):
                    tile[down, across] = values
                else:
                    tile[np.ix_(down, across)] = values
        return tile

    @property
    def mirrors(self) -> bool:
        return False  # reading every chunk finds any damage

    def _by_chunk(self, selection: Index) -> list[tuple[int, Index, Index]]:
        """For each chunk that `selection` meets: its number, where in the selection, and in it."""
        numbers, offsets = np.divmod(positions(selection), self.side)
        found = [(int(number), np.flatnonzero(numbers == number)) for number in np.unique(numbers)]
        return [(number, _simplified(at), _simplified(offsets[at])) for number, at in found]


def _simplified(chosen: Array) -> Index:
    return slice(chosen[0], chosen[-1] + 1) if (np.diff(chosen) == 1).all() else chosen


def write_matrix(
    source: Source,
    names: tuple[pd.Index, pd.Index],
    axis: str,
    record: Mapping[str, Any],
    path: Path,
    *,
    side: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write `source` to a store, skipping the chunks that the same job has already finished.

    A finished store that it replaces stays until the new one is whole, if there is room for both.
    """
    facts, dims = source.facts, (f"{axis}_0", f"{axis}_1")
    fingerprint = digest(facts.fingerprint, *names, axis, facts.is_euclidean)
    origin = source.whole if isinstance(source, Subset) else source
    if isinstance(origin, Stored) and locations.is_same(origin.chunks.path, path):
        raise StoreError(f"these distances are read from {path}; save them to another path")
    labels = {dim: xr.Variable(dim, each) for dim, each in zip(dims, names, strict=True)}
    small = {**labels, "undefined": xr.Variable(dims[0], facts.undefined)}
    flags = facts.is_metric, facts.is_euclidean, facts.fingerprint, source.is_square
    attrs = {**record, **dict(zip(_FLAGS, flags, strict=True)), "axis": axis}

    def is_begun(store: Path) -> bool:
        is_ours = stores.found_at(store, fingerprint) is Found.SAME
        return is_ours and (store / KIND / "zarr.json").exists()

    with drafts.taken(path, resumes=is_begun) as draft:
        found = stores.found_at(path, fingerprint)
        is_edited = _is_edited(path, small) if found is Found.SAME else None
        found = Found.EDITED if is_edited else found
        guard.permit(path, found, overwrite=overwrite)
        stores.require_free(path, members := [KIND, *small, _SUMS])
        is_beside = found is Found.OTHER and (is_begun(draft.new) or _keeps_old(draft, source))
        where, shape = draft.room() if is_beside else path, (source.n_rows, source.n)
        if is_begun(where):
            require_room(shape, source.dtype, where, Chunks(where).side)
            root = stores.group(where, "r+")
        else:
            grid = (min(require_room(shape, source.dtype, where, side), max(shape)),) * 2
            root, is_edited = stores.begin(where, KIND, fingerprint, members, attrs), None
            layout = {"shape": shape, "chunks": grid, "dtype": source.dtype, "fill_value": np.nan}
            stores.create_array(root, KIND, dims, **layout)
        if is_edited is not False:
            stores.write_variables(root, small)
        _write_chunks(source, root, where)
        stores.finish(where, fingerprint)
        if is_beside:
            stores.install(draft)


def _is_edited(path: Path, small: Mapping[str, xr.Variable]) -> bool | None:
    """Whether a store has other names or values than its job wrote. None if it cannot be read."""
    try:
        with stores.opened(path) as (root, _):
            if not all(x.equals(stores.read_variable(root, path, n)) for n, x in small.items()):
                return True
        return Chunks(path).has_strangers()
    except StoreError:
        return None


def _keeps_old(draft: drafts.Draft, source: Source) -> bool:
    can_swap = not (locations.is_remote(draft.path) or draft.is_inside)
    is_whole = (stores.read_mark(draft.path) or {}).get("complete")
    return bool(can_swap and is_whole and source.nbytes < free_bytes(draft.path))


def _write_chunks(source: Source, root: Any, path: Path) -> None:
    chunks = Chunks(path)
    grid = sweeps.cover(source, unit=chunks.side, more_seconds=WRITE_SECONDS)
    checksums = np.zeros(chunks.array.cdata_shape, np.uint32)

    def keep(written: Mapping[tuple[int, int], int]) -> None:
        for at, checksum in written.items():
            checksums[at] = checksum

    run(_write_block, grid, source, chunks, consume=keep, label="writing", local=source.is_local)
    if chunks.expected is None or not np.array_equal(chunks.expected, checksums):
        root.attrs[stores.MARK] = {**root.attrs[stores.MARK], "complete": False}
        stores.write_variables(root, {_SUMS: xr.Variable(("chunk_row", "chunk_col"), checksums)})
    for leftover in () if locations.is_remote(path) else path.glob(f"{KIND}/c/*/*.partial"):
        leftover.unlink()


def require_room(shape: tuple[int, int], dtype: DType, path: Path, side: int | None = None) -> int:
    """Refuse a matrix that does not fit the disk; return a chunk side that fits the budget."""
    nbytes = shape[0] * shape[1] * dtype.itemsize
    free = free_bytes(path)
    if _BEST_COMPRESSION * nbytes > free:
        free += sum(locations.files_under(path / KIND).values())
    if _BEST_COMPRESSION * nbytes > free:
        raise BudgetError(
            f"the {shape[0]:,} x {shape[1]:,} matrix takes about {memory.readable(nbytes)}, but "
            f"{path} has {memory.readable(free)} free; write elsewhere, or use neighbors or "
            "cluster, which need no matrix"
        )
    if side is None:
        roomy = (
            s for s in (CHUNK, 512, 256, 128) if memory.fits(4 * writing_bytes(shape, dtype, s))
        )
        side = next(roomy, 64)
    memory.require(writing_bytes(shape, dtype, side), "writing the chunks", "use fewer threads")
    return side


def writing_bytes(shape: tuple[int, int], dtype: DType, side: int) -> int:
    """The memory that the chunks being written take, with their copies in the codecs."""
    return int(
        4 * min(side, shape[0]) * min(side, shape[1]) * dtype.itemsize * task_context.threads()
    )


def _write_block(
    source: Source, chunks: Chunks, at: tuple[slice, slice]
) -> dict[tuple[int, int], int]:
    """Write the chunks of a block that are not there and sound, with their mirror images."""
    (rows, cols), side, view = at, chunks.side, None
    written: dict[tuple[int, int], int] = {}
    for down, across in sweeps.grid((tiling.size(rows), tiling.size(cols)), (side, side)):
        i, j = (rows.start + down.start) // side, (cols.start + across.start) // side
        if source.is_square and i > j:
            continue
        places = {(i, j), (j, i)} if source.is_square else {(i, j)}
        if not all(chunks.is_sound(*where) for where in places):
            if source.by_passes:
                view = view or source.view(rows, cols)
                values = view.tile(down, across)
            else:
                values = dense_arrays.block(source, part(rows, down), part(cols, across))
            chunks.write(i, j, values)
            if len(places) > 1:
                chunks.write(j, i, squares.transposed(values))
        written |= {where: chunks.checksum(*where) for where in places}
    return written


def read_matrix(path: Path) -> tuple[Stored, pd.Index, str, dict[str, Any], pd.Index | None]:
    """A finished store's source, names, axis, record, and the names of its reference if any."""
    with stores.opened(path) as (root, _):
        record = {key: value for key, value in root.attrs.items() if key != stores.MARK}
        axis, (*flags, is_square) = record.pop("axis"), (record.pop(key) for key in _FLAGS)
        names, others, undefined, checksums = (
            stores.read_variable(root, path, name).to_numpy()
            for name in (f"{axis}_0", f"{axis}_1", "undefined", _SUMS)
        )
        chunks = Chunks(path, seal=digest(checksums))
        vars(chunks).update(expected=checksums, array=root[KIND])
        if chunks.array.shape != (len(names), len(others)) or {"metric", "dtype"} - {*record}:
            raise ValueError("its names or its record do not fit the matrix")
    present = chunks.present()
    for at in np.ndindex(*chunks.array.cdata_shape):
        if at not in present:
            raise chunks.fault(at[0], at[1], "missing")
    facts = Facts(undefined, flags[0], flags[1], flags[2], record["metric_options"])
    source = Stored(chunks, facts, is_square=is_square)
    return source, as_names(names), axis, record, None if is_square else as_names(others)
