"""Inputs and stores that change under a lazy object, lose a chunk, or are made to run code."""

import json
import pickle
import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from scipy import sparse

import daskcorr as dc
from daskcorr.errors import StoreError
from daskcorr.formats.inputs import as_table
from tests.containers import annotated
from tests.store.test_write_back import FORMS, matrices, stored, write

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated|autosharding)")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
@pytest.mark.diagonal
def test_a_file_written_again(name, form, tmp_path, scheduler):
    adata = stored(path := tmp_path / name, form)
    matrix, lazy = dc.distances(path), dc.read(path)
    write(adata[::-1].copy(), path)
    for use in (matrix.to_numpy, lazy.X.compute, lazy.obsm["X_pca"].compute):
        with pytest.raises(ValueError, match=f"{name} has changed"):
            use()


@pytest.mark.parametrize("value", [0, 5])  # zarr deletes a chunk of zeros
@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (8, 6)}])
def test_one_chunk_changed_in_place(value, layout, tmp_path, rng):
    array = zarr.create_array(tmp_path / "x.zarr", data=rng.random((9, 6)), chunks=(4, 3), **layout)
    matrices = dc.distances(tmp_path / "x.zarr"), dc.distances(array)
    array[8:] = value
    for matrix in matrices:
        with pytest.raises(ValueError, match="has changed"):
            matrix.to_numpy()


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_annotations_that_are_read_later(name, tmp_path):
    adata = stored(path := tmp_path / name)
    table = as_table(path)
    write(adata[::-1].copy(), path)
    for use in (table.notes, table.notes.index, table.notes.titles):
        with pytest.raises(ValueError, match="has changed"):
            use()


def test_the_loaders_reader_notices(tmp_path, rng):
    array = zarr.create_array(tmp_path / "x.zarr", data=rng.random((8, 3)), chunks=(4, 3))
    cursor = as_table(tmp_path / "x.zarr").runs.cursor(4 * 3 * 8)
    assert np.array_equal(cursor.read(slice(0, 2)), array[:2])
    array[5] = 1
    with pytest.raises(ValueError, match="has changed"):
        cursor.read(slice(2, 6))


@pytest.mark.parametrize("name", ["x.h5ad", "x.zarr"])
def test_annotating_changes_only_what_it_writes(name, tmp_path):
    expected = stored(path := tmp_path / name)
    dc.annotate(path, dc.neighbors(dc.distances(expected), 3))
    lazy, matrix = dc.read(path), dc.distances(path)
    dc.annotate(path, dc.pam(dc.distances(expected), 2))
    dc.annotate(path, dc.neighbors(dc.distances(expected), 4), overwrite=True)
    with pytest.raises(ValueError, match="has changed"):
        lazy.obsp["distances"].compute()
    del lazy.obsp["distances"], lazy.obsp["connectivities"]
    assert matrices(lazy) == matrices(expected)
    assert np.array_equal(matrix.to_numpy(), dc.distances(expected).to_numpy())


def test_a_file_that_the_user_holds_open_for_writing(tmp_path, scheduler):
    expected = dc.distances(stored(tmp_path / "x.h5ad")).to_numpy()
    backed = ad.read_h5ad(tmp_path / "x.h5ad", backed="r+")
    assert np.array_equal(dc.distances(backed).to_numpy(), expected)
    backed.file.close()


def test_a_store_replaced_under_a_matrix_or_images(command, rng, scheduler):
    annotated(values := rng.random((6, 4))).write_h5ad("x.h5ad")
    dc.save(dc.distances(values), "d.zarr")
    command("images x.h5ad -o out")
    matrix, images = dc.load("d.zarr"), dc.load("out/images.zarr")
    dc.save(dc.distances(values, metric="cosine"), "d.zarr", overwrite=True)
    command("images x.h5ad --unscaled -o out --overwrite")
    for use in (matrix.to_numpy, pickle.loads(pickle.dumps(matrix)).to_numpy, images.compute):
        with pytest.raises(ValueError, match="has changed"):
            use()


def chunked(values, path, size, version=2):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    ad.io.write_elem(root, "/", annotated(np.zeros(values.shape)))
    ad.io.write_elem(root, "X", values, dataset_kwargs={"chunks": (size,)})


