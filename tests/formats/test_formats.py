"""Each kind of file, sample sheets, atlases of several files, and `daskcorr convert`."""

import gzip
import shutil

import anndata as ad
import dask
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.io
from scipy import sparse

import daskcorr as dc
from daskcorr.formats import arrow_lines, tables, tenx
from tests.containers import annotated, frame
from tests.formats.test_reading import AWKWARD

PUBLISHED = {
    "compcancer/alizadeh-2000-v1_database.txt": (42, 1095),
    "compcancer/armstrong-2002-v1_database.txt": (72, 1081),
    "compcancer/chen-2002_database.txt": (179, 85),
    "compcancer/khan-2001_database.txt": (83, 1069),
    "compcancer/singh-2002_database.txt": (102, 339),
    "yeast/01_alpha_factor.csv": (18, 1099),
    "yeast/13_heat_shock_2.csv": (7, 999),
    "arcene/arcene_train.data": (100, 10000),
    "ovarian/Control daf-0181.csv": (1, 15154),
    "10x/1.2.0/filtered_gene_bc_matrices": (12, 343),
    "10x/1.2.0/filtered_gene_bc_matrices_h5.h5": (12, 343),
    "10x/1.2.0/multiple_genomes.h5": (12, 343),
    "10x/3.0.0/filtered_feature_bc_matrix": (1107, 507),
    "10x/3.0.0/filtered_feature_bc_matrix.h5": (1107, 507),
    "anndata/10x_pbmc68k_reduced.h5ad": (700, 765),
    "anndata/10x_pbmc68k_reduced.zarr.zip": (700, 765),
    "anndata/10x-10k-subset.zarr": (10000, 1000),
    **{f"anndata/v0.7.{v}/adata.{end}": (30, 20) for v in "08" for end in ("h5ad", "zarr.zip")},
    "geo/GSE285754_series_matrix.txt.gz": (18, 757),
    "gct/Leukemia_hgu95av2.gct": (48, 12564),
    "gct/all_aml_train.gct": (38, 5857),
}
GCT = "#1.2\n2\t3\nName\tDescription\ta\tb\tc\nx\t1\t1.5\t2\t3\ny\tna\t4\t\t6\n"
GEO = """!Series_title\t"t"

!Sample_characteristics_ch1\t"sex: f"\t"age: 3"\t"sex: m"
!Sample_characteristics_ch1\t"age: 5"\t"sex: f"\t""
!series_matrix_table_begin
"ID_REF"\t"a"\t"b"\t"c"
"x"\t1.5\t2\t3
"y"\t4\tnull\t6
!series_matrix_table_end
"""


def dense(values):
    (values,) = dask.compute(values)
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


@pytest.mark.filterwarnings("ignore:.*(names repeat|cannot be read)")
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files(name, shared):
    path, folder = shared / "data/as_published" / name, name.partition("/")[0]
    rows = {"compcancer": "var", "yeast": "var", "ovarian": "var", "arcene": "obs"}.get(folder)
    found = dc.read(path, rows=rows, genome="hg19_chr21" if "multiple" in name else None)
    assert found.shape == dense(found.X).shape == PUBLISHED[name]
    if folder == "10x" and "multiple" not in name:
        expected = (
            sc.read_10x_h5(path)
            if path.is_file()
            else sc.read_10x_mtx(next(path.rglob("matrix*")).parent)
        )
        assert found.var_names.equals(expected.var_names)
        assert np.array_equal(dense(found.X), dense(expected.X))
    for copy in (shared / "data").glob(f"[cy]*/{path.stem.removesuffix('_database')}.h5ad"):
        expected = ad.read_h5ad(copy)
        np.testing.assert_allclose(found.X, expected.X, rtol=1e-6)
        assert list(found.obs.get("label", [])) == list(expected.obs.get("label", []))


