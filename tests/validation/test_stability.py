import itertools

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import make_blobs

import daskcorr as dc
from daskcorr.cluster.methods import get_method
from daskcorr.validation import consensus, multiscale, replicates
from daskcorr.validation.draws import Draws
from tests.containers import annotated


def jaccard(cluster, drawn, others):
    kept = set(cluster) & set(drawn)
    return max(len(kept & other) / len(kept | other) for other in others) if kept else 0


def flat(values, draw, k, method):
    """Each distinct row's label among the rows `draw`, which may repeat."""
    if method == "pam":
        drawn, counts = np.unique(draw, return_counts=True)
        matrix = dc.distances(values[drawn], metric="euclidean", dtype="float64")
        return dict(zip(drawn, dc.pam(matrix, k, weights=counts).labels.values, strict=True))
    labels = hierarchy.fcluster(hierarchy.linkage(values[draw], method), k, "maxclust")
    return dict(zip(draw, labels, strict=True))


def clades(values, draw, method, metric="euclidean"):
    sets = [{row} for row in draw]
    for left, right, *_ in hierarchy.linkage(values[draw], method, metric):
        sets.append(sets[int(left)] | sets[int(right)])
    return sets


@pytest.mark.parametrize("method", ["pam", "average", "ward"])
@pytest.mark.parametrize(
    ("resample", "duplicates"), [("profiles", "drop"), ("profiles", "keep"), ("features", "drop")]
)
def test_scores_equal_the_definition(method, resample, duplicates, rng):
    values, resamples = rng.normal(size=(40, 40)), rng.integers(0, 40, (7, 40))
    matrix = dc.distances(values, metric="euclidean", dtype="float64")
    options = {"resample": resample, "duplicates": duplicates, "resamples": resamples}
    found = dc.stability(matrix, 4, method=method, consensus=True, **options)
    original, (n1, n2), expected = found.labels.values, np.zeros((2, 40, 40)), []
    assert np.array_equal(
        original, pd.factorize(np.array([*flat(values, np.arange(40), 4, method).values()]))[0]
    )
    for draw in resamples:
        if resample == "features":
            new = flat(values[:, draw], np.arange(40), 4, method)
        else:
            new = flat(values, draw if duplicates == "keep" else np.unique(draw), 4, method)
        sets = [{row for row in new if new[row] == label} for label in set(new.values())]
        expected.append([jaccard(np.flatnonzero(original == c), new, sets) for c in range(4)])
        for i, j in itertools.product(new, new):
            n1[i, j], n2[i, j] = n1[i, j] + 1, n2[i, j] + (new[i] == new[j])
    np.testing.assert_allclose(found.jaccard, expected)
    assert np.array_equal(found.dissolved, (np.array(expected) < 0.5).mean(axis=0) > 0.4)
    shares = pd.DataFrame(n2) / n1
    np.testing.assert_allclose(found.consensus, shares, 1e-6)
    own = (original[:, None] == original) & ~np.eye(40, dtype=bool)
    np.testing.assert_allclose(found.confidence, shares.where(own).mean(axis=1))
    each = pd.Series(squareform(shares, checks=False)).dropna()
    assert found.upsilon == pytest.approx(
        each[each > 0.5].median() * (1 - each[each <= 0.5]).median()
    )
    assert found.pac == pytest.approx(each.between(0.1, 0.9, "right").mean())


@pytest.mark.parametrize(("method", "duplicates"), [("average", "keep"), ("single", "drop")])
def test_every_node_of_a_tree_equals_the_definition(method, duplicates, rng):
    values, resamples = rng.normal(size=(33, 4)), rng.integers(0, 33, (6, 33))
    matrix = dc.distances(values, metric="euclidean", dtype="float64")
    found = dc.stability(matrix, method=method, duplicates=duplicates, resamples=resamples)
    nodes = clades(values, range(33), method)[33:-1]
    for scores, draw in zip(found.jaccard, resamples, strict=True):
        others = clades(values, draw if duplicates == "keep" else np.unique(draw), method)
        np.testing.assert_allclose(scores, [jaccard(node, draw, others) for node in nodes])
    assert found["size"].values.tolist() == [len(node) for node in nodes]
    assert dc.cut(found, k=3).k == 3


