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
    shown = {name: _words(value) for name, value in facts.items() if value not in (None, {})}
    page = templates.get_template("page.html")
    return page.render(title=title, findings=findings, sections=sections, facts=shown)


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {item}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