def test_published_labels(shared, recwarn):
    folder = shared / "data/as_published"
    leukemia = dc.read(folder / "gct/Leukemia_hgu95av2.gct", samples=folder / "gct/Leukemia.cls")
    assert (leukemia.obs["label"] == leukemia.obs_names.str[:3]).all()
    arcene = folder / "arcene/arcene_train.data"
    labels = dc.read(arcene, rows="obs", samples=arcene.with_name("arcene_train_labels")).obs[
        "label"
    ]
    assert labels.value_counts().to_dict() == {-1: 56, 1: 44}
    with pytest.raises(ValueError, match="--genome"):
        dc.read(folder / "10x/1.2.0/multiple_genomes.h5")
    uns = dc.read(folder / "anndata/10x_pbmc68k_reduced.zarr.zip").uns
    assert "pca" in uns
    was_named = any("rank_genes_groups" in str(warning.message) for warning in recwarn)
    assert was_named != ("rank_genes_groups" in uns)  # only a recent zarr can read it


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("name", "text"), [("t.GCT", GCT), ("t_series_matrix.txt", GEO)])
def test_gct_and_geo(name, text, packed, tmp_path):
    path, pack = tmp_path / (name + ".gz" * packed), gzip.compress if packed else bytes
    path.write_bytes(pack(text.encode()))
    found = dc.read(path)
    np.testing.assert_array_equal(found.X.T, [[1.5, 2, 3], [4, np.nan, 6]])
    if text is GEO:
        assert found.obs.fillna(0).to_dict("list") == {"sex": ["f", "f", "m"], "age": [5, 3, 0]}
    for cut in (pack(text[: text.rindex("\n", 0, -1) + 1].encode()), pack(text.encode())[:-9]):
        path.write_bytes(cut)
        with pytest.raises(ValueError, match="whole"):
            dc.read(path)


def test_gct_with_annotated_samples(tmp_path):
    text = "#1.3\n1\t3\t1\t1\nid\tsize\ta\tb\tc\ndose\tna\t1\t2\t3\nx\t7\t4\t5\t6\n"
    (tmp_path / "t.gct").write_text(text)
    found = dc.read(tmp_path / "t.gct")
    assert (found.obs["dose"].tolist(), found.X.T.tolist()) == ([1, 2, 3], [[4, 5, 6]])


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "tsv.gz"])
def test_other_plain_tables(ending, tmp_path, rng):
    table = pd.DataFrame(rng.random((6, 4)).round(9), AWKWARD, list("abcd")).assign(
        kind=list("uvuvuv")
    )
    table, path = table.rename(index={"=SUM(A1)": "@x"}), tmp_path / f"t.{ending}"
    write = {"xlsx": table.to_excel, "parquet": table.to_parquet}
    write.get(ending, lambda to: table.to_csv(to, sep="\t"))(path)
    found = dc.read(path, rows="obs")
    pd.testing.assert_frame_equal(found.to_df().join(found.obs), table)
    assert dc.read(path, rows="var", metadata="d").shape == (3, 6)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="whole"):
        dc.read(path, rows="obs")


def test_a_workbook_of_several_sheets(tmp_path, rng):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, n in (("first", 3), ("second", 5)):
            frame(rng.random((n, 4))).to_excel(book, sheet_name=name, startrow=2, startcol=1)
    with pytest.raises(ValueError, match=r"'first', 'second'.*--sheet"):
        dc.read(tmp_path / "t.xlsx", rows="obs")
    assert dc.read(tmp_path / "t.xlsx", rows="obs", sheet="second").shape == (5, 4)


def test_a_large_table_is_read_in_pieces_and_held_sparse(tmp_path, rng, monkeypatch):
    table = frame(rng.poisson(0.05, (400, 50)))
    table.to_csv(tmp_path / "t.csv")
    monkeypatch.setattr(tables, "_PIECE", 1_000)
    with dask.config.set({"daskcorr.memory": "100kB"}):
        with pytest.raises(ValueError, match="memory budget"):
            dc.read(tmp_path / "t.csv", rows="var")
        monkeypatch.setattr(tables, "_SPARSE_FROM", 2_000)
        found = dc.read(tmp_path / "t.csv", rows="var")
    assert sparse.issparse(found.X)
    assert np.array_equal(dense(found.X).T, table)


def write_10x(folder, counts, genes, prefix=""):
    folder.mkdir(exist_ok=True)
    scipy.io.mmwrite(
        folder / f"{prefix}matrix.mtx", sparse.coo_matrix(counts.T), symmetry="general"
    )
    kinds = ["Antibody Capture" if gene == "CD3" else "Gene Expression" for gene in genes]
    rows = (f"ID{gene}\t{gene}\t{kind}\n" for gene, kind in zip(genes, kinds, strict=True))
    (folder / f"{prefix}features.tsv.gz").write_bytes(gzip.compress("".join(rows).encode()))
    (folder / f"{prefix}barcodes.tsv").write_text("".join(f"B{i}\n" for i in range(len(counts))))
    return folder


