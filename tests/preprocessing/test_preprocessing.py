import dask
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import daskcorr as dc
from tests.containers import CONTAINERS, frame

ALL = {"target_sum": 1e4, "log1p": True, "n_top_genes": 120, "scale": True, "max_value": 10}


def computed(values):
    (values,) = dask.compute(values)
    return values.toarray() if hasattr(values, "toarray") else values


def by_scanpy(adata, n_top_genes):
    adata = adata.copy()
    adata.X = adata.X.astype(np.float64)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=n_top_genes, subset=True)
    adata.X = computed(adata.X)
    sc.pp.scale(adata, max_value=10)
    return adata


@pytest.fixture(scope="module")
def counts():
    return dc.datasets.counts(400, 600, depth=500)


@pytest.mark.parametrize("container", ["numpy", "csc", "dask_csr", "zarr_csr"])
def test_steps_agree_with_scanpy(container, counts, scheduler, tmp_path):
    expected = by_scanpy(counts, 120)
    steps = dc.Preprocessor(**ALL)
    found = steps.fit_transform(CONTAINERS[container](counts.X.toarray(), tmp_path))
    assert counts.var_names[steps.kept_].tolist() == expected.var_names.tolist()
    assert dask.is_dask_collection(found.X) == (container in ("dask_csr", "zarr_csr"))
    np.testing.assert_allclose(computed(found.X), expected.X, atol=1e-4)


@pytest.mark.parametrize("name", ["buettner_mesc", "cao_worm_neuron", "darmanis_brain"])
def test_real_counts_agree_with_scanpy(name, shared):
    path = shared / f"data/single_cell/{name}.h5ad"
    expected = by_scanpy(sc.read_h5ad(path), 500)
    found = dc.Preprocessor(**{**ALL, "n_top_genes": 500}).fit_transform(path)
    assert set(found.var_names) <= set(expected.var_names)  # scanpy keeps all that tie for last
    np.testing.assert_allclose(computed(found.X), expected[:, found.var_names].X, atol=1e-3)


@pytest.mark.parametrize("shape", [(300, 20), (20, 300)])
def test_components(shape, rng):
    values = 1e4 + rng.normal(size=shape) * np.linspace(1, 3, shape[1])
    steps, expected = dc.Preprocessor(n_pcs=5), PCA(5, svd_solver="full")
    found = steps.fit_transform(values)
    np.testing.assert_allclose(found.X, expected.fit_transform(values), atol=1e-7)
    np.testing.assert_allclose(steps.explained_variance_, expected.explained_variance_)
    assert (steps.components_.max(axis=1) == np.abs(steps.components_).max(axis=1)).all()
    assert dc.distances(found).metric == "sqrt_signed_cosine"


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_same_bits_for_any_chunking_and_scheduler(everywhere, rng):
    values = rng.poisson(1, (9_000, 300)).astype(np.float32)
    steps = dc.Preprocessor(**ALL, n_pcs=5)
    expected = steps.fit_transform(values).X
    with dask.config.set({"daskcorr.memory": "60MB"}):  # too little to load it
        lazy = da.from_array(values, (1_234, 170))
        for found in everywhere(lambda: computed(steps.fit_transform(lazy).X)):
            assert np.array_equal(found, expected)


def test_new_data_gets_the_frozen_steps_by_gene_name(counts):
    steps, before = dc.Preprocessor(**ALL, n_pcs=4), counts.X.copy()
    whole = steps.fit_transform(counts)
    one_type = (counts.obs["label"] == "type_01").to_numpy()
    np.testing.assert_allclose(
        steps.transform(counts[one_type].copy()[:, ::-1]).X, whole.X[one_type], atol=1e-4
    )
    assert (before != counts.X).nnz == 0
    with pytest.raises(ValueError, match=r"lacks genes.*'gene_0'"):
        steps.transform(counts[:, 1:])


def test_the_steps_travel_with_the_output(counts, tmp_path):
    dc.Preprocessor(log1p=True, n_pcs=4).fit_transform(counts).write_h5ad(tmp_path / "pcs.h5ad")
    fit = dc.pam(dc.distances(tmp_path / "pcs.h5ad"), 3)
    assert (fit.metric, fit.preprocessing) == ("sqrt_signed_cosine", {"log1p": True, "n_pcs": 4})


def test_constant_genes_and_empty_cells_give_zeros():
    assert not dc.Preprocessor(scale=True).fit_transform(np.full((7, 2), 0.1)).X.any()
    assert dc.Preprocessor(target_sum=4).fit_transform([[0, 0], [1, 1]]).X.tolist() == [
        [0, 0],
        [2, 2],
    ]


def test_data_with_negative_values_is_ranked_by_variance(rng):
    data = frame(rng.normal(size=(50, 4)) * [1, 9, 1, 5])
    assert dc.Preprocessor(n_top_genes=2).fit_transform(data).var_names.tolist() == ["g1", "g3"]


