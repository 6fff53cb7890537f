"""CSV output, in which users' text stays text."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from daskcorr.data import compact_names
from daskcorr.runtime import tiling

_CELLS_AT_ONCE = 2**18
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def unprotected(names: Iterable[str]) -> pd.Index:
    """Names without the apostrophe that `write_csv` puts before some."""
    return pd.Index(
        [n[1:] if n[:1] == "'" and n.startswith(_FORMULA_STARTS, 1) else n for n in names],
        dtype=object,
    )


def named_rows(names: pd.Index, rows: Callable[[slice], pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """A table in parts of a few megabytes: the column `name`, then what `rows` gives."""
    step = max(min(compact_names.BLOCK, _CELLS_AT_ONCE // (1 + rows(slice(0, 0)).shape[1])), 1)
    for span in tiling.spans(len(names), step):
        table = rows(span)
        table.insert(0, "name", np.asarray(names[span]))
        yield table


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
