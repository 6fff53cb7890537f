import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import zarr
from sklearn.metrics import adjusted_rand_score

import daskcorr as dc
from daskcorr.workflows.analysis import FILES
from tests.formats.test_reading import AWKWARD
from tests.store import samples
from tests.store.test_stores import snapshot

STEPS = "--target-sum 1e4 --log1p --n-top-genes 100 --scale --n-pcs 8"


@pytest.fixture(autouse=True)
def counts(tmp_path):
    adata = dc.datasets.counts(120, 300, n_types=3)
    adata.write_h5ad(tmp_path / "x.h5ad")
    return adata


def python(*args, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("method", ["pam", "fast", "ward"])
def test_cluster(method, command, counts):
    command(f"cluster x.h5ad {STEPS} -k 3 --method {method} --bootstrap 5 --label label -o out")
    labels, result = pd.read_csv("out/labels.csv"), dc.load("out/result.zarr")
    assert labels.columns[:2].tolist() == ["name", "cluster"]
    assert labels["name"].tolist() == counts.obs_names.tolist()
    assert np.array_equal(result.labels, labels["cluster"])
    assert result.ari == pytest.approx(adjusted_rand_score(counts.obs["label"], labels["cluster"]))
    assert result.ari > 0.9
    assert (result.jaccard.shape, result.preprocessing["n_pcs"]) == ((5, 3), 8)
    assert "3 of 3 clusters held up" in Path("out/report.html").read_text()


def test_distances_feed_cluster(command, counts):
    command("distances x.h5ad --log1p --metric sqrt_abs_spearman --alpha 2 -o d.zarr")
    expected = dc.distances(np.log1p(counts.X), metric="sqrt_abs_spearman", alpha=2)
    assert np.array_equal(dc.load("d.zarr").to_numpy(), expected.to_numpy())
    command("cluster d.zarr -k 4 -o out")
    assert np.array_equal(pd.read_csv("out/labels.csv")["cluster"], dc.pam(expected, 4).labels)
    command("cluster d.zarr -k 4 --scale -o other", fails="--scale does not apply")


def test_a_range_of_k(command):
    command(f"cluster x.h5ad {STEPS} -k 2:6 --method average --bootstrap 3 -o out")
    result = dc.load("out/result.zarr")
    assert (result["k"], result.n_clusters.values.tolist()) == (3, [2, 3, 4, 5, 6])
    assert "Choosing k" in Path("out/report.html").read_text()
    assert {entry.name for entry in Path("out").iterdir()} == {".daskcorr.json", *FILES}


def test_neighbors(command, counts):
    command("neighbors x.h5ad --metric wasserstein --p 2 -k 4 -o near")
    expected = dc.neighbors(dc.distances(counts, metric="wasserstein", p=2), 4)
    pd.testing.assert_frame_equal(
        pd.read_csv("near/edges.csv"), dc.edge_list(expected), check_dtype=False
    )
    command("distances x.h5ad --axis var -o d.zarr")
    command("neighbors d.zarr --radius 0.7 -o network")
    assert dc.load("network/result.zarr").equals(
        dc.neighbors(dc.distances(counts, axis="var"), radius=0.7)
    )


def test_queries_get_the_references_preprocessing(command, counts):
    counts[5:9].copy().write_h5ad("queries.h5ad")
    command(f"neighbors queries.h5ad --reference x.h5ad {STEPS} -k 1 -o out")
    edges = pd.read_csv("out/edges.csv")
    assert edges["source"].tolist() == edges["target"].tolist() == counts.obs_names[5:9].tolist()


def test_modules(command):
    command("modules x.h5ad --target-sum 1e4 --log1p --min-size 5 -o out")
    result = dc.load("out/result.zarr")
    assert result.sizes["module"] >= 2
    assert np.array_equal(pd.read_csv("out/modules.csv")["module"], result.labels)
    np.testing.assert_allclose(pd.read_csv("out/eigengenes.csv", index_col=0), result.eigengenes)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("atlas.zarr --axis var", "streamed"),
        ("neighbors atlas.zarr --metric geodesic --memory 1GB", "scratch files"),
        ("cluster atlas.zarr --n-top-genes 500 --n-pcs 50 -k 2:12 -o out", "sampled method"),
        ("atlas.zarr --n-top-genes 500 --n-pcs 50 -k 30 --method ward", "by sweeps"),
    ],
)
def test_plan_reads_little_and_writes_nothing(line, says, command, tmp_path):
    zarr.create_array("atlas.zarr", shape=(400_000, 1_000), chunks=(1_000, 1_000), dtype="f4")
    before, printed = snapshot(tmp_path), command(f"plan {line}").stdout
    assert all(word in printed for word in (says, "Memory:", "Disk:", "Time:"))
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("prefix", ["plan ", ""])
def test_a_job_that_cannot_fit_is_refused_at_once(prefix, command):
    zarr.create_array("atlas.zarr", shape=(9_000_000, 1_000), chunks=(1_000, 1_000), dtype="f4")
    command(f"{prefix}distances atlas.zarr --n-pcs 9 -o d.zarr", fails="324.0 TB")
    command(
        f"{prefix}cluster atlas.zarr --n-pcs 9 -k 9 --method classic -o out",
        fails='use method "fast"',
    )


def test_names_are_inert_in_csv_and_html(command, rng):
    pd.DataFrame(rng.random((6, 5)), AWKWARD).to_csv("genes.tsv", sep="\t")
    command("cluster genes.tsv --rows var --axis var -k 6 -o out")
    names = pd.read_csv("out/labels.csv", dtype=str, keep_default_na=False)["name"].tolist()
    assert names == [name.replace("=", "'=") for name in AWKWARD]
    assert dc.load("out/result.zarr")["var"].values.tolist() == AWKWARD
    assert "&lt;b&gt;x" in Path("out/report.html").read_text()


