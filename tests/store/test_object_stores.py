"""Input and output at URLs: in fsspec's memory, or on the S3 server that DASKCORR_TEST_S3 names."""

import os
import uuid

import dask
import numpy as np
import pandas as pd
import pytest

import daskcorr as dc
from daskcorr.pairwise.sources.stored import Chunks
from daskcorr.runtime.locations import files_under, located
from daskcorr.store.checkpoints import Checkpoint

BUCKET = os.environ.get("DASKCORR_TEST_S3")


@pytest.fixture
def url():
    return f"{BUCKET or 'memory://bucket'}/{uuid.uuid4().hex}"


@pytest.fixture
def where(request):
    """Worker processes cannot see another's memory."""
    return f"--scheduler {request.getfixturevalue('client').scheduler.address}" if BUCKET else ""


@pytest.fixture
def counts(command, url):
    data = dc.datasets.counts(300, 200, n_types=3)
    data.write_h5ad("x.h5ad")
    command(f"convert x.h5ad -o {url}/x.zarr")
    return data


def test_every_kind_of_input(counts, url, tmp_path, where, command):
    frame = pd.DataFrame(counts.X.toarray(), counts.obs_names, counts.var_names)
    frame.to_csv("x.csv.gz")
    frame.to_parquet("x.parquet")
    expected = dc.neighbors(dc.distances(counts), 15).indices
    for name in ("x.h5ad", "x.csv.gz", "x.parquet"):
        located(f"{url}/{name}").write_bytes((tmp_path / name).read_bytes())
    for name in ("x.zarr", "x.h5ad", "x.csv.gz", "x.parquet"):
        budget = "--memory 2MB" if name in ("x.zarr", "x.h5ad") else ""
        command(f"neighbors {url}/{name} --rows obs {budget} {where} -o out-{name}")
        assert np.array_equal(dc.load(f"out-{name}/result.zarr").indices, expected)


def test_results_are_written_and_guarded(counts, url, where, command):
    line = f"cluster {url}/x.zarr --preset single-cell -k 3 --bootstrap 3 {where} -o {url}/out"
    with dask.config.set({"daskcorr.checkpoint-seconds": 0}):
        command(line)
    command(f"assign x.h5ad --fit {url}/out -o new")
    with located(f"{url}/out/labels.csv").open() as file:
        assert pd.read_csv(file)["cluster"].equals(pd.read_csv("new/labels.csv")["cluster"])
    assert not any("checkpoint" in name for name in files_under(located(f"{url}/out")))
    command(line.replace("-k 3", "-k 4"), fails="--overwrite")
    command(f"images {url}/x.zarr --n-features 9 {where} -o {url}/out --overwrite")
    assert dc.load(f"{url}/out/images.zarr").compute().shape == (300, 1, 3, 3)
    assert not located(f"{url}/out/labels.csv").exists()
    command(f"distances {url}/x.zarr -o {url}/x.zarr/inside", fails="over the input")
    command(f"distances x.h5ad -o {url}/x.zarr --overwrite", fails="did not write it")
    command(f"annotate {url}/x.zarr new", fails="annotate a copy")


def test_a_matrix_resumes(counts, url, where, command, monkeypatch):
    matrix, write, written = dc.distances(counts), Chunks.write, []

    def counted(self, i, j, values):
        if len(written) == 4:
            written.append(None)
            raise KeyboardInterrupt
        write(self, i, j, values)
        written.append((i, j))

    monkeypatch.setattr(Chunks, "write", counted)
    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        dc.save(matrix, f"{url}/d.zarr", chunks=100)
    with pytest.raises(ValueError, match="unfinished"):
        dc.load(f"{url}/d.zarr")
    command(f"distances {url}/x.zarr {where} -o {url}/d.zarr")
    assert written.count((0, 0)) == 1
    assert np.array_equal(dc.load(f"{url}/d.zarr").to_numpy(), matrix.to_numpy())


def test_a_checkpoint_outlives_a_write_that_is_cut_off(url, monkeypatch):
    store = Checkpoint(f"{url}/kept", "job", "test")
    store.write({"a": ("x", [1])})
    monkeypatch.setattr("daskcorr.store.stores.write_variables", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.write({"a": ("x", [2])})
    assert store.read()["a"] == 1


def test_credentials_appear_nowhere(counts, url, where, command, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, os.environ.get(name) if BUCKET else uuid.uuid4().hex)
    secrets = [os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    said = command(f"cluster {url}/x.zarr -k 3 {where} -o {url}/out").output
    for bad in (f"s3://{':'.join(secrets)}@bucket/x.zarr", f"s3://bucket/x.zarr?key={secrets[1]}"):
        said += command(f"cluster {bad} -k 3 -o out", fails="no credentials").output
    top = located(f"{url}/out")
    everything = said.encode() + b"".join((top / name).read_bytes() for name in files_under(top))
    assert not any(secret.encode() in everything for secret in secrets)
