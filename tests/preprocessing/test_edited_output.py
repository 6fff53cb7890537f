"""Output whose values were changed is told from output that was only cut, reordered or stored."""

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pytest
import scanpy as sc

import daskcorr as dc

LOGGED = {"target_sum": 300, "log1p": True}
TRAINING_EDITED = "training data's X was changed"


@pytest.fixture(scope="module")
def counts():
    return dc.datasets.counts(150, 120, n_types=3, depth=300)


def stored(adata, folder, suffix):
    getattr(adata, f"write_{suffix}")(folder / f"x.{suffix}")
    return folder / f"x.{suffix}"


def with_x(adata, values):
    return ad.AnnData(values, adata.obs, adata.var, adata.uns)


HARMLESS = {
    "whole": lambda x, _: x.copy(),
    "rows": lambda x, _: x[140:100:-1],
    "genes": lambda x, _: x[:, ::-3].copy(),
    "both": lambda x, _: x[::-2, 30:].copy(),
    "dense": lambda x, _: with_x(x, x.X.toarray().astype(np.float64)),
    "dask": lambda x, _: with_x(x, da.from_array(x.X.toarray(), (7, 50)))[::-1],
    "h5ad": lambda x, folder: ad.read_h5ad(stored(x, folder, "h5ad")),
    "zarr": lambda x, folder: stored(x[::-1].copy(), folder, "zarr"),
}


def scaled(adata):
    sc.pp.scale(adata, zero_center=False)


def one_value(adata):
    adata.X.data[777] *= 1.2


def reversed_rows(adata):
    adata.X = adata.X[::-1]


@pytest.mark.parametrize("change", HARMLESS)
def test_only_an_edit_is_refused(change, counts, tmp_path):
    ready = dc.Preprocessor(**LOGGED).fit_transform(counts)
    fit = dc.pam(dc.distances(HARMLESS[change](ready, tmp_path)), 3)
    for data in (counts, ready):
        assert dc.assign(data, fit).labels.sel(obs=fit.obs).equals(fit.labels)
    scaled(ready)
    edited = HARMLESS[change](ready, tmp_path)
    fit = dc.pam(dc.distances(edited), 3)
    with pytest.raises(ValueError, match=TRAINING_EDITED):
        dc.assign(counts, fit)
    assert dc.assign(edited, fit).labels.equals(fit.labels)


@pytest.mark.parametrize("edit", [scaled, one_value, reversed_rows])
def test_data_is_refused_unless_both_sides_were_edited_or_neither(edit, counts, tmp_path):
    ready = dc.Preprocessor(**LOGGED).fit_transform(counts)
    edit(edited := ready.copy())
    dc.save(dc.pam(dc.distances(edited), 3), tmp_path / "fit.zarr")
    with pytest.raises(ValueError, match=TRAINING_EDITED):
        dc.assign(ready, dc.load(tmp_path / "fit.zarr"))
    with pytest.raises(ValueError, match=r"X was changed .* give it raw"):
        dc.assign(edited, dc.pam(dc.distances(ready), 3))


def test_an_edit_between_two_preprocessors_or_before_a_layout(counts):
    scaled(edited := dc.Preprocessor(**LOGGED).fit_transform(counts))
    fit = dc.pam(dc.distances(dc.Preprocessor(n_pcs=5).fit_transform(edited)), 3)
    layout = dc.IGTD(n_features=9).fit(edited)
    assert dc.assign(edited, fit).labels.equals(fit.labels)
    assert layout.transform(edited).shape == (150, 1, 3, 3)
    for use in (layout.transform, lambda data: dc.assign(data, fit)):
        with pytest.raises(ValueError, match=TRAINING_EDITED):
            use(counts)


def test_an_edit_of_what_convert_wrote(counts, command):
    counts.write_h5ad("x.h5ad")
    command("convert x.h5ad --log1p -o logged.zarr")
    scaled(edited := ad.read_zarr("logged.zarr"))
    with pytest.raises(ValueError, match=TRAINING_EDITED):
        dc.assign(counts, dc.pam(dc.distances(edited), 3))


def test_lazy_output_is_fingerprinted_without_a_pass(rng):
    values, read = rng.random((20_000, 1_024), np.float32), set()

    def note(block, block_id=None):
        read.add(block_id)
        return block

    lazy = da.from_array(values, (1_024, -1), name=False).map_blocks(note, meta=values[:0])
    ready = dc.Preprocessor(log1p=True).fit(values[:9]).transform(lazy)
    assert len(read) <= 4
    ready.X = ready.X * 2
    with dask.config.set({"daskcorr.memory": "100MB"}):
        fit = dc.pam(dc.distances(ready[:500]), 2)
    with pytest.raises(ValueError, match=TRAINING_EDITED):
        dc.assign(values[:5], fit)
