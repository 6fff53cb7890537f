"""The one way a zarr store is opened: by each node's own metadata, and without running code."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from daskcorr.errors import InputError

CONSOLIDATED = "consolidated_metadata"
_CODEC_FIELDS = ("codecs", "compressor", "filters")


class _Vetted(WrapperStore[Any]):
    """Hides consolidated metadata, which may be stale, and refuses the codec that unpickles."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        found = await super().get(key, prototype, byte_range)
        if found is None or PurePosixPath(key).name not in ("zarr.json", ".zarray"):
            return found
        record = json.loads(found.to_bytes())
        if "pickle" in json.dumps([record.get(field) for field in _CODEC_FIELDS]).lower():
            raise InputError(
                f"{PurePosixPath(key).parent} in {self._store} is pickled, and reading it could "
                "run any code; if you trust it, write it again without that codec"
            )
        if record.pop(CONSOLIDATED, None) is None:
            return found
        return prototype.buffer.from_bytes(json.dumps(record).encode())

    @property
    def folder(self) -> Path | None:
        return self._store.root if isinstance(self._store, LocalStore) else None


def opened(where: Any, mode: Any = "r", **options: Any) -> Any:
    """The group or array at a path, or in a zarr `Store`."""
    if isinstance(where, Path):
        where = LocalStore(where, read_only=mode == "r")
    elif not isinstance(where, Store):
        where = FsspecStore.from_url(str(where), read_only=mode == "r")
    try:
        return zarr.open_group(_Vetted(where), mode=mode, use_consolidated=False, **options)
    except (zarr.errors.ContainsArrayError, zarr.errors.GroupNotFoundError):
        return zarr.open_array(_Vetted(where), mode=mode, **options)


def lacks_chunks(stored: Any) -> bool:
    """Whether any chunk of an array is absent."""
    if not stored.size:
        return False
    if folder_of(stored) is None:  # this takes time as the square of their number
        return bool(stored.nchunks_initialized < stored.nchunks)
    return not all(file.exists() for file in chunk_files(stored))


def chunk_files(stored: Any, rows: slice | None = None) -> Iterator[Path]:
    """The files that hold an array on a disk, or these `rows` of it."""
    sides, folder = stored.shards or stored.chunks, folder_of(stored)
    grid = [range(-(-n // side)) for n, side in zip(stored.shape, sides, strict=True)]
    if rows:
        grid[0] = range(rows.start // sides[0], -(-rows.stop // sides[0]))
    return (folder / stored.metadata.encode_chunk_key(at) for at in itertools.product(*grid))


def folder_of(stored: Any) -> Path | None:
    """Where an array's chunks are, if it is a zarr array on a disk."""
    store = stored.store if isinstance(stored, zarr.Array) else None
    root = store.root if isinstance(store, LocalStore) else getattr(store, "folder", None)
    return root and Path(root, stored.path)