@pytest.mark.parametrize(
    ("options", "first", "message"),
    [
        ({"log1p": True}, -3, "down to -3"),
        ({"target_sum": 1}, -0.5, "down to -0.5"),
        ({"scale": True}, np.nan, "'g0' is missing in sample 's0'"),
        ({"n_top_genes": 2}, 5_000, "not logged"),
        ({"n_pcs": 4}, 1, "at most 3"),
        ({"max_value": 4}, 1, "add scale"),
        ({"target_sum": 0}, 1, "positive number"),
    ],
)
def test_bad_input(options, first, message, rng):
    data = frame(rng.random((4, 5)))
    data.iloc[0, 0] = first
    with pytest.raises(ValueError, match=message):
        dc.Preprocessor(**options).fit(data)


@pytest.mark.parametrize("name", ["buettner_mesc", "cao_worm_neuron", "darmanis_brain"])
def test_filters_and_components_of_real_counts_agree_with_scanpy(name, shared):
    path = shared / f"data/single_cell/{name}.h5ad"
    expected = sc.read_h5ad(path)
    least = int(np.quantile(expected.X.getnnz(axis=1), 0.1))
    sc.pp.filter_cells(expected, min_genes=least)
    sc.pp.filter_genes(expected, min_cells=5)
    steps = dc.Preprocessor.preset(min_genes=least, min_cells=5, n_top_genes=400, n_pcs=10)
    found = steps.fit_transform(path)
    assert found.obs_names.equals(expected.obs_names)
    assert steps.genes_[steps.expressed_].equals(expected.var_names)
    expected = by_scanpy(expected, 400)[:, steps.genes_[steps.kept_]].copy()
    sc.pp.pca(expected, n_comps=10, svd_solver="full", dtype="float64")
    np.testing.assert_allclose(abs(computed(found.X)), abs(expected.obsm["X_pca"]), atol=2e-3)


@pytest.mark.parametrize("container", ["numpy", "dask_csr", "zarr_csr"])
@pytest.mark.diagonal
def test_filters_streamed_through_scratch_files(container, counts, scheduler, tmp_path):
    values = counts.X.toarray()
    cells = ((values > 0).sum(axis=1) >= 150) & ((values > 0).sum(axis=1) <= 260)
    cells &= values.sum(axis=1) >= 400
    genes = (values[cells].mean(axis=0) >= 0.1) & (values[cells].var(axis=0, ddof=1) >= 0.15)
    limits = {"min_genes": 150, "max_genes": 260, "min_counts": 400, "min_mean": 0.1}
    steps = dc.Preprocessor(**ALL, **limits, min_variance=0.15, n_pcs=4)
    expected = dc.Preprocessor(**ALL, n_pcs=4).fit_transform(values[cells][:, genes]).X
    assert 0.2 < cells.mean() < 0.9
    assert 0.2 < genes.mean() < 0.9
    data = CONTAINERS[container](values, tmp_path)
    with dask.config.set({"daskcorr.memory": "600kB"}):
        found = steps.fit_transform(data), steps.transform(data)
    for one in found:
        np.testing.assert_allclose(computed(one.X), expected, atol=1e-3)


def test_very_sparse_components_equal_dense_ones():
    data = dc.datasets.counts(500, 300, depth=30)
    for options in ({}, {"scale": True, "max_value": 3}):
        steps = dc.Preprocessor(log1p=True, n_pcs=5, **options)
        found, expected = (steps.fit_transform(x).X for x in (data.X, data.X.toarray()))
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("held_out", [False, True])
def test_imputing_recovers_dropouts_and_leaves_the_rest(held_out, rng, tmp_path):
    truth = np.log1p(dc.datasets.counts(400, 150, n_types=3, depth=4_000).X.toarray())
    lost = (rng.random(truth.shape) < 0.6 * np.exp(-0.1 * truth**2)) & (truth > 0)
    seen, rows = np.where(lost, 0, truth), slice(300, 400) if held_out else slice(0, 300)
    dc.save(dc.Preprocessor(impute=True, impute_groups=3).fit(seen[:300]), tmp_path / "steps.zarr")
    steps = dc.load(tmp_path / "steps.zarr")
    found, truth, seen, lost = steps.transform(seen[rows]).X, truth[rows], seen[rows], lost[rows]
    assert np.abs(found - truth)[lost].mean() < 0.5 * truth[lost].mean()
    assert np.square(found - truth).mean() < 0.5 * np.square(seen - truth).mean()
    assert np.array_equal(found[seen > 0], seen[seen > 0])
    assert np.array_equal(steps.transform(seen[:1]).X, found[:1])


def test_filters_that_leave_nothing_say_so(counts):
    with pytest.raises(ValueError, match="none of the 400 samples passes min_genes=900"):
        dc.Preprocessor(min_genes=900).fit(counts)
    with pytest.raises(ValueError, match="no gene passes"):
        dc.Preprocessor(min_cells=900).fit(counts)
    with pytest.raises(ValueError, match="needs logged counts"):
        dc.Preprocessor(impute=True).fit(counts.X * 100)


@pytest.mark.parametrize("shape", [(900, 600), (600, 900)])
def test_components_do_not_depend_on_the_cores(shape, rng):
    values, found = rng.normal(size=shape), []
    for cores in (1, 2):
        with threadpool_limits(cores):
            found.append(dc.Preprocessor(n_pcs=20).fit(values).components_)
    assert np.array_equal(*found)
