"""Small tables about samples or genes: sample sheets, and lists of clusters."""

import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data import compact_names, scratch_copies
from daskcorr.data.names import is_unnamed
from daskcorr.data.obs import ExtendedObs, categorical
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.formats import gct_geo, grids, layout, tables
from daskcorr.formats.csv_writer import unprotected
from daskcorr.formats.numbers import is_number
from daskcorr.runtime.locations import located
from daskcorr.types import Array

_CELLS_AT_ONCE = 2**16
_LEAST_HEAD = 1_000


@dataclass(frozen=True)
class Sheet:
    """The columns by title, each in blocks that a function gives. `is_text` if they are untyped."""

    columns: dict[Any, list[Callable[[], Array]]]
    length: int
    is_text: bool

    @classmethod
    def of(cls, frame: pd.DataFrame, *, is_text: bool) -> "Sheet":
        """The sheet of a table in memory."""
        return cls({title: [own.array.copy] for title, own in frame.items()}, len(frame), is_text)

    def blocks(self, title: Any) -> Iterator[Array]:
        """One column."""
        return (read() for read in self.columns[title])

    def values(self, title: Any, rows: Array) -> Array:
        """A column at `rows`, of which -1 is missing. Text is typed by these rows alone."""
        if not self.is_text:
            return pd.api.extensions.take(next(self.blocks(title)), rows, allow_fill=True)
        texts = categorical(self.blocks(title)).take(rows, allow_fill=True)
        codes, kinds = pd.factorize(texts.codes, size_hint=1)
        typed = tables.typed(np.append(np.asarray(texts.categories, object), "")[kinds])
        return typed.array.take(codes)


def read_sheet(path: Path) -> Sheet:
    """A table as text, without titles. A single column has no header taken off it.

    One with a row for each cell of an atlas waits in a scratch file.
    """
    rows = grids.rows_of(path)
    head = _head(rows)
    if len(head) < 2:
        raise InputError(f"{path} is empty, or only a header")
    wide = [row for row in head if layout.filled(row.cells) > 1]
    if 2 * len(wide) < len(head) and len(wide) < 2:
        lines = (["".join(row.cells)] for row in itertools.chain(head, rows))
        columns, _, length = _in_blocks(lines, 1)
        return Sheet({"label": columns[0]}, length, True)
    width = Counter(len(row.cells) for row in wide[::-1]).most_common(1)[0][0]
    top = layout.first_row(head, width)

    def even(row: grids.Row) -> list[str]:
        if len(row.cells) == width:
            return row.cells
        if layout.filled(row.cells) > 1:
            raise layout.uneven(path, row, width)
        return (row.cells + [""] * width)[:width]

    body = map(even, itertools.chain(head[top + 1 :], rows))
    columns, examples, length = _in_blocks(body, width)
    header = layout.completed([cell.strip() for cell in head[top].cells], [(x,) for x in examples])
    if len(header) != width:
        raise layout.uneven(path, head[top], width)
    filled = [at for at, example in enumerate(examples) if example]
    if len({header[at] for at in filled}) < len(filled):
        raise InputError(f"{path} has two columns of one heading; rename one")
    return Sheet({header[at]: columns[at] for at in filled}, length, True)


