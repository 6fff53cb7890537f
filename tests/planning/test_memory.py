"""The budget holds for a whole command: names, columns of obs, plans, refusals and results."""

import hashlib
import json
import re
import threading
import time
import tracemalloc

import anndata as ad
import dask
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from anndata.utils import make_index_unique
from dask.utils import parse_bytes

import daskcorr as dc
from daskcorr.data import compact_names
from daskcorr.data.names import unique_names
from daskcorr.errors import BudgetError
from daskcorr.formats.inputs import as_table
from daskcorr.runtime import memory
from daskcorr.runtime.scheduling import run
from daskcorr.store.fingerprints import digest

exhaustive = pytest.mark.exhaustive
pytestmark = pytest.mark.filterwarnings("error::FutureWarning:daskcorr")


def budget(size, threads=2):
    return dask.config.set({"daskcorr.memory": size, "num_workers": threads})


@pytest.fixture
def small_atlases(monkeypatch):
    """A few hundred names count as an atlas's, in several blocks, under a budget below 1 GB."""
    monkeypatch.setattr(compact_names, "_FEW", 10)
    monkeypatch.setattr(compact_names, "BLOCK", 64)
    monkeypatch.setattr(compact_names, "_SHARE_FOR_OBJECTS", 1e-6)


def cells(n, width=6, seed=0):
    rng = np.random.default_rng(seed)
    types = rng.integers(3, size=n)
    values = rng.poisson(np.random.default_rng(1).gamma(2, 4, (3, width))[types]).astype(np.float32)
    obs = {"type": pd.Categorical(np.array(["a", "=b", "c"])[types]), "donor": np.arange(n) % 7}
    return ad.AnnData(values, pd.DataFrame(obs, [f"é-{i}" for i in range(n)]))


def write(data, path):
    (data.write_h5ad if str(path).endswith("h5ad") else data.write_zarr)(path)
    return path


def packed(names):
    with budget("9MB"):
        found = compact_names.gathered(compact_names.in_blocks(np.array(names, object)), len(names))
    assert compact_names.is_compact(found)
    return found


@pytest.mark.filterwarnings("ignore:Suffix used")
@pytest.mark.parametrize("kinds", [["a", "b", "", "ü"], ["a", "a-1", "a-2", "b"], range(150)])
@pytest.mark.parametrize("hashes_collide", [False, True])
def test_repeats_are_numbered_as_anndata_does(
    kinds, hashes_collide, small_atlases, monkeypatch, rng
):
    if hashes_collide:
        monkeypatch.setattr(
            compact_names, "_hashed", lambda block: np.array([len(x) for x in block])
        )
    names = [str(name) for name in rng.choice(list(kinds), 200)]
    with budget("1MB"), pytest.warns(UserWarning, match="names repeat"):
        found = unique_names(packed(names), "obs")
    assert found.tolist() == make_index_unique(pd.Index(names)).tolist()
    assert not compact_names.has_repeats(found)


def test_fingerprints_by_blocks_are_those_of_the_whole(small_atlases):
    names = [f'ü"{i}' for i in range(70_000)]
    expected = hashlib.sha256(json.dumps(names).encode()).hexdigest()
    index = packed(names)
    for form in (index, np.array(names, object), pd.Categorical(names), xr.Variable("x", index)):
        assert digest(form) == expected
    numbers = np.arange(140_000.0).reshape(-1, 2)
    assert digest(xr.Variable(("x", "y"), numbers).chunk(x=30_000)) == digest(numbers)


