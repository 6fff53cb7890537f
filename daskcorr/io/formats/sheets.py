"""Small tables about samples or genes: sample sheets, and lists of clusters."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.errors import InputError, listed
from daskcorr.io.formats import grids, layout, published, tables
from daskcorr.io.formats.numbers import is_number
from daskcorr.io.names import is_unnamed
from daskcorr.io.table import Table
from daskcorr.io.text import unprotected
from daskcorr.runtime.locations import located


def read_sheet(path: Path) -> pd.DataFrame:
    """A table as text, without titles. A single column has no header taken off it."""
    rows = list(grids.rows_of(path))
    if len(rows) < 2:
        raise InputError(f"{path} is empty, or only a header")
    wide = [row for row in rows if layout.filled(row.cells) > 1]
    if 2 * len(wide) < len(rows) and len(wide) < 2:
        return pd.DataFrame({"label": ["".join(row.cells).strip() for row in rows]}, dtype=object)
    width = Counter(len(row.cells) for row in wide[::-1]).most_common(1)[0][0]
    top = layout.first_row(rows, width)
    for row in rows[top + 1 :]:
        if len(row.cells) != width and layout.filled(row.cells) > 1:
            raise layout.uneven(path, row, width)
    body = [(row.cells + [""] * width)[:width] for row in rows[top + 1 :]]
    columns = list(zip(*body, strict=True)) or [()] * width
    header = layout.completed([cell.strip() for cell in rows[top].cells], columns)
    if len(header) != width:
        raise layout.uneven(path, rows[top], width)
    frame = pd.DataFrame(body, columns=header, dtype=object).map(str.strip)
    frame = frame.loc[:, (frame != "").any().to_numpy()]
    if not frame.columns.is_unique:
        raise InputError(f"{path} has two columns of one heading; rename one")
    return frame


def with_samples(table: Table, samples: Any) -> Table:
    """The table with the columns of a sample sheet, a file or a DataFrame, added to `obs`."""
    what, n = "the sample sheet", table.shape[0]
    if isinstance(samples, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(samples).rename(columns={0: "label"})
        frame = frame if is_unnamed(frame.index) else frame.reset_index(names="")
    elif grids.ending(path := located(what := str(samples))) == ".cls":
        frame = published.read_cls(path).to_frame("label")
    else:
        frame = read_sheet(path)
    if frame.shape[1] == 1 or is_unnamed(table.obs_names):
        if len(frame) == n + 1 and frame.shape[1] == 1:
            frame = frame[1:].set_axis([frame.iloc[0, 0]], axis=1)
        if len(frame) != n:
            raise InputError(f"{what} has no names to match, and {len(frame):,} rows for {n:,}")
    else:
        frame = _matched(frame, table.obs_names, what)
    is_read = not isinstance(samples, pd.DataFrame | pd.Series)
    added = {
        name: (tables.typed(column.fillna("")) if is_read else column).array
        for name, column in frame.items()
    }
    return replace(table, read_obs=table.obs.assign(**added).copy)


def _matched(frame: pd.DataFrame, names: pd.Index, what: str) -> pd.DataFrame:
    """A row for each of `names`, by the column that holds most of them."""
    keys = {title: unprotected(column.astype(str)) for title, column in frame.items()}
    best = max(keys, key=lambda title: names.isin(keys[title]).sum())
    key, absent = keys[best], ~names.isin(keys[best])
    if absent.all():
        raise InputError(
            f"no column of {what} holds the samples' names, such as {listed(names, 2)}; "
            f"its first has {listed(key, 2)}"
        )
    frame = frame.drop(columns=best).set_axis(key)[key.isin(names)]
    frame = frame[~frame.reset_index(names=" ").duplicated().to_numpy()]
    if not frame.index.is_unique:
        twice = frame.index[frame.index.duplicated()].unique()
        raise InputError(f"{what} has different rows for {listed(twice)}; keep one of each")
    if absent.any():
        warnings.warn(f"{what} has no row for {listed(names[absent])}", stacklevel=2)
    return frame.reindex(names)


def read_clusters(path: Path) -> pd.Series:
    """Each name's entry in the column `cluster` or `module`, or in the only other column."""
    frame = read_sheet(path)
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
