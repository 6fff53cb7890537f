import os
import random
from pathlib import Path

import dask
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

from daskcorr.cli import main
from daskcorr.runtime.starting import local_workers

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a `diagonal` grid, `make test` keeps just enough cases to try every value once."""
    tried = set()
    for item in random.Random(0).sample(items, len(items)):
        if item.get_closest_marker("diagonal") and not item.get_closest_marker("exhaustive"):
            test = item.nodeid.partition("[")[0]
            values = {(test, name, repr(x)) for name, x in item.callspec.params.items()}
            if values <= tried:
                item.add_marker("exhaustive")
            tried |= values


@pytest.fixture(autouse=True)
def _on_threads():
    """The session's cluster is used only by tests that ask for it."""
    with dask.config.set({"scheduler": "threads", "num_workers": 2, "daskcorr.progress": False}):
        yield


@pytest.fixture(scope="session")
def client():
    with local_workers(2) as client:
        yield client


@pytest.fixture(params=["threads", "workers"])
def scheduler(request):
    chosen = request.getfixturevalue("client") if request.param == "workers" else request.param
    with dask.config.set(scheduler=chosen):
        yield request.param


@pytest.fixture
def everywhere(client):
    """Run a function serially, on three threads and on two workers; return the three results."""

    def run(function):
        results = []
        for setting in ({"scheduler": "sync"}, {"num_workers": 3}, {"scheduler": client}):
            with dask.config.set(setting):
                results.append(function())
        return results

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("DASKCORR_TEST_DATA")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("DASKCORR_TEST_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run `daskcorr` in a scratch folder. With `fails`, expect one line that holds that text."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, fails=None):
        result = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
        if fails is None:
            assert result.exit_code == 0, result.output
        else:
            assert result.exit_code != 0
            assert len(result.stderr.splitlines()) == 1, result.stderr
            assert fails in result.stderr
        return result

    return run