@pytest.mark.parametrize("ending", ["h5ad", "zarr"])
def test_compact_names_serve_programs_as_objects_do(ending, small_atlases, tmp_path):
    path = write(data := cells(300), tmp_path / f"x.{ending}")
    with budget("50MB"):
        matrix = dc.distances(path)
        fit, read = dc.pam(matrix, 3), dc.read(path)
    assert compact_names.is_compact(matrix.names)
    assert fit.labels.sel(obs="é-7") == fit.labels[7]
    assert fit.obs.to_numpy().dtype == object
    assert fit.obs.to_numpy().tolist() == data.obs_names.tolist()
    assert matrix.tile(["é-3"], ["é-9"]) == matrix.tile([3], [9])
    assert np.array_equal(dc.silhouette(matrix, fit.labels[::-1]), dc.silhouette(matrix, fit))
    dc.save(fit, tmp_path / "fit.zarr")
    assert dc.load(tmp_path / "fit.zarr").identical(fit)
    dc.annotate(read, fit, key="pam")
    read.to_memory().write_h5ad(tmp_path / "again.h5ad")


def test_columns_that_are_not_used_are_not_read(command):
    write(cells(200), "x.h5ad"), write(cells(100, seed=1), "y.h5ad")
    for name in ("x.h5ad", "y.h5ad"):
        with h5py.File(name, "r+") as file:
            file["obs/donor"].attrs["encoding-type"] = "unreadable"
    pd.DataFrame({"cell": cells(200).obs_names, "batch": np.arange(200) % 4}).to_csv("sheet.csv")
    command("cluster x.h5ad y.h5ad -k 3 --min-counts 40 --label type -o a")
    command("cluster x.h5ad -k 3 --samples sheet.csv --groups batch --bootstrap 2 -o b")
    command("assign y.h5ad --fit a -o c")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "line",
    [
        "cluster x.h5ad y.zarr -k 2:4 --min-counts 45 --label type --groups donor --bootstrap 3",
        "neighbors y.zarr -k 3 --reference x.h5ad",
        "modules y.zarr --min-size 2",
    ],
)
def test_files_do_not_depend_on_how_names_are_held(line, command, small_atlases, tmp_path):
    write(cells(300), "x.h5ad"), write(cells(250, seed=1), "y.zarr")
    command(f"{line} --memory 1TB --threads 1 -o roomy")
    command(f"{line} --memory 20MB --threads 3 -o tight")
    assert dc.load("tight/result.zarr").identical(dc.load("roomy/result.zarr"))
    for table in (tmp_path / "roomy").glob("*.csv"):
        assert table.read_text() == (tmp_path / "tight" / table.name).read_text()


def test_filtered_cells_keep_their_rows_and_labels(command, small_atlases):
    write(data := cells(300), "x.h5ad")
    command("cluster x.h5ad -k 3 --min-counts 45 --label type --memory 20MB -o out")
    found, passes = pd.read_csv("out/labels.csv"), data.X.sum(axis=1) >= 45
    assert 0 < passes.sum() < 300
    assert found["name"].tolist() == data.obs_names.tolist()
    assert np.array_equal(found["cluster"] >= 0, passes)
    assert found["label"][passes].str.lstrip("'").tolist() == data.obs["type"][passes].tolist()


@pytest.mark.parametrize("function", [dc.analyse, dc.plan])
def test_a_result_that_cannot_be_widened_is_refused_at_once(function, command, monkeypatch):
    data = cells(100_000)
    data.obs_names = data.obs_names.str.rjust(600, "A")  # so that the names outweigh PAM
    write(data, "x.h5ad")
    monkeypatch.setattr("daskcorr.data.table.survey_block", lambda _: 1 / 0)
    line = "plan cluster x.h5ad -k 3 --min-counts 45 --label type --threads 1"
    least = int(1.01 * needed(command(f"{line} --memory 90MB", fails="raise the budget")))
    command(f"{line} --memory {least}")
    with pytest.raises(BudgetError, match="returning a result for all 100,000 rows"):
        function("x.h5ad", k=3, min_counts=45, label="type", threads=1, memory=least)