def test_subsamples_and_groups_are_drawn_as_asked(rng):
    data = annotated(rng.normal(size=(60, 5)))
    data.obs["donor"] = np.arange(60) // 6
    matrix = dc.distances(data)
    problem = get_method("pam").problem(matrix, 0)

    def counts(**options):
        draws = Draws.checked(matrix, problem, n_boot=9, duplicates="keep", **options)
        each = (draws.replicate(matrix.source, number) for number in range(9))
        return np.array([np.bincount(one.points, one.weights, 60) for one in each])

    assert (counts().sum(axis=1) == 60).all()
    assert (np.sort(counts(subsample=0.8)) == np.repeat([0, 1], [12, 48])).all()
    for share, total in ((None, 60), (0.5, 30)):
        found = counts(groups="donor", subsample=share)
        assert not np.ptp(found.reshape(9, 10, 6), axis=2).any()
        assert (found.sum(axis=1) == total).all()


@pytest.mark.parametrize("k", [None, 2])
def test_features_that_make_a_profile_constant_are_counted(k, rng):
    values = rng.normal(size=(4, 12))
    values[:, 5] = 0, 0, 0, 1
    matrix = dc.distances(values, axis="var").take(np.arange(2, 12))
    with pytest.warns(UserWarning, match="in 1 of 2 replicates"):
        found = dc.stability(
            matrix, k, method="average", resample="features", resamples=[[0, 1, 2], [0, 1, 3]]
        )
    assert found.n_constant.values.tolist() == [1, 0]


def test_sampled_pairs_come_close_and_know_their_error(monkeypatch):
    matrix = dc.distances(dc.datasets.cells(1_500, n_types=6))
    exact = dc.stability(matrix, 8, method="ward", n_boot=15)
    monkeypatch.setattr(consensus, "EXACT_UP_TO", 100)
    found = dc.stability(matrix, 8, method="ward", n_boot=15)
    assert abs(found.pac - exact.pac) < 4 * found.pac_error < 0.05
    assert exact.pac_error == 0
    np.testing.assert_allclose(found.confidence, exact.confidence, atol=0.03)


@pytest.mark.parametrize("method", ["pam", "average"])
def test_a_small_budget_changes_no_score(method):
    matrix = dc.distances(dc.datasets.cells(3_400 if method == "pam" else 900))
    expected = dc.stability(matrix, 3, method=method, n_boot=2)
    with dask.config.set({"daskcorr.memory": "20MB" if method == "pam" else "1.5MB"}):
        xr.testing.assert_identical(dc.stability(matrix, 3, method=method, n_boot=2), expected)


def test_replicates_outlive_an_interruption(monkeypatch, tmp_path, rng):
    matrix, batch, done = dc.distances(rng.normal(size=(50, 5))), replicates._batch, []
    expected = dc.stability(matrix, 3, n_boot=250)

    def counted(*arguments):
        if len(done) == 1:
            done.append(slice(0, 0))
            raise KeyboardInterrupt
        done.append(arguments[-1])
        return batch(*arguments)

    monkeypatch.setattr(replicates, "_batch", counted)
    options = {"checkpoint": tmp_path / "b.zarr"}
    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        dc.stability(matrix, 3, n_boot=200, **options)
    xr.testing.assert_identical(dc.stability(matrix, 3, n_boot=250, **options), expected)
    assert sum(span.stop - span.start for span in done) == 250
    with pytest.raises(ValueError, match="not a checkpoint of this bootstrap"):
        dc.stability(matrix, 4, **options)


@pytest.mark.parametrize("method", ["pam", "ward"])
def test_stability_chooses_k(method):
    matrix = dc.distances(make_blobs(120, 20, centers=4, random_state=0)[0])
    found = dc.choose_k(matrix, range(2, 8), method=method, criterion="stability", n_boot=12)
    alone = dc.stability(matrix, 6, method=method, n_boot=12)
    assert found.k == 4
    assert found.jaccard.shape == (12, 4)
    assert found.mean_jaccard.sel(n_clusters=6) == alone.jaccard.mean()
    assert found.all_pac.sel(n_clusters=6) == alone.pac


