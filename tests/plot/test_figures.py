"""What the figures draw, at both sizes, and the reports in a real browser."""

import base64
import io
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

import daskcorr as dc
from daskcorr.plot import trees

HOSTILE = ["<script>document.title='x'</script>", "$\\frac{$", "=SUM(A1)", "_猫{{7*7}}"]


def drawn(function, *arguments, **options):
    ax = Figure(layout="constrained").add_subplot()
    assert function(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


@pytest.fixture(scope="module")
def small():
    cells = dc.datasets.cells(60, n_dims=8, n_types=3)
    matrix = dc.distances(cells, metric="euclidean")
    return cells, matrix, dc.stability(matrix, 3, n_boot=10, consensus=True)


def test_the_dendrogram_is_scipys(small):
    tree = dc.linkage(small[1])
    expected = hierarchy.dendrogram(tree.linkage.values, no_plot=True)
    ax = drawn(dc.plot.dendrogram, tree)
    assert [t.get_text() for t in ax.get_xticklabels()] == [*small[1].names[expected["leaves"]]]
    theirs = np.stack([np.array(expected["icoord"]) / 10, expected["dcoord"]], axis=2)
    ours = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(ours, theirs[np.argsort(theirs[:, 1, 1])])


def test_support_is_written_on_the_tree(small):
    nodes = dc.stability(small[1], method="average", n_boot=5)
    assert (
        drawn(dc.plot.dendrogram, nodes).texts[-1].get_text()
        == f"{100 * nodes.jaccard[:, -1].mean():.0f}"
    )
    support = dc.multiscale(small[1], n_boot=5)
    assert drawn(dc.plot.dendrogram, support).texts[-1].get_text() == f"{100 * support.au[-2]:.0f}"


def test_a_chain_of_5000_leaves():
    matrix = dc.distances(np.cumsum(np.geomspace(1, 50, 5_000))[:, None], metric="euclidean")
    tree = dc.linkage(matrix, method="single")
    assert len(trees.top_of(tree.linkage.values, 4_999).tips) == 5_000
    assert len(drawn(dc.plot.dendrogram, tree).get_xticks()) == 80
    drawn(dc.plot.clustermap, matrix, tree)


def test_the_heat_map_holds_the_distances_in_the_trees_order(small):
    cells, matrix, scores = small
    tree = dc.linkage(matrix)
    order = hierarchy.leaves_list(tree.linkage)
    for result in (tree, None):
        heat = drawn(dc.plot.clustermap, matrix, result).child_axes[0]
        assert np.array_equal(heat.images[0].get_array(), matrix.to_numpy()[np.ix_(order, order)])
    notes = cells.obs.assign(depth=cells.X[:, 0])
    heat = drawn(dc.plot.clustermap, cells, scores, annotations=notes).child_axes[0]
    shown = scores.labels.sel(obs=[tick.get_text() for tick in heat.get_xticklabels()])
    assert heat.images[0].get_array().shape == (8, 60)
    assert np.count_nonzero(np.diff(shown)) == 2


def test_the_embedding_keeps_the_distances_of_a_plane(rng):
    points = rng.normal(size=(500, 2)) * [3, 1]
    matrix = dc.distances(points, metric="euclidean")
    found = drawn(dc.plot.embedding, matrix, dc.pam(matrix, 3)).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(pdist(found)), np.sort(pdist(points)), atol=1e-3)


def test_labels_silhouettes_and_stability(small):
    cells, matrix, scores = small
    counts = pd.crosstab(cells.obs["label"].to_numpy(), scores.labels.to_numpy()).to_numpy()
    written = drawn(dc.plot.labels, scores, cells.obs["label"][::-1]).texts
    assert sorted(int(text.get_text()) for text in written) == sorted(counts[counts > 0])
    widths = dc.silhouette(matrix, scores)
    steps = drawn(dc.plot.silhouette, scores, widths).patches[0].get_data().values
    assert np.array_equal(steps, np.sort(widths[scores.labels == 0])[::-1])
    assert {*drawn(dc.plot.stability, scores).lines[0].get_ydata()} <= {
        *scores.jaccard.values.mean(0)
    }
    assert drawn(dc.plot.consensus, scores).images[0].get_array().shape == (60, 60)
    with pytest.raises(ValueError, match=r"result of dc\.stability"):
        dc.plot.stability(dc.pam(matrix, 2))


