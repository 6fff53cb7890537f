"""What an enrichment test found, in words and a table."""

import pandas as pd

from daskcorr.enrichment.testing import SIGNIFICANT
from daskcorr.report.page import Section

_TOP_TERMS = 10


def summarise(terms: pd.DataFrame) -> tuple[list[str], list[Section]]:
    """The findings and sections for the result of `dc.enrich`."""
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
    return findings, [Section("Terms", note, top)]
