import dask
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import daskcorr as dc
from tests.containers import CONTAINERS, annotated, frame

AWKWARD = ["NA", "2310009E13", "001", "=SUM(A1)", "<b>x</b>", "a/b"]
CLEAN = "gene,a,b,c\nx,1.5,2,3\ny,4,,6\n"


def read_text(tmp_path, text, rows="var"):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return dc.read(tmp_path / "t.csv", rows=rows)


@pytest.mark.parametrize("rows", ["obs", "var"])
def test_names_stay_text(rows, tmp_path, rng):
    table = pd.DataFrame(rng.random((6, 6)), AWKWARD, AWKWARD)
    adata = read_text(tmp_path, table.to_csv(), rows)
    assert adata.obs_names.tolist() == adata.var_names.tolist() == AWKWARD
    assert np.array_equal(adata.X, table if rows == "obs" else table.T)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace(" ,  , ", ",,"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("3\n", "3,\n").replace("6\n", "6,\n"),
        CLEAN.removeprefix("gene,"),
        CLEAN.replace(",,", ",NA,").replace("x", '"x"'),
        CLEAN.replace(",,", ", #N/A ,"),
        CLEAN.replace(",,", ",NA,").replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"'),
        "Expression of genes\n" + CLEAN,
        "Expression, 2024,,\n,,,\n" + CLEAN + ",,,\nSource: our lab,,,\n",
        "# made by a, b, c, d\n" + CLEAN,
        "gene,Chr,Length,a,b,c,note\nx,1,90,1.5,2,3,up\ny,X,70,4,,6,down\n",
        ",GID,a,b,c\n1,x,1.5,2,3\n2,y,4,,6\n",
        "gene,a,b,c\nclass,u,v,u\nx,1.5,2,3\ny,4,,6\n",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    found = read_text(tmp_path, text).to_df()
    assert (found.index.tolist(), found.columns.tolist()) == (["a", "b", "c"], ["x", "y"])
    np.testing.assert_array_equal(found.T, [[1.5, 2, 3], [4, np.nan, 6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("gene,a,b\n", "holds no table"),
        (CLEAN.replace("2", "two"), "'two' in row 'x', column 'b'"),
        (CLEAN[:-4], "line 3 .* has 2 cells"),
        (CLEAN + "Total,5.5,2,9\n", "is a total"),
        ("a,gene,b\n3,x,1\n4,y,2\n", "could be names or data"),
        ("x,0.5,1.5\ny,2.5,3.5\n", "could be a header or data"),
        ("A1BG,0,7\nA2M,3,5\nAAAS,1,1\n", "could be a header or data"),
        ("gene;a;b\nx;1,234;2\ny;5;6\n", "'1,234' in row 'x', column 'a'.*--decimal"),
        ("gene;a;b\nx;1,5;2\ny;5.5;6\n", "'5.5' in row 'y'.*decimal mark is ','"),
        (CLEAN.replace("2", "1_2"), "'1_2' in row 'x'"),
        ("gene,a,b\nx,1,5%\ny,2,6%\n", "'5%' in row 'x'"),
        (CLEAN + CLEAN, "'a' in row 'gene'"),
        (CLEAN.replace("y", ""), "line 3 .* has no name"),
    ],
)
def test_bad_tables(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "options", "names", "values"),
    [
        ("0.5 1.5 \n2.5 3.5 \n", {}, "01", [[0.5, 1.5], [2.5, 3.5]]),
        ("a,b,kind\n0.5,1,u\n2.5,3,u\n", {}, "01", [[0.5, 1], [2.5, 3]]),
        ("a,b\n7,1\n5,3\n", {"names": "none"}, "01", [[7, 1], [5, 3]]),
        ("a,gene\n7,x\n5,y\n", {"names": "Gene"}, "xy", [[7], [5]]),
        ("x,0.5\ny,2.5\n", {"header": False}, "xy", [[0.5], [2.5]]),
        ("id,age,a\n1,40,2\n2,50,3\n", {"metadata": ["age"]}, "12", [[2], [3]]),
        ('id,a\nx,"1,234"\ny,5\n', {"decimal": "."}, "xy", [[1234], [5]]),
        ("id;a\nx;1.234,5\ny;2.000\n", {}, "xy", [[1234.5], [2000]]),
    ],
)
def test_what_a_table_leaves_open_can_be_said(text, options, names, values, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    found = dc.read(tmp_path / "t.csv", rows="obs", **options)
    assert (found.obs_names.tolist(), found.X.tolist()) == (list(names), values)


def test_orientation_is_never_guessed(tmp_path):
    with pytest.raises(ValueError, match="--rows obs"):
        read_text(tmp_path, CLEAN, rows=None)


def test_text_columns_annotate_samples(tmp_path):
    adata = read_text(tmp_path, "id,kind,g1,g2\ns1,tumour,1,2\ns2,normal,3,4\n", "obs")
    assert adata.obs["kind"].tolist() == ["tumour", "normal"]
    assert adata.var_names.tolist() == ["g1", "g2"]


@pytest.mark.parametrize("container", ["h5ad", "zarr_csr"])
def test_files_are_read_lazily_and_never_stale(container, tmp_path, scheduler, rng):
    for values in rng.random((2, 7, 5)):
        adata = dc.read(CONTAINERS[container](values, tmp_path))
        assert dask.is_dask_collection(adata.X)
        assert np.array_equal(sparse.csr_matrix(adata.X.compute()).toarray(), values)


def test_layers_and_representations_on_disk(tmp_path, rng):
    adata = annotated(rng.random((7, 5)))
    adata.layers["raw"], adata.obsm["X_pca"] = sparse.csr_matrix(adata.X**2), rng.random((7, 3))
    adata.write_h5ad(tmp_path / "x.h5ad")
    for options in ({"layer": "raw"}, {"use_rep": "X_pca"}):
        expected = dc.distances(adata, **options).to_numpy()
        for data in (tmp_path / "x.h5ad", dc.read(tmp_path / "x.h5ad")):
            assert np.array_equal(dc.distances(data, **options).to_numpy(), expected)
    with pytest.raises(ValueError, match="no layers/counts; it has 'raw'"):
        dc.distances(tmp_path / "x.h5ad", layer="counts")


@pytest.mark.parametrize("wrapped", [False, True])
def test_sparse_offsets(wrapped, tmp_path, rng):
    values = rng.random((6, 4))
    path = CONTAINERS["h5ad_csr"](values, tmp_path)
    with h5py.File(path, "r+") as file:
        offsets = file["X"].pop("indptr")[:].astype(np.int64)
        offsets[3] -= wrapped * 2**32
        file["X/indptr"] = offsets
    if wrapped:
        with pytest.raises(ValueError, match="overflow"):
            dc.distances(path).to_numpy()
    else:
        assert np.array_equal(dc.distances(path).to_numpy(), dc.distances(values).to_numpy())


def test_a_cut_off_file_is_an_error(tmp_path, rng):
    path = CONTAINERS["h5ad"](rng.random((60, 40)), tmp_path)
    path.write_bytes(path.read_bytes()[:9_000])
    with pytest.raises(ValueError, match=r"x\.h5ad cannot be read"):
        dc.distances(path)


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(ValueError, match="does not exist"):
        dc.read(tmp_path / "typo.zarr")
    assert not any(tmp_path.iterdir())


def test_repeated_names_are_made_unique(rng):
    table = pd.DataFrame(rng.random((3, 4)), ["a", "b", "a"])
    with pytest.warns(UserWarning, match="repeat"):
        assert dc.distances(table).names.tolist() == ["a", "b", "a-1"]


@pytest.mark.parametrize("container", ["frame", "h5ad_csr"])
@pytest.mark.parametrize(("value", "state"), [(np.inf, "infinite"), (np.nan, "missing")])
def test_a_bad_cell_is_named(container, value, state, tmp_path, rng):
    values = rng.random((5, 4))
    values[3, 2] = value
    with pytest.raises(ValueError, match=f"gene 'g2' is {state} in sample 's3'"):
        dc.distances(CONTAINERS[container](values, tmp_path), metric="euclidean").to_numpy()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(5), "samples by genes"),
        (np.ones((0, 5)), "empty"),
        (np.ones((4, 4), complex), "real numbers"),
        ({"a": 1}, "cannot take data from dict"),
        (frame(np.ones((3, 3))).assign(g1=[1, "x", 2]), "'x' in row 's1', column 'g1'"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ValueError, match=message):
        dc.distances(data)
