"""GCT and GEO series matrix files: tables of genes with a preamble about their samples."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.formats import grids, tables
from daskcorr.formats.grids import Row
from daskcorr.formats.options import Reading

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def read_gct(path: Path, reading: Reading) -> Table:
    """Version 1.2, or 1.3 with its rows and columns of annotations."""
    reading.require_rows(path, "var")
    rows = _rows(path)
    top = list(itertools.islice(rows, 3))
    try:
        sizes = [int(cell) for cell in top[1].cells if cell.strip()]
        genes, samples, about_genes, about_samples = sizes if len(sizes) == 4 else (*sizes, 1, 0)
        header = [cell.strip() for cell in top[2].cells]
    except (IndexError, ValueError):
        raise InputError(f"{path} does not start as GCT does: a version, then its size") from None
    notes = [row.cells for row in itertools.islice(rows, about_samples)]
    first = 1 + about_genes
    how = replace(reading, rows="var", names=header[0], header=True, metadata=header[1:first])
    table = tables.from_rows(path, itertools.chain(top[2:], rows), how, rows)
    if table.shape != (samples, genes):
        raise InputError(
            f"{path} says it has {genes:,} genes and {samples:,} samples, but holds "
            f"{table.shape[1]:,} and {table.shape[0]:,}; is it whole?"
        )
    return _described(path, table, {cells[0]: cells[first : first + samples] for cells in notes})


def _rows(path: Path) -> grids.TextRows:
    return grids.TextRows(path, grids.lines_of(path), "\t")


def _described(path: Path, table: Table, notes: dict[str, list[str]]) -> Table:
    for name, cells in notes.items():
        if len(cells) != table.shape[0]:
            raise InputError(f"{name!r} in {path} does not have one entry for each sample")
    obs = table.obs.assign(**{name: tables.typed(cells).array for name, cells in notes.items()})
    return replace(table, read_obs=obs.copy)


def is_series_matrix(path: Path) -> bool:
    """Whether a text file starts as GEO's do."""
    with grids.opened(path) as file:
        return bool(file.read(64).lstrip('"\n').lower().startswith(("!series_", "!sample_")))


def read_series_matrix(path: Path, reading: Reading) -> Table:
    """Each `!Sample_` row, and each `name: value` among the characteristics, is an annotation."""
    reading.require_rows(path, "var")
    rows, notes = _rows(path), dict[str, list[str]]()
    for row in itertools.takewhile(lambda row: row.cells[0].lower() != _BEGIN, rows):
        if row.cells[0].startswith("!Sample_"):
            _note(notes, row.cells[0].removeprefix("!Sample_"), row.cells[1:])
    body = _until_the_end(path, rows)
    top = list(itertools.islice(body, 2))
    if len(top) < 2:
        raise InputError(
            f"{path} describes samples but holds no values, as is usual for sequencing; "
            "take the counts from the series' supplementary files"
        )
    how = replace(reading, rows="var", names=top[0].cells[0].strip(), header=True)
    return _described(path, tables.from_rows(path, itertools.chain(top, body), how, rows), notes)


def _note(notes: dict[str, list[str]], name: str, cells: list[str]) -> None:
    """Samples may list their characteristics in different orders."""
    for at, cell in enumerate(cells):
        key, colon, value = cell.partition(":")
        key, value = (key, value) if colon and name.startswith("characteristics") else (name, cell)
        if value.strip():
            own = notes.setdefault(key.strip(), [""] * len(cells))
            own += [""] * (len(cells) - len(own))
            own[at] = "; ".join(filter(None, [own[at], value.strip()]))


def _until_the_end(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if row.cells[0].lower() == _END:
            deque(rows, 0)  # gzip checks a file only at its end
            return
        yield row
    raise InputError(f"{path} has no line {_END}; is it whole?")


def read_cls(path: Path) -> pd.Series:
    """The classes in a CLS file, in the order of the samples."""
    lines = [line.split() for line in grids.lines_of(path) if line.strip()]
    if len(lines) < 3 or not lines[0][0].isdigit() or not lines[1][0].startswith("#"):
        raise InputError(f"{path} is not CLS: its sizes, then # and the classes, then the labels")
    classes = " ".join(lines[1]).removeprefix("#").split()
    labels = pd.Series([label for line in lines[2:] for label in line])
    if len(labels) != int(lines[0][0]) or labels.nunique() > len(classes):
        raise InputError(f"{path} does not hold the samples and classes that it says; is it whole?")
    if labels.isin(classes).all():
        return labels
    by_number = {str(number): name for number, name in enumerate(classes)}
    by_appearance = dict(zip(labels.unique(), classes, strict=False))
    if labels.isin(by_number).all() and not by_appearance.items() <= by_number.items():
        raise InputError(
            f"the labels in {path} do not start at 0, and programs differ on which class each "
            "then means; write the classes' names in place of the numbers"
        )
    return labels.map(by_appearance)
