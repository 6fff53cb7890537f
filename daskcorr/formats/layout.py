"""Where a table's header, names, annotations and numbers are, judged from its first rows."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from daskcorr.errors import InputError, listed
from daskcorr.formats.grids import Row
from daskcorr.formats.numbers import count_words, is_missing, is_number, is_word
from daskcorr.formats.options import Reading, flag
from daskcorr.types import Array

_IDS = re.compile(
    r"(.*[\W_])?(g?ids?|names?|genes?|geneid|symbol|entrez(id)?|probe(set)?|samples?|cells?"
    r"|patient|subject|features?|index|ref|time|m/?z|wave(length|number)|ppm)",
    re.I,
)
_ROW_NUMBERS = ("", "#", "index", "unnamed: 0", "x", "no", "no.")
# Numbers that describe a gene, as featureCounts, Ensembl and Cluster 3 head them.
_ABOUT_GENES = re.compile(
    r"(gene[\W_]?|effective[\W_]?|transcript[\W_]?)?(chr(om(osome)?)?|start|end|stop|strand|length"
    r"|width|symbol|name|description|id)|entrez.*|gweight",
    re.I,
)


@dataclass(frozen=True)
class Layout:
    """Columns by position: that of the `names` if any, the `notes`, and the `numbers`.

    The body starts at row `start` of the head. Without a header, `headings` are None.
    """

    start: int
    width: int
    headings: list[str] | None
    names: int | None
    notes: list[int]
    numbers: list[int]

    @property
    def beside(self) -> list[int]:
        """The notes, and then the names."""
        return self.notes + ([] if self.names is None else [self.names])

    @property
    def spare(self) -> list[int]:
        """The columns that hold nothing."""
        return sorted({*range(self.width)} - {*self.numbers, *self.beside})

    def heading(self, column: int) -> str:
        """A column's heading, or else its number."""
        return self.headings[column] if self.headings else str(column + 1)


def filled(cells: list[str]) -> int:
    """How many cells hold anything."""
    return len(cells) - list(map(str.strip, cells)).count("")


def find(path: Path, head: list[Row], reading: Reading) -> Layout:
    """The layout of a table that starts with the rows `head`, none of which is empty."""
    wide = [row for row in head if filled(row.cells) > 1]
    if len(wide) < 2 and reading.header is not False:
        raise InputError(
            f"{path} holds no table; it needs a header, then rows of a name and numbers, "
            "separated by commas, semicolons, tabs or blanks"
        )
    width = Counter(len(row.cells) for row in wide[1:] or head).most_common(1)[0][0]
    top = first_row(head, width)
    first = [cell.strip() for cell in head[top].cells]
    is_bare = len(first) == width and all(map(is_number, first)) and not _counts_up(first)
    has_header = not is_bare if reading.header is None else reading.header
    rows = head[top + has_header :]
    width = len(first) if len(first) > width and first[-1] and has_header else width
    body = [row.cells for row in rows if len(row.cells) == width and filled(row.cells) > 1]
    columns = list(zip(*body, strict=True)) or [()] * width
    headings = completed(first, columns) if has_header else None
    titles = headings or [str(column + 1) for column in range(width)]
    if len(titles) != width:
        raise uneven(path, rows[0]._replace(cells=[""] * width), len(titles))
    used = [j for j in range(width) if (headings and headings[j]) or filled(list(columns[j]))]
    names = _names_column(path, used, columns, titles, headings is not None, reading)
    aside = {_column(path, name, titles) for name in reading.metadata}
    aside |= {j for j in used[:1] if titles[j].casefold() in _ROW_NUMBERS and names is not None}
    if reading.rows == "var":
        aside |= {j for j in used if _ABOUT_GENES.fullmatch(titles[j])}
    notes = [j for j in used if j != names and (j in aside or _is_text(columns[j]))]
    numbers = sorted({*used} - {*notes, names})
    if not numbers:
        raise InputError(f"{path} has no column of numbers")
    if headings:
        _check_header(path, headings, names, notes, numbers, reading)
    return Layout(top + has_header, width, headings, names, notes, numbers)


def uneven(path: Path, row: Row, width: int) -> InputError:
    """The error for a row of another width than the table's."""
    return InputError(
        f"line {row.line} of {path} has {len(row.cells)} cells but the table has {width}; "
        "check that the file is whole, and that it holds one table"
    )


