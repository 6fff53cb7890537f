"""Trees under a budget far below the matrix."""

import dask
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import daskcorr as dc
from daskcorr.cluster.trees import merges
from tests.cluster.test_linkage import METHODS

N = 1_500  # the matrix takes 18 MB


def tight():
    return dask.config.set({"daskcorr.memory": "1.5MB"})


def points(shape):
    rng = np.random.default_rng(3)
    return {
        "cells": lambda: dc.datasets.cells(N, n_dims=10).X,
        "duplicates": lambda: rng.normal(size=(N // 2, 4))[
            np.maximum(rng.integers(-N // 3, N // 2, N), 0)
        ],
        "one huge cluster": lambda: np.diag(np.linspace(1, 3, N))[:, 1:] ** 2,
        "chain": lambda: np.cumsum(np.geomspace(1, 50, N))[:, None],
        "ties": lambda: rng.integers(0, 12, (N, 3)),
    }[shape]()


def assert_greedy(rows, square, method):
    """Each merge joins a closest pair at its true height: SciPy's tree, up to ties."""
    square, sizes = square ** (2 if method == "ward" else 1), np.ones(N)
    np.fill_diagonal(square, np.inf)
    place = list(range(N))
    for left, right, height, _ in rows:
        a, b = place[int(left)], place[int(right)]
        x, y, between = square[a], square[b], square[a, b]
        assert height ** (2 if method == "ward" else 1) == pytest.approx(
            between, rel=1e-9, abs=1e-12
        )
        assert between <= min(x.min(), y.min()) * (1 + 1e-9) + 1e-12
        n, m = sizes[a], sizes[b]
        square[b] = square[:, b] = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (n * x + m * y) / (n + m),
            "weighted": (x + y) / 2,
            "ward": ((n + sizes) * x + (m + sizes) * y - sizes * between) / (n + m + sizes),
        }[method]
        square[a] = square[:, a] = square[b, b] = np.inf
        sizes[b] += n
        place.append(b)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["cells", "duplicates", "one huge cluster", "chain", "ties"])
@pytest.mark.diagonal
def test_scipys_tree(shape, method, scheduler, monkeypatch):
    if (len(shape) + len(method) + len(scheduler)) % 2:  # half with no room for scratch files
        monkeypatch.setattr("daskcorr.cluster.trees.agglomeration.free_bytes", lambda _: 0)
    matrix = dc.distances(points(shape), metric="euclidean", dtype="float64")
    square = matrix.to_numpy()
    with tight():
        rows = dc.linkage(matrix, method=method).linkage.values
    assert hierarchy.is_valid_linkage(rows)
    assert_greedy(rows, square, method)
    if shape != "ties":
        expected = hierarchy.linkage(squareform(square), method)
        np.testing.assert_allclose(
            hierarchy.cophenet(rows), hierarchy.cophenet(expected), 1e-9, 1e-9
        )


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize("held", ["stored", "persisted", "geodesic", "abs_kendall"])
def test_every_source(held, method, tmp_path):
    values = dc.datasets.cells(N, n_dims=60).X
    matrix = dc.distances(
        values, metric=held if held in dc.metric_names() else None, dtype="float64"
    )
    square = matrix.to_numpy()
    dc.save(matrix, tmp_path / "d.zarr", chunks=256)
    matrix = {"stored": dc.load(tmp_path / "d.zarr"), "persisted": matrix.persist()}.get(
        held, matrix
    )
    with tight():
        assert_greedy(dc.linkage(matrix, method=method).linkage.values, square, method)


@pytest.mark.parametrize("method", ["single", "ward"])
def test_an_interrupted_tree_resumes(method, tmp_path, monkeypatch):
    matrix, path = dc.distances(points("cells"), dtype="float64"), tmp_path / "progress.zarr"
    expected, add, added = dc.linkage(matrix, method=method).linkage, merges.Merges.add, []

    def add_then_stop(self, pairs, heights, **options):
        add(self, pairs, heights, **options)
        added.append(len(pairs))
        if len(added) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(merges.Merges, "add", add_then_stop)
    with tight():
        with pytest.raises(KeyboardInterrupt):
            dc.linkage(matrix, method=method, checkpoint=path)
        for _ in range(2):
            np.testing.assert_allclose(
                dc.linkage(matrix, method=method, checkpoint=path).linkage, expected
            )
        with pytest.raises(ValueError, match="not a checkpoint of this tree"):
            dc.linkage(matrix, method="average", checkpoint=path)
    assert 0 < added[0] < sum(added) == N - 1


def test_a_budget_too_small_for_any_tree_is_refused():
    matrix = dc.distances(points("cells"))
    with (
        dask.config.set({"daskcorr.memory": "100kB"}),
        pytest.raises(ValueError, match="a tree of 1,500"),
    ):
        dc.linkage(matrix)
