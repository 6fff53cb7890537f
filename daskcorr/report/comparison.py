"""What a comparison of metrics found, in words and tables."""

import pandas as pd

from daskcorr.comparison.wins import SCORES, win_counts
from daskcorr.enrichment.testing import SIGNIFICANT
from daskcorr.report.page import Section

_WORDS = {
    "ari": "agreement with the labels (ARI)",
    "jaccard": "stability (Jaccard)",
    "go": "enriched terms",
}


def summarise(table: pd.DataFrame) -> tuple[list[str], list[Section]]:
    """The findings and sections for the result of `dc.compare`."""
    scores, sets = [name for name in SCORES if name in table], table["dataset"].nunique()
    means = table.groupby(["method", "metric"], sort=False)[["k", *scores]].mean()
    findings = [
        f"The highest {'mean ' * (sets > 1)}{_WORDS[score]}, {means[score].max():.3f}, is under "
        "{1} with {0}.".format(*(str(name) for name in means[score].idxmax()))
        for score in ("ari", "jaccard")
        if score in means
    ]
    counts = win_counts(table)
    clear = counts[(counts["p"] < SIGNIFICANT) & counts["score"].isin(_WORDS)]
    findings += [
        f"In {_WORDS[row.score]} with {row.method}, {row.metric} beats {row.against} on {row.wins} "
        f"of {sets} data sets, and loses on {row.losses} (p = {row.p:.2g})."
        for row in clear.itertuples()
    ]
    if len(counts) and clear.empty:
        findings.append(
            "Over these data sets, no metric differs from the first by more than chance could give."
            if sets > 5
            else "It takes at least six data sets to show that one metric is better in general."
        )
    note = (
        "Higher is better for ari, jaccard and upsilon, and lower for dissolved and pac. A stable "
        "clustering need not be a right one: one cluster of nearly everything is always stable."
    )
    tests = (
        "The data sets on which a metric does better and worse than the first. p is from the "
        "Wilcoxon signed-rank test, and is not corrected for the number of tests."
    )
    terms = [name for name in table if name.startswith("go_terms") or "_repeats_" in name]
    each = table[["dataset", "method", "metric", "k", *scores, *terms]]
    return findings, [
        Section("Means", note, means.reset_index()),
        Section("Wins", tests, counts),
        Section("Each data set", "comparison.csv has these and more.", each),
    ]
