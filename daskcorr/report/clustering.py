"""What a clustering found, in words, figures and tables."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr import plot, results
from daskcorr.cluster import METHODS
from daskcorr.data.names import NOUNS
from daskcorr.pairwise.matrix import Distances
from daskcorr.plot import style
from daskcorr.plot.clusters import label_counts
from daskcorr.report import methods
from daskcorr.report.page import Picture, Section, Summary
from daskcorr.runtime import tiling
from daskcorr.types import Array

_CRITERIA = {
    "calinski_harabasz": "the Calinski-Harabasz index",
    "silhouette": "the mean silhouette width",
    "elbow": "the sharpest bend in the Calinski-Harabasz index",
    "stability": "the mean Jaccard similarity over bootstrap replicates",
}


def summarise(result: xr.Dataset, distances: Distances | None = None) -> Summary:
    """The report on the result of `daskcorr cluster`."""
    labels, noun = result["labels"].to_numpy(), NOUNS[result.attrs["axis"]]
    placed = labels >= 0
    sizes = np.bincount(labels if placed.all() else labels[placed])
    table = pd.DataFrame({"size": sizes}).rename_axis("cluster")
    # Another library's clusterer may not have used the metric.
    by, which = (result.metric, "constant ") if result.method in METHODS else (result.method, "")
    findings = [f"{placed.sum():,} {noun}s were put in {len(table)} clusters by {by}."]
    notes, sections = [], []
    if dropped := result.attrs.get("n_filtered"):
        findings.append(f"Preprocessing left {dropped:,} more {noun}s out.")
    if not placed.all():
        findings.append(f"{(~placed).sum():,} {which}{noun}s have no cluster (-1).")
    if results.MEDOIDS.is_in(result):
        table["medoid"] = result["medoid_names"].to_numpy()
    if results.STABILITY.is_in(result):
        findings += _stability(result)
    if results.SILHOUETTE.is_in(result):
        widths = style.present(result["silhouette"].to_numpy())
        table["silhouette"] = widths.groupby(labels[widths.index]).mean()
        error = result["silhouette"].attrs["standard_error"]
        sampled = f" ± {error:.3f} (standard error, from {widths.count():,} {noun}s)" * bool(error)
        findings.append(f"The mean silhouette width is {widths.mean():.3f}{sampled}.")
        notes.append("A silhouette near 1 means well apart, and near 0 overlapping.")
    if results.STABILITY.is_in(result):
        table["mean Jaccard"] = result["jaccard"].mean("replicate").to_numpy()
        table["dissolved"] = np.where(result["dissolved"], "yes", "no")
        table["confidence"] = _means(result["confidence"].data, labels, len(table))
        notes.append(
            "Jaccard is a cluster's best match in a bootstrap replicate, from 0 to 1. It has "
            "dissolved if that is below 0.5 in more than 40% of the replicates. Confidence is "
            "how often its members stayed with each other."
        )
        sections.append(Section("Stability", pictures=_of_stability(result)))
    else:
        findings.append("Their stability was not tested; --bootstrap 100 does that.")
    if results.CHOICE.is_in(result):
        shown = "calinski_harabasz", "mean_silhouette", "mean_jaccard", "smallest"
        curves = result[[name for name in shown if name in result]].to_dataframe()
        findings.insert(1, f"k {_was_chosen(result)}.")
        note = "Higher scores are better. The last column is the size of the smallest cluster."
        picture = Picture(partial(plot.choose_k, result), 8, 2.8, "The scores of each k.")
        sections.append(Section("Choosing k", note, curves.reset_index(), [picture]))
    if results.KNOWN_LABELS.is_in(result):
        findings.append(f"The adjusted Rand index against the known labels is {result.ari:.3f}.")
        counts = label_counts(result["label"].to_numpy(), labels)
        caption, height = "Where each label went.", min(1.6 + 0.2 * len(counts), 7)
        picture = Picture(partial(plot.labels, result), 7.5, height, caption)
        note = f"The number of {noun}s with each label (rows) in each cluster (columns)."
        sections.append(Section("Known labels", note, counts.reset_index(), [picture]))
    clusters = Section("Clusters", " ".join(notes), table.reset_index(), _of(result, distances))
    return Summary(findings, [clusters, *sections], _methods(result))


def _was_chosen(result: xr.Dataset) -> str:
    ks = result["n_clusters"].to_numpy()
    return f"was chosen from {ks[0]} to {ks[-1]} by {_CRITERIA[result.criterion]}"


def _means(values: Array, labels: Array, k: int) -> Array:
    """Each cluster's mean of the values that are not NaN."""
    sums = np.zeros((2, k))
    for span in tiling.spans(len(values), 2**18):
        own = style.present(values[span])
        sums += [np.bincount(labels[span][own.index], each, k) for each in (own, None)]
    return sums[0] / np.where(sums[1], sums[1], np.nan)


def _of(result: xr.Dataset, distances: Distances | None) -> list[Picture]:
    noun, pictures = NOUNS[result.attrs["axis"]], []
    if distances is not None:
        heat = f"Distances between {noun}s in the order of the clusters. Bright means near."
        plane = (
            f"The {noun}s on a plane. Clusters that overlap here may differ in other directions."
        )
        pictures.append(Picture(partial(plot.clustermap, distances, result), 8, 7, heat))
        pictures.append(Picture(partial(plot.embedding, distances, result), 6.5, 5, plane))
    if results.TREE.is_in(result):
        caption = "The top of the tree. A number in brackets is the size of a branch."
        pictures.append(Picture(partial(plot.dendrogram, result), 8.8, 4.2, caption))
    if results.SILHOUETTE.is_in(result):
        caption = f"How much nearer each {noun} is to its own cluster than to the next."
        pictures.append(Picture(partial(plot.silhouette, result), 7.5, 3.2, caption))
    return pictures


def _of_stability(result: xr.Dataset) -> list[Picture]:
    scores = "Each cluster's best match in the replicates: the mean, the middle half, and 90%."
    pairs = "How often members of two clusters were put together in a replicate."
    pictures = [Picture(partial(plot.stability, result), 7.5, 3.2, scores)]
    if results.CLUSTER_CONSENSUS.is_in(result):
        pictures.append(Picture(partial(plot.consensus, result), 5.6, 4.6, pairs))
    return pictures


def _methods(result: xr.Dataset) -> str:
    record, noun = result.attrs, NOUNS[result.attrs["axis"]]
    found = (
        f"The {int((result['labels'] >= 0).sum()):,} {noun}s were divided into {record['k']} "
        f"clusters by {methods.clustering(record['method'])}."
    )
    chosen = f"That number {_was_chosen(result)}." if results.CHOICE.is_in(result) else ""
    tested = methods.bootstrap(record) if results.STABILITY.is_in(result) else ""
    labels = methods.AGREEMENT if results.KNOWN_LABELS.is_in(result) else ""
    return methods.paragraph(methods.distance(record), found, chosen, tested, labels, record=record)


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