def test_multiscale_counts_whole_nodes(scheduler, rng):
    values = rng.normal(size=(12, 30)) + np.repeat(2 * rng.normal(size=(2, 30)), 6, axis=0)
    found = dc.multiscale(
        dc.distances(values, metric="correlation"), n_boot=150, scales=[0.5, 1, 1.5]
    )
    nodes = clades(values, range(12), "average", "correlation")[12:]
    trees = [
        clades(values[:, rng.integers(0, 30, 15)], range(12), "average", "correlation")
        for _ in range(400)
    ]
    expected = [np.mean([node in tree for tree in trees]) for node in nodes]
    np.testing.assert_allclose(found.frequency.sel(scale=0.5), expected, atol=0.15)
    assert found.au[-3:].values.tolist() == [1, 1, 1]
    assert found.bp[:-3].min() < 0.6


def test_the_multiscale_fit_recovers_a_known_curve_with_honest_errors(rng):
    ratios = np.array(multiscale.SCALES)
    shares = (
        rng.binomial(1_000, stats.norm.sf(-0.9 * ratios**0.5 + 0.6 / ratios**0.5), (500, 10))
        / 1_000
    )
    found = multiscale.fit(shares, ratios, 1_000)
    for name, z in (("au", 1.5), ("bp", 0.3)):
        assert found[name].mean() == pytest.approx(stats.norm.cdf(z), abs=0.003)
        assert found[name].std() == pytest.approx(found[f"{name}_error"].mean(), rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "PAM needs k"),
        ({"k": 2, "subsample": 1}, "9 of 9"),
        ({"k": 2, "groups": [1] * 9}, "one group"),
        ({"k": 2, "groups": "donor"}, "no column 'donor'"),
        ({"k": 2, "resample": "features"}, "stored or precomputed"),
    ],
)
def test_bad_options(options, message, rng):
    matrix = dc.distances(squareform(pdist(rng.random((9, 2)))), metric="precomputed")
    with pytest.raises(ValueError, match=message):
        dc.stability(matrix, **options)


def test_data_changed_since_is_not_resampled(rng):
    values = rng.random((9, 5))
    matrix = dc.distances(values)
    values += 1
    with pytest.raises(ValueError, match="has changed"):
        dc.stability(matrix, 2, resample="features")


def test_the_command(command):
    data = annotated(make_blobs(60, 9, centers=3, random_state=0)[0])
    data.obs["donor"] = np.arange(60) % 10
    data.write_h5ad("x.h5ad")
    said = command("cluster x.h5ad -k 2:5 --criterion stability --groups donor --bootstrap 9 -o a")
    assert "3 of 3 clusters held up in 9" in said.output
    assert (pd.read_csv("a/labels.csv")["confidence"] == 1).all()
    command("cluster x.h5ad -k 4 --method ward --resample features --bootstrap 5 -o b")
    expected = dc.stability(dc.distances(data), 4, method="ward", resample="features", n_boot=5)
    assert np.array_equal(dc.load("b/result.zarr").jaccard, expected.jaccard)
    command("cluster x.h5ad -k 4 --subsample 0.5 -o c", fails="add --bootstrap")


def test_blobs_are_stable_and_noise_is_not(rng):
    blobs, noise = make_blobs(200, 50, centers=5, random_state=0)[0], rng.normal(size=(200, 50))
    assert dc.stability(dc.distances(blobs), 5, n_boot=30).jaccard.min() == 1
    assert dc.stability(dc.distances(noise), 5, n_boot=30).dissolved.all()


@pytest.mark.parametrize(("n", "method"), [(150, "pam"), (150, "ward"), (3_400, "pam")])
def test_one_seed_gives_one_answer(n, method, everywhere, rng):
    matrix = dc.distances(rng.normal(size=(n, 8)))
    first, *others = everywhere(lambda: dc.stability(matrix, 4, method=method, n_boot=6))
    for other in others:
        xr.testing.assert_identical(other, first)
    assert len(np.unique(first.jaccard, axis=0)) == 6
    assert not dc.stability(matrix, 4, method=method, n_boot=6, random_state=1).equals(first)


def test_a_cluster_of_nearly_everything_is_pointed_out(rng):
    found = dc.stability(dc.distances(rng.normal(size=(100, 9))), 2, method="single", n_boot=5)
    assert found.dominant.values.tolist() == [True, False]


def test_draws_with_fewer_profiles_than_k():
    matrix = dc.distances([[0], [1], [5]], metric="euclidean")
    assert dc.stability(matrix, 3, resamples=[[0, 0, 2]]).jaccard.values.tolist() == [[1, 0, 1]]
    with pytest.raises(ValueError, match="positions below 3"):
        dc.stability(matrix, 2, resamples=[[0, 3]])
