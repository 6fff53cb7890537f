"""Cells as numbers, however a spreadsheet or a locale has written them."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from daskcorr.errors import InputError
from daskcorr.formats.options import flag
from daskcorr.types import Array

MISSING = frozenset(
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", ".", "-", "--", "?"]
)
SPELLINGS = frozenset(case(word) for word in MISSING for case in (str, str.upper, str.title))
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(rf"[-+{_MINUS}]?((\d+([.,]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.I)
# What was meant as a number, and is no annotation even if nothing in its column can be read.
_NEARLY = re.compile(r"[<>~$€]?\s*[-+(]?\d[\d.,'\s]*[%)]?")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    """Whether a cell is one of the usual spellings of no value."""
    return cell.strip().casefold() in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    """Whether a cell holds text that was not meant as a number."""
    return not (is_missing(cell) or is_number(cell) or _NEARLY.fullmatch(cell.strip()))


def count_words(cells: Sequence[str]) -> int:
    """How many of the cells are words."""
    with contextlib.suppress(ValueError):
        if "_" not in "".join(cells):  # Python would read 1_2 as 12
            sum(map(float, filter(None, cells)))
            return 0
    return sum(map(is_word, cells))


class Numbers:
    """Reads the cells of one file, whose `decimal` mark is settled by the first that shows it."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        self.path, self.decimal = path, decimal

    def of(self, rows: list[list[str]], place: Callable[[int, int], str]) -> Array:
        """Rows of cells as float64. `place` names a cell by its row and column among these."""
        texts = ["\t".join(cells) for cells in rows]
        if self.decimal is None:
            self._settle(rows, texts, place)
        values, other = np.empty((len(rows), len(rows[0]))), "." if self.decimal == "," else ","
        for i, (cells, text) in enumerate(zip(rows, texts, strict=True)):
            try:
                if other in text or "_" in text:  # Python would read 1_2 as 12
                    raise ValueError
                plain = text.replace(",", ".").split("\t") if other == "." else cells
                values[i] = ["nan" if cell in SPELLINGS else cell for cell in plain]
            except ValueError:
                values[i] = [self._one(cell, place, i, j) for j, cell in enumerate(cells)]
        return values

    def _settle(
        self, rows: list[list[str]], texts: list[str], place: Callable[[int, int], str]
    ) -> None:
        if not any("," in text for text in texts):
            has_points = any("." in text and re.search(r"\d\.|\.\d", text) for text in texts)
            self.decimal = "." if has_points else None
            return
        doubt = None
        for i, cells in enumerate(rows):
            for j, cell in enumerate(map(str.strip, cells)):
                last = max(cell.rfind(mark) for mark in ".,")
                if last >= 0 and is_number(cell):
                    other = "." if cell[last] == "," else ","
                    if other in cell or not _GROUPED[other].fullmatch(cell):
                        self.decimal = cell[last]
                        return
                    doubt = doubt or (cell, i, j)
        if doubt:
            raise InputError(
                f"{doubt[0]!r} in {place(*doubt[1:])} of {self.path} could have a decimal mark or "
                f"a thousands mark; name the decimal mark with {flag('decimal')}"
            )

    def _one(self, cell: str, place: Callable[[int, int], str], i: int, j: int) -> float:
        mark, other = (",", ".") if self.decimal == "," else (".", ",")
        text = cell.strip().replace(_MINUS, "-")
        if text.casefold() in MISSING:
            return np.nan
        if other in text and _GROUPED[mark].fullmatch(text):
            text = text.replace(other, "")
        if other not in text and text.count(mark) < 2 and is_number(text):
            return float(text.replace(mark, "."))
        remedy = (
            f"the file's decimal mark is {mark!r}"
            if is_number(text)
            else f"mend or empty it, or set its column aside with {flag('metadata')}"
        )
        raise InputError(
            f"{cell.strip()!r} in {place(i, j)} of {self.path} is not a number; {remedy}"
        )
