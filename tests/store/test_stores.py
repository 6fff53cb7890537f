import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import daskcorr as dc
from tests.containers import frame
from tests.formats.test_reading import AWKWARD
from tests.store import samples


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.random((6, 9)), AWKWARD)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "d.zarr"


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_round_trip_and_plain_xarray(table, path, scheduler):
    original = dc.distances(table, metric="sqrt_abs_pearson", alpha=2)
    dc.save(original, path, chunks=4)
    loaded, plain = dc.load(path), xr.open_zarr(path, consolidated=False)["distances"]
    xr.testing.assert_identical(loaded.to_xarray(chunks=2), original.to_xarray())
    assert np.array_equal(plain, original.to_numpy())
    assert plain.obs_1.values.tolist() == AWKWARD
    assert loaded.is_metric


def test_chunks_of_zeros_are_real(path):
    dc.save(dc.distances(np.ones((5, 2)), metric="euclidean"), path, chunks=2)
    assert not dc.load(path).to_numpy().any()


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(
            file.read_bytes()[:20] + b"\x01\x02" + file.read_bytes()[22:]
        ),
    ],
    ids=["missing", "short", "empty", "altered"],
)
def test_damage_is_named_and_mended_by_the_same_job(damage, table, path):
    original = dc.distances(table)
    dc.save(original, path, chunks=2)
    opened_before, untouched = dc.load(path), path / "distances/c/0/0"
    damage(path / "distances/c/2/1")
    for read in (lambda: dc.load(path), lambda: opened_before):
        with pytest.raises(ValueError, match="distances/c/2/1"):
            read().tile(slice(None), slice(None))
    written = untouched.stat().st_mtime_ns
    dc.save(original, path)
    assert np.array_equal(dc.load(path).tile(slice(None), slice(None)), original.to_numpy())
    assert untouched.stat().st_mtime_ns == written


def test_a_chunk_in_the_wrong_place_is_an_error(table, path):
    dc.save(dc.distances(table), path, chunks=2)
    (path / "distances/c/1/0").write_bytes((path / "distances/c/0/2").read_bytes())
    with pytest.raises(ValueError, match=r"c/1/0 .* not the one"):
        dc.load(path).to_numpy()


def test_a_killed_job_resumes_with_identical_values(tmp_path, path):
    dc.datasets.cells(7_000, n_dims=400).write_h5ad(tmp_path / "x.h5ad")
    line = [sys.executable, "-m", "daskcorr", "distances", tmp_path / "x.h5ad", "-o", path]

    def chunks():
        return {file: file.stat().st_mtime_ns for file in path.glob("distances/c/*/[0-9]")}

    with subprocess.Popen([*line, "--threads", "1"]) as job:
        while len(list(path.glob("distances/c/*/[0-9]"))) < 9:
            assert job.poll() is None
            time.sleep(0.002)
        job.kill()
    before = chunks()
    assert len(before) < 49
    with pytest.raises(ValueError, match="unfinished"):
        dc.load(path)
    refused = subprocess.run([*line, "--metric", "cosine"], capture_output=True, text=True)
    assert "other data or options" in refused.stderr
    subprocess.run([*line, "--memory", "150MB"], check=True)
    assert len(before.items() & chunks().items()) >= len(before) - 1  # one may lack its mirror
    assert np.array_equal(dc.load(path).to_numpy(), dc.distances(tmp_path / "x.h5ad").to_numpy())


def test_a_matrix_too_large_for_the_disk_is_refused_unread(path):
    unreadable = da.ones((30_000_000, 3), chunks=-1).map_blocks(
        lambda _: 1 / 0, meta=np.empty((0, 0))
    )
    with pytest.raises(ValueError, match=r"takes about 3,600\.0 TB"):
        dc.save(dc.distances(unreadable), path)
    assert not path.exists()


