"""CSV and TSV tables: a header of names, then rows that each start with a name."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from daskcorr.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_MISSING = ("", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None")
_NUMBER = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+,\d+([eE][-+]?\d+)?\s*")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_text(path: Path, *, annotations: bool) -> pd.DataFrame:
    """The table as it is laid out. With `annotations`, columns that hold no number stay as text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    separator, header, start = _layout(path, text)
    try:
        body = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            skiprows=start,
            names=range(len(header)),
            index_col=False,
            converters={0: str},  # genes called NA or 2310009E13 are names
            na_values=list(_MISSING),
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            float_precision="round_trip",
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not a table: {error}") from error
    names, body = body.pop(0).str.strip(), body.set_axis(header[1:], axis=1)
    empty = body.isna().to_numpy()
    rows = (names != "").to_numpy() | ~empty.all(axis=1)
    columns = (body.columns != "") | ~empty.all(axis=0)
    body = body.set_axis(pd.Index(names.to_numpy(), dtype=object)).loc[rows, columns]
    _check_names(path, body)
    for column in np.flatnonzero([dtype.kind not in "biuf" for dtype in body.dtypes]):
        _check_text(path, body.iloc[:, column], annotations)
        body.isetitem(column, body.iloc[:, column].map(_stripped))
    _check_total(path, body)
    return body


def read_clusters(path: Path) -> pd.Series:
    """Each name's entry in the column `cluster` or `module`, or in a table's only column."""
    table = read_text(path, annotations=True)
    named = [name.casefold() in ("cluster", "module") for name in table.columns]
    if table.shape[1] > 1 and sum(named) != 1:
        raise InputError(f"{path} needs one column `cluster` or `module`, after the genes' names")
    labels = table.iloc[:, int(np.argmax(named))]
    labels.index = pd.Index(
        [
            name[1:] if name[:1] == "'" and name.startswith(_FORMULA_STARTS, 1) else name
            for name in labels.index
        ]
    )
    return (
        labels.fillna(-1).astype(np.int64)
        if labels.dtype.kind == "f" and not (labels.dropna() % 1).any()
        else labels
    )


def _stripped(cell: object) -> object:
    return cell.strip() if isinstance(cell, str) else cell


def _check_total(path: Path, body: pd.DataFrame) -> None:
    for kind, names in (("row", body.index), ("column", body.columns)):
        if names[-1].lower().rstrip(":") in ("total", "totals", "sum", "grand total"):
            raise InputError(f"the last {kind} of {path}, {names[-1]!r}, is a total; remove it")


def _layout(path: Path, text: str) -> tuple[str, list[str], int]:
    """The separator, the header and how many records precede the body, which must be even."""
    last = text.rstrip().rpartition("\n")[2]
    bare = re.sub(r'"[^"]*"', "", last)
    separator = next((mark for mark in "\t;" if bare.count(mark) > bare.count(",") / 3), ",")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    header: list[str] = []
    start = width = 0
    try:
        for count, cells in enumerate(reader, 1):
            if not any(map(str.strip, cells)):
                continue
            if not header:
                header, start = [cell.strip() for cell in cells], count
                continue
            if not width:
                width = len(cells)
                if width == len(header) + 1:
                    header = _completed(header, cells)
            if len(cells) != len(header):
                raise InputError(
                    f"line {reader.line_num} of {path} has {len(cells)} cells but the header has "
                    f"{len(header)}; remove any title or note, and check that the file is whole"
                )
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} of {path} is not CSV: {error}") from error
    if width < 2:
        raise InputError(
            f"{path} holds no table; it needs a header, then rows of a name and numbers, "
            "separated by commas, semicolons or tabs"
        )
    return separator, header, start


def _completed(header: list[str], first_row: list[str]) -> list[str]:
    """A header one cell short: R gives the names no heading, or rows end in a separator."""
    return [*header, ""] if not header[0] or not first_row[-1].strip() else ["", *header]


def _are_numbers(names: pd.Index) -> bool:
    return all(_NUMBER.fullmatch(name) for name in names)


def _are_measurements(names: pd.Index) -> bool:
    """Whole numbers may be ids, and a few fractions among them time points."""
    return _are_numbers(names) and 2 * sum("." in name for name in names) > len(names)


def _check_names(path: Path, body: pd.DataFrame) -> None:
    for kind, names in (("column", body.columns), ("row", body.index)):
        if (names == "").any():
            raise InputError(
                f"{kind} {int(np.argmax(names == '')) + 1} of the table in {path} has no name; "
                "name it, and remove any title above the header"
            )
    if body.empty:
        raise InputError(f"{path} holds names but no values")
    texts = (column for _, column in body.select_dtypes(object).items())
    has_other_names = _are_numbers(body.index) and any(column.is_unique for column in texts)
    if _are_measurements(body.index) or has_other_names:
        raise InputError(f"the first column of {path} holds measurements; put the names first")
    if _are_measurements(body.columns):
        raise InputError(f"the first row of {path} holds measurements; add a header of names")


def _check_text(path: Path, column: pd.Series, annotations: bool) -> None:
    cells = column.dropna().astype(str)
    is_text = pd.to_numeric(cells, errors="coerce").isna()
    commas = cells.str.fullmatch(_DECIMAL_COMMA)
    if annotations and is_text.all() and not commas.any():
        return
    at = int(np.argmax(is_text))
    remedy = (
        "write numbers with a decimal point and no commas" if commas.any() else "mend or empty it"
    )
    raise InputError(
        f"{cells.iloc[at]!r} in row {cells.index[at]!r}, column {column.name!r} of {path} "
        f"is not a number; {remedy}"
    )


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write a table, or its parts in turn, so that a spreadsheet takes no text for a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    with path.open("w", encoding="utf-8", newline="") as file:
        for part, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            safe = frame.rename(columns=inert)
            for name in safe.select_dtypes(exclude=["number", "bool"]):
                codes, texts = pd.factorize(safe[name], use_na_sentinel=False)
                safe[name] = np.array([inert(text) for text in texts], object)[codes]
            safe.to_csv(file, index=False, header=not part)