def first_row(head: list[Row], width: int) -> int:
    """The row after any titles, which are narrow, or stand apart or with gaps over a header."""
    usual = max(filled(row.cells) for row in head[len(head) // 2 :])
    for at, (row, below) in enumerate(itertools.pairwise(head)):
        is_wide = len(row.cells) >= width - 1 and filled(row.cells) >= usual - 1
        is_wide &= filled(row.cells) > 1 or not row.cells[0].strip()
        words = [cell for cell in below.cells if cell.strip()]
        is_apart = below.line > row.line + 1 or row.cells[0].lstrip().startswith(("#", "!"))
        is_over_header = len(words) >= usual - 1 and all(map(is_word, words))
        is_gapped = 2 * filled(row.cells) > max(usual, 4) and len(row.cells) == width
        is_over_groups = any(
            not above.strip() and cell.strip()
            for above, cell in zip(row.cells[1:], below.cells[1:], strict=False)
        )
        if (is_wide or is_gapped) and not ((is_apart or is_over_groups) and is_over_header):
            return at
    return 0


def _counts_up(cells: list[str]) -> bool:
    return cells == [str(number) for number in range(len(cells))] and len(cells) > 2


def completed(header: list[str], columns: list[tuple[str, ...]]) -> list[str]:
    """R gives the names no heading, and rows or the header may end in a separator."""
    while len(header) > len(columns) and not header[-1]:
        header = header[:-1]
    if len(header) != len(columns) - 1:
        return header
    return [*header, ""] if not header[0] or not filled(list(columns[-1])) else ["", *header]


def _is_text(cells: tuple[str, ...]) -> bool:
    words = count_words(cells)
    return 2 * words > len(cells) or 2 < words == sum(not is_missing(cell) for cell in cells)


def _column(path: Path, name: str, titles: list[str]) -> int:
    for fold in (str, str.casefold):
        if fold(name) in (folded := list(map(fold, titles))):
            return folded.index(fold(name))
    raise InputError(f"{path} has no column {name!r}; it has {listed(titles)}")


def _steps(cells: Sequence[str]) -> Array:
    return np.diff([float(cell.replace(",", ".")) for cell in cells])


def _rises(cells: Sequence[str]) -> bool:
    try:
        return bool((_steps(cells) > 0).all())
    except ValueError:
        return False


def _have_fractions(cells: Sequence[str]) -> bool:
    """Whole numbers may be ids, and a few fractions among them time points."""
    return 2 * sum("." in cell or "," in cell for cell in cells) > len(cells)


def _names_column(
    path: Path,
    used: list[int],
    columns: list[tuple[str, ...]],
    titles: list[str],
    has_header: bool,
    reading: Reading,
) -> int | None:
    if reading.names is not None:
        return None if reading.names == "none" else _column(path, reading.names, titles)
    first, cells, title = used[0], columns[used[0]], titles[used[0]].casefold()
    if not all(is_number(cell) or not cell.strip() for cell in cells):
        return first
    texts = [j for j in used if _is_text(columns[j]) and len({*columns[j]}) > 0.9 * len(cells)]
    if title in _ROW_NUMBERS and texts[:1] == used[1:2] and _rises(cells):
        return texts[0]
    if has_header and (not title or _IDS.fullmatch(title)):
        return first
    is_axis = len(cells) > 8 and _rises(cells)
    if has_header and is_axis and np.ptp(steps := _steps(cells)) <= 1e-6 * steps[0]:
        return first  # with uneven steps, the rows may have been sorted by their first value
    is_data = _have_fractions(cells) or (len({*cells}) < len(cells) and not has_header)
    if is_data and not (texts or is_axis):
        return None
    raise InputError(
        f"the first column of {path}, {titles[first]!r}, holds numbers, which could be names or "
        f"data; give the column of names, or 'none', as {flag('names')}"
    )


def _check_header(
    path: Path,
    headings: list[str],
    names: int | None,
    notes: list[int],
    numbers: list[int],
    reading: Reading,
) -> None:
    titles, corner = [headings[j] for j in numbers], "" if names is None else headings[names]
    if "" in titles:
        raise InputError(
            f"column {numbers[titles.index('')] + 1} of the table in {path} has no heading; add one"
        )
    is_known = not corner or _IDS.fullmatch(corner) or (len(titles) > 3 and _rises(titles))
    could_be_data = all(map(is_number, titles)) and (_have_fractions(titles) or not is_known)
    if could_be_data and reading.header is None and corner:
        raise InputError(
            f"the first row of {path} holds numbers, which could be a header or data; say "
            "header=True or False (--header or --no-header)"
        )
    between = [j for j in notes if numbers[0] < j < numbers[-1]]
    few = [j for j in numbers if between and j < between[-1]]
    if few and len(few) < len(numbers) / 2 and not reading.metadata:
        raise InputError(
            f"the columns {listed([headings[j] for j in few])} of {path} hold numbers but stand "
            f"among annotations, so they could be either; name the annotations with "
            f"{flag('metadata')}, or only {headings[between[-1]]!r} if those are data"
        )
