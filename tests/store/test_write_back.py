"""A lazy AnnData written over its own file."""

import copy
import pickle
import subprocess
import sys

import anndata as ad
import h5py
import numpy as np
import psutil
import pytest
import zarr
from anndata.io import write_h5ad as imported_early
from scipy import sparse

import daskcorr as dc
from tests.containers import annotated
from tests.store.test_stores import snapshot
from tests.workflows.test_annotate import opened

FORMS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}


def write(adata, path):
    (adata.write_zarr if path.suffix == ".zarr" else adata.write_h5ad)(path)


def plain(path):
    return zarr.open_group(path, use_consolidated=False)


def stored(path, form="csr"):
    values = np.random.default_rng(0).poisson(2, (12, 7)).astype(np.float32)
    adata = annotated(values)
    adata.X, adata.varm["loadings"] = FORMS[form](values), values.T[:, :2].copy()
    adata.raw = adata.copy()
    adata.layers["twice"], adata.obsm["X_pca"] = 2 * adata.X, values[:, :3] + 0.5
    adata.obsp["near"] = sparse.eye(12, format="csr")
    write(adata, path)
    return adata


def matrices(adata):
    found = {"X": adata.X, **adata.layers, **adata.obsm, **adata.obsp}
    if adata.raw is not None:
        found |= {"raw": adata.raw.X, **{f"raw {k}": x for k, x in adata.raw.varm.items()}}
    found = {name: x.compute() if hasattr(x, "compute") else x for name, x in found.items()}
    return {name: sparse.csr_matrix(x).toarray().tolist() for name, x in found.items() if name}


def with_x(change):
    def step(adata):
        adata.X = change(adata)
        return adata

    return step


STEPS = {
    "whole": lambda a: a,
    "view": lambda a: a[2:9],
    "copied part": lambda a: a[np.arange(12) % 2 == 0, :4].copy(),
    "only X computed": with_x(lambda a: a.X.compute() if hasattr(a.X, "compute") else a.X),
    "arithmetic": with_x(lambda a: a.layers["twice"] * 3),
    "deep copy": copy.deepcopy,
    "pickled": lambda a: pickle.loads(pickle.dumps(a)),
    "raw": lambda a: a.raw.to_adata(),
}


@pytest.mark.parametrize(
    ("name", "form", "step"),
    [
        pytest.param(name, form, step, marks=[pytest.mark.exhaustive] * ((i + j) % 3 != k))
        for i, name in enumerate(["x.h5ad", "x.zarr"])
        for k, form in enumerate(FORMS)
        for j, step in enumerate(STEPS)
    ],
)
@pytest.mark.diagonal
def test_it_gives_what_the_same_steps_give_in_memory(name, form, step, tmp_path):
    expected = STEPS[step](stored(path := tmp_path / name, form))
    write(STEPS[step](dc.read(path)), path)
    assert matrices(opened(path)) == matrices(expected)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_the_anndata_goes_on_working_and_others_notice(name, tmp_path):
    expected = stored(path := tmp_path / name)
    path.chmod(0o700)
    (link := tmp_path / f"link-{name}").symlink_to(path)
    adata, other = dc.read(path), dc.read(path)
    for _ in range(2):
        adata.X, expected.X = adata.X * 2, expected.X * 2
        write(adata, link)
    assert matrices(adata) == matrices(opened(path)) == matrices(expected)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o700)
    with pytest.raises(ValueError, match="has changed"):
        write(other, path)
    assert matrices(opened(path)) == matrices(expected)


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
@pytest.mark.parametrize("how", ["transform", "atlas"])
def test_a_preprocessors_output_and_an_atlas(name, how, tmp_path):
    before = stored(path := tmp_path / name).X.toarray()
    stored(tmp_path / "other.h5ad")
    if how == "atlas":
        lazy, expected = dc.read([path, tmp_path / "other.h5ad"]), np.vstack([before] * 2)
    else:
        lazy, expected = dc.Preprocessor(log1p=True).fit(path).transform(path), np.log1p(before)
    write(lazy, path)
    np.testing.assert_allclose(opened(path).X.toarray(), expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("x.h5ad", lambda path, adata: imported_early(path, adata)),
        ("x.h5ad", lambda path, adata: h5py.File(path, "a")),
        ("x.zarr", lambda path, adata: zarr.open_group(path, mode="w")),
        ("x.zarr", lambda path, adata: ad.io.write_elem(plain(path), "X", adata.X)),
        ("x.h5ad", lambda path, adata: adata.write_zarr(path.parent)),
    ],
)
def test_other_ways_to_empty_it_are_refused_while_it_is_read(name, harm, tmp_path):
    expected = stored(path := tmp_path / name)
    before, adata = snapshot(tmp_path), dc.read(path)[:5]
    with pytest.raises(ValueError, match="still reads"):
        harm(path, adata)
    assert snapshot(tmp_path) == before
    del adata
    harm(path, expected)


def test_one_format_is_not_written_over_another(tmp_path):
    expected = stored(path := tmp_path / "x.h5ad")
    with pytest.raises(ValueError, match="another format"):
        dc.read(path).write_zarr(path)
    assert matrices(opened(path)) == matrices(expected)


def test_an_object_store_is_not_written_back(command, tmp_path):
    expected, url = stored(tmp_path / "x.h5ad"), f"memory://{tmp_path.name}/x.zarr"
    command(f"convert x.h5ad -o {url}")
    with pytest.raises(ValueError, match="still reads"):
        dc.read(url).write_zarr(url)
    assert matrices(dc.read(url)) == matrices(expected)


def test_what_could_not_be_read_is_not_lost(tmp_path, command):
    stored(path := tmp_path / "x.h5ad")
    with h5py.File(path, "r+") as file:
        file["uns"].create_group("odd").attrs["encoding-type"] = "from the future"
    before = path.read_bytes()
    with pytest.warns(UserWarning, match="uns/odd"), pytest.raises(ValueError, match="be lost"):
        dc.read(path).write_h5ad(path)
    assert path.read_bytes() == before
    command("convert x.h5ad -o x.zarr", fails="'uns/odd'")


def test_in_a_process_that_only_unpickled_it(tmp_path):
    expected = stored(path := tmp_path / "x.zarr")
    code = "import pickle, sys; pickle.load(sys.stdin.buffer).write_zarr(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", code, path], input=pickle.dumps(dc.read(path)), check=True
    )
    assert matrices(opened(path)) == matrices(expected)


def test_no_file_is_held_open(tmp_path):
    stored(path := tmp_path / "x.h5ad")
    adata = dc.read(path)
    assert adata.X.compute().shape == (12, 7)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
