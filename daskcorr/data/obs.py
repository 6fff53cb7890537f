"""The samples' annotations, of which a job reads only the names and the columns that it uses."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from daskcorr.data import compact_names
from daskcorr.data.anndata_groups import decoded, is_current, opened
from daskcorr.data.names import is_unnamed, unique_names
from daskcorr.data.stamps import Stamp
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

_DECODED_BYTES = 150


class Obs:
    """Gives the whole frame when it is called. The other kinds can give a part without it."""

    _names: pd.Index | None = None
    _are_as_given = False

    def __init__(self, read: Callable[[], pd.DataFrame]) -> None:
        self._read, self._frame = read, None

    def __call__(self) -> pd.DataFrame:
        if self._frame is None:
            self._frame = self._read()
        return self._frame

    def titles(self) -> list[Any]:
        """The names of the columns."""
        return list(self().columns)

    def column(self, title: Any) -> Array:
        """The values of one of `titles`."""
        return self()[title].array

    def index(self) -> pd.Index:
        """The names as they were given."""
        return self().index

    def texts(self) -> Iterator[Array]:
        """`index` as text, in blocks."""
        return map(_as_text, compact_names.in_blocks(self.index()))

    def is_unnamed(self) -> bool:
        """Whether the samples have only positions."""
        return is_unnamed(self.index())

    def names(self) -> pd.Index:
        """Unique names. All the tables of these samples share them."""
        if self._names is None:
            self._names = self._unique()
        return self._names

    def named_blocks(self) -> Iterator[Array]:
        """`names` in blocks. Those that were forgotten are not held again if that can be helped."""
        if self._names is None and self._are_as_given:
            return self.texts()
        return compact_names.in_blocks(self.names())

    def _unique(self) -> pd.Index:
        given = self.index()
        names = unique_names(given, "obs")
        self._are_as_given = compact_names.is_compact(given) and names.array is given.array
        return names

    def forget_names(self) -> None:
        """Let go of names that can be made again."""
        self._names = None


class StoredObs(Obs):
    """The `obs`, or the `var`, of an h5ad file or a zarr store.

    The names are under `index_title`. If it `is_current`, each column can be had `as_stored`.
    """

    def __init__(self, path: Path, axis: str = "obs") -> None:
        self.path, self.axis = path, axis
        with opened(path) as root:
            self.index_title = root[axis].attrs["_index"]
            self.is_current = is_current(root)
        self._stamp = Stamp(path, f"{axis}/{self.index_title}")

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        """The table's group, which must still have the samples that it had."""
        try:
            with opened(self.path) as root:
                yield root[self.axis]
        finally:
            self._stamp.check()

    def __call__(self) -> pd.DataFrame:
        with self._opened() as group:
            return decoded(group)

    def titles(self) -> list[Any]:
        with self._opened() as group:
            return list(group.attrs["column-order"])

    def column(self, title: Any) -> Array:
        if not self.is_current:  # its categories lie elsewhere
            return self()[title].array
        with self._opened() as group:
            text = _text_in(group[title])
            return decoded(group[title]) if text is None else categorical(_blocks_of(*text))

    def as_stored(self, title: str) -> Any:
        """The names or a column in its own type. Plain text comes as an iterator of blocks."""
        with self._opened() as group:
            text = _text_in(group[title])
            if text is None or (text[1] is not None and title != self.index_title):
                return decoded(group[title])
        return self._texts_of(title)

    def index(self) -> pd.Index:
        with self._opened() as group:
            text = _text_in(group[self.index_title])
            return self().index if text is None else stored_names(*text)

    def texts(self) -> Iterator[Array]:
        return self._texts_of(self.index_title)

    def _texts_of(self, title: str) -> Iterator[Array]:
        with self._opened() as group:
            text = _text_in(group[title])
            yield from super().texts() if text is None else map(_as_text, _blocks_of(*text))

    def is_unnamed(self) -> bool:
        return False


class ChosenObs(Obs):
    """The `rows` of another, under the unique names that they had there."""

    def __init__(self, whole: Obs, rows: Array) -> None:
        self.whole, self.rows = whole, rows

    def __call__(self) -> pd.DataFrame:
        return self.whole().iloc[self.rows].set_axis(self.index())

    def titles(self) -> list[Any]:
        return self.whole.titles()

    def column(self, title: Any) -> Array:
        return self.whole.column(title)[self.rows]

    def index(self) -> pd.Index:
        return compact_names.taken(self.whole.names(), self.rows)

    def is_unnamed(self) -> bool:
        return False

    def _unique(self) -> pd.Index:
        names = self.index()
        if not compact_names.is_compact(names):
            return unique_names(names, "obs")
        self.whole.forget_names()  # or an atlas's would be held twice
        return names


