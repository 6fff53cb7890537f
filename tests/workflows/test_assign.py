import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

import daskcorr as dc
from daskcorr.cluster import references

STEPS = {
    "none": {},
    "scaled": {"scale": True},
    "preset": dc.Preprocessor.preset(n_top_genes=60, n_pcs=6).options(),
    "imputed": {"target_sum": 300, "log1p": True, "n_top_genes": 40, "impute": True},
}


@pytest.fixture(scope="module")
def counts():
    return dc.datasets.counts(150, 120, n_types=3, depth=300)


@pytest.mark.parametrize("steps", STEPS)
def test_training_data_gets_its_labels_raw_or_transformed(steps, counts, tmp_path):
    ready = dc.Preprocessor(**STEPS[steps]).fit_transform(counts)
    dc.save(dc.pam(dc.distances(ready), 4), tmp_path / "fit.zarr")
    fit, one_type = dc.load(tmp_path / "fit.zarr"), (counts.obs["label"] == "type_01").to_numpy()
    ready.write_h5ad(tmp_path / "ready.h5ad")
    for data in (counts, counts.to_df(), counts.X, ready, tmp_path / "ready.h5ad"):
        assert np.array_equal(dc.assign(data, fit).labels, fit.labels)
    found = dc.assign(counts[one_type].copy()[:, ::-1], fit)
    assert found.labels.to_series().equals(fit.labels.to_series()[one_type])


def test_a_fit_outlasts_what_xarray_does_to_it(counts, tmp_path):
    matrix = dc.distances(dc.Preprocessor(**STEPS["preset"]).fit_transform(counts))
    fit, expected = dc.pam(matrix, 3), dc.assign(counts, dc.pam(matrix, 3))
    scores = dc.stability(matrix, 3, n_boot=2)
    fit.to_zarr(tmp_path / "plain.zarr", consolidated=False)
    for changed in (
        xr.merge([fit, scores], compat="no_conflicts"),
        xr.merge([scores, fit], compat="no_conflicts", combine_attrs="drop"),
        fit.sel(obs=fit.obs[:5]),
        fit.copy(deep=True).drop_encoding(),
        xr.open_zarr(tmp_path / "plain.zarr", consolidated=False),
    ):
        assert dc.assign(counts, changed).identical(expected)
    assert set(fit.dims) == {"obs", "cluster"}


def test_centres_need_not_be_samples(rng):
    old, new, centres = np.split(rng.normal(size=(63, 4)), [30, 60])
    fit = xr.Dataset(references.of_centres(dc.distances(old, metric="euclidean"), centres))
    assert np.array_equal(dc.assign(new, fit).labels, cdist(new, centres).argmin(axis=1))


def test_distance_and_margin(rng, scheduler):
    old, new = rng.normal(size=(2, 50, 4))
    fit = dc.pam(dc.distances(old, metric="manhattan").take(range(10, 50)), 3)
    reach, found = cdist(new, old[10:][fit.medoids], "cityblock"), dc.assign(new, fit)
    assert np.array_equal(found.labels, reach.argmin(axis=1))
    reach.sort(axis=1)
    np.testing.assert_allclose(found.distance, reach[:, 0], rtol=1e-5)
    np.testing.assert_allclose(found.margin, reach[:, 1] - reach[:, 0], atol=1e-5)


def test_steps_fitted_one_after_the_other(counts):
    logged = dc.Preprocessor(target_sum=100, log1p=True).fit_transform(counts)
    pcs = dc.Preprocessor(scale=True, n_pcs=5).fit_transform(logged)
    fit = dc.choose_k(dc.distances(pcs), range(2, 6))
    for data in (counts, logged, pcs, pcs.to_df(), pcs.X):
        assert np.array_equal(dc.assign(data, fit).labels, fit.labels)
    with pytest.raises(ValueError, match="other steps"):
        dc.assign(dc.Preprocessor(log1p=True).fit_transform(counts), fit)


def test_the_training_layer_is_read_again(counts):
    data = counts.copy()
    data.layers["counts"], data.X = data.X, data.X[::-1]
    fit = dc.pam(dc.distances(data, layer="counts"), 3)
    assert np.array_equal(dc.assign(data, fit).labels, fit.labels)


def test_mistakes_are_named(counts):
    matrix = dc.distances(counts)
    with pytest.raises(ValueError, match=r"lacks genes.*'gene_0'"):
        dc.assign(counts[:, 1:], dc.pam(matrix, 3))
    with pytest.raises(ValueError, match="needs medoids"):
        dc.assign(counts, dc.cut(dc.linkage(matrix), k=3))
    with pytest.raises(ValueError, match="does not hold its medoids"):
        dc.assign(counts, dc.pam(dc.distances(matrix.to_numpy(), metric="precomputed"), 3))
    values = counts.X.toarray()
    matrix = dc.distances(values)
    np.log1p(values, out=values)
    with pytest.raises(ValueError, match="changed between"):
        dc.assign(values, dc.pam(matrix, 3))


@pytest.mark.parametrize("k", ["3", "2:4 --bootstrap 3"])
def test_the_commands(k, counts, command):
    data = counts.copy()
    data.X = data.X.multiply(np.arange(150)[:, None] != 7).tocsr()
    data.write_h5ad("x.h5ad")
    with dask.config.set({"daskcorr.memory": "40MB"}):
        command(f"cluster x.h5ad --preset single-cell --n-pcs 5 -k {k} -o fit")
    command("assign x.h5ad --fit fit -o new")
    old, new = (pd.read_csv(f"{folder}/labels.csv") for folder in ("fit", "new"))
    assert new[["name", "cluster"]].equals(old[["name", "cluster"]])
    assert np.flatnonzero(new["cluster"] < 0).tolist() == [7]
    assert (new["margin"].dropna() >= 0).all()
    command("assign x.h5ad --fit fit -o fit --overwrite", fails="over the input")


def test_filtered_rows_of_a_table_with_no_names_keep_their_places(counts, command):
    table = counts.to_df().mul(np.arange(150) != 4, axis=0).assign(kind=counts.obs["label"])
    table.to_csv("t.csv", index=False)
    options = "--rows obs --names none --label kind --preset single-cell --n-pcs 3"
    command(f"cluster t.csv {options} -k 3 -o out")
    found = pd.read_csv("out/labels.csv")
    assert np.flatnonzero(found["cluster"] < 0).tolist() == [4]
    assert found["label"].drop(4).tolist() == table["kind"].drop(table.index[4]).tolist()
    command(f"compare t.csv {options} --metric cosine --bootstrap 0 -o other")
