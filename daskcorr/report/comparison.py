"""What a comparison of metrics found, in words, figures and tables."""

from functools import partial

import pandas as pd

from daskcorr import plot
from daskcorr.interpretation.enrich import SIGNIFICANT
from daskcorr.report import methods
from daskcorr.report.page import Picture, Section, Summary
from daskcorr.validation.wins import SCORES, win_counts

_WORDS = {
    "ari": "agreement with the labels (ARI)",
    "jaccard": "stability (Jaccard)",
    "go": "enriched terms",
}


def summarise(table: pd.DataFrame) -> Summary:
    """The report on the result of `dc.compare`."""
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
        f"With {row.method}, {row.metric} is {'ahead of' if row.wins > row.losses else 'behind'} "
        f"{row.against} in {_WORDS[row.score]}: it wins on {row.wins} of {sets} data sets and "
        f"loses on {row.losses} (p = {row.p:.2g})."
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
    height = min(1.4 + 0.25 * table["metric"].nunique() * (1 + table["method"].nunique()), 10)
    caption = "A small mark for each data set, and a large one for the mean."
    pictures = [
        Picture(partial(plot.comparison, table, score=score), 7.5, height, caption)
        for score in ("ari", "jaccard", "go_terms_log_ratio")
        if score in table
    ]
    sections = [
        Section("Means", note, means.reset_index(), pictures),
        Section("Wins", tests, counts),
        Section("Each data set", "comparison.csv has these and more.", each),
    ]
    return Summary(findings, sections, _methods(table))


def _methods(table: pd.DataFrame) -> str:
    record, metrics = table.attrs, table["metric"].unique()
    ways = " and by ".join(map(methods.clustering, table["method"].unique()))
    sentences = [
        f"Each of {table['dataset'].nunique()} data sets was clustered by {ways}, under the "
        f"distances {', '.join(metrics)}.",
        methods.AGREEMENT * ("ari" in table),
        methods.bootstrap(record) + " Every distance got the same draws."
        if record["n_boot"]
        else "",
        "Clusters of genes were compared by the number of enriched terms with the lower "
        "hypergeometric p-value (Chen et al. 2023)." * ("go_terms_won" in table),
        f"Each distance was set against {metrics[0]} by the two-sided Wilcoxon signed-rank test "
        "over the data sets.",
    ]
    return methods.paragraph(*sentences, record=record)