class ExtendedObs(Obs):
    """Another with more columns, each given by a function. They replace any of the same title."""

    def __init__(self, inner: Obs, more: Mapping[Any, Callable[[], Array]]) -> None:
        self.inner, self.more = inner, more

    def __call__(self) -> pd.DataFrame:
        frame = self.inner().copy(deep=False)
        for title, read in self.more.items():
            frame[title] = read()
        return frame

    def titles(self) -> list[Any]:
        return list(dict.fromkeys([*self.inner.titles(), *self.more]))

    def column(self, title: Any) -> Array:
        return self.more[title]() if title in self.more else self.inner.column(title)

    def index(self) -> pd.Index:
        return self.inner.index()

    def is_unnamed(self) -> bool:
        return self.inner.is_unnamed()

    def names(self) -> pd.Index:
        return self.inner.names()

    def named_blocks(self) -> Iterator[Array]:
        return self.inner.named_blocks()

    def forget_names(self) -> None:
        self.inner.forget_names()


class StackedObs(Obs):
    """Those of several `files` of these `sizes`, with a column that says which each is from."""

    def __init__(self, files: Sequence[str], parts: Sequence[Obs], sizes: Sequence[int]) -> None:
        self.files, self.parts, self.sizes = files, parts, sizes
        self._is_suffixed: bool | None = None

    def __call__(self) -> pd.DataFrame:
        frames = [part() for part in self.parts]
        obs = pd.concat(frames)
        obs.index = self.index().rename(obs.index.name)
        return obs.assign(**{self.titles()[-1]: self._origins()})

    def titles(self) -> list[Any]:
        own = dict.fromkeys(itertools.chain(*(part.titles() for part in self.parts)))
        origin = "source_file" if "file" in own else "file"
        return [*(title for title in own if title != origin), origin]

    def _origins(self) -> pd.Categorical:
        codes = np.arange(len(self.files), dtype=np.min_scalar_type(-len(self.files)))
        return pd.Categorical.from_codes(codes.repeat(self.sizes), self.files)

    def column(self, title: Any) -> Array:
        if title == self.titles()[-1]:
            return self._origins()
        frames = [
            pd.DataFrame({0: part.column(title)} if title in part.titles() else {}, range(size))
            for part, size in zip(self.parts, self.sizes, strict=True)
        ]
        columns = [frame[0].array for frame in frames if 0 in frame]
        if len(columns) == len(frames) and all(_is_of_words(column) for column in columns):
            return union_categoricals(columns, ignore_order=True)
        return pd.concat(frames, ignore_index=True)[0].array

    def index(self) -> pd.Index:
        if self.is_unnamed():
            return pd.RangeIndex(sum(self.sizes))
        names = compact_names.gathered(self._texts(), sum(self.sizes))
        if self._is_suffixed is None:
            self._is_suffixed = compact_names.has_repeats(names)  # barcodes recur in every run
            if self._is_suffixed:
                del names
                return self.index()
        return names

    def texts(self) -> Iterator[Array]:
        return super().texts() if self._is_suffixed is None else self._texts()

    def _texts(self) -> Iterator[Array]:
        for part, file in zip(self.parts, self.files, strict=True):
            yield from (x + f"-{file}" if self._is_suffixed else x for x in part.texts())

    def is_unnamed(self) -> bool:
        return all(part.is_unnamed() for part in self.parts)


def stored_names(text: Any, mask: Any = None) -> pd.Index:
    """The names in an open array of text."""
    return compact_names.gathered(map(_as_text, _blocks_of(text, mask)), text.shape[0])


def categorical(blocks: Iterator[Array]) -> pd.Categorical:
    """A column of text in which each distinct value is held once."""
    pairs = (pd.factorize(np.asarray(block, object)) for block in blocks)
    parts = [pd.Categorical.from_codes(at, pd.Index(kinds, dtype=object)) for at, kinds in pairs]
    return union_categoricals(parts) if parts else pd.Categorical([])


def _is_of_words(column: Any) -> bool:
    return isinstance(column, pd.Categorical) and column.categories.dtype == object


def _as_text(block: Array) -> Array:
    if pd.api.types.infer_dtype(block, skipna=False) == "string":
        return block
    return np.array([str(name) for name in block], object)


def _text_in(stored: Any) -> tuple[Any, Any] | None:
    """The array of an element that is text, and that of its missing entries if it has one."""
    encoding = stored.attrs.get("encoding-type")
    if encoding == "nullable-string-array":
        return stored["values"], stored["mask"]
    is_text = hasattr(stored, "dtype") and stored.dtype.kind in "OT" and len(stored.shape) == 1
    return (stored, None) if encoding == "string-array" or is_text else None


def _blocks_of(text: Any, mask: Any) -> Iterator[Array]:
    is_hdf5 = hasattr(text, "asstr")
    chunk = 1 if is_hdf5 else text.chunks[0]  # zarr decodes a whole chunk for any part of it
    way_out = "write the file with smaller chunks of obs"
    if (rows := min(chunk, text.shape[0])) > compact_names.BLOCK:
        memory.require(_DECODED_BYTES * rows, "reading a chunk of text", way_out)
    for span in tiling.spans(text.shape[0], -(-compact_names.BLOCK // chunk) * chunk):
        values = text.asstr("utf-8")[span] if is_hdf5 else text[span]
        for part in tiling.spans(len(values), compact_names.BLOCK):
            block = np.asarray(values[part], object)
            if mask is not None:
                block[mask[span][part]] = pd.NA
            yield block
        del values, block  # before the next chunk is decoded
