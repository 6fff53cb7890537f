"""Runs of ordinary lines of a table, read by Arrow. Any other run is left to `tables`."""

from typing import Any

import numpy as np

from daskcorr.formats.grids import TextRows
from daskcorr.formats.layout import Layout
from daskcorr.formats.numbers import SPELLINGS
from daskcorr.runtime import task_context
from daskcorr.types import Array

# Arrow's cost for each column outweighs its gain on fewer lines than this.
_LEAST_LINES = 128


def read(
    rows: TextRows, count: int, found: Layout, decimal: str | None
) -> tuple[Array, list[list[str]]] | None:
    """The numbers in the next `count` lines and their columns `found.beside`, if all is ordinary.

    Until a cell has shown the `decimal` mark, only whole numbers are.
    """
    if count < _LEAST_LINES or len(lines := rows.ahead(count)) < _LEAST_LINES:
        return None
    text = "".join(lines)
    if ('"' in text and text.count('"') % 2) or (rows.separator == " " and "  " in text):
        return None
    table = _parsed(text.encode(), rows.separator, found, decimal)
    if table is None or table.num_rows != len(lines):
        return None
    batches = table.select(found.numbers).to_batches()
    parts = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches]
    values = np.concatenate(parts, dtype=np.float64)
    cells = {j: list(map(str.strip, table[j].to_pylist())) for j in found.beside + found.spare}
    if (
        np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any()
        or any('"' in "".join(column) for column in cells.values())
        or any(any(cells[j]) for j in found.spare)
        or (found.names is not None and not all(cells[found.names]))
    ):
        return None
    rows.skip()
    return values, [cells[j] for j in found.beside]


def _parsed(text: bytes, separator: str, found: Layout, decimal: str | None) -> Any:
    import pyarrow.csv

    names, threads = list(map(str, range(found.width))), task_context.threads()
    number = pyarrow.float64() if decimal else pyarrow.int64()
    types = dict.fromkeys(names, pyarrow.string()) | {str(j): number for j in found.numbers}
    block = len(text) // min(threads, 4) + 2**16
    try:
        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=threads > 1, block_size=block),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=list(SPELLINGS), decimal_point=decimal or "."
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
