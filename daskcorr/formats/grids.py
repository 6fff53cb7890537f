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
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import fsspec

from daskcorr.errors import InputError, listed
from daskcorr.formats.numbers import is_number
from daskcorr.formats.options import flag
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
    """The filled rows of a spreadsheet, or of text under the separator that suits it best."""
    if ending(path) in SPREADSHEETS:
        return _spreadsheet(path, sheet)
    lines = lines_of(path)
    head = head_of(lines)
    separator = max(_SEPARATORS, key=lambda mark: _fitness(head, mark))
    return TextRows(path, itertools.chain(head, lines), separator)


class TextRows(Iterator[Row]):
    """The rows of lines of text, but for those that are blank. `line` is the last one read."""

    def __init__(self, path: Path, lines: Iterable[str], separator: str) -> None:
        self.path, self.separator, self.line = path, separator, 0
        self._lines = (line.strip() + "\n" for line in lines) if separator == " " else iter(lines)
        self._ahead = deque[str]()
        self._reader = csv.reader(self._counted(), delimiter=separator, skipinitialspace=True)

    def _counted(self) -> Iterator[str]:
        while line := self._ahead.popleft() if self._ahead else next(self._lines, ""):
            self.line += 1
            yield line

    def __next__(self) -> Row:
        try:
            cells = next(cells for cells in self._reader if any(map(str.strip, cells)))
        except csv.Error as error:
            where = f"line {self.line} of {self.path}"
            raise InputError(f"{where} is not a table's: {error}") from error
        return Row(self.line, cells)

    def ahead(self, count: int) -> Sequence[str]:
        """The next `count` lines, which still come as rows unless `skip` is called."""
        self._ahead.extend(itertools.islice(self._lines, max(count - len(self._ahead), 0)))
        return self._ahead

    def skip(self) -> None:
        """Pass over the lines that `ahead` gave."""
        self.line += len(self._ahead)
        self._ahead.clear()


def _fitness(head: list[str], separator: str) -> tuple[bool, int]:
    """Whether most lines, a header too, split evenly; and the numbers in the last few of those."""
    bare = (_QUOTED.sub(_stand_in, line) if '"' in line else line for line in head)
    lines = [line.strip(" \n") for line in bare if line and not line.isspace()]
    if not lines or (separator == " " and any("\t" in line for line in head[len(head) // 2 :])):
        return False, 0
    mark = None if separator == " " else separator
    widths = [line.count(mark) + 1 if mark else len(line.split()) for line in lines]
    width = Counter(widths[len(lines) // 2 :][::-1]).most_common(1)[0][0]
    even = [line for line, own in zip(lines, widths, strict=True) if own == width][-5:]
    numbers = sum(is_number(cell) for line in even for cell in line.split(mark, 100)[:100])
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
        if any(map(str.strip, texts := [_as_typed(cell) for cell in cells])):
            yield Row(line, texts)
    if dated:
        warnings.warn(
            f"{path} has dates for names ({listed(dated)}), as Excel makes of genes such as SEPT2",
            stacklevel=2,
        )


def _as_typed(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
