import os
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr

import daskcorr as dc
from daskcorr.store import anndata_editor, drafts
from tests.store.test_stores import snapshot


@pytest.fixture
def cells():
    return dc.datasets.cells(80, n_dims=6, n_types=3)


def stored(adata, form, folder):
    if form == "h5ad":
        adata.write_h5ad(path := folder / "x.h5ad")
        return path
    adata.strings_to_categoricals()
    root = zarr.open_group(path := folder / "x.zarr", mode="w", zarr_format=int(form[-1]))
    ad.io.write_elem(root, "/", adata)
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(path)
    return path


def opened(path):
    return ad.read_zarr(path) if path.is_dir() else ad.read_h5ad(path)


@pytest.mark.filterwarnings("ignore:.*(Consolidated|autosharding)")
@pytest.mark.parametrize("form", ["h5ad", "zarr2", "zarr3"])
def test_on_disk_equals_in_memory_and_leaves_x(form, cells, tmp_path):
    path, matrix = stored(cells, form, tmp_path), dc.distances(cells[::-1][5:])
    before = snapshot(path / "X") if path.is_dir() else None
    results = dc.stability(matrix, 3, n_boot=4), dc.neighbors(matrix, 5), dc.linkage(matrix)
    for result in results:
        assert dc.annotate(path, result) == dc.annotate(cells, result)
    found = opened(path)
    pd.testing.assert_frame_equal(found.obs, cells.obs)
    assert (
        found.obs["pam"].dropna().astype(int).to_dict() == results[0].labels.to_series().to_dict()
    )
    assert found.obs["pam_confidence"].isna()[-5:].all()
    assert (found.obsp["connectivities"] != cells.obsp["connectivities"]).nnz == 0
    assert np.array_equal(found.uns["average"]["linkage"], results[2].linkage)
    assert np.array_equal(found.X, cells.X)
    assert before is None or snapshot(path / "X") == before
    with pytest.raises(ValueError, match=r"'obsp/distances'.*already"):
        dc.annotate(path, results[1])
    dc.annotate(path, dc.pam(matrix, 5), overwrite=True)
    assert opened(path).obs["pam"].nunique() == 5
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]


@pytest.mark.exhaustive  # importing umap takes most of a minute
def test_the_graph_is_scanpys(cells):
    theirs = cells.copy()
    sc.pp.neighbors(theirs, n_neighbors=11, use_rep="X")
    ours = dc.neighbors(dc.distances(cells[::-1], metric="euclidean"), 10)
    dc.annotate(cells, ours)
    for name in ("distances", "connectivities"):
        np.testing.assert_allclose(
            cells.obsp[name].toarray(), theirs.obsp[name].toarray(), atol=1e-4
        )
    with pytest.raises(ValueError, match="already"):
        dc.annotate(theirs, ours)
    dc.annotate(theirs, ours, key="ours")
    sc.tl.umap(theirs, neighbors_key="ours")
    sc.tl.umap(cells)
    assert np.isfinite([cells.obsm["X_umap"], theirs.obsm["X_umap"]]).all()


@pytest.mark.filterwarnings("ignore")
def test_scanpy_works_on_it(cells):
    import matplotlib

    matplotlib.use("agg")
    matrix = dc.distances(cells)
    tree = dc.linkage(matrix)
    dc.annotate(cells, dc.neighbors(matrix, 10))
    dc.annotate(cells, dc.pam(matrix, 3))
    dc.annotate(cells, dc.cut(tree, k=4).merge(tree, combine_attrs="override"), key="cut")
    assert sc.Neighbors(cells).n_neighbors == 11
    assert np.allclose(cells.obsp["connectivities"].max(axis=1).toarray(), 1)
    cells.obsm["X_umap"] = cells.X[:, :2]
    sc.tl.rank_genes_groups(cells, "pam")
    assert len(sc.pl.umap(cells, color="pam", show=False).get_legend().texts) == 3
    assert cells.uns["rank_genes_groups"]["names"].dtype.names == ("0", "1", "2")
    ticks = sc.pl.dendrogram(cells, "cut", show=False).get_xticklabels()
    assert sorted(tick.get_text() for tick in ticks) == list("0123")