def test_cluster_consensus_pools_the_pairs(small, rng):
    draws = np.tile(rng.permutation(60), (3, 1))  # all are drawn, so pairs weigh alike
    scores = dc.stability(
        small[1], 4, resamples=draws, resample="profiles", consensus=True, method="fast"
    )
    pairs = pd.DataFrame(np.where(np.eye(60), np.nan, scores.consensus))
    sums, counts = (
        x.groupby(scores.labels.data).sum().T.groupby(scores.labels.data).sum()
        for x in (pairs, pairs.notna())
    )
    np.testing.assert_allclose(scores.cluster_consensus, sums / counts, atol=1e-6)


def test_mean_images_by_class(small):
    cells, igtd = small[0], dc.IGTD().fit(small[0])
    first = drawn(dc.plot.images, igtd, cells, "label").child_axes[0].images[0].get_array()
    own = (cells.obs["label"] == min(cells.obs["label"])).to_numpy()
    np.testing.assert_allclose(first, igtd.transform(cells)[own, 0].mean(axis=0), rtol=1e-5)
    assert (
        drawn(dc.plot.convergence, igtd).lines[0].get_ydata()[-1] == igtd.error_ / igtd.errors_[0]
    )


def test_a_million_cells_draw_few_marks(rng):
    places = rng.normal(size=(1_000_000, 2)).astype(np.float32)
    labels = (places > 0) @ [1, 2]
    labels[:3] = 4
    result = xr.Dataset({"labels": ("obs", labels)}, {"obs": np.arange(len(labels))})
    matrix = dc.distances(places, metric="euclidean")
    ax = drawn(dc.plot.embedding, places, result)
    assert (len(ax.collections[0].get_offsets()) < 12_100, len(ax.texts)) == (True, 5)
    assert drawn(dc.plot.clustermap, matrix, result).child_axes[0].images[0].get_size() == (
        400,
        400,
    )
    assert len(drawn(dc.plot.silhouette, result, places[:, 0]).patches[0].get_data().values) == 150


def test_a_new_figure_and_reprs(small):
    matplotlib.use("agg")
    assert dc.plot.choose_k(dc.choose_k(small[1], range(2, 9))).figure.number
    matrix = dc.distances(pd.DataFrame(np.eye(4), HOSTILE))
    assert "4 x 4 obs by sqrt_signed_pearson, float32, computed on demand" in repr(matrix)
    assert "&lt;script&gt;" in matrix._repr_html_()
    assert "<script>" not in matrix._repr_html_()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


REPORTS = {
    "cluster": ("-k 2:4 --method average --bootstrap 5 --label label", 8, "clusters held up"),
    "modules": ("--min-size 5", 2, "fall into 2 modules"),
    "compare": ("--metric euclidean --metric cosine --label label --bootstrap 3", 2, "highest"),
    "train": ("--label label --n-splits 2 --n-repeats 1 --max-epochs 2", 5, "linear model"),
}


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_in_chromium(name, browser, command, rng):
    values = rng.normal(size=(48, 2)).repeat(10, axis=1) + rng.normal(0, 0.3, (48, 20))
    names = [f"{HOSTILE[at % 4]}{at}" for at in range(48)]
    pd.DataFrame(values, names, names[:20]).assign(label=HOSTILE * 12).to_csv("<b>$x.csv")
    flags, figures, finding = REPORTS[name]
    command(f"{name} <b>$x.csv --rows obs {flags} -o out")
    page, asked, path = browser.new_context(offline=True).new_page(), [], Path("out/report.html")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(path.absolute().as_uri())
    assert [url for url in asked if not url.startswith("data:")] == [page.url]
    assert finding in page.inner_text(".finding")
    assert page.locator("script, b").count() == 0
    assert "<b>$x" in page.title()
    assert name == "compare" or HOSTILE[0] in page.inner_text("body")
    assert f"daskcorr {dc.__version__}" in page.inner_text("#methods")
    assert f"daskcorr {name}" in page.inner_text(".facts")
    sources = page.evaluate("[...document.images].filter(i => i.naturalWidth).map(i => i.src)")
    assert len(sources) == figures
    for source in sources:
        assert (
            np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))).std() > 5
        )
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
