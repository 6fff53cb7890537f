"""The page itself. Jinja escapes everything, so users' names stay text."""

import base64
import hashlib
import io
import platform
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from daskcorr import __version__
from daskcorr.runtime import memory
from daskcorr.store.guard import Found

# With these, a page stays small whatever it describes.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 200, 40, 400
_DOTS_AN_INCH = 130
_LIBRARIES = ("numpy", "numba", "dask", "anndata", "zarr")
_SEAL, _LARGEST = b"\n<!-- daskcorr seal ", 2**26


class Picture(NamedTuple):
    """A figure of this size in inches, which `draw(ax=...)` fills, and what it shows in words."""

    draw: Callable[..., Any]
    width: float
    height: float
    caption: str


class Section(NamedTuple):
    """Figures and a table under a heading, with a note on how to read the table."""

    heading: str
    note: str = ""
    table: pd.DataFrame | None = None
    pictures: Sequence[Picture] = ()


class Summary(NamedTuple):
    """What was found in plain words, the evidence, and a paragraph for a paper's methods."""

    findings: list[str]
    sections: list[Section]
    methods: str


def render(title: str, summary: Summary, facts: Mapping[str, Any]) -> str:
    """The HTML of a report. Its last line tells later jobs whether it has been edited."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    templates.filters |= {"shown": _cell, "png": _png, "cut": _cut}
    shown = {
        name: _words(x) for name, x in facts.items() if x not in (None, {}) and name != "version"
    }
    versions = {"daskcorr": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    shown["versions"] = ", ".join(f"{name} {number}" for name, number in versions.items())
    page = templates.get_template("page.html").render(title=title, facts=shown, **summary._asdict())
    return _sealed(page.encode()).decode()


def _sealed(page: bytes) -> bytes:
    return page + _SEAL + hashlib.sha256(page).hexdigest()[:32].encode() + b" -->\n"


def found_at(path: Path, new: bytes) -> Found:
    """What is in the place of a `new` report."""
    if not path.exists():
        return Found.NOTHING
    old = path.read_bytes() if path.is_file() and path.stat().st_size < _LARGEST else b""
    if _SEAL not in old:
        return Found.FOREIGN
    if old != _sealed(old.rpartition(_SEAL)[0]):
        return Found.EDITED
    return Found.SAME if old == new else Found.OTHER


def _png(picture: Picture) -> str:
    figure, file = Figure((picture.width, picture.height), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the names in full
        picture.draw(ax=figure.add_subplot())
        figure.savefig(file, format="png", dpi=_DOTS_AN_INCH)
    memory.release()
    return base64.b64encode(file.getvalue()).decode()


def _cut(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:_MOST_ROWS, :_MOST_COLUMNS]


def _cell(value: Any) -> Any:
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)[:_LONGEST_TEXT]
    return "" if pd.isna(value) else f"{value:.1e}" if 0 < abs(value) < 5e-4 else f"{value:,.3f}"


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {item}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