def test_widening_by_blocks_keeps_each_row(small_atlases, tmp_path):
    path = write(data := cells(300), tmp_path / "x.h5ad")
    options = {"k": [2, 3], "min_counts": 45, "label": "type"}
    found, passes = dc.analyse(path, memory="20MB", **options), data.X.sum(axis=1) >= 45
    assert np.array_equal(found.filtered, ~passes)
    assert found.label.values.tolist() == np.where(passes, data.obs["type"], "").tolist()
    assert np.array_equal(found.labels[passes], dc.analyse(data[passes].copy(), **options).labels)


def test_a_long_sheet_is_matched_by_blocks(small_atlases, monkeypatch, tmp_path, rng):
    monkeypatch.setattr("daskcorr.formats.sheets._CELLS_AT_ONCE", 60)
    monkeypatch.setattr("daskcorr.formats.sheets._LEAST_HEAD", 20)
    path, order = write(data := cells(300), tmp_path / "x.h5ad"), rng.permutation(299)
    sheet = pd.DataFrame({"age": order, "cell": data.obs_names[order], "site": "north"})
    pd.concat([sheet, sheet[:5]]).to_csv(tmp_path / "sheet.csv", index=False)
    with budget("50MB"):
        with pytest.warns(UserWarning, match="no row for 'é-299'"):
            obs = as_table(path, samples=tmp_path / "sheet.csv").obs
        np.testing.assert_array_equal(obs["age"], [*range(299), np.nan])
        assert list(obs.columns) == ["type", "donor", "age", "site"]
        pd.concat([sheet, sheet[:1].assign(site="south")]).to_csv(tmp_path / "b.csv", index=False)
        with pytest.raises(ValueError, match=f"different rows for 'é-{order[0]}'"):
            as_table(path, samples=tmp_path / "b.csv")


def test_names_are_read_and_written_without_an_object_for_each(tmp_path):
    n = 200_000
    obs = pd.DataFrame(index=[f"AAACCTGAGAAACCAT-{i}" for i in range(n)])
    path = write(ad.AnnData(np.zeros((n, 1), np.float32), obs), tmp_path / "x.h5ad")
    dc.save(xr.Dataset(coords={"obs": obs.index[:9]}), tmp_path / "imports.zarr")
    tracemalloc.start()
    with budget("100MB"):
        dc.save(xr.Dataset(coords={"obs": as_table(path).obs_names}), tmp_path / "names.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * n  # as objects they take more before anything is written


@pytest.mark.parametrize("last", [10**9, 10**30])
def test_a_huge_range_of_k_is_refused(last, command):
    write(data := cells(50), "x.h5ad")
    for line in ("cluster", "plan cluster", "compare --metric cosine"):
        command(f"{line} x.h5ad -k 2:{last} -o out", fails="only 50 profiles")
    with pytest.raises(ValueError, match="below the 50 profiles"):
        dc.choose_k(dc.distances(data), range(2, last))
    with pytest.raises(ValueError, match="only 50 profiles"):
        dc.compare(data, metrics=["cosine"], k=range(2, last))


def _refusal(nbytes):
    try:
        memory.require(nbytes, "this", "do less")
    except BudgetError as error:
        return str(error)


def test_a_task_is_refused_by_the_whole_budget_and_names_it(scheduler):
    with budget("40MB", 4), memory.set_aside(10e6):
        accepted, refused = run(_refusal, [39e6, 41e6])
    assert accepted is None
    assert "needs 41 MB, but the memory budget is 40 MB; do less" in refused


def test_tasks_take_turns_when_not_all_fit():
    running, most, lock = [0], [0], threading.Lock()

    def task(room, _):
        with memory.in_turn(room):
            with lock:
                running[0] += 1
                most[0] = max(most[0], running[0])
            time.sleep(0.01)
            with lock:
                running[0] -= 1
            return memory.budget()

    with budget("100MB", 8):
        assert set(run(task, range(16), memory.room_for(40_000_000, 10e6))) == {50_000_000}
    assert most[0] <= 2


def needed(result):
    return parse_bytes(re.search(r"needs ([\d.]+ \w+),", result.stderr)[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "line",
    [
        "cluster x.zarr -k 5 --bootstrap 4",
        pytest.param("cluster x.zarr -k 3 --method average --bootstrap 2", marks=exhaustive),
        pytest.param(
            "cluster x.zarr -k 2:3 --criterion stability --bootstrap 2 --resample features",
            marks=exhaustive,
        ),
        "cluster x.zarr -k 3 --scale --n-pcs 4 --min-counts 1 --label type",
        "neighbors x.zarr -k 400",
    ],
)
def test_the_least_budget_that_plan_accepts_serves_on_any_threads(line, command, tmp_path):
    write(cells(2_500, 30), "x.zarr")
    refused = command(f"{line} --threads 16 --memory 400kB -o out", fails="raise the budget")
    assert not (tmp_path / "out").exists()
    least = int(1.01 * needed(refused))
    command(f"plan {line} --threads 16 --memory {least}")
    command(f"{line} --threads 16 --memory {least} -o tight")
    command(f"{line} --threads 1 -o roomy")
    # A tree by sweeps has the same merges, but rounds their heights differently.
    found = (dc.load(f"{name}/result.zarr") for name in ("tight", "roomy"))
    xr.testing.assert_identical(*(x.drop_vars("linkage", errors="ignore") for x in found))


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("neighbors x.h5ad --radius 2 --memory 10MB", "a network of about 3,100,000 edges"),
        ("neighbors x.h5ad -k 2500", "only 2,499 possible"),
        ("cluster x.h5ad -k 2:2000 --memory 100MB", "try fewer values"),
        ("cluster x.h5ad -k 3 --bootstrap 5000 --memory 100MB", "use fewer replicates or samples"),
        ("cluster x.h5ad -k 3 --label kind", "no column 'kind'"),
        ("cluster x.h5ad -k 3 --groups donor", "is for the bootstrap"),
        ("cluster x.h5ad -k 3 --method ward --metric cosine", "Ward needs"),
        ("cluster x.h5ad -k 3 --max-value 3", "add scale=True"),
    ],
)
def test_plan_refuses_as_the_job_does(line, says, command):
    write(cells(2_500), "x.h5ad")
    planned, run = (command(f"{word} {line} -o out", fails=says) for word in ("plan", ""))
    assert planned.stderr == run.stderr


