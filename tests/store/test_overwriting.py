"""Inputs and edited files are spared, writers take turns, and a stopped one loses nothing."""

import errno
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import locket
import numpy as np
import pandas as pd
import pytest
import zarr

import daskcorr as dc
from daskcorr.runtime.locations import files_under, located
from daskcorr.store import drafts, locks
from daskcorr.store.checkpoints import Checkpoint
from daskcorr.store.fingerprints import digest
from tests.store.interruptions import hidden, stopping
from tests.store.test_stores import snapshot
from tests.workflows.test_annotate import opened

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated|autosharding)")


@pytest.fixture(autouse=True)
def cells(tmp_path, monkeypatch):
    monkeypatch.setattr("daskcorr.report.page.render", lambda *_: "")
    (adata := dc.datasets.cells(20, n_dims=4, n_types=3)).write_h5ad(tmp_path / "x.h5ad")
    return adata


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("images x.h5ad", "images x.h5ad --igtd out"),
        ("cluster x.h5ad -k 2", "assign x.h5ad --fit out/result.zarr"),
        ("cluster x.h5ad -k 2", "cluster x.h5ad -k 3 --samples out/labels.csv"),
        ("cluster x.h5ad -k 2", "neighbors link/labels.csv --rows obs --metric euclidean"),
        ("train x.h5ad --label label --n-repeats 0 --max-epochs 1", "predict x.h5ad --model out"),
    ],
)
def test_no_command_replaces_or_removes_its_input(first, second, command, tmp_path):
    command(f"{first} -o out")
    Path("link").symlink_to("out")
    before = snapshot(tmp_path)
    command(f"{second} -o out --overwrite", fails="over the input")
    assert snapshot(tmp_path) == before
    command(f"{second} -o out/inner")


def test_an_input_inside_a_store(command):
    command("distances x.h5ad -o d.zarr")
    shutil.copy("x.h5ad", "d.zarr/obs_0")
    command("distances d.zarr/obs_0/x.h5ad --metric cosine -o d.zarr --overwrite", fails="input")


def in_table():
    pd.read_csv("out/labels.csv").assign(mine=1).to_csv("out/labels.csv")


def in_store():
    zarr.open_array("out/result.zarr/labels", mode="r+")[0] = 9


def saved_again():
    dc.save(dc.load("out/result.zarr").assign(mine=1), "out/result.zarr", overwrite=True)


@pytest.mark.parametrize("edit", [in_table, in_store, saved_again])
def test_an_edited_result_needs_overwrite_and_is_never_just_removed(edit, command, tmp_path):
    command(line := "cluster x.h5ad -k 2 -o out")
    os.utime("out/labels.csv")
    zarr.consolidate_metadata("out/result.zarr")
    command(line)
    edit()
    before = snapshot(tmp_path)
    command(line, fails="has been changed")
    assert snapshot(tmp_path) == before
    command(f"{line} --overwrite")
    edit()
    command("images x.h5ad -o out --overwrite")
    left = [name for name in ("labels.csv", "result.zarr") if Path("out", name).exists()]
    assert left == ["labels.csv" if edit is in_table else "result.zarr"]


def test_an_edit_made_while_the_job_runs(command, monkeypatch):
    command(line := "cluster x.h5ad -k 2 -o out")
    monkeypatch.setattr("daskcorr.report.page.render", lambda *_: in_table() or "")
    command(line, fails="has been changed")
    assert "mine" in pd.read_csv("out/labels.csv")


def test_a_folder_and_a_conversion_of_the_first_release(command):
    command(line := "cluster x.h5ad -k 2 -o out")
    for edit in (None, in_table):
        manifest = json.loads(Path("out/.daskcorr.json").read_text())
        del manifest["seals"]
        Path("out/.daskcorr.json").write_text(json.dumps(manifest))
        command(line, fails=edit and (edit() or "has been changed"))
    command("convert x.h5ad -o x.zarr")
    sizes = {
        n: x for n, x in files_under(Path("x.zarr")).items() if n not in (".zattrs", ".zmetadata")
    }
    attrs = json.loads(Path("x.zarr/.zattrs").read_text())
    Path("x.zarr/.zattrs").write_text(json.dumps(attrs | {"converted-by-daskcorr": digest(sizes)}))
    command("convert x.h5ad -o x.zarr --overwrite")


