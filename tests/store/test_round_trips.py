"""`dc.save` and `daskcorr convert` give back what they were given, or refuse."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import daskcorr as dc
from daskcorr.errors import StoreError
from tests.containers import annotated

DAYS = pd.date_range("2020-01-01", periods=3)
COLUMNS = {
    "text": ["null", "", "é\0"],
    "gaps": ["x", None, np.nan],
    "mixed": [1, "1", 2.5],
    "flags": [True, None, pd.NA],
    "huge": np.array([2**64 - 1, 0, 1], np.uint64),
    "half": np.array([1, np.nan, np.inf], np.float16),
    "complex": [1j, 2, 3],
    "nullable": pd.array([2**62 + 1, None, 3], "Int64"),
    "string": pd.array(["a", None, "c"], "string"),
    "arrow": pd.array(["a", "b", "c"], "string[pyarrow]"),
    "categories": pd.Categorical(["0", None, "1"], ["1", "unused", "0"], ordered=True),
    "numbered": pd.Categorical([3, 1, 3]),
    "dates": pd.to_datetime(["2020-01-01", None, "1970-01-01"]),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "spans": DAYS - DAYS[1],
}
TABLE = pd.DataFrame(COLUMNS)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE[:0],
        TABLE[[]].set_axis(pd.Index([], dtype=object), axis=1),
        TABLE[["huge", "huge"]].rename_axis(index="row", columns="what"),
        TABLE[["text", "numbered", "huge"]].set_index(["text", "numbered"]),
        TABLE[["huge"]].set_axis(DAYS),
        TABLE[["huge"]].set_axis(["a", None, 3]),
        pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])),
        pd.DataFrame(np.eye(2)),
    ],
)
def test_tables(table, tmp_path):
    for _ in range(2):  # the same again is no other job
        dc.save(table, tmp_path / "t.zarr")
    pd.testing.assert_frame_equal(dc.load(tmp_path / "t.zarr"), table, check_exact=True)


@pytest.mark.parametrize(
    "thing",
    [
        xr.Dataset({n: ("i", TABLE[n]) for n in ("gaps", "categories", "dates", "mixed", "huge")}),
        xr.Dataset({"x": ("cell type", [1, 2])}, {"cell type": ["a", "b"], "a b": 1}),
        xr.Dataset({"x": ((), "one", {"unit": np.float32(2)})}, attrs={"v": np.arange(2)}),
        xr.DataArray([1, 2], dims="i"),
        xr.DataArray([1, 2], {"i": [5, 6]}, "i", name="i"),
        xr.DataArray([1, 2], dims="i", name=0),
    ],
)
def test_results(thing, tmp_path):
    for _ in range(2):
        dc.save(thing, tmp_path / "r.zarr")
    xr.testing.assert_identical(dc.load(tmp_path / "r.zarr"), thing)


@pytest.mark.parametrize(
    "thing",
    [
        pd.DataFrame({"a": [[1], [2]]}),
        pd.DataFrame({"a": ["\udc80"]}),
        pd.DataFrame({"a": pd.cut([1, 2], 2)}),
        pd.DataFrame({"a": DAYS.to_period()}),
        pd.DataFrame([[1, 2, 3]], columns=DAYS),
        xr.Dataset({"x": ("i", np.array([1], np.longdouble))}),
        xr.Dataset({1: ("i", [1])}),
        xr.Dataset({"a\\b": ("i", [1])}),
        xr.Dataset(attrs={"names": {1: "T cells"}}),
        xr.Dataset(attrs={"daskcorr": 1}),
        xr.Dataset({"x": (("a", "b"), np.eye(2))}).stack(c=("a", "b")),
    ],
)
def test_what_would_change_is_refused(thing, tmp_path):
    with pytest.raises(StoreError, match="store"):
        dc.save(thing, tmp_path / "new/r.zarr")
    assert not any(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_convert_keeps_types_names_and_every_part(form, command, rng):
    adata = annotated(rng.poisson(1, (6, 4)))
    adata.X, adata.obs_names = form(adata.X.astype(np.int16)), list("aabcde")
    adata.var["symbol"] = pd.Categorical(list("wxyz"))
    adata.var = adata.var.set_index("symbol", drop=False)
    adata.varm["loadings"] = rng.random((4, 2))
    adata.raw = adata.copy()
    adata.layers["ids"], adata.layers["seen"] = form(2**60 + np.eye(6, 4, dtype=int)), adata.X > 0
    adata.obsm["cube"], adata.obs["text"] = rng.random((6, 2, 2)), list("uuuvvv")
    adata.write_h5ad("x.h5ad", convert_strings_to_categoricals=False)
    command("convert x.h5ad -o x.zarr")
    found, adata = ad.read_zarr("x.zarr"), ad.read_h5ad("x.h5ad")
    for frame in (lambda a: a.obs, lambda a: a.var, lambda a: a.raw.var):
        pd.testing.assert_frame_equal(frame(found), frame(adata))
    for ours, theirs in [
        *((a.X for a in (found, adata)), (a.raw.X for a in (found, adata))),
        *([a.layers[name] for a in (found, adata)] for name in ("ids", "seen")),
        (found.obsm["cube"], adata.obsm["cube"]),
        (found.raw.varm["loadings"], adata.raw.varm["loadings"]),
    ]:
        assert (type(ours), ours.dtype, (ours != theirs).sum()) == (type(theirs), theirs.dtype, 0)


def test_convert_refuses_what_would_change(command, tmp_path):
    adata = annotated(np.ones((2, 2)))
    adata.layers["ids"] = sparse.csc_matrix(2**60 + np.eye(2, dtype=int))
    adata.write_h5ad("x.h5ad")
    command("convert x.h5ad -o x.zarr", fails="would be rounded")
    (tmp_path / "t.csv").write_text("id,in/out,a\ns1,in,1\ns2,out,2\n")
    command("convert t.csv --rows obs -o x.zarr", fails="'in/out'")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "x.h5ad"]
