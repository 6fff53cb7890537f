"""Text files and spreadsheets as rows of cells, before anything is made of them."""

import contextlib
import csv
import datetime
import io
import itertools
import lzma
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec

from daskcorr.errors import InputError, listed
from daskcorr.io.formats.numbers import is_number
from daskcorr.io.formats.options import flag
from daskcorr.runtime import memory

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
_SEPARATORS = "\t;,| "
_LONGEST_LINE = 2**27
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**22
_QUOTED = re.compile(r'"[^"]*"')


class Row(NamedTuple):
    """The cells of a line, which counts from 1."""

    line: int
    cells: list[str]


def ending(path: Path) -> str:
    """A name's ending in lower case, before any for compression."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix


@contextlib.contextmanager
def opened(path: Path, mode: str = "rt") -> Iterator[IO[Any]]:
    """A plain or compressed file. A failure inside names it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    text = {"encoding": "utf-8-sig"} if mode == "rt" else {}
    kind, files = _COMPRESSED.get(path.suffix.lower()), getattr(path, "fs", None)
    files = files or fsspec.filesystem("file")
    try:
        with fsspec.core.OpenFile(files, str(path), mode, kind, **text) as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read ({error}); is it whole?") from error


def lines_of(path: Path) -> Iterator[str]:
    """The lines of a text file."""
    with opened(path) as file:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path} has a line of over {memory.readable(_LONGEST_LINE)}")
            yield line


def head_of(items: Iterator[Any], size: Any = len) -> list[Any]:
    """The first few lines or rows: enough to judge a layout by."""
    head, total = [], 0
    for item in items:
        head.append(item)
        total += size(item)
        if len(head) >= _HEAD_LINES or (total > _HEAD_CHARACTERS and len(head) > 20):
            break
    return head


def rows_of(path: Path, sheet: str | None = None) -> Iterator[Row]:
    """The rows of a spreadsheet, or of text under the separator that suits it best."""
    if ending(path) in SPREADSHEETS:
        return _spreadsheet(path, sheet)
    lines = lines_of(path)
    head = head_of(lines)
    separator = max(_SEPARATORS, key=lambda mark: _fitness(head, mark))
    return split(path, itertools.chain(head, lines), separator)


def split(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows of lines of text."""
    lines = (line.strip() + "\n" for line in lines) if separator == " " else lines
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} of {path} is not a table's: {error}") from error


def _fitness(head: list[str], separator: str) -> tuple[bool, int]:
    """Whether most lines, a header too, split evenly; and the numbers in the last few of those."""
    bare = (_QUOTED.sub(_stand_in, line).strip(" \n") for line in head)
    rows = [line.split(None if separator == " " else separator) for line in bare if line.strip()]
    if not rows or (separator == " " and any("\t" in line for line in head[len(head) // 2 :])):
        return False, 0
    width = Counter(map(len, rows[len(rows) // 2 :][::-1])).most_common(1)[0][0]
    even = [cells for cells in rows if len(cells) == width][-5:]
    numbers = sum(is_number(cell) for cells in even for cell in cells[:100])
    # Names with blanks and numbers in them must not outvote a true separator.
    return width > 1, numbers * (separator != " " or numbers > 0.6 * len(even) * min(width, 100))


def _stand_in(quoted: re.Match[str]) -> str:
    return "0" if is_number(quoted[0][1:-1]) else "x"


def _spreadsheet(path: Path, sheet: str | None) -> Iterator[Row]:
    import python_calamine as calamine

    memory.require(20 * path.stat().st_size, f"reading {path.name}", "save it as CSV")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {sheet!r}; it has {listed(book.sheet_names)}")
        sheets = map(book.get_sheet_by_name, book.sheet_names if sheet is None else [sheet])
        filled = [one for one in sheets if one.height]
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read ({error}); is it whole?") from error
    if len(filled) > 1:
        names = listed([one.name for one in filled])
        raise InputError(f"{path} has the sheets {names}; choose one with {flag('sheet')}")
    dated = []
    for line, cells in enumerate(filled[0].iter_rows() if filled else (), 1):
        dated += [cell for cell in cells[:1] if isinstance(cell, datetime.date)]
        yield Row(line, [_as_typed(cell) for cell in cells])
    if dated:
        warnings.warn(
            f"{path} has dates for names ({listed(dated)}), as Excel makes of genes such as SEPT2",
            stacklevel=2,
        )


def _as_typed(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