def test_modules_go_to_var(rng):
    data = ad.AnnData(rng.normal(size=(30, 2)).repeat(12, axis=1) + rng.normal(0, 0.2, (30, 24)))
    dc.annotate(data, dc.modules(data, min_size=5))
    assert data.var["module"].tolist() == ["0"] * 12 + ["1"] * 12
    assert data.obsm["X_module"].shape == (30, 2)


@pytest.mark.filterwarnings("ignore:.*(Consolidated|autosharding)")
@pytest.mark.parametrize("form", ["memory", "h5ad", "zarr2", "zarr3"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_old_companions_go_and_the_users_own_stay(form, is_listed, cells, tmp_path):
    matrix = dc.distances(cells)
    tree = dc.linkage(matrix)
    old = dc.stability(matrix, 4, method="average", n_boot=3).merge(tree, compat="override")
    assert {"obs/c_confidence", "uns/dendrogram_c"} <= {*dc.annotate(cells, old, key="c")}
    own = "c_distance" if is_listed else "c_notes"
    cells.obs[own] = 1.5
    if not is_listed:  # as release 0.1.0 wrote it
        del cells.uns["c"]["elements"]
    target = cells if form == "memory" else stored(cells, form, tmp_path)
    dc.annotate(target, dc.pam(matrix, 2), key="c", overwrite=True)
    found = cells if form == "memory" else opened(target)
    assert [name for name in found.obs if name.startswith("c")] == ["c", own]
    assert (found.obs["c"].nunique(), "dendrogram_c" in found.uns) == (2, False)


def test_no_call_needs_unix(cells, tmp_path, monkeypatch):
    paths = [stored(cells, form, tmp_path) for form in ("h5ad", "zarr2")]
    monkeypatch.delattr(os, "chown")
    monkeypatch.setattr(drafts, "_renameat2", None)
    for path in paths:
        dc.annotate(path, dc.pam(dc.distances(cells), 2))
        assert opened(path).obs["pam"].nunique() == 2


def test_the_room_that_hdf5_needs_is_taken_first(cells, tmp_path, monkeypatch):
    """HDF5 would crash on a full disk, so it must never be the one to make the file longer."""
    path, apply, sizes = stored(cells, "h5ad", tmp_path), anndata_editor._apply, []

    def measured(root, *args):
        sizes.append(Path(root.filename).stat().st_size)
        apply(root, *args)

    monkeypatch.setattr(anndata_editor, "_apply", measured)
    before, near = path.stat().st_size, dc.neighbors(dc.distances(cells), 70)
    with monkeypatch.context() as full:
        full.setattr(anndata_editor, "free_bytes", lambda _: before + 20_000)
        with pytest.raises(ValueError, match="make room"):
            dc.annotate(path, near)
    dc.annotate(path, near)
    assert before + 80 * 70 * 8 < path.stat().st_size < sizes[0]


@pytest.mark.parametrize("key", ["a/b", "_index", "daskcorr", "label"])
def test_bad_keys_change_nothing(key, cells, tmp_path):
    path = stored(cells, "h5ad", tmp_path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="key"):
        dc.annotate(path, dc.pam(dc.distances(cells), 2), key=key)
    assert path.read_bytes() == before


def test_other_samples_are_refused(cells):
    fit = dc.pam(dc.distances(cells[:60]), 2)
    with pytest.raises(ValueError, match="that the data lacks"):
        dc.annotate(cells[30:].copy(), fit)


def test_the_command(cells, command):
    cells.write_h5ad("x.h5ad")
    command("cluster x.h5ad -k 3 --method average --bootstrap 3 -o out")
    assert "uns/dendrogram_tree" in command("annotate x.h5ad out --key tree").stdout
    assert ad.read_h5ad("x.h5ad").obs["tree"].astype(int).tolist() == [
        *dc.load("out/result.zarr").labels
    ]
    command("annotate x.h5ad out --key tree", fails="--overwrite")
