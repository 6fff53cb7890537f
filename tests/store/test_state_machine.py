"""Any order of writes, edits and interruptions leaves each file whole, and old or new."""

import functools
import shutil
import tempfile
from pathlib import Path

import anndata as ad
import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from scipy import sparse
from scipy.spatial.distance import cdist

import daskcorr as dc
from daskcorr.cli import main
from tests.store.interruptions import hidden, stopping

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated|autosharding)")
# Three pairs of near points, of which the first two are the closer.
X = np.array([[1, 1], [1, 2], [11, 1], [11, 2], [91, 1], [91, 2]], np.float32)
NAMES = list("abcdef")
LABELS = {2: [0, 0, 0, 0, 1, 1], 3: [0, 0, 1, 1, 2, 2]}
K, FLAG = st.sampled_from([2, 3]), st.booleans()
FAULT = st.none() | st.tuples(st.integers(0, 9), FLAG)
INPUTS = st.sampled_from(["x.h5ad", "x.zarr"])


@functools.cache
def fit(k):
    return dc.pam(dc.distances(pd.DataFrame(X, NAMES), metric="euclidean"), k)


def of_anndata(path):
    data = ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path)
    columns = {name: column.astype(int).tolist() for name, column in data.obs.items()}
    return {"X": data.X.toarray().tolist(), **columns}


def of_matrix(path):
    try:
        return dc.load(path).to_numpy().round(3).tolist()
    except ValueError as error:  # a first write that has not ended holds nothing yet
        if "unfinished" not in str(error):
            raise
        return None


READERS = {
    "x.h5ad": of_anndata,
    "x.zarr": of_anndata,
    "converted.zarr": of_anndata,
    "result.zarr": lambda path: dc.load(path).labels.values.tolist(),
    "matrix.zarr": of_matrix,
    "out/labels.csv": lambda path: pd.read_csv(path)["cluster"].tolist(),
    "out/result.zarr": lambda path: dc.load(path).labels.values.tolist(),
}


def command(*words):
    result = CliRunner().invoke(main, [str(w) for w in words if w], catch_exceptions=False)
    if result.exit_code:
        raise ValueError(result.stderr)