@pytest.mark.parametrize(
    "line", ["compare --metric cosine --bootstrap 5000", "train --label type --n-splits 2"]
)
def test_comparing_and_training_are_refused_before_they_begin(line, command, monkeypatch):
    write(cells(40_000), "x.h5ad")
    monkeypatch.setattr("daskcorr.data.table.survey_block", lambda _: 1 / 0)
    command(f"{line} x.h5ad --memory 25MB -o out", fails="raise the budget")


def test_eigengenes_past_the_budget_wait_in_scratch_files(tmp_path, rng):
    values = rng.normal(size=(40_000, 2)).repeat(3, axis=1) + 0.3 * rng.normal(size=(40_000, 6))
    held = dc.modules(values, min_size=2)
    with budget("1.5MB", 1):
        spooled = dc.modules(values, min_size=2)
    assert spooled.eigengenes.chunks
    dc.save(spooled, tmp_path / "modules.zarr")
    assert dc.load(tmp_path / "modules.zarr").equals(held)


@exhaustive
@pytest.mark.parametrize("ending", ["h5ad", "zarr"])
@pytest.mark.parametrize(
    "job",
    ["cluster -k 8 --label type", "compare --metric cosine --label type --n-boot 0", "convert"],
)
def test_a_command_stays_within_its_budget(job, ending, monkeypatch, tmp_path):
    from benchmarks import budgets

    monkeypatch.setattr("benchmarks.memory.DATA", tmp_path)
    line, file = f"{job} --memory 140MB", {"width": 10, "ending": ending}
    tiny, peak = (budgets.run(line, n, [file | {"columns": 40}])[1] for n in (60, 600_000))
    assert peak - tiny < 140e6
