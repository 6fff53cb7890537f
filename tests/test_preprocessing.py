import dask
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
from sklearn.decomposition import PCA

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
