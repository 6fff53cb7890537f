"""The page itself. Jinja escapes everything, so users' names stay text."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import pandas as pd


class Section(NamedTuple):
    """A table with its heading, and a note on how to read it."""

    heading: str
    note: str
    table: pd.DataFrame


def render(
    title: str, findings: Sequence[str], sections: Sequence[Section], facts: Mapping[str, Any]
) -> str:
    """The HTML of a report."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    templates.filters["shown"] = _cell
    shown = {name: _words(value) for name, value in facts.items() if value not in (None, {})}
    page = templates.get_template("page.html")
    return page.render(title=title, findings=findings, sections=sections, facts=shown)


def _cell(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return "" if pd.isna(value) else f"{value:.1e}" if 0 < abs(value) < 5e-4 else f"{value:.3f}"


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {item}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
