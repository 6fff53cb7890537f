"""The dynamic cut against R's dynamicTreeCut, and gene modules.

`python -m tests.cluster.test_dynamic_cut` asks R again and rewrites its answers.
"""

import itertools
import json
import pickle
import subprocess
import tempfile
from pathlib import Path

import dask
import numpy as np
import pytest
from scipy.linalg import hadamard

import daskcorr as dc
from tests import oracles
from tests.containers import CONTAINERS, frame

ANSWERS = Path(__file__).with_name("dynamic_tree_cut.json")
CASES = list(
    itertools.product(
        ["average", "complete"],
        ["sqrt_abs_pearson", "euclidean"],
        [(5, 0), (20, 1), (10, 2), (3, 4)],
    )
)


def distances_of(metric):
    return dc.distances(
        dc.datasets.cells(300, n_dims=14, n_types=12), metric=metric, dtype="float64"
    )


def by_r(square, method, min_size, deep_split):
    script = f"""d <- matrix(readBin("d", "double", {square.size}), {len(square)})
        tree <- hclust(as.dist(d), "{method}")
        cat(dynamicTreeCut::cutreeHybrid(tree, d, minClusterSize = {min_size},
            deepSplit = {deep_split}, verbose = 0)$labels)"""
    with tempfile.TemporaryDirectory() as folder:
        square.tofile(Path(folder, "d"))
        return subprocess.check_output(["Rscript", "-e", script], cwd=folder, text=True)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_r_agrees(case):
    method, metric, (min_size, deep_split) = case
    expected = np.array(json.loads(ANSWERS.read_text())[str(case)].split(), int)
    tree = dc.linkage(distances_of(metric), method=method)
    found = dc.cut(tree, min_size=min_size, deep_split=deep_split).labels
    assert oracles.same_partition(found, expected)
    assert np.array_equal(found == -1, expected == 0)


def test_a_loaded_tree_needs_its_distances(tmp_path):
    matrix = distances_of("euclidean")
    tree = dc.linkage(matrix)
    dc.save(tree, tmp_path / "tree.zarr")
    dc.save(matrix, tmp_path / "d.zarr", chunks=64)
    for loaded in (dc.load(tmp_path / "tree.zarr"), pickle.loads(pickle.dumps(tree))):
        with pytest.raises(ValueError, match="distances="):
            dc.cut(loaded, min_size=10)
    with dask.config.set({"daskcorr.memory": "500kB"}):
        found = dc.cut(loaded, min_size=10, distances=dc.load(tmp_path / "d.zarr"))
    assert found.identical(dc.cut(tree, min_size=10))


def blocks(rng, sizes, samples=64):
    patterns = hadamard(samples)[1:] + 0.0
    return patterns[np.repeat(range(len(sizes)), sizes)].T + 0.2 * rng.normal(
        size=(samples, sum(sizes))
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_block_below_the_least_size_is_unassigned(seed):
    found = dc.modules(blocks(np.random.default_rng(seed), [10, 10, 2]), min_size=5)
    assert found.labels.values.tolist() == [0] * 10 + [1] * 10 + [-1] * 2
    assert found.sign.values.tolist() == [1] * 20 + [0] * 2


@pytest.mark.parametrize("container", ["frame", "zarr_csr"])
def test_signs_eigengenes_and_membership(container, scheduler, tmp_path, rng):
    values = blocks(rng, [12, 10])
    values[:, 6:12] *= -1
    values = np.c_[values, np.ones(64)]
    with pytest.warns(UserWarning, match="'g22'"):
        found = dc.modules(CONTAINERS[container](values, tmp_path), min_size=5)
    assert found.sign.values.tolist() == [1] * 6 + [-1] * 6 + [1] * 10 + [0]
    standard = (values[:, :12] - values[:, :12].mean(axis=0)) / values[:, :12].std(axis=0, ddof=1)
    left, singular, _ = np.linalg.svd(standard)
    np.testing.assert_allclose(np.abs(found.eigengenes[:, 0]), np.abs(left[:, 0]) * np.sqrt(63))
    assert found.variance_explained[0] == pytest.approx(singular[0] ** 2 / (singular**2).sum())
    assert np.corrcoef(found.eigengenes[:, 0], hadamard(64)[1])[0, 1] > 0.99
    expected = np.corrcoef(values[:, :22].T, found.eigengenes.T)[:22, 22:]
    np.testing.assert_allclose(found.kme[:22], expected, atol=1e-12)
    np.testing.assert_allclose(found.membership[:12], expected[:12, 0])


def test_modules_with_missing_values_and_with_none_to_find(rng):
    table = frame(blocks(rng, [10, 10])).mask(rng.random((64, 20)) < 0.05)
    assert dc.modules(table, min_size=5).labels.values.tolist() == [0] * 10 + [1] * 10
    assert dc.modules(table, min_size=30).eigengenes.shape == (64, 0)


if __name__ == "__main__":
    answers = {
        str(case): by_r(distances_of(case[1]).to_numpy(), case[0], *case[2]) for case in CASES
    }
    ANSWERS.write_text(json.dumps(answers, indent=0) + "\n")