@pytest.mark.parametrize("budget", ["1GB", "2kB"])
def test_a_10x_folder(budget, tmp_path, rng, monkeypatch):
    counts = rng.poisson(1, (40, 5))
    folder = write_10x(tmp_path / "run", counts, ["a", "b", "CD3", "a", "c"], "GSM1_")
    monkeypatch.setattr(tenx, "_PIECE", 300)
    with dask.config.set({"daskcorr.memory": budget}), pytest.warns(UserWarning, match="Antibody"):
        found = dc.read(folder)
    assert found.var_names.tolist() == ["a", "b", "a-1", "c"]
    assert dask.is_dask_collection(found.X) == (budget == "2kB")
    assert np.array_equal(dense(found.X), np.delete(counts, 2, axis=1))
    matrix = folder / "GSM1_matrix.mtx"
    matrix.write_text("".join(matrix.read_text().splitlines(True)[:-1]))
    with pytest.raises(ValueError, match="is it whole"):
        dc.read(folder)


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_several_files_make_one_atlas(join, tmp_path, rng, scheduler):
    parts = [
        pd.DataFrame(rng.poisson(2, (n, 4)), [f"B{i}" for i in range(n)], list(genes))
        for n, genes in ((5, "abcd"), (7, "dcea"), (3, "cadf"))
    ]
    paths = [tmp_path / name for name in ("one.h5ad", "two", "three.csv")]
    ad.AnnData(parts[0].astype(np.float32)).write_h5ad(paths[0])
    write_10x(paths[1], parts[1].to_numpy(), parts[1].columns)
    parts[2].to_csv(paths[2])
    with pytest.raises(ValueError, match="--rows"):
        dc.read(paths)
    if join == "inner":
        with pytest.warns(UserWarning, match="3 of 6 genes"):
            found = dc.read(paths, rows="obs")
    else:
        found = dc.read(paths, rows="obs", join=join)
    expected = pd.concat(parts, join=join).fillna(0)
    assert np.array_equal(dense(found.X), expected[found.var_names])
    assert found.n_vars == expected.shape[1]
    assert found.obs_names[[0, 5]].tolist() == ["B0-one", "B0-two"]
    assert found.obs["file"].value_counts(sort=False).tolist() == [5, 7, 3]


@pytest.mark.parametrize(
    "sheet",
    [
        "id,kind,dose\ns2,b,2\ns0,a,1\ns1,a,3\nother,c,4\n",
        "Samples\n\nkind;dose;id\na;1;s0\na;3; s1\nb;2;s2\n;;\n",
        'kind\tdose\n"s0"\ta\t1\n"s1"\ta\t3\n"s2"\tb\t2\n',
    ],
)
def test_a_sample_sheet_is_matched_by_name(sheet, tmp_path, rng):
    (tmp_path / "s.csv").write_text(sheet)
    annotated(rng.random((3, 4))).write_h5ad(tmp_path / "x.h5ad")
    obs = dc.read(tmp_path / "x.h5ad", samples=tmp_path / "s.csv").obs
    assert (obs["kind"].tolist(), obs["dose"].tolist()) == (["a", "a", "b"], [1, 3, 2])


@pytest.mark.parametrize(
    ("name", "sheet", "message"),
    [
        ("s.csv", "id,kind\nx,a\ny,b\n", "no column .* holds the samples' names"),
        ("s.csv", "id,kind\ns0,a\ns0,b\ns1,a\ns2,a\n", "different rows for 's0'"),
        ("s.txt", "a\nb\n", "2 rows for 3"),
        ("s.cls", "3 2 1\n# u v\n1 0 0\n", "programs differ"),
    ],
)
def test_bad_sample_sheets(name, sheet, message, tmp_path, rng):
    (tmp_path / name).write_text(sheet)
    with pytest.raises(ValueError, match=message):
        dc.read(frame(rng.random((3, 4))), samples=tmp_path / name)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_convert_keeps_everything(form, command, rng):
    adata = annotated(rng.poisson(1, (30, 8)).astype(np.float32))
    adata.X, adata.raw = form(adata.X), adata.copy()
    adata.layers["half"], adata.obsm["X_pca"] = adata.X / 2, rng.random((30, 3))
    adata.obsp["near"], adata.uns["note"] = sparse.eye(30, format="csr"), {"a": 1}
    adata.obs["kind"] = pd.Categorical(rng.choice(["u", "v"], 30))
    adata.write_h5ad("x.h5ad")
    command("convert x.h5ad -o x.zarr")
    found = ad.read_zarr("x.zarr")
    pd.testing.assert_frame_equal(found.obs, adata.obs)
    for pick in ("X", "layers['half']", "obsm['X_pca']", "obsp['near']", "raw.X"):
        assert np.array_equal(*(dense(eval(f"a.{pick}", {"a": a})) for a in (found, adata)))
    assert found.uns == adata.uns