def test_a_list_of_files_cannot_lead_out_of_its_folder(command):
    Path("out").mkdir()
    Path("out/png").symlink_to("..")
    names = ["../x.h5ad", "png/x.h5ad", str(Path("x.h5ad").absolute())]
    Path("out/.daskcorr.json").write_text(json.dumps({"files": names}))
    shutil.copy("x.h5ad", "y.h5ad")
    command("neighbors y.h5ad -o out --overwrite")
    assert Path("x.h5ad").exists()


@pytest.mark.parametrize(("array", "value"), [("obs_0", "mine"), ("distances", 7), ("obs", "mine")])
def test_an_edited_store_is_not_saved_over_by_its_own_job(array, value, cells, tmp_path):
    thing = dc.pam(dc.distances(cells), 2) if array == "obs" else dc.distances(cells)
    dc.save(thing, path := tmp_path / "s.zarr")
    before = zarr.open_array(path / array)[:].tolist()
    zarr.open_array(path / array, mode="r+")[0] = value
    with pytest.raises(ValueError, match="has been changed"):
        dc.save(thing, path)
    dc.save(thing, path, overwrite=True)
    assert zarr.open_array(path / array)[:].tolist() == before


@pytest.mark.parametrize("line", ["convert x.h5ad", "simulate tropical -n 9 --n-noise 0"])
def test_edited_data_is_never_replaced(line, command, tmp_path):
    Path("disk").mkdir()
    Path("o.zarr").symlink_to("disk")
    command(f"{line} -o o.zarr")
    command(
        line := f"{line} {'--scale' if 'convert' in line else '--seed 1'} -o o.zarr --overwrite"
    )
    assert Path("o.zarr").is_symlink()
    values = zarr.open_array("disk/X", mode="r+")
    values[:2] = values[:2][::-1]
    before = snapshot(tmp_path)
    command(line, fails="not as daskcorr left it")
    assert snapshot(tmp_path) == before


def test_a_commands_stale_checkpoint_is_dropped(command, cells, tmp_path, monkeypatch):
    line, write = "cluster x.h5ad --scale -k 2 --bootstrap 3 -o out", Checkpoint.write
    with dask.config.set({"daskcorr.checkpoint-seconds": 0}), monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", lambda *args: write(*args) or sys.exit(1))
        with pytest.raises(AssertionError):
            command(line)
    assert hidden(tmp_path)
    cells.var_names = "new" + cells.var_names
    cells.write_h5ad("x.h5ad")
    command(line)
    assert not hidden(tmp_path)


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_annotations_take_turns(name, cells, tmp_path):
    cells.write_zarr(tmp_path / "x.zarr")
    fit = dc.pam(dc.distances(cells), 2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: dc.annotate(tmp_path / name, fit, key=key), "ABCD"))
    assert {*"ABCD"} <= {*opened(tmp_path / name).obs}
    assert not hidden(tmp_path)


HOLD = """import sys, pathlib; from daskcorr.store import drafts
with drafts.taken(pathlib.Path("d.zarr")) as a, drafts.taken(pathlib.Path("out"), inside=True) as b:
    a.room().touch(), b.room().touch(), print(flush=True), input()"""


def test_a_live_job_keeps_its_output_and_a_killed_ones_is_taken_over(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0)
    lines = "distances x.h5ad -o d.zarr --overwrite", "neighbors x.h5ad -o out"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as other:
        other.stdout.readline()
        for line in (*lines, "convert x.h5ad -o d.zarr", "simulate tropical -o d.zarr"):
            command(line, fails="another job is writing")
        other.kill()
    assert hidden(tmp_path)
    for line in lines:
        command(line)
    assert not hidden(tmp_path)


