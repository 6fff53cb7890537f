from dataclasses import dataclass

import dask
import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import daskcorr as dc
from tests.containers import annotated, frame


@pytest.fixture(scope="module")
def cells():
    return dc.distances(dc.datasets.cells(1_700, n_dims=20), metric="sqrt_abs_pearson")


@pytest.fixture(params=["computed", "persisted", "stored"])
def held(request, cells, tmp_path):
    if request.param == "stored":
        dc.save(cells, tmp_path / "d.zarr", chunks=500)
        return dc.load(tmp_path / "d.zarr")
    return cells.persist() if request.param == "persisted" else cells


def test_every_tile_has_the_bits_of_the_matrix(held, cells, rng):
    whole, some = cells.to_numpy(), rng.integers(0, 1_700, 900)
    assert (held.to_numpy() == whole).all()
    for rows, cols in [
        (slice(3, 1200), slice(700, None)),
        (some, slice(5, 6)),
        ([9], some),
        (some, some[:77]),
    ]:
        assert np.array_equal(held.tile(rows, cols), whole[rows][:, cols])
    assert np.array_equal(held.take(some).to_numpy(), whole[np.ix_(some, some)])
    assert held.take(some).take([4, 2]).names.tolist() == [f"cell_{i}" for i in some[[4, 2]]]
    assert held.tile("cell_3", -1) == whole[3, -1]
    assert held.tile([], slice(4)).shape == (0, 4)


@dataclass
class Farthest(dc.Reducer):
    def start(self, cols):
        return np.zeros(cols.stop - cols.start, np.float32)

    def fold(self, state, tile):
        np.maximum(state, tile.values.max(axis=0), out=state)


def test_sweep_with_a_reducer_of_ones_own(held, cells, scheduler):
    assert np.array_equal(held.sweep(Farthest()), cells.to_numpy().max(axis=0))


def test_same_bits_on_every_scheduler_and_chunking(everywhere, rng):
    values = rng.normal(size=(2_500, 900)).astype(np.float32)
    expected = dc.distances(values).to_numpy()
    lazy = da.from_array(values, chunks=(333, 500))
    for found in everywhere(lambda: dc.distances(lazy).to_numpy()):
        assert np.array_equal(found, expected)


def test_work_goes_to_the_workers_unless_fetching_it_takes_longer(client, rng):
    def executed():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    with dask.config.set(scheduler=client):
        dc.distances(rng.random((1_500, 20))).to_numpy()
        assert executed() == before
        dc.distances(rng.random((1_500, 2_000))).to_numpy()
    assert executed() > before


def test_to_xarray_is_labelled_and_lazy(scheduler, rng):
    table = frame(rng.normal(size=(8, 11)))
    found = dc.distances(table, axis="var").to_xarray(chunks=4)
    assert found.dims == ("var_0", "var_1")
    assert found.var_1.values.tolist() == table.columns.tolist()
    assert dask.is_dask_collection(found.data)
    np.testing.assert_allclose(found, np.sqrt(1 - table.corr().abs()), atol=2e-5)


def test_lazy_data_is_not_read_until_needed():
    def unreadable(block):
        raise RuntimeError("read")

    found = dc.distances(da.ones((9, 4)).map_blocks(unreadable, meta=np.empty((0, 0))))
    view = found.take([1, 2]).to_xarray()
    assert view.shape == (2, 2)
    with pytest.raises(RuntimeError, match="read"):
        view.compute()


def test_empty_chunks(rng):
    values = rng.normal(size=(6, 5))
    lazy = da.from_array(values, chunks=((3, 0, 3), 5))
    assert np.array_equal(dc.distances(lazy).to_numpy(), dc.distances(values).to_numpy())


def test_pairs_beyond_32_bits():
    line = dc.distances(np.arange(70_000)[:, None], metric="euclidean")
    assert line.tile([69_999], [0, 69_998, 69_999]).tolist() == [[69_999, 1, 0]]


def test_input_is_neither_changed_nor_followed(rng):
    values = rng.normal(size=(7, 5)).astype(np.float32)
    before, found = values.copy(), dc.distances(values, metric="euclidean")
    assert np.array_equal(values, before)
    values[:] = 0
    np.testing.assert_allclose(found.to_numpy(), cdist(before, before), rtol=1e-5)


def test_default_metrics_and_choice_of_matrix(rng):
    adata = annotated(rng.random((9, 6)))
    adata.obsm["X_pca"], adata.layers["other"] = rng.random((9, 2)), rng.random((9, 6))
    adata.var["keep"] = [True, False, True, True, False, True]
    assert dc.distances(adata).metric == "sqrt_signed_pearson"
    assert dc.distances(adata, axis="var").metric == "sqrt_abs_pearson"
    assert dc.distances(adata, use_rep="X_pca").metric == "sqrt_signed_cosine"
    for options, values in [
        ({"use_rep": "X_pca"}, adata.obsm["X_pca"]),
        ({"layer": "other", "mask_var": "keep"}, adata.layers["other"][:, adata.var["keep"]]),
    ]:
        found = dc.distances(adata, metric="euclidean", **options).to_numpy()
        np.testing.assert_allclose(found, cdist(values, values), rtol=1e-5)


def test_matrix_past_the_budget_is_refused_with_its_size(cells):
    with dask.config.set({"daskcorr.memory": "5MB"}):
        for ask in (cells.to_numpy, cells.persist):
            with pytest.raises(ValueError, match=r"needs 11\.6 MB.*budget is 5 MB"):
                ask()


def test_progress_goes_to_standard_error(capsys, rng):
    with dask.config.set({"daskcorr.progress": True, "daskcorr.progress-delay": 0}):
        dc.distances(rng.normal(size=(3_000, 5))).to_numpy()
    printed = capsys.readouterr()
    assert "distances" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("square", "message"),
    [
        ([[0, 1, 2], [1, 0, 3]], "must be square"),
        ([[0, 1], [2, 0]], "must be symmetric"),
        ([[0, -1], [-1, 0]], "cannot be negative"),
        ([[1, 0.5], [0.5, 1]], "diagonal must be zero"),
        ([[0, np.nan], [np.nan, 0]], "is missing"),
    ],
)
def test_precomputed_is_checked(square, message):
    with pytest.raises(ValueError, match=message):
        dc.distances(square, metric="precomputed")


@pytest.mark.parametrize("at", [(0, 1), (700, 3), (699, 700), (511, 512), (20, 690)])
def test_one_asymmetric_entry_is_found_anywhere(at, rng):
    points = rng.random((701, 2))
    square = cdist(points, points)
    square[at] += 0.01
    with pytest.raises(ValueError, match=f"from '{at[0]}' to '{at[1]}'"):
        dc.distances(square, metric="precomputed")


def test_precomputed_forgives_rounding_and_matches_columns_by_name(rng):
    table = frame(rng.normal(size=(9, 30)))
    square = 1 - table.corr() + 1e-15 * rng.normal(size=(30, 30))
    found = dc.distances(square.iloc[:, ::-1], metric="precomputed").to_numpy()
    assert (found == found.T).all()
    assert not found.diagonal().any()
    np.testing.assert_allclose(found, square, atol=1e-12)
