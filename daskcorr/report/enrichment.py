"""What an enrichment test found, in words, a figure and a table."""

from functools import partial

import pandas as pd

from daskcorr import plot
from daskcorr.interpretation.enrich import SIGNIFICANT
from daskcorr.report import methods
from daskcorr.report.page import Picture, Section, Summary

_TOP_TERMS = 10


def summarise(terms: pd.DataFrame) -> Summary:
    """The report on the result of `dc.enrich`."""
    found = terms[terms["q"] < SIGNIFICANT]
    findings = [
        f"{terms.attrs['n_matched']:,} of {terms.attrs['n_genes']:,} genes were matched to an "
        "annotation, and are the background.",
        f"{found['cluster'].nunique()} of {terms['cluster'].nunique()} clusters are rich in some "
        f"term, at q < {SIGNIFICANT}.",
    ]
    top = found.groupby("cluster").head(_TOP_TERMS)
    top = top[["cluster", "term", "name", "n_overlap", "n_cluster", "n_term"]].assign(
        q=top["q"].map("{:.2g}".format)
    )
    note = (
        f"Up to {_TOP_TERMS} terms a cluster. Of its n_cluster annotated genes, n_overlap have the "
        "term, as do n_term of the background. q is corrected for the terms tested in a cluster."
    )
    height = 1.2 + 0.22 * min(len(found.groupby("cluster").head(3)), 30)
    caption = (
        "The strongest terms. Beside each bar: how many of the term's genes are in the cluster."
    )
    picture = Picture(partial(plot.terms, terms), 8.5, height, caption)
    how = (
        "Each cluster was tested for each term by the one-sided hypergeometric test, against the "
        f"{terms.attrs['n_matched']:,} measured genes that have an annotation. P-values were "
        "adjusted within each cluster by the method of Benjamini and Hochberg."
    )
    sections = [Section("Terms", note, top, [picture])]
    return Summary(findings, sections, methods.paragraph(how, record=terms.attrs))