def _head(rows: Iterator[grids.Row]) -> list[grids.Row]:
    head = list(itertools.islice(rows, _LEAST_HEAD))
    width = max((len(row.cells) for row in head), default=1)
    return head + list(itertools.islice(rows, _CELLS_AT_ONCE // width))


def _in_blocks(rows: Iterator[list[str]], width: int) -> tuple[list[list[Any]], list[str], int]:
    """Each column's blocks, a cell of each that is filled if any is, and the number of rows."""
    columns, examples, length = [list[Any]() for _ in range(width)], [""] * width, 0
    keep = scratch_copies.keeper("reading the sheet")
    while some := list(itertools.islice(rows, max(_CELLS_AT_ONCE // width, _LEAST_HEAD))):
        for at, cells in enumerate(zip(*some, strict=True)):
            block = np.array(list(map(str.strip, cells)), object)
            examples[at] = examples[at] or next(filter(None, block), "")
            columns[at].append(keep(block) if length else block.copy)
        length += len(some)
    return columns, examples, length


def with_samples(table: Table, samples: Any) -> Table:
    """The table with the columns of a sample sheet, a file or a DataFrame, added to `obs`."""
    what, n = "the sample sheet", table.shape[0]
    if isinstance(samples, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(samples).rename(columns={0: "label"})
        frame = frame if is_unnamed(frame.index) else frame.reset_index(names="")
        sheet = Sheet.of(frame, is_text=False)
    elif grids.ending(path := located(what := str(samples))) == ".cls":
        sheet = Sheet.of(gct_geo.read_cls(path).to_frame("label"), is_text=True)
    else:
        sheet = read_sheet(path)
    titles = {title: title for title in sheet.columns}
    if len(titles) == 1 or table.notes.is_unnamed():
        if has_header := len(titles) == 1 and sheet.length == n + 1:
            titles = {next(sheet.blocks(title))[0]: title for title in titles}
        if sheet.length != n + has_header:
            raise InputError(f"{what} has no names to match, and {sheet.length:,} rows for {n:,}")
        rows = np.arange(has_header, sheet.length, dtype=np.int32)
    else:
        key, rows = _matched(sheet, table.obs_names, what)
        del titles[key]
    added = {title: functools.partial(sheet.values, own, rows) for title, own in titles.items()}
    return replace(table, read_obs=ExtendedObs(table.notes, added))


def _keys(sheet: Sheet, title: Any) -> Iterator[Array]:
    return (unprotected(map(str, block)).to_numpy() for block in sheet.blocks(title))


def _matched(sheet: Sheet, names: pd.Index, what: str) -> tuple[Any, Array]:
    """The column that holds most of `names`, and the row of each of them in it, or -1."""
    lookup, best, most = compact_names.Lookup(names), None, -1
    for title in sheet.columns:
        own, again = _rows_of(map(lookup.positions, _keys(sheet, title)), len(names))
        if (found := int(np.count_nonzero(own >= 0))) > most:
            best, most, rows, repeats = title, found, own, again
        if most == len(names):
            break
    del lookup
    if most <= 0:
        raise InputError(
            f"no column of {what} holds the samples' names, such as {listed(names, 2)}; "
            f"its first has {listed(next(_keys(sheet, best)), 2)}"
        )
    for title in sheet.columns.keys() - {best} if repeats.size else ():
        codes = categorical(sheet.blocks(title)).codes
        if (differs := codes[repeats[1]] != codes[rows[repeats[0]]]).any():
            twice = names[pd.unique(repeats[0][differs])]
            raise InputError(f"{what} has different rows for {listed(twice)}; keep one of each")
    if most < len(names):
        warnings.warn(f"{what} has no row for {listed(names[rows < 0])}", stacklevel=2)
    return best, rows


def _rows_of(positions: Iterable[Array], n: int) -> tuple[Array, Array]:
    """From each row's sample, each sample's first row; and the samples and rows that repeat one."""
    rows, repeats, top = np.full(n, -1, np.int32), [np.empty((2, 0), np.int32)], 0
    for block in positions:
        lines = np.flatnonzero(block >= 0)
        samples, lines, top = block[lines], lines + top, top + len(block)
        is_new = (rows[samples] < 0) & ~pd.Index(samples).duplicated()
        rows[samples[is_new]] = lines[is_new]
        repeats.append(np.array([samples[~is_new], lines[~is_new]], np.int32))
    return rows, np.concatenate(repeats, axis=1)


def read_clusters(path: Path) -> pd.Series:
    """Each name's entry in the column `cluster` or `module`, or in the only other column."""
    sheet = read_sheet(path)
    columns = {title: np.concatenate([*sheet.blocks(title)]) for title in sheet.columns}
    frame = pd.DataFrame(columns, dtype=object)
    named = [title for title in frame if title.casefold() in ("cluster", "module")]
    if frame.shape[1] < 2 or (frame.shape[1] > 2 and len(named) != 1):
        raise InputError(f"{path} needs the genes' names, and one column `cluster` or `module`")
    labels = tables.typed(frame.pop(named[0] if named else frame.columns[1]))
    texts = (column for _, column in frame.items() if not column.map(is_number).all())
    names = next(texts, frame.iloc[:, 0])
    if labels.dtype.kind == "f" and (labels.dropna() % 1 == 0).all():
        labels = labels.fillna(-1).astype(np.int64)
    labels = labels.set_axis(unprotected(names))
    tables.refuse_total(path, "row", labels.index)
    return labels[labels.index != ""]
