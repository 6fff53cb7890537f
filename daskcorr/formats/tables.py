"""Plain tables: text and spreadsheets, read in pieces, and Parquet."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.data.names import no_notes
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.formats import arrow_lines, grids, in_memory, layout
from daskcorr.formats.grids import Row
from daskcorr.formats.numbers import Numbers, is_missing, is_number, is_word
from daskcorr.formats.options import Reading
from daskcorr.runtime import memory
from daskcorr.types import Array, Block

_PIECE, _BULK = 2**19, 4
# A table of more cells than this, mostly zeros, is held sparse.
_SPARSE_FROM, _SPARSE_BELOW = 2**24, 0.2
_TOTALS = ("total", "totals", "sum", "grand total")
_WAY_OUT = "save it as h5ad or zarr, which are streamed"


def from_rows(path: Path, rows: Iterator[Row], reading: Reading, origin: Iterator[Row]) -> Table:
    """The table in `rows`, which are some of `origin`. `reading.rows` says what they are."""
    head = grids.head_of(rows, lambda row: 8 * len(row.cells))
    found = layout.find(path, head, reading)
    head, titles = head[found.start :], found.headings and [found.heading(j) for j in found.numbers]
    across = _names(titles, len(found.numbers))
    for row in _checked(path, head, found, None, len(head)) if reading.rows == "var" else ():
        if not _annotates(row, found):
            break
        about = typed(row.cells[j] for j in found.numbers).array
        across[head.pop(0).cells[found.names or 0].strip()] = about
    parts, columns, cells = list[Block](), [list[str]() for _ in found.beside], 0
    for values, texts in _pieces(Numbers(path, reading.decimal), head, rows, found, origin):
        for column, more in zip(columns, texts, strict=True):
            column += more
        parts.append(_compact(values) if (cells := cells + values.size) > _SPARSE_FROM else values)
        memory.require(2 * sum(map(blocks.nbytes, parts)), f"the table in {path.name}", _WAY_OUT)
    if not parts:
        raise InputError(f"{path} holds names but no values")
    down = _names(None if found.names is None else columns[-1], cells // len(found.numbers))
    for j, column in zip(found.notes, columns, strict=False):
        down[found.heading(j) or f"column_{j + 1}"] = typed(column).array
    refuse_total(path, "row", down.index)
    refuse_total(path, "column", across.index)
    return oriented(blocks.joined(parts), down, across, reading.oriented(path))


def _pieces(
    numbers: Numbers, head: list[Row], rest: Iterator[Row], found: layout.Layout, origin: Any
) -> Iterator[tuple[Array, list[list[str]]]]:
    """The body's numbers, and its cells in the columns `found.beside`, some rows at a time."""
    rows, count, last = itertools.chain(head, rest), max(len(head), 1), None
    take = operator.itemgetter(*found.numbers, found.numbers[0])  # always a tuple
    while piece := _checked(numbers.path, rows, found, last, count):
        cells = [list(take(row.cells)[:-1]) for row in piece]
        yield (
            numbers.of(cells, functools.partial(_place, piece, found)),
            [[row.cells[j].strip() for row in piece] for j in found.beside],
        )
        count, last = max(_PIECE // found.width, 1), piece[-1].line
        while isinstance(origin, grids.TextRows) and (
            ordinary := arrow_lines.read(origin, _BULK * count, found, numbers.decimal)
        ):
            yield ordinary
            last = origin.line


def _place(piece: list[Row], found: layout.Layout, i: int, j: int) -> str:
    name = None if found.names is None else piece[i].cells[found.names].strip()
    row = f"row {name!r}" if name else f"line {piece[i].line}"
    return f"{row}, column {found.heading(found.numbers[j])!r}"


def refuse_total(path: Path, kind: str, names: pd.Index) -> None:
    """Refuse a last row or column that sums the others up."""
    if str(names[-1]).lower().rstrip(":") in _TOTALS:
        raise InputError(f"the last {kind} of {path}, {names[-1]!r}, is a total; remove it")


def oriented(values: Block, down: pd.DataFrame, across: pd.DataFrame, rows: str) -> Table:
    """A table whose `rows` are samples or genes. Samples named by their class get a `label`."""
    obs, var = (down, across) if rows == "obs" else (across, down)
    if 2 * obs.index.nunique() <= len(obs) and "label" not in obs:
        obs = obs.assign(label=obs.index)
    return Table(values if rows == "obs" else values.T, obs.copy, var)


def _names(names: Iterable[str] | None, count: int) -> pd.DataFrame:
    return no_notes(count if names is None else pd.Index(list(names), dtype=object))


def typed(cells: Iterable[str]) -> pd.Series:
    """Annotations as numbers if that loses nothing, and else as text. Missing ones are NaN."""
    texts = pd.Series([cell.strip() for cell in cells], dtype=object)
    kinds = texts.unique()
    present = [kind for kind in kinds if not is_missing(kind)]
    if all(is_number(kind) and "," not in kind for kind in present):
        numbers = pd.to_numeric(texts, errors="coerce")
        is_padded = any(kind[:1] == "0" and kind[1:2].isdigit() for kind in present)
        if not is_padded and numbers.nunique() == len(present):
            return numbers
    # Among words, "none" and "-" may well be classes.
    return texts.mask(texts.str.casefold().isin(["", "na", "n/a", "#n/a", "nan", "<na>"]))


def _annotates(row: Row, found: layout.Layout) -> bool:
    """Whether a row under the header holds words about the samples, such as their class."""
    cells = [row.cells[j] for j in found.numbers]
    return len(cells) > 2 and any(map(is_word, cells)) and not any(map(is_number, cells))


def _checked(
    path: Path, rows: Iterable[Row], found: layout.Layout, last: int | None, count: int
) -> list[Row]:
    """About `count` rows after the line `last`, but for notes that stand apart at the end."""
    spare, kept, notes = found.spare, list[Row](), list[Row]()
    for row in rows:
        is_apart = notes or (last is not None and row.line > last + 1)
        if is_apart and layout.filled(row.cells) == 1 < len(found.numbers) + len(found.notes):
            notes.append(row)
            continue
        for one in (*notes, row):
            if len(one.cells) < found.width or any(map(str.strip, one.cells[found.width :])):
                raise layout.uneven(path, one, found.width)
            if stray := [j + 1 for j in spare if one.cells[j].strip()]:
                raise InputError(f"column {stray[0]} of the table in {path} has no heading")
            if found.names is not None and not one.cells[found.names].strip():
                raise InputError(f"the row in line {one.line} of {path} has no name; give it one")
            kept.append(one)
        last, notes = row.line, []
        if len(kept) >= count:
            break
    return kept


def _compact(values: Array) -> Block:
    is_sparse = np.count_nonzero(values) < _SPARSE_BELOW * values.size
    return sparse.csr_matrix(values) if is_sparse else values


def from_parquet(path: Path, reading: Reading) -> Table:
    """A Parquet file. Its names are its index, or else a first column of text."""
    import pyarrow.parquet

    rows = reading.oriented(path)
    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw) as file:
            size = 24 * file.metadata.num_rows * file.metadata.num_columns
            memory.require(size, f"the table in {path.name}", _WAY_OUT)
            frame = file.read(use_pandas_metadata=True).to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read ({error}); is it whole?") from error
    for name in {reading.names or "none", *reading.metadata} - {"none", *frame.columns}:
        raise InputError(f"{path} has no column {name!r}")
    is_text = frame.shape[1] and frame.dtypes.iloc[0].kind == "O"
    names = frame.columns[0] if is_text and isinstance(frame.index, pd.RangeIndex) else "none"
    if (names := reading.names or names) != "none":
        frame = frame.set_index(names).rename_axis(None)
    table = in_memory.from_frame(frame.drop(columns=list(reading.metadata)))
    down = table.obs.assign(**{name: frame[name].array for name in reading.metadata})
    return oriented(table.values, down, table.var, rows)
