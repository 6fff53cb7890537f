"""What a clustering found, in words and tables."""

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.io.table import NOUNS
from daskcorr.report.page import Section

_MOST_LABELS = 40


def summarise(result: xr.Dataset) -> tuple[list[str], list[Section]]:
    """The findings and sections for the result of `daskcorr cluster`."""
    labels, noun = result["labels"].to_numpy(), NOUNS[result.attrs["axis"]]
    placed = labels >= 0
    table = pd.DataFrame({"size": np.bincount(labels[placed])}).rename_axis("cluster")
    findings = [f"{placed.sum():,} {noun}s were put in {len(table)} clusters by {result.metric}."]
    notes = []
    if dropped := result.attrs.get("n_filtered"):
        findings.append(f"Preprocessing left {dropped:,} more {noun}s out.")
    if not placed.all():
        findings.append(f"{(~placed).sum():,} constant {noun}s have no cluster (-1).")
    if "medoid_names" in result:
        table["medoid"] = result["medoid_names"].to_numpy()
    if "silhouette" in result:
        widths = pd.Series(result["silhouette"].to_numpy())
        table["silhouette"] = widths.groupby(labels).mean()
        error = result["silhouette"].attrs["standard_error"]
        sampled = (
            f" ± {error:.3f} (standard error, from {widths.count():,} {noun}s)" if error else ""
        )
        findings.append(f"The mean silhouette width is {widths.mean():.3f}{sampled}.")
        notes.append("A silhouette near 1 means well apart, and near 0 overlapping.")
    if "jaccard" in result:
        table["mean Jaccard"] = result["jaccard"].mean("replicate").to_numpy()
        table["dissolved"] = np.where(result["dissolved"], "yes", "no")
        table["confidence"] = pd.Series(result["confidence"].data).groupby(labels).mean()
        findings += _stability(result)
        notes.append(
            "Jaccard is a cluster's best match in a bootstrap replicate, from 0 to 1. It has "
            "dissolved if that is below 0.5 in more than 40% of the replicates. Confidence is "
            "how often its members stayed with each other."
        )
    sections = [Section("Clusters", " ".join(notes), table.reset_index())]
    if "n_clusters" in result.dims:
        shown = "calinski_harabasz", "mean_silhouette", "mean_jaccard", "smallest"
        curves = result[[name for name in shown if name in result]].to_dataframe()
        findings.insert(
            1, f"k was chosen from {curves.index[0]} to {curves.index[-1]} by {result.criterion}."
        )
        note = "Higher scores are better. The last column is the size of the smallest cluster."
        sections.append(Section("Choosing k", note, curves.reset_index()))
    if "label" in result:
        findings.append(f"The adjusted Rand index against the known labels is {result.ari:.3f}.")
        known = pd.Series(result["label"].to_numpy()).replace("", "(none)")
        common = known.isin(known.value_counts().index[:_MOST_LABELS])
        counts = pd.crosstab(known.where(common, "(others)").rename("label"), labels)
        note = f"The number of {noun}s with each label (rows) in each cluster (columns)."
        sections.append(Section("Known labels", note, counts.reset_index()))
    return findings, sections


def _stability(result: xr.Dataset) -> list[str]:
    dissolved = np.flatnonzero(result["dissolved"])
    held, k = result.sizes["cluster"] - len(dissolved), result.sizes["cluster"]
    sentence = f"{held} of {k} clusters held up in {result.sizes['replicate']} bootstrap replicates"
    lost = f"; dissolved: {', '.join(map(str, dissolved))}." if len(dissolved) else "."
    dominant = (
        f"Cluster {c} holds nearly everything, so it would look stable even in noise."
        for c in np.flatnonzero(result["dominant"])
    )
    pairs = (
        f"{float(result['pac']):.1%} of pairs were neither reliably together nor reliably apart "
        f"(PAC), and upsilon is {float(result['upsilon']):.3f}, where 1 is best."
    )
    return [sentence + lost, *dominant, *[pairs] * bool(np.isfinite(result["upsilon"]))]