@pytest.mark.parametrize("archive", sorted(Path(samples.__file__).parent.glob("format_*.zip")))
def test_stores_of_every_format_give_the_answers_that_they_gave(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / samples.ANSWERS).read_text())
    assert len(expected) >= 17
    for name, answers in expected.items():
        found = samples.answers(dc.load(tmp_path / name))
        for key, values in answers.items():
            if np.asarray(values).dtype.kind == "f":
                np.testing.assert_allclose(found[key], values, 1e-4, 1e-5, err_msg=f"{name} {key}")
            else:
                assert found[key] == values, (name, key)


def test_a_matrix_of_the_first_format_is_still_its_own_job(tmp_path):
    shutil.unpack_archive(Path(samples.__file__).with_name("format_1.zip"), tmp_path)
    table, path = samples.data()[0], tmp_path / "against.zarr"
    again = dc.distances(table[:3], reference=table, metric="manhattan", dtype="float64")
    dc.save(again, path, chunks=8)
    assert np.array_equal(dc.load(path).to_numpy(), again.to_numpy())


def test_lost_names_are_an_error(table, path):
    dc.save(dc.distances(table), path)
    (path / "obs_0/c/0").unlink()
    with pytest.raises(ValueError, match="obs_0 is damaged"):
        dc.load(path)


@pytest.mark.parametrize(
    "other",
    [
        lambda table: dc.distances(table * 2),
        lambda table: dc.distances(table.rename({"NA": "Na"})),
        lambda table: dc.distances(table, metric="cosine"),
        lambda table: dc.distances(table, dtype="float64"),
        lambda table: dc.pam(dc.distances(table), 2),
    ],
)
def test_another_job_is_refused_until_overwrite(other, table, path):
    dc.save(dc.distances(table), path)
    (path / "notes.txt").write_text("mine")
    before = snapshot(path)
    with pytest.raises(ValueError, match="overwrite"):
        dc.save(other(table), path)
    assert snapshot(path) == before
    dc.save(other(table), path, overwrite=True)
    assert type(dc.load(path)) is type(other(table))
    assert (path / "notes.txt").read_text() == "mine"


def test_foreign_folders_and_own_input_are_never_overwritten(table, path, tmp_path):
    dc.datasets.cells(20).write_zarr(tmp_path / "atlas.zarr")
    dc.save(dc.distances(table), path)
    before = snapshot(tmp_path)
    for thing in (dc.distances(table), dc.pam(dc.distances(table), 2)):
        with pytest.raises(ValueError, match="did not write it"):
            dc.save(thing, tmp_path / "atlas.zarr", overwrite=True)
    with pytest.raises(ValueError, match="read from"):
        dc.save(dc.load(path).take([1, 2]), path, overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("named", [True, False])
def test_results_round_trip(named, table, path):
    matrix = dc.distances(table if named else table.to_numpy())
    fit, tree = dc.pam(matrix, 2), dc.linkage(matrix)
    scores = dc.stability(matrix, 2, n_boot=3)
    for result in (fit, tree, dc.cut(tree, k=2), scores, dc.silhouette(matrix, fit.labels)):
        dc.save(result, path, overwrite=True)
        xr.testing.assert_identical(dc.load(path), result)
    dc.save(fit, path, overwrite=True)
    assert np.array_equal(xr.open_zarr(path, consolidated=False).labels, fit.labels)


def test_tables_and_transformers_round_trip(path, rng):
    data = frame(rng.random((12, 9)))
    scores = pd.DataFrame({"model": ["a", "b"], "fold": [0, 1], "f/1": [0.5, 1]})
    dc.save(scores, path)
    pd.testing.assert_frame_equal(dc.load(path), scores)
    for fitted, values in [
        (dc.IGTD(shape=(2, 4), n_features=7).fit(data), np.asarray),
        (dc.Preprocessor(log1p=True, n_top_genes=5, scale=True, n_pcs=2).fit(data), lambda a: a.X),
    ]:
        dc.save(fitted, path, overwrite=True)
        loaded = dc.load(path)
        assert loaded.get_params() == fitted.get_params()
        assert np.array_equal(
            values(loaded.transform(data.iloc[:, ::-1])), values(fitted.transform(data))
        )
