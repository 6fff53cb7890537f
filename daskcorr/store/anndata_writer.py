"""Writing an AnnData as a well-chunked zarr store, a block of rows at a time."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import anndata
import dask
import numpy as np
import pandas as pd
from anndata.io import write_elem
from numcodecs import Blosc
from scipy import sparse

from daskcorr.data import anndata_groups, blocks, compact_names
from daskcorr.data.obs import Obs, StoredObs
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, listed
from daskcorr.formats import anndata_parts, in_memory
from daskcorr.runtime.scheduling import run
from daskcorr.store.columns import values_of
from daskcorr.types import Array

_CHUNK_VALUES = 2**18


def write(root: Any, table: Table, parts: Mapping[str, Any]) -> None:
    """Write the `obs` of a table, and the other parts by their keys, such as "layers/counts"."""
    frames = {key: _frame(parts[key]) for key in ("var", "raw/var") if key in parts}
    with anndata.settings.override(allow_write_nullable_strings=True):
        _write_obs(root.create_group("obs"), table.notes, table.shape[0])
        for group in anndata_parts.GROUPS:
            write_elem(root, group, {})
        for key, value in {**parts, **frames}.items():
            if key.startswith("raw/") and "raw" not in root:
                _encoded(root.create_group("raw"), "raw", "0.1.0")
            if key == "X" or dask.is_dask_collection(value):
                _stream(root, key, in_memory.from_matrix(value))
            else:
                write_whole = anndata_groups.write_part if "/" in key else write_elem
                with _naming(key):
                    write_whole(root, key, value)


def _encoded(node: Any, kind: str, version: str, **more: Any) -> None:
    node.attrs.update({"encoding-type": kind, "encoding-version": version, **more})


def _write_obs(group: Any, notes: Obs, n: int) -> None:
    """A column at a time, and long text in blocks, since an atlas's would not fit."""
    titles = notes.titles()
    _require_plain(titles)
    if isinstance(notes, StoredObs) and notes.is_current:
        index = notes.index_title
        columns: Iterator[tuple[Any, Any]] = (
            (title, notes.as_stored(title)) for title in dict.fromkeys([index, *titles])
        )
    else:
        index = notes.index().name
        if not (isinstance(index, str) and index not in titles and index.isidentifier()):
            index = "_index"
        names = (np.array(list(map(str, block)), object) for block in notes.named_blocks())
        own = ((title, _writable(pd.Series(notes.column(title)))) for title in titles)
        columns = itertools.chain([(index, names)], own)
    for title, values in columns:
        with _naming(f"obs/{title}"):
            if isinstance(values, Iterator):
                _write_text(group, title, values, n)
            else:
                write_elem(group, str(title), values)
    _encoded(group, "dataframe", "0.2.0", **{"_index": index, "column-order": [*map(str, titles)]})


def _write_text(group: Any, title: str, texts: Iterator[Array], n: int) -> None:
    chunks, config = (min(compact_names.BLOCK, n),), {"write_empty_chunks": True}
    stored, done = group.create_array(title, shape=(n,), chunks=chunks, dtype=str, config=config), 0
    for block in texts:
        stored[done : (done := done + len(block))] = block
    _encoded(stored, "string-array", "0.2.0")


def _writable(column: pd.Series) -> Array:
    """Text that repeats or has gaps becomes categories, as anndata itself would make it."""
    if column.dtype.kind == "O" and column.nunique() < len(column):
        column = column.astype("category")
    return values_of(column)


def _require_plain(titles: Iterable[Any]) -> None:
    if slashed := [title for title in titles if {*str(title)} & {*"/\\"}]:
        raise InputError(
            f"zarr cannot hold a column with a slash in its name ({listed(slashed)}); rename it "
            "in the file, or in what dc.read gives, and write that with its write_zarr"
        )


def _frame(frame: Any) -> Any:
    """A table with the same content that anndata can write."""
    _require_plain(frame.columns)
    frame = frame.rename(columns=str)
    if (name := frame.index.name) in frame and not frame.index.to_series().equals(frame[name]):
        column = frame[name]  # anndata stores such an index and column as one
        is_same = np.array_equal(frame.index.astype(str), column.astype(str))
        frame.index = pd.Index(column) if is_same else frame.index.rename(None)
    gappy = [name for name, x in frame.items() if x.dtype == object and x.isna().any()]
    return frame.astype(dict.fromkeys(gappy, "category"))


@contextlib.contextmanager
def _naming(key: str) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError):
        raise
    except Exception as error:  # anndata has several, and some of no public class
        raise InputError(f"{key} cannot be stored in zarr as it is ({error})") from error


def _scan(table: Table, key: str, consume: Callable[[Array], None]) -> None:
    """Hand over each block of rows, with values of the table's own type."""
    kind = table.values.dtype
    if kind.kind not in "iu" or kind.itemsize < 8:  # a float holds these
        table.scan(blocks.as_block, consume=consume, label=key)
    elif table.runs:
        run(_rows, table.row_spans(), table.runs, consume=consume, label=key)
    elif not table.is_lazy:
        values = table.by_rows()
        for rows in table.row_spans():
            consume(blocks.row_range(values, rows))
    else:
        table.scan(_exact, key, consume=consume, label=key)


def _rows(reader: Any, rows: slice) -> Array:
    return reader.read(rows)


def _exact(key: str, block: Array) -> Array:
    if np.abs(blocks.stored_values(block)).max(initial=0) >= 2**53:
        raise InputError(f"{key} has whole numbers that would be rounded; store it by rows (CSR)")
    return block


def _stream(root: Any, key: str, table: Table) -> None:
    (n, width), kind = table.shape, table.values.dtype
    table = staged(table, load=False)

    def array(parent: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        rows = max(_CHUNK_VALUES // int(np.prod(shape[1:])), 1)
        rows = min(rows, max(shape[0], 1)) if shape[0] else rows
        how = {"compressors": Blosc("lz4", 5, Blosc.SHUFFLE), "chunks": (rows, *shape[1:])}
        config = {"write_empty_chunks": True}  # so that one that is absent was lost
        return parent.create_array(name, shape=shape, dtype=dtype, config=config, **how)

    if not table.is_sparse:
        stored, spans = array(root, key, (n, width), kind), iter(table.row_spans())
        _encoded(stored, "array", "0.2.0")
        _scan(table, key, lambda block: stored.__setitem__(next(spans), block))
        return
    group = root.create_group(key)
    _encoded(group, "csr_matrix", "0.1.0", shape=[n, width])
    data, indices = array(group, "data", (0,), kind), array(group, "indices", (0,), np.int32)
    offsets = [np.zeros(1, np.int64)]

    def add(block: sparse.csr_matrix) -> None:
        data.append(block.data.astype(kind, copy=False))
        indices.append(block.indices.astype(np.int32, copy=False))
        offsets.append(block.indptr[1:] + offsets[-1][-1])

    _scan(table, key, add)
    small = offsets[-1][-1] < 2**31
    array(group, "indptr", (n + 1,), np.int32 if small else np.int64)[:] = np.concatenate(offsets)
