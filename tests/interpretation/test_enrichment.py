import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import daskcorr as dc
from tests.containers import annotated

OBO = """format-version: 1.2

[Term]
id: GO:1
name: root
namespace: process

[Term]
id: GO:2
name: <b>child</b>
alt_id: GO:20
is_a: GO:1 ! root

[Term]
id: GO:3
name: part
relationship: part_of GO:2 ! child

[Term]
id: GO:4
name: regulator
is_a: GO:1 ! root
relationship: regulates GO:2 ! child

[Term]
id: GO:5
name: gone
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""
# gene, qualifier, term
ROWS = [(0, "", 3), (1, "enables", 20), (2, "", 2), (2, "", 2), (3, "", 4), (3, "NOT|enables", 2)]
ROWS += [(4, "", 4), (5, "", 1), (6, "", 5), (7, "", 1), (8, "", 3)]


@pytest.fixture
def files(tmp_path):
    lines = ["!gaf-version: 2.2"]
    for gene, qualifier, term in ROWS:
        cells = ["DB", f"ID{gene}", f"Sym{gene}", qualifier, f"GO:{term}", *"rewaN"]
        lines.append("\t".join([*cells, f"orf{gene}|other{gene}|shared", *"gtdb", "", ""]))
    (tmp_path / "a.gaf.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    (tmp_path / "go.obo").write_text(OBO)
    return {"annotations": tmp_path / "a.gaf.gz", "ontology": tmp_path / "go.obo"}


def test_terms_are_propagated_and_genes_matched(files):
    names = ["ID0", "Sym1", "orf2", "other3", "SYM4", "Sym5", "Sym6", "Sym7", "shared", "nobody"]
    found = dc.enrich(pd.Series([0, 0, 0, 1, 1, 1, 1, -1, 0, 0], names), **files)
    assert (found.attrs["n_genes"], found.attrs["n_matched"]) == (10, 7)
    assert found[["cluster", "term", "n_overlap", "n_term"]].to_numpy().tolist() == [
        [0, "GO:2", 3, 3],
        [0, "GO:3", 1, 1],
        [0, "GO:1", 3, 7],
        [1, "GO:4", 2, 2],
        [1, "GO:1", 3, 7],
    ]
    np.testing.assert_allclose(found["p"], [1 / 35, 3 / 7, 1, 1 / 7, 1])
    np.testing.assert_allclose(found["q"], [4 / 35, 6 / 7, 1, 4 / 7, 1])


def test_gene_sets_give_fishers_p_and_benjamini_hochbergs_q(tmp_path, rng):
    genes, member = np.array([f"g{i}" for i in range(80)]), rng.random((25, 80)) < 0.06
    member[0, :15] = True
    lines = ("\t".join([f"set{i}", "na", *genes[row], ""]) for i, row in enumerate(member))
    (tmp_path / "sets.GMT").write_text("\n\n".join(lines))
    labels, known = pd.Series(np.repeat(list("abcd"), 20), genes), member.any(axis=0)
    found = dc.enrich(labels.astype("category"), annotations=tmp_path / "sets.GMT")
    for cluster, rows in found.groupby("cluster"):
        inside = (labels == cluster).to_numpy()
        p = {
            f"set{i}": stats.fisher_exact(pd.crosstab(row[known], inside[known]), "greater").pvalue
            for i, row in enumerate(member)
            if row.any()
        }
        q = pd.Series(stats.false_discovery_control(list(p.values())), list(p))
        np.testing.assert_allclose(rows["p"], pd.Series(p)[rows["term"]])
        np.testing.assert_allclose(rows["q"], q[rows["term"]])
    assert found["q"].min() < 1e-4


def test_two_clusterings_are_compared_by_their_best_p():
    first = pd.DataFrame({"term": list("aabcdef"), "p": [0.5, 0.001, 0.01, 0.04, 0.01, 0.2, 0.02]})
    second = pd.DataFrame({"term": list("abcef"), "p": [0.01, 0.03, 0.002, 0.001, 0.02]})
    found = dc.compare_enrichment(first, second)
    assert found[["n_terms", "wins", "losses", "log_ratio"]].tolist() == [4, 2, 1, np.log(2)]
    assert found["p"] == stats.wilcoxon([0.001, 0.01, 0.04, 0.02], [0.01, 0.03, 0.002, 0.02]).pvalue


def test_mistakes_are_named(files, tmp_path):
    labels = pd.Series([0, 1], ["ENSG01", "ENSG02"])
    with pytest.raises(ValueError, match=r"only 0 of 2.*'ENSG01'.*'Sym0'"):
        dc.enrich(labels, **files)
    with pytest.raises(ValueError, match="needs its ontology"):
        dc.enrich(labels, annotations=files["annotations"])
    with pytest.raises(ValueError, match=r"line 1 of .* has 1 columns"):
        dc.enrich(labels, annotations=files["ontology"], ontology=files["annotations"])
    with pytest.raises(ValueError, match="Series of clusters"):
        dc.enrich([0, 1], **files)
    (tmp_path / "cut.gaf.gz").write_bytes(files["annotations"].read_bytes()[:-20])
    with pytest.raises(ValueError, match="is it whole"):
        dc.enrich(labels, annotations=tmp_path / "cut.gaf.gz", ontology=files["ontology"])


def test_the_command(files, command, rng):
    data = annotated(rng.normal(size=(20, 2))[:, [0, 0, 0, 1, 1, 1, 1, 1, 0]] + rng.random((20, 9)))
    data.var_names = [f"Sym{gene}" for gene in range(9)]
    data.write_h5ad("x.h5ad")
    command("cluster x.h5ad --axis var -k 2 -o genes")
    job = "--annotations a.gaf.gz --ontology go.obo -o"
    assert "8 of 9 genes" in command(f"enrich genes {job} a").output
    command(f"enrich genes/labels.csv {job} b")
    assert Path("a/enrichment.csv").read_text() == Path("b/enrichment.csv").read_text()
    assert pd.read_csv("a/enrichment.csv").loc[0, "p"] == pytest.approx(1 / 70)
    command(f"enrich genes {job} genes --overwrite", fails="would replace")


def test_cell_cycle_genes_are_found_in_yeast(shared):
    folder = shared / "data/yeast"
    fit = dc.pam(dc.distances(folder / "01_alpha_factor.h5ad", axis="var"), 8)
    found = dc.enrich(
        fit, annotations=folder / "go/gene_association.sgd.gz", ontology=folder / "go/go.obo.gz"
    )
    assert 0.85 < found.attrs["n_matched"] / found.attrs["n_genes"] < 0.97
    assert found.query("name == 'DNA replication'")["q"].min() < 1e-4