def test_existing_output(command, tmp_path):
    command("cluster x.h5ad -k 3 -o out")
    Path("out/notes.txt").write_text("mine")
    command("cluster x.h5ad -k 3 -o out --memory 1GB --threads 1")
    before = snapshot(tmp_path)
    command("cluster x.h5ad -k 4 -o out", fails="--overwrite")
    command("cluster x.h5ad -k 999 -o out --overwrite", fails="only 120")
    assert snapshot(tmp_path) == before
    command("cluster x.h5ad -k 4 -o out --overwrite")
    assert pd.read_csv("out/labels.csv")["cluster"].max() == 3
    assert Path("out/notes.txt").read_text() == "mine"
    Path("theirs").mkdir()
    Path("theirs/labels.csv").write_text("mine")
    command("cluster x.h5ad -k 4 -o theirs --overwrite", fails="did not write it")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster y.h5ad -k 2 -o out", "y.h5ad does not exist"),
        ("cluster x.h5ad -o out", "Missing option '-k'"),
        ("cluster x.h5ad -k 0 -o out", "at least 1"),
        ("cluster x.h5ad -k 2 --metric pearson -o out", "no metric 'pearson'; try"),
        ("cluster x.h5ad -k 2 --label kind -o out", "no column 'kind'"),
        ("cluster x.h5ad -k 2 --method ward --metric cosine -o out", "Ward needs"),
        ("cluster x.h5ad -k 2 --memory lots -o out", "not a size"),
        ("cluster x.h5ad -k 2 --memory 1kB -o out", "budget is 1 kB"),
        ("cluster x.h5ad -k 9:2 -o out", "range such as 2:12"),
        ("modules x.h5ad --n-pcs 5 -o out", "leave --n-pcs out"),
        ("distances x.h5ad -o x.h5ad --overwrite", "over the input"),
        ("train x.h5ad --label label --n-splits 99 -o out", "--n-splits"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(line, message, command, tmp_path):
    before = snapshot(tmp_path)
    command(line, fails=message)
    assert snapshot(tmp_path) == before


def test_khan_on_threads_and_on_workers(command, client, shared):
    line = "cluster --scale --metric sqrt_abs_pearson -k 4 --bootstrap 100 --label label"
    data = shared / "data/cancer_clustering/khan-2001.h5ad"
    command(line, data, "-o", "threads")
    python(
        "-m",
        "daskcorr",
        *line.split(),
        data,
        "-o",
        "workers",
        "--scheduler",
        client.scheduler.address,
    )
    assert dc.load("threads/result.zarr").identical(dc.load("workers/result.zarr"))


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_help_imports_nothing_heavy():
    code = "import sys, daskcorr.cli; print({'numpy', 'dask', 'pandas'} & sys.modules.keys())"
    assert python("-c", code) == "set()\n"


def test_a_second_run_compiles_nothing_and_clustering_needs_no_torch(command):
    line = f"cluster x.h5ad {STEPS} -k 3 --bootstrap 2 -o out"
    command(line)
    code = f"import sys, daskcorr.cli as c; c.main({line.split()}, standalone_mode=False)"
    code += "; assert 'torch' not in sys.modules"
    log = python("-c", code, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.parametrize(
    ("line", "same"),
    [
        ("x.h5ad", "distances x.h5ad"),
        ("--log1p -k5 x.h5ad", "cluster x.h5ad -k 5 --log1p"),
        ("x.h5ad --job neighbors -k 5 --memory 1GB", "neighbors x.h5ad -k 5 --memory 1GB"),
        ("--job=cluster x.h5ad --seed 1 --overwrite", "cluster x.h5ad"),
    ],
)
def test_plan_can_tell_the_job_from_its_flags(line, same, command):
    assert command(f"plan {line}").output == command(f"plan {same}").output


def test_plan_ignores_no_flag_of_another_job(command):
    said = command("plan x.h5ad --n-boot 5").stderr
    assert "--bootstrap has no part in a plan of distances" in said
    command("plan distances x.h5ad --n-boot 5", fails="No such option")


@pytest.mark.parametrize(
    "job", ["modules", "images", "compare --metric cosine --label label", "train --label label"]
)
def test_any_job_can_be_planned(job, command, tmp_path):
    before = snapshot(tmp_path)
    assert "Memory: a" in command(f"plan {job} x.h5ad").stdout
    line = f"{job} x.h5ad --memory 10kB -o out"
    assert command(f"plan {line}", fails="budget").stderr == command(line, fails="budget").stderr
    assert snapshot(tmp_path) == before


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("line", "fingerprint"),
    [
        ("cluster -k 2:3 --log1p --label kind --bootstrap 2 --subsample 0.8", "85697e23c14397ce"),
        ("compare --metric cosine -k 2 --bootstrap 2 --duplicates keep", "23788233182b0def"),
        ("modules --min-size 2 --scale", "38db43306f63864c"),
        ("neighbors -k 2", "26a3f82de51f66d7"),
        ("images --log1p", "7e44360c87eccc1d"),
    ],
)
def test_a_job_knows_the_folder_that_the_first_release_wrote(line, fingerprint, command):
    """The fingerprints are those that commit 8b85ee1 gave these jobs."""
    table, kinds = samples.data()
    table.assign(kind=kinds).to_csv("data.csv")
    command(f"{line} data.csv --rows obs -o out")
    assert json.loads(Path("out/.daskcorr.json").read_text())["fingerprint"].startswith(fingerprint)