def test_convert_replaces_only_its_own_untouched_output(command, rng):
    frame(rng.poisson(3, (9, 6))).to_csv("t.csv")
    command("convert t.csv --rows obs -o t.zarr")
    command("convert t.csv --rows obs -o t.zarr", fails="--overwrite")
    command("convert t.csv --rows obs --log1p --n-pcs 2 -o t.zarr --overwrite")
    fit = dc.pam(dc.distances("t.zarr"), 2)
    assert np.array_equal(dc.assign("t.csv", fit, rows="obs").labels, fit.labels)
    shutil.copytree("t.zarr", "copy.zarr")
    dc.annotate("t.zarr", fit)
    command("convert t.csv --rows obs -o t.zarr --overwrite", fails="not as daskcorr left it")
    command("convert copy.zarr -o copy.zarr --overwrite", fails="over the input")


def test_commands_take_several_files_and_a_sheet(command):
    data = dc.datasets.counts(90, 200, n_types=3)
    data.obs.to_csv("sheet.csv")
    del data.obs["label"]
    data[:40].copy().write_h5ad("a.h5ad")
    data[40:, ::-1].copy().write_zarr("b.zarr")
    command(
        "cluster a.h5ad b.zarr --samples sheet.csv --label label -k 3 -o out",
        *["--preset", "single-cell", "--n-pcs", "4"],
    )
    assert dc.load("out/result.zarr").ari > 0.9


ODD_LINES = [
    *("x;1;NA;3;u", "x;;;;u", "x;1;2;3", "x;1;2;3;u;9", ";1;2;3;u", "", ";;;;", "a note"),
    *('"x;y";1;2;3;"u"', ' "x";1;2;3;u', '"x\ny";1;2;3;u', '"x;1;2;3;u', "x; 1 ;+2;3e2;u"),
    *("x;1,5;2;3;u", "x;1.5;2;3;u", "x;1.000,5;2;3;u", "x;inf;nAn;-;u", "x;1_0;2;3;u"),
    *("x;1;a;3;u", "\na note", "\nx;;;;"),
]


@pytest.mark.filterwarnings("ignore:.*names repeat")
@pytest.mark.parametrize("mark", ["", ".", ","])
@pytest.mark.parametrize("at", [200, 330, 700])
def test_long_tables_read_the_same_in_bulk(mark, at, tmp_path, rng, monkeypatch):
    cells = np.char.add(rng.integers(99, size=(700, 3)).astype(str), f"{mark}25")
    lines = [f"s{i};{';'.join(row)};kind{i % 2}" for i, row in enumerate(cells)]
    read, taken = arrow_lines.read, []

    def outcome(reader):
        monkeypatch.setattr(arrow_lines, "read", reader)
        try:
            found = dc.read(tmp_path / "t.csv", rows="obs")
        except ValueError as error:
            return str(error)
        return found.to_df().join(found.obs).to_csv()

    monkeypatch.setattr(tables, "_PIECE", 5 * 32)
    for odd in ODD_LINES:
        (tmp_path / "t.csv").write_text("\n".join(["id;a;b;c;kind", *lines[:at], odd, *lines[at:]]))
        expected = outcome(lambda *_: None)
        assert outcome(lambda *how: taken.append(read(*how)) or taken[-1]) == expected
    assert sum(map(bool, taken)) > len(ODD_LINES)


def test_numbers_that_may_or_may_not_be_data_are_asked_about(tmp_path, rng):
    path, table = tmp_path / "t.csv", pd.DataFrame(rng.random((12, 5)), columns=list("abcde"))
    table.sort_values("a").to_csv(path, index=False)
    with pytest.raises(ValueError, match="names or data"):
        dc.read(path, rows="obs")
    assert dc.read(path, rows="obs", names="none").shape == (12, 5)
    table.assign(a=7 * np.arange(12)).to_csv(path, index=False)
    assert dc.read(path, rows="obs").shape == (12, 4)
    table.insert(1, "sex", list("fm" * 6))
    table.to_csv(path)
    with pytest.raises(ValueError, match=r"'a'.* among annotations"):
        dc.read(path, rows="obs")
    assert dc.read(path, rows="obs", metadata="a").shape == (12, 4)
    assert dc.read(path, rows="obs", metadata="sex").shape == (12, 5)
