import dask
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import daskcorr as dc
from daskcorr.pairwise.neighbors import pruning, whole_rows
from daskcorr.store.checkpoints import Checkpoint
from tests import oracles
from tests.containers import CONTAINERS, frame


def assert_exact(found, square, k, *, same=True):
    square = square + np.diag(np.full(len(square), np.inf, square.dtype)) if same else square
    expected = np.argsort(square, axis=1, kind="stable")[:, :k]
    assert np.array_equal(found.indices, expected)
    assert np.array_equal(found.distances, np.take_along_axis(square, expected, axis=1))


@pytest.mark.parametrize("metric", dc.metric_names())
def test_every_metric_in_every_algorithm(metric, rng):
    matrix = dc.distances(rng.poisson(1.2, (90, 25)), metric=metric)
    square = matrix.to_numpy()
    assert_exact(dc.neighbors(matrix, 7), square, 7)
    same = dc.distances(square, metric="precomputed")
    assert np.array_equal(dc.pam(matrix, 3).labels, dc.pam(same, 3).labels)
    assert np.array_equal(dc.linkage(matrix).linkage, dc.linkage(same).linkage)


@pytest.mark.parametrize("k", [1, 15, 200])
def test_many_blocks_with_ties_and_no_room_for_the_matrix(k, scheduler, rng, tmp_path):
    """Computed tiles go by selection, but for k = 1, and stored ones by heaps."""
    points = np.sort(rng.integers(0, 9, (4_000, 4)), axis=0)[:, ::-1] + rng.integers(
        0, 3, (4_000, 4)
    )
    matrix = dc.distances(points, metric="manhattan")
    square = matrix.to_numpy()
    dc.save(matrix, tmp_path / "d.zarr")
    with dask.config.set({"daskcorr.memory": "20MB"}):
        for source in (matrix, dc.load(tmp_path / "d.zarr")):
            assert_exact(dc.neighbors(source, k), square, k)


@pytest.mark.parametrize("by_selection", [False, True])
@pytest.mark.parametrize("k", [8, 190, 799])
def test_heaps_and_selection_agree_and_resume(by_selection, k, rng, tmp_path, monkeypatch):
    matrix, write = dc.distances(rng.integers(0, 4, (800, 5)), metric="manhattan"), Checkpoint.write
    monkeypatch.setattr(whole_rows, "pays", lambda *_: by_selection)

    def write_and_stop(self, variables):
        write(self, variables)
        raise KeyboardInterrupt

    with dask.config.set({"daskcorr.checkpoint-seconds": 0}), monkeypatch.context() as stopping:
        stopping.setattr(Checkpoint, "write", write_and_stop)
        stopping.setattr("daskcorr.runtime.task_context.threads", lambda: 1)
        stopping.setattr("daskcorr.runtime.tiling.TASK_SECONDS", 1e-4)
        with pytest.raises(KeyboardInterrupt):
            dc.neighbors(matrix, k, checkpoint=tmp_path / "kept")
    monkeypatch.setattr(whole_rows, "pays", lambda *_: not by_selection)
    assert_exact(dc.neighbors(matrix, k, checkpoint=tmp_path / "kept"), matrix.to_numpy(), k)


@pytest.mark.parametrize("metric", ["euclidean", "sqrt_abs_pearson"])
def test_pruning_skips_tiles_and_changes_nothing(metric, scheduler, rng, monkeypatch):
    points = rng.integers(0, 60, (14_000, 3)) + np.array([0, 70, 140]) * rng.choice(
        [-1, 1], (14_000, 1)
    )
    matrix = dc.distances(points, metric=metric)
    assert pruning.balls_for(matrix.source, 10)
    found = dc.neighbors(matrix, 10)
    monkeypatch.setattr(pruning, "FROM_PROFILES", np.inf)
    assert found.identical(dc.neighbors(matrix, 10))


def test_radius_gives_a_network_and_an_edge_list(scheduler, rng):
    table = frame(rng.normal(size=(8, 2_000)))
    table["g7"] = table["g3"]
    matrix = dc.distances(table, axis="var")
    found, square = dc.neighbors(matrix, radius=0.3), matrix.to_numpy()
    rows, cols = np.nonzero(np.triu(square <= np.float32(0.3), 1))
    expected = {
        "source": table.columns[rows],
        "target": table.columns[cols],
        "distance": square[rows, cols],
    }
    pd.testing.assert_frame_equal(dc.edge_list(found), pd.DataFrame(expected))
    assert np.array_equal(dc.network(found).toarray(), square * (square <= np.float32(0.3)))
    assert dc.network(found).nnz == 2 * len(rows)
    assert dc.edge_list(dc.neighbors(matrix.take([0, 1]), radius=0)).empty
    with (
        dask.config.set({"daskcorr.memory": "5MB"}),
        pytest.raises(ValueError, match="smaller radius"),
    ):
        dc.neighbors(matrix, radius=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either k"),
        ({"k": 3}, "only 2"),
        ({"k": 0}, "at least 1"),
        ({"radius": -1}, "at least 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        dc.neighbors(dc.distances([[0], [1], [2]], metric="euclidean"), **options)


@pytest.mark.parametrize("metric", ["sqrt_signed_spearman", "euclidean", "jensenshannon"])
@pytest.mark.parametrize("container", ["frame", "zarr_csr"])
@pytest.mark.diagonal
def test_queries_against_a_reference(metric, container, scheduler, tmp_path, rng):
    values = rng.gamma(2, size=(50, 12))
    queries = frame(values[:20]).iloc[:, ::-1].assign(extra=1.0)
    matrix = dc.distances(
        queries, reference=CONTAINERS[container](values[20:], tmp_path), metric=metric
    )
    found = matrix.to_numpy()
    oracles.assert_precise(found, oracles.matrix(metric, values)[:20, 20:], metric)
    assert_exact(dc.neighbors(matrix, 4), found, 4, same=False)
    assert dc.network(dc.neighbors(matrix, radius=np.inf)).nnz == found.size
    dc.save(matrix, tmp_path / "d.zarr", chunks=8)
    assert dc.load(tmp_path / "d.zarr").to_xarray(chunks=7).identical(matrix.persist().to_xarray())
    with pytest.raises(ValueError, match="no reference"):
        dc.pam(matrix, 2)


def test_genes_against_reference_genes(rng):
    table = frame(rng.normal(size=(9, 7)))
    found = dc.distances(table.iloc[::-1, :2], reference=table, axis="var", metric="euclidean")
    np.testing.assert_allclose(found.to_numpy(), cdist(table.T[:2], table.T), atol=1e-6)
    with pytest.raises(ValueError, match=r"lacks.*'g6'"):
        dc.distances(table.iloc[:, :6], reference=table)
