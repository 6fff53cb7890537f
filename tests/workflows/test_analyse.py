"""`dc.analyse`, `dc.write_report` and `dc.plan`, against the commands and the functions beneath."""

import gc
import re
import weakref
from pathlib import Path

import anndata as ad
import dask.array as da
import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score, silhouette_samples

import daskcorr as dc
from tests.store.test_stores import snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*(largest tried|singleton)")
POOR = [0, 17, 59]
STEPS = {"min_counts": 1, "log1p": True, "metric": "euclidean"}
FLAGS = "--min-counts 1 --log1p --metric euclidean"


@pytest.fixture(autouse=True)
def cells(tmp_path, monkeypatch):
    """Three types of cell, and three cells with no counts."""
    rng, types = np.random.default_rng(0), np.arange(60) % 3
    counts = rng.poisson(rng.gamma(1, 9, (3, 20))[types]).astype(np.float32)
    counts[POOR] = 0
    obs = pd.DataFrame({"type": np.array(list("abc"))[types]}, [f"c{i}" for i in range(60)])
    data = ad.AnnData(counts, obs.assign(donor=np.arange(60) % 7))
    data.write_h5ad(tmp_path / "x.h5ad")
    monkeypatch.chdir(tmp_path)
    return data


def figures(path):
    return re.findall(r"base64,([^\"]+)", Path(path).read_text("utf-8"))


def findings(path):
    return re.search(r'class="finding">(.*?)</div>', Path(path).read_text("utf-8"))[1]


def test_it_does_what_the_command_does(command):
    line = f"cluster x.h5ad {FLAGS} -k 2:4 --label type --bootstrap 4 --groups donor --seed 3"
    command(f"{line} -o command")
    options = {"k": range(2, 5), "label": "type", "bootstrap": 4, "groups": "donor", "seed": 3}
    found = dc.analyse("x.h5ad", output="python", **STEPS | {"min_counts": 1.0}, **options)
    assert dc.load("python/result.zarr").identical(dc.load("command/result.zarr"))
    assert Path("python/labels.csv").read_text() == Path("command/labels.csv").read_text()
    table = pd.read_csv("command/labels.csv")
    assert np.array_equal(found.labels, table["cluster"])
    np.testing.assert_allclose(found.confidence, table["confidence"], rtol=1e-6)
    dc.write_report(found, "report.html")
    assert figures("report.html") == figures("command/report.html")
    assert findings("report.html") == findings("command/report.html")
    command(f"{line} -o python")  # the same job, so it needs no --overwrite


