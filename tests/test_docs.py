import doctest
import inspect
import re
import shlex
from pathlib import Path

import griffe
import matplotlib
import matplotlib.pyplot as plt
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
    assert [name for name in [*dir(dc), *main.commands] if f"`{name}`" not in text] == []
    figures = (ROOT / "docs/figures.md").read_text()
    assert all(f"`{name}`" in figures for name in dc.plot.__all__)


def public(module, prefix):
    """Each public function and class, and each method that we give such a class."""
    for name in getattr(module, "__all__", None) or dir(module):
        if inspect.ismodule(value := getattr(module, name)):
            yield from public(value, f"{prefix}.{name}")
            continue
        yield f"{prefix}.{name}", value
        for title, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            # A function that is only the default of a field has another name.
            is_method = inspect.isroutine(member) and member.__name__ == title
            is_ours = str(getattr(member, "__module__", "")).startswith("daskcorr")
            if is_method and is_ours and title[0] != "_":
                yield f"{prefix}.{name}.{title}", member


PUBLIC = dict(public(dc, "dc"))
# The example of an abstract class shows the methods that a user writes.
SHOWN = [name for name in PUBLIC if not inspect.isabstract(PUBLIC.get(name.rpartition(".")[0]))]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_describes_its_arguments_and_result(name):
    value = PUBLIC[name]
    parsed = griffe.Docstring(inspect.getdoc(value) or "").parse("google", warnings=False)
    sections = {section.kind.value: section.value for section in parsed}
    assert "text" in sections
    assert "examples" in sections or name not in SHOWN
    if inspect.isclass(value) and issubclass(value, Exception):
        return
    signature = inspect.signature(value)
    entries = *sections.get("parameters", ()), *sections.get("other parameters", ())
    described = {entry.name.lstrip("*") for entry in entries}
    arguments = signature.parameters.keys() - {"self"}
    if inspect.isclass(value):  # the arguments of a record are its attributes
        described |= arguments & {entry.name for entry in sections.get("attributes", ())}
    else:
        assert "returns" in sections or signature.return_annotation is None
    assert described == arguments


@pytest.mark.parametrize("name", SHOWN)
def test_a_public_name_has_an_example_that_runs(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    matplotlib.use("agg")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, None)
    assert "import daskcorr as dc\n" in [example.source for example in test.examples]
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    runner.run(test, out=report.append)
    plt.close("all")
    assert not report, "".join(report)
    assert not list(tmp_path.iterdir()), "an example writes only in a temporary folder"


def test_every_command_line_in_the_manual_parses():
    pages = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(
        r"^daskcorr (.*)", "".join(re.findall(r"```sh\n(.*?)```", pages, re.S)), re.M
    )
    assert len(lines) > 20
    for name, *words in (shlex.split(line.replace("://", "/"), comments=True) for line in lines):
        main.commands[name].make_context(name, words)
