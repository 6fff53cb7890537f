"""The bootstrap against R's fpc and pvclust, and enrichment against goatools."""

import gzip
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import daskcorr as dc
from benchmarks import stability


@pytest.fixture(scope="module")
def _r():
    loads = ["Rscript", "-e", "library(fpc); library(pvclust)"]
    if not shutil.which("Rscript") or subprocess.run(loads, capture_output=True).returncode:
        pytest.skip("needs R with fpc and pvclust")


@pytest.mark.exhaustive
@pytest.mark.usefixtures("_r", "shared")
@pytest.mark.parametrize("method", ["pam", "average"])
def test_jaccard_means_agree_with_clusterboot(method):
    genes = stability.real("yeast/02_cdc_15.h5ad").T[:200]
    matrix = dc.distances(genes, metric="sqrt_abs_pearson", dtype="float64")
    scores = dc.stability(matrix, 6, method=method, n_boot=1_000)
    gaps = stability.jaccard_gaps(scores, *stability.clusterboot(genes, method, 6, 1_000)[1:])
    assert np.abs(gaps).max() < 3.5


@pytest.mark.exhaustive
@pytest.mark.usefixtures("_r", "shared")
def test_au_values_agree_with_pvclust():
    samples = stability.real("cancer_clustering/chen-2002.h5ad")[::6]
    tree = dc.multiscale(dc.distances(samples, metric="correlation"))
    gaps = stability.support_gaps(tree, stability.pvclust(samples, 1_000)[1])
    assert ((tree.au > 0.05) & (tree.au < 0.95)).sum() > 10
    assert np.abs(gaps).max() < 4
    assert np.sqrt(np.mean(gaps**2)) < 1.3


def test_p_values_agree_with_goatools(shared, tmp_path):
    from goatools.go_enrichment import GOEnrichmentStudy
    from goatools.obo_parser import GODag

    go = shared / "data/yeast/go"
    (tmp_path / "go.obo").write_bytes(gzip.decompress((go / "go.obo.gz").read_bytes()))
    dag = GODag(str(tmp_path / "go.obo"), optional_attrs={"relationship"}, prt=None)
    gaf = pd.read_csv(go / "gene_association.sgd.gz", sep="\t", comment="!", header=None, dtype=str)
    gaf = gaf[~gaf[3].fillna("").str.contains("NOT") & gaf[4].isin(dag.keys())]
    fit = dc.pam(dc.distances(shared / "data/yeast/01_alpha_factor.h5ad", axis="var"), 5)
    ids = gaf[1].set_axis(gaf[10].str.split("|").str[0]).drop_duplicates()
    ids = ids[~ids.index.duplicated(keep=False)]
    labels = fit.labels.to_series().reindex(ids.index).dropna().astype(int).rename(ids)
    terms = {gene: {dag[term].id for term in own} for gene, own in gaf.groupby(1)[4]}
    study = GOEnrichmentStudy(
        set(labels.index),
        {gene: terms[gene] for gene in labels.index},
        dag,
        relationships={"part_of"},
        methods=["bonferroni"],
        log=None,
    )
    study.pval_obj.alternative = "greater"
    ours = dc.enrich(labels, annotations=go / "gene_association.sgd.gz", ontology=go / "go.obo.gz")
    for cluster in (0, 3):
        found = study.get_pval_uncorr(set(labels.index[labels == cluster]), log=None)
        theirs = pd.DataFrame(
            {r.GO: (r.study_count, r.pop_count, r.p_uncorrected) for r in found if r.study_count}
        ).T
        mine = ours[ours["cluster"] == cluster].set_index("term")[["n_overlap", "n_term", "p"]]
        assert len(mine) == len(theirs) > 1_000
        np.testing.assert_allclose(mine, theirs.loc[mine.index], rtol=1e-8)