FORMS = {
    "anndata": lambda data: data,
    "array": lambda data: data.X,
    "dask": lambda data: da.from_array(data.X, chunks=(25, 20)),
    "frame": lambda data: data.to_df(),
    "path": lambda data: Path("x.h5ad"),
    "sparse": lambda data: sparse.csr_matrix(data.X),
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_cover_every_row(form, cells):
    found = dc.analyse(FORMS[form](cells), k=3, method="average", label=cells.obs["type"], **STEPS)
    logged = np.log1p(np.delete(cells.X, POOR, axis=0).astype(float))
    expected = hierarchy.fcluster(hierarchy.linkage(logged, "average"), 3, "maxclust")
    assert np.flatnonzero(found.labels < 0).tolist() == POOR
    assert np.flatnonzero(found.filtered).tolist() == POOR
    assert np.array_equal(found.leaves, np.delete(np.arange(60), POOR))
    assert adjusted_rand_score(np.delete(found.labels.data, POOR), expected) == 1
    assert found.ari == adjusted_rand_score(np.delete(cells.obs["type"], POOR), expected)
    widths = np.delete(found.silhouette.data, POOR)
    np.testing.assert_allclose(widths, silhouette_samples(logged, expected), atol=1e-5)
    assert np.array_equal(dc.cut(found, k=3).labels, found.labels)


@pytest.mark.parametrize("form", ["anndata", "array"])
def test_labels_cover_every_gene(form, cells):
    kinds = np.arange(20) % 2
    found = dc.analyse(FORMS[form](cells), k=2, axis="var", min_mean=6, label=kinds)
    is_kept = cells.X.mean(axis=0) >= 6
    assert 2 < is_kept.sum() < 20
    assert np.array_equal(found.labels >= 0, is_kept)
    assert found.ari == pytest.approx(adjusted_rand_score(kinds[is_kept], found.labels[is_kept]))


def test_other_functions_take_the_result(cells):
    matplotlib.use("agg")
    found = dc.analyse(cells, k=3, bootstrap=3, label="type", **STEPS)
    assert cells.obs_names[found.medoids].tolist() == found.medoid_names.values.tolist()
    dc.save(found, "found.zarr")
    assert dc.load("found.zarr").identical(found)
    for fit in (found, dc.load("found.zarr")):
        assert np.array_equal(dc.assign(cells, fit).labels, found.labels)
    dc.annotate(cells, found)
    assert np.flatnonzero(cells.obs["pam"].isna()).tolist() == POOR
    everyone = dc.distances(np.log1p(cells.X), metric="euclidean")
    for draw in (dc.plot.silhouette, dc.plot.stability, dc.plot.labels, dc.plot.consensus):
        assert draw(found).has_data()
    assert dc.plot.embedding(everyone, found).has_data()
    assert dc.plot.clustermap(everyone, found).child_axes


def test_distances_are_taken_in_every_form(cells):
    matrix = dc.distances(cells, metric="manhattan")
    dc.save(matrix, "d.zarr")
    expected, square = dc.pam(matrix, 3).labels, squareform(pdist(cells.X, "cityblock"))
    for data, options in ((matrix, {}), ("d.zarr", {}), (square, {"metric": "precomputed"})):
        found = dc.analyse(data, k=3, label=cells.obs["type"], **options)
        assert np.array_equal(found.labels, expected)
        assert found.ari == pytest.approx(adjusted_rand_score(cells.obs["type"], expected))


def test_a_clusterer_that_finds_its_own_k(cells):
    found = dc.analyse(cells, method=DBSCAN(eps=2.5), bootstrap=3, **STEPS)
    expected = DBSCAN(eps=2.5).fit_predict(np.log1p(np.delete(cells.X, POOR, axis=0)))
    assert expected.max() > 0
    assert adjusted_rand_score(np.delete(found.labels.data, POOR), expected) == 1
    assert "Memory:" in str(dc.plan(cells, method=DBSCAN()))


def test_a_keyword_turns_a_presets_step_off(cells):
    options = {"k": 3, "preset": "single-cell", "output": "out"}
    assert "n_pcs" not in dc.analyse(cells, n_pcs=None, **options).preprocessing
    with pytest.raises(dc.StoreError, match="other data or options"):
        dc.analyse(cells, **options)


def test_one_answer_everywhere(cells, everywhere, client):
    first, *others = everywhere(lambda: dc.analyse("x.h5ad", k=3, bootstrap=3, **STEPS))
    others += [dc.analyse(cells, k=3, bootstrap=3, scheduler=x, **STEPS) for x in ("sync", client)]
    assert all(np.array_equal(first.jaccard, other.jaccard) for other in others)


@pytest.mark.parametrize("function", [dc.analyse, dc.plan])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "give k"),
        ({"k": "2:5"}, "whole number"),
        ({"k": []}, "k is empty"),
        ({"k": range(2, 10**30)}, "only 60"),
        ({"n_pc": 3}, "did you mean n_pcs"),
        ({"reference": "x.h5ad"}, "no option 'reference'"),
        ({"metric": "euclidean", "alpha": 2}, "euclidean has no option 'alpha'"),
        ({"method": "kmeans"}, "method must be one of"),
        ({"seed": 1, "random_state": 1}, "give only one"),
        ({"criterion": "silhouette"}, "among several k"),
        ({"subsample": 0.5}, "for the bootstrap"),
        ({"overwrite": True}, "give output too"),
        ({"join": "outer"}, "several files"),
        ({"preset": "cells"}, "single-cell"),
        ({"label": [1, 2]}, "expected 60 labels"),
        ({"threads": 0}, "at least 1"),
        ({"memory": "1kB"}, "budget is 1 kB"),
        ({"output": "x.h5ad"}, "over the input"),
    ],
)
def test_mistakes_are_named(function, options, message, tmp_path):
    before = snapshot(tmp_path)
    with pytest.raises(dc.InputError, match=message):
        function("x.h5ad", **{"k": 3} | options)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "option", [{"log1p": True}, {"metric": "cosine"}, {"label": "type"}, {"axis": "var"}]
)
def test_distances_refuse_the_options_of_data(option, cells):
    with pytest.raises(dc.InputError, match=f"so {min(option)}= does not apply"):
        dc.analyse(dc.distances(cells, metric="euclidean"), k=3, **option)