class Files(RuleBasedStateMachine):
    """`held` is what each file should hold, worked out without daskcorr."""

    def __init__(self):
        super().__init__()
        (folder := Path(tempfile.mkdtemp(), "files")).mkdir()
        data = ad.AnnData(sparse.csr_matrix(X), pd.DataFrame(index=NAMES))
        data.write_h5ad(folder / "x.h5ad")
        data.write_zarr(folder / "x.zarr")
        self.folder, self.edited, self.stopped = folder, set(), None
        self.held = dict.fromkeys(READERS) | {f"x.{e}": {"X": X.tolist()} for e in ("h5ad", "zarr")}

    def teardown(self):
        shutil.rmtree(self.folder.parent)

    def read(self, name):
        return READERS[name](self.folder / name) if (self.folder / name).exists() else None

    def attempt(self, work, new, fault=None, *, is_refused=None):
        """Do `work`, which is to give the `new` contents. None leaves a refusal open."""
        step, kill = fault or (-1, False)
        before, refusal, self.stopped = hidden(self.folder), None, None
        with stopping(self.folder, step, kill=kill) as stopped:
            try:
                work()
            except ValueError as error:
                refusal = error
        if stopped:
            for name, content in new.items():
                found = self.read(name)
                assert found in (self.held[name], content)
                assert found == self.held[name] or not is_refused
                self.edited -= {name} if found != self.held[name] else set()
                self.held[name] = found
            self.stopped = None if is_refused is not False else (work, new)
            return
        assert is_refused in (None, bool(refusal)), refusal
        assert set(hidden(self.folder)) <= set(before)
        if not refusal:
            self.held |= new
            self.edited -= new.keys()

    def refuses(self, name, content, overwrite):
        return not overwrite and self.held[name] not in (None, content)

    @rule(k=K, overwrite=FLAG, fault=FAULT)
    def save_a_result(self, k, overwrite, fault):
        work = functools.partial(dc.save, fit(k), self.folder / "result.zarr", overwrite=overwrite)
        is_refused = self.refuses("result.zarr", LABELS[k], overwrite)
        self.attempt(work, {"result.zarr": LABELS[k]}, fault, is_refused=is_refused)

    @rule(metric=st.sampled_from(["euclidean", "manhattan"]), overwrite=FLAG, fault=FAULT)
    def save_a_matrix(self, metric, overwrite, fault):
        path, matrix = self.folder / "matrix.zarr", dc.distances(X, metric=metric, dtype="float64")
        expected = cdist(X, X, metric.replace("manhattan", "cityblock")).round(3).tolist()
        is_open = path.exists() and self.held[path.name] is None and not overwrite
        is_refused = None if is_open else self.refuses(path.name, expected, overwrite)
        work = functools.partial(dc.save, matrix, path, overwrite=overwrite, chunks=3)
        self.attempt(work, {path.name: expected}, fault, is_refused=is_refused)

    @rule(name=INPUTS | st.just("converted.zarr"), k=K, overwrite=FLAG, fault=FAULT)
    def annotate(self, name, k, overwrite, fault):
        if (held := self.held[name]) is not None:
            is_refused, was_edited = "pam" in held and not overwrite, name in self.edited
            work = functools.partial(dc.annotate, self.folder / name, fit(k), overwrite=overwrite)
            self.attempt(work, {name: held | {"pam": LABELS[k]}}, fault, is_refused=is_refused)
            self.edited |= {name} if was_edited or self.held[name] != held else set()
            self.stopped = self.stopped if overwrite and name != "converted.zarr" else None

    @rule(name=INPUTS, value=st.integers(0, 9), fault=FAULT)
    def write_back(self, name, value, fault):
        def work():
            data = dc.read(self.folder / name)
            data.obs["note"] = value
            (data.write_zarr if "zarr" in name else data.write_h5ad)(self.folder / name)

        self.attempt(work, {name: self.held[name] | {"note": [value] * 6}}, fault, is_refused=False)

    @rule(source=INPUTS, overwrite=FLAG, fault=FAULT)
    def convert(self, source, overwrite, fault):
        name = "converted.zarr"
        is_refused = name in self.edited or (self.held[name] is not None and not overwrite)
        words = self.folder / source, "-o", self.folder / name, "--overwrite" * overwrite
        work = functools.partial(command, "convert", *words)
        # A stopped annotate may have left the values alone, and still have touched the store.
        is_refused = is_refused or (False if self.held[name] is None else None)
        self.attempt(work, {name: self.held[source]}, fault, is_refused=is_refused)
        self.stopped = self.stopped if overwrite else None

    @rule(k=K, overwrite=FLAG, fault=FAULT)
    def cluster(self, k, overwrite, fault):
        words = "--metric", "euclidean", "-k", k, "-o", self.folder / "out"
        words += ("--overwrite" * overwrite,)
        work = functools.partial(command, "cluster", self.folder / "x.h5ad", *words)
        new = dict.fromkeys(("out/labels.csv", "out/result.zarr"), LABELS[k])
        is_refused = False if overwrite else "out/labels.csv" in self.edited or None
        self.attempt(work, new, fault, is_refused=is_refused)

    @rule(name=st.sampled_from(["out/labels.csv", "result.zarr", "converted.zarr"]))
    def edit(self, name):
        if self.held[name] is None:
            return
        if name == "out/labels.csv":
            pd.read_csv(self.folder / name).assign(cluster=7).to_csv(self.folder / name)
        elif name == "result.zarr":
            zarr.open_array(self.folder / name / "labels", mode="r+")[:] = 7
        else:
            zarr.open_array(self.folder / name / "X/data", mode="r+")[0] += 1
        self.held[name], self.stopped = self.read(name), None
        self.edited.add(name)

    @precondition(lambda self: self.stopped)
    @rule()
    def resume(self):
        work, new = self.stopped
        self.attempt(work, new, is_refused=False)
        tops = {name.partition("/")[0] for name in new}
        left = [path.relative_to(self.folder).parts[0] for path in hidden(self.folder)]
        assert not [name for name in left if name.lstrip(".").startswith(tuple(tops))]

    @invariant()
    def each_file_holds_what_it_should(self):
        assert {name: self.read(name) for name in READERS} == self.held


@pytest.mark.parametrize("examples", [3, pytest.param(60, marks=pytest.mark.exhaustive)])
def test_each_file_is_old_or_new(examples, monkeypatch):
    monkeypatch.setattr("daskcorr.report.page.render", lambda *_: "")  # figures take most time
    how = settings(
        max_examples=examples, stateful_step_count=25, suppress_health_check=list(HealthCheck)
    )
    with dask.config.set(scheduler="sync"):
        run_state_machine_as_test(Files, settings=how)
