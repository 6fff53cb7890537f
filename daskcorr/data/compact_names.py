"""An atlas's names, held as one buffer of text and worked on by blocks.

As Python objects in a hash table, a barcode takes about four times its length.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

BLOCK = 2**15
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# Beside its text: a name's object, the pointer to it, and its place in a hash table.
_OBJECT_BYTES = 95
_OFFSET_BYTES = 8
_USUAL_LENGTH = 25
_FEW = 2**13
_SHARE_FOR_OBJECTS = 1 / 64


def is_compact(names: Any) -> bool:
    """Whether `names` are text in Arrow's form."""
    return bool(getattr(names.dtype, "storage", "").startswith("pyarrow") and names.dtype == _TEXT)


def nbytes(names: pd.Index) -> int:
    """The memory that `names` take."""
    if names.dtype != object or not len(names):
        return int(names.nbytes)
    sample = names[:: len(names) // 1000 + 1]
    return len(names) * (_OBJECT_BYTES + sum(len(str(name)) for name in sample) // len(sample))


def column_bytes(column: Any) -> int:
    """The memory that a column of annotations takes, with its distinct texts."""
    if isinstance(column, pd.Categorical):
        return int(column.codes.nbytes) + nbytes(column.categories)
    return nbytes(column) if isinstance(column, pd.Index) else int(column.nbytes)


def in_blocks(names: Any) -> Iterator[Array]:
    """An index or a column, as short arrays of objects."""
    return (np.asarray(names[span], object) for span in tiling.spans(len(names), BLOCK))


def gathered(blocks: Iterable[Array], n: int) -> pd.Index:
    """The n names in `blocks`. They stay objects, which any library takes, if that costs little."""
    as_objects = n * (_OBJECT_BYTES + _USUAL_LENGTH)
    if n <= _FEW or memory.fits(as_objects / _SHARE_FOR_OBJECTS, local=True):
        return pd.Index(np.concatenate([np.empty(0, object), *blocks]), dtype=object)
    # One buffer that grows in place: Arrow copies all of a chunked array to take one name.
    text, offsets, done = bytearray(), np.zeros(n + 1, np.int64), 0
    pool = pa.system_memory_pool()  # Arrow's own keeps what is freed
    for block in filter(len, blocks):
        _, ends, letters = pa.array(block, pa.large_string(), memory_pool=pool).buffers()
        own = np.frombuffer(ends, np.int64, len(block) + 1)
        offsets[done + 1 : done + len(own)] = own[1:] + len(text)
        text += memoryview(letters)[: own[-1]]
        done += len(block)
        needed = len(text) + _OFFSET_BYTES * n
        memory.require(needed, f"holding the names of {done:,} of {n:,} samples", "use fewer")
    array = pa.LargeStringArray.from_buffers(n, pa.py_buffer(offsets), pa.py_buffer(text))
    return pd.Index(pd.array(pa.chunked_array([array]), dtype=_TEXT), copy=False)


def taken(names: pd.Index, rows: Array) -> pd.Index:
    """`names[rows]`, for many rows."""
    if not is_compact(names):
        return names[rows]
    spans = tiling.spans(len(rows), BLOCK)
    return gathered((np.asarray(names[rows[span]], object) for span in spans), len(rows))


def _hashed(block: Array) -> Array:
    return np.fromiter(map(hash, block), np.int64, len(block))


def _hashes(names: pd.Index) -> Array:
    found = np.empty(len(names), np.int64)
    for span, block in zip(tiling.spans(len(names), BLOCK), in_blocks(names), strict=True):
        found[span] = _hashed(block)
    return found


def has_repeats(names: pd.Index) -> bool:
    """Whether any name is there twice."""
    if not is_compact(names):
        return not names.is_unique
    hashes = _hashes(names)
    hashes.sort()
    if not (hashes[1:] == hashes[:-1]).any():
        return False
    del hashes
    return bool(repeat_numbers(names).any())


def repeat_numbers(names: pd.Index) -> Array:
    """For each name, how often it has come before."""
    lookup, seen = Lookup(names), np.zeros(len(names), np.int32)
    numbers = np.empty(len(names), np.int32)
    for span, block in zip(tiling.spans(len(names), BLOCK), in_blocks(names), strict=True):
        first = lookup.positions(block)
        numbers[span] = seen[first] + pd.Series(first).groupby(first).cumcount().to_numpy()
        np.add.at(seen, first, 1)
    return numbers


class Lookup:
    """Finds text among `names` by sorted hashes, in a third of a hash table's memory."""

    def __init__(self, names: pd.Index) -> None:
        self._names, self._hashes = names, _hashes(names)
        self._order = np.argsort(self._hashes, kind="stable").astype(np.min_scalar_type(len(names)))
        self._hashes.sort()

    def positions(self, texts: Array) -> Array:
        """Where each of `texts` first is, or -1."""
        hashes, found = _hashed(texts), np.full(len(texts), -1)
        waiting, at = np.arange(len(texts)), self._hashes.searchsorted(hashes)
        while len(waiting):  # it goes round again only where two texts have one hash
            is_met = self._hashes.take(at, mode="clip") == hashes[waiting]
            is_met &= at < len(self._hashes)
            waiting, at = waiting[is_met], at[is_met]
            rows = self._order[at].astype(np.intp)
            is_same = np.asarray(self._names[rows], object) == texts[waiting]
            found[waiting[is_same]] = rows[is_same]
            waiting, at = waiting[~is_same], at[~is_same] + 1
        return found