def test_a_report_needs_no_distances_and_takes_them(cells):
    found = dc.analyse(cells, k=3, **STEPS)
    dc.save(found, "found.zarr")
    dc.write_report(found, "own.html")
    dc.write_report(dc.load("found.zarr"), "bare.html", title="<types>")
    assert len(figures("bare.html")) == len(figures("own.html")) - 2
    assert "<h1>&lt;types&gt;</h1>" in Path("bare.html").read_text("utf-8")
    matrix = dc.distances(dc.Preprocessor(log1p=True).fit_transform(cells), metric="euclidean")
    dc.write_report(
        dc.load("found.zarr"), "given.html", distances=matrix.take(slice(None, None, -1))
    )
    assert figures("given.html") == figures("own.html")
    with pytest.raises(dc.InputError, match="lack profiles of the result: 'c1'"):
        dc.write_report(found, "wrong.html", distances=matrix.take(slice(2, None)))


def test_a_result_lets_go_of_its_data(cells):
    found = dc.analyse(values := cells.X.copy(), k=3, metric="euclidean")
    held = weakref.ref(values)
    del values, found
    gc.collect()
    assert held() is None


def _terms(cells, matrix):
    Path("sets.gmt").write_text("\t".join(["first", "", *cells.var_names[:9]]))
    return dc.enrich(dc.pam(dc.distances(cells, axis="var"), 2), annotations="sets.gmt")


def _scores(cells, matrix):
    return dc.nn.cross_validate(cells, label="type", n_splits=2, n_repeats=1, max_epochs=1)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda cells, matrix: dc.pam(matrix, 3), "60 samples were put in 3 clusters"),
        (lambda cells, matrix: dc.cut(dc.linkage(matrix), k=4), "were put in 4 clusters"),
        (lambda cells, matrix: dc.choose_k(matrix, [2, 3, 5]), "k was chosen from 2 to 5"),
        (lambda cells, matrix: dc.stability(matrix, 3, n_boot=4), "in 4 bootstrap replicates"),
        (lambda cells, matrix: dc.modules(cells, min_size=3), "of 20 genes fall into"),
        (lambda cells, _: dc.compare(cells, metrics=["euclidean"], k=3, n_boot=2), "stability"),
        (_terms, "9 of 20 genes were matched"),
        (_scores, "The linear model has"),
    ],
)
def test_every_kind_of_stored_result_has_a_report(make, says, cells):
    dc.save(make(cells, dc.distances(cells, metric="euclidean")), "result.zarr")
    dc.write_report(dc.load("result.zarr"), "report.html")
    assert says in findings("report.html")


def test_a_report_replaces_only_what_it_may(cells):
    matrix, page = dc.distances(cells, metric="euclidean"), Path("reports/page.html")
    for _ in range(2):
        dc.write_report(dc.pam(matrix, 3), page)
    with pytest.raises(dc.StoreError, match="other data or options"):
        dc.write_report(fit := dc.pam(matrix, 2), page)
    dc.write_report(fit, page, overwrite=True)
    page.write_bytes(page.read_bytes().replace(b"2 clusters", b"two kinds"))
    with pytest.raises(dc.StoreError, match="has been changed"):
        dc.write_report(fit, page)
    for theirs in ("x.h5ad", "reports"):
        with pytest.raises(dc.StoreError, match="did not write it"):
            dc.write_report(fit, theirs, overwrite=True)
    for other in (dc.linkage(matrix), dc.assign(cells, fit), cells.obs, matrix):
        with pytest.raises(dc.InputError, match="a report takes"):
            dc.write_report(other, "other.html")
    assert [entry.name for entry in page.parent.iterdir()] == ["page.html"]


def test_the_plan_is_the_commands(command, tmp_path):
    before = snapshot(tmp_path)
    planned = dc.plan("x.h5ad", k=range(2, 5), bootstrap=9, memory="1GB", output="out", **STEPS)
    printed = command(f"plan cluster x.h5ad {FLAGS} -k 2:4 --bootstrap 9 --memory 1GB").stdout
    assert f"{planned}\n" == printed
    assert (planned.budget, planned.disk, planned.threads) == (10**9, 0, 2)
    assert snapshot(tmp_path) == before
    large = dc.plan(da.zeros((20_000, 50), "f4"), k=3, method="average", memory="9GB")
    assert large.memory > 20_000**2 * 4 > planned.memory
    assert large.seconds > planned.seconds > 0
