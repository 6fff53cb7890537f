import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import daskcorr as dc
from daskcorr.cli import main
from daskcorr.metrics import registry

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


@pytest.mark.filterwarnings("ignore:.*(undefined|largest tried)")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    assert "dc" in names


def test_every_name_and_command_is_in_the_manual():
    text = (ROOT / "docs/interface.md").read_text()
    assert [name for name in [*dir(dc), *main.commands] if f"`{name}`" not in text] == [
        "__version__"
    ]
    figures = (ROOT / "docs/figures.md").read_text()
    assert all(f"`{name}`" in figures for name in dc.plot.__all__)


def test_every_command_line_in_the_manual_parses():
    pages = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(
        r"^daskcorr (.*)", "".join(re.findall(r"```sh\n(.*?)```", pages, re.S)), re.M
    )
    assert len(lines) > 20
    for name, *words in (shlex.split(line.replace("://", "/"), comments=True) for line in lines):
        main.commands[name].make_context(name, words)