@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_any_lost_chunk_of_a_sparse_matrix(part, form, tmp_path, rng):
    values = FORMS[form](rng.poisson(1.0, (9, 9)) + np.eye(9))
    chunked(values, path := tmp_path / "x.zarr", 4)
    files = sorted((path / "X" / part).glob("[0-9]*"))
    assert len(files) > 2
    for file in files:
        kept = file.rename(tmp_path / "kept")
        with pytest.raises(ValueError, match=f"lost a chunk of its {part}"):
            dc.read(path).X.compute()
        kept.rename(file)


@pytest.mark.parametrize("version", [2, 3])
def test_chunks_that_zarr_rightly_leaves_out(version, tmp_path):
    values = np.zeros((14, 3), np.float32)
    values[5:, 0], values[13, 2] = 1, 2
    chunked(sparse.csr_matrix(values), path := tmp_path / "x.zarr", 4, version)
    for part in ("indices", "indptr"):
        assert (array := zarr.open_array(path / "X" / part)).nchunks_initialized < array.nchunks
    assert np.array_equal(dc.read(path).X.compute().toarray(), values)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


PICKLED = {
    **{"zarr_format": 2, "shape": [12], "chunks": [12], "dtype": "|O", "fill_value": ""},
    **{"order": "C", "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "pickle"}},
}


@pytest.mark.parametrize("is_zipped", [False, True])
def test_an_anndata_runs_no_code(is_zipped, tmp_path):
    with ad.settings.override(zarr_write_format=2):
        stored(path := tmp_path / "x.zarr")
    (path / "obs/_index/.zarray").write_text(json.dumps(PICKLED))
    (path / "obs/_index/0").write_bytes(pickle.dumps(Payload(tmp_path / "ran")))
    with pytest.raises(ValueError, match="is pickled"):
        dc.read(shutil.make_archive(path, "zip", path) if is_zipped else path)
    assert not (tmp_path / "ran").exists()


def test_a_store_runs_no_code(tmp_path):
    dc.save(dataset := xr.Dataset({"x": ("i", np.arange(12.0))}), path := tmp_path / "s.zarr")
    (path / "x/0").write_bytes(pickle.dumps(Payload(tmp_path / "ran")))
    top, own = (json.loads((path / name).read_text()) for name in ("zarr.json", "x/zarr.json"))
    summary = {"kind": "inline", "must_understand": False, "metadata": {"x": PICKLED}}
    (path / "zarr.json").write_text(json.dumps(top | {"consolidated_metadata": summary}))
    assert dc.load(path).identical(dataset)
    own["codecs"][1] = {"name": "numcodecs.zlib", "configuration": {"id": "pickle"}}
    (path / "x/zarr.json").write_text(json.dumps(own))
    with pytest.raises(ValueError, match="is pickled"):
        dc.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("folder", ["", "memory://bucket"])
def test_stale_consolidated_metadata_changes_nothing(folder, tmp_path, rng):
    path = f"{folder}{tmp_path}/s.zarr"
    for size in (9, 4):
        dc.save(dc.distances(rng.random((size, 3))), path, overwrite=True)
        assert dc.load(path).to_numpy().shape == (size, size)
        zarr.consolidate_metadata(path)
    for values in ([1, 2], [1.5, 2.5, 3.5]):
        dc.save(pd.DataFrame({"x": values}), path, overwrite=True)
        assert (
            dc.load(path)["x"].tolist() == zarr.open_group(path)["column_0"][:].tolist() == values
        )
        zarr.consolidate_metadata(path)


@pytest.mark.parametrize("kind", ["distances", "table", "estimator"])
def test_a_store_that_lacks_any_key_loads_or_is_named(kind, tmp_path, rng):
    values, top = rng.random((5, 4)), tmp_path / "s.zarr/zarr.json"
    make = {"distances": dc.distances, "table": pd.DataFrame, "estimator": dc.KMedoids(2).fit}
    dc.save(make[kind](values), top.parent)
    record, refusals = json.loads(top.read_text()), []
    attrs, mark = record["attributes"], record["attributes"]["daskcorr"]
    for owner, key in [(one, key) for one in (attrs, mark) for key in one]:
        value = owner.pop(key)
        top.write_text(json.dumps(record))
        owner[key] = value
        try:
            repr(dc.load(top.parent))
        except StoreError as error:
            refusals.append(str(error))
    assert any("is damaged" in refusal for refusal in refusals)