@pytest.mark.parametrize("folder", ["", "memory://bucket"])
def test_leases_where_there_are_no_locks(folder, cells, tmp_path, monkeypatch):
    def no_locks(*args, **options):
        raise OSError(errno.ENOLCK, "no locks")

    matrix, path = dc.distances(cells), located(f"{folder}{tmp_path}/d.zarr")
    lease = path.with_name(".d.zarr.daskcorr-lock-lease")
    monkeypatch.setattr(locket, "lock_file", no_locks)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 0.2)
    with drafts.taken(path), pytest.raises(ValueError, match="another job"):
        dc.save(matrix, path)
    for holder in ("elsewhere 1 x", f"{socket.gethostname()} 999999999 x"):
        lease.write_text(holder)
        dc.save(matrix, path)
        assert not lease.exists()


def writes(cells, folder, command):
    """For each kind of output: what writes version 2 or 3 of it, and what tells the version."""
    matrix = dc.distances(cells)

    def annotate(name):
        def read():
            found = dc.read(folder / name)
            return {found.obs["pam"].nunique(), found.uns["pam"]["params"]["k"]}

        shutil.copy(folder.parent / "x.h5ad", folder) if "h5" in name else cells.write_zarr(
            folder / name
        )
        return lambda k: dc.annotate(folder / name, dc.pam(matrix, k), overwrite=True), read

    def save(make, read):
        path = folder / "s.zarr"
        return lambda k: dc.save(make(k), path, overwrite=True, chunks=2), lambda: {
            read(dc.load(path))
        }

    return {
        "h5ad": lambda: annotate("x.h5ad"),
        "zarr": lambda: annotate("x.zarr"),
        "result": lambda: save(lambda k: dc.pam(matrix, k), lambda r: r.sizes["cluster"]),
        "matrix": lambda: save(lambda k: matrix.take(range(k)), lambda m: len(m.to_numpy())),
        "folder": lambda: (
            lambda k: command(f"neighbors x.h5ad -k {k} -o {folder}/out --overwrite"),
            lambda: {
                len(pd.read_csv(folder / "out/edges.csv")) // len(cells),
                dc.load(folder / "out/result.zarr")["indices"].shape[1],
            },
        ),
    }


@pytest.mark.parametrize(
    "kind",
    ["h5ad", pytest.param("zarr", marks=pytest.mark.exhaustive), "result", "matrix", "folder"],
)
@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.parametrize("in_one_step", [pytest.param(True, marks=pytest.mark.exhaustive), False])
@pytest.mark.diagonal
def test_a_stop_at_every_step(kind, kill, in_one_step, cells, command, tmp_path, monkeypatch):
    (folder := tmp_path / "files").mkdir()
    if not in_one_step:
        monkeypatch.setattr(drafts, "_renameat2", None)
    write, read = writes(cells, folder, command)[kind]()
    with dask.config.set(scheduler="sync"):
        for step in itertools.count():
            write(2)
            assert (read(), hidden(folder)) == ({2}, [])
            with stopping(folder, step, kill=kill) as stopped:
                write(3)
            if not stopped:
                break
            if kill and kind == "folder":  # the next command there first puts back what was aside
                with drafts.taken(folder / "out", inside=True):
                    pass
            assert read() in ({2}, {3}) or (kill and read() == {2, 3})
    assert (read(), step > 2) == ({3}, True)


def test_a_matrix_that_replaces_another_resumes_beside_it(cells, tmp_path):
    old, new = dc.distances(cells), dc.distances(cells, metric="euclidean")
    dc.save(old, path := tmp_path / "d.zarr")
    with dask.config.set(scheduler="sync"), stopping(tmp_path, 8, kill=False):
        dc.save(new, path, overwrite=True, chunks=5)
    assert np.array_equal(dc.load(path).to_numpy(), old.to_numpy())
    written = next(tmp_path.glob(".d.zarr*/new/distances/c/0/0")).stat().st_mtime_ns
    dc.save(new, path, overwrite=True)
    assert np.array_equal(dc.load(path).to_numpy(), new.to_numpy())
    assert (path / "distances/c/0/0").stat().st_mtime_ns == written
