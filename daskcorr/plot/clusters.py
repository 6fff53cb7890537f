"""Figures of a flat clustering: how well it fits, how stable it is, and where its clusters lie."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from daskcorr import results
from daskcorr.cluster.partitions import narrowed
from daskcorr.cluster.quality import contingency
from daskcorr.data.labels import in_order
from daskcorr.data.names import NOUNS, as_names
from daskcorr.errors import InputError
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix import Distances
from daskcorr.plot import style
from daskcorr.runtime import tiling
from daskcorr.types import Array
from daskcorr.validation.stability import DISSOLVES_BELOW

_POINTS, _LANDMARKS, _PIXELS, _MOST_ROWS = 12_000, 300, 400, 40
_CURVES = {
    "calinski_harabasz": "Calinski-Harabasz",
    "silhouette": "mean silhouette",
    "mean_silhouette": "mean silhouette",
    "mean_jaccard": "mean Jaccard",
}


def _labels(result: Any) -> xr.DataArray:
    return style.needing(result, ["labels"], "a clustering, such as dc.pam")["labels"]


def silhouette(result: xr.Dataset, widths: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each cluster's silhouette widths in falling order.

    Args:
        result: A clustering, such as that of `dc.pam`.
        widths: From `dc.silhouette`. By default, the result's own.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> fit = dc.pam(D, 3)
        >>> ax = dc.plot.silhouette(fit, dc.silhouette(D, fit))
    """
    labels = _labels(result).to_numpy()
    if widths is None and result.get("silhouette", xr.DataArray()).shape != labels.shape:
        raise InputError("give the widths too: dc.plot.silhouette(fit, dc.silhouette(D, fit))")
    widths = style.present(np.asarray(result["silhouette"] if widths is None else widths, float))
    ax, groups = style.axes(ax), widths.groupby(labels[widths.index])
    left, centres, gap = 0.0, {}, 0.15 * len(widths) / max(groups.ngroups, 8)
    for cluster, own in groups:
        steps = np.sort(own)[::-1][style.evenly(len(own), 150)]
        edges = np.linspace(left, left + len(own), len(steps) + 1)
        ax.stairs(steps, edges, fill=True, color=style.colours(cluster), linewidth=0)
        if len(own) > 0.022 * len(widths):
            centres[cluster] = left + len(own) / 2
        left += len(own) + gap
    ax.axhline(widths.mean(), color=style.INK, linestyle="--", linewidth=1)
    ax.set_title(f"mean {widths.mean():.2f} (dashed)", size=9, loc="right")
    style.name_ticks(ax.xaxis, centres, np.array(list(centres.values())))
    ax.set(xlabel="cluster", ylabel="silhouette width", xlim=(-gap, left))
    return ax


def choose_k(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The curves of `dc.choose_k`, with the choice marked.

    Args:
        result: From `dc.choose_k`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes, which hold the panels.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.choose_k(dc.choose_k(D, range(2, 6)))
    """
    style.needing(result, ["calinski_harabasz"], "dc.choose_k")
    names = [name for name in _CURVES if name in result and result[name].dims == ("n_clusters",)]
    ax = style.axes(ax, 3.2 * len(names), 2.8)
    for panel, name in zip(style.panels(ax, len(names), 3, (0.3, 0)), names, strict=True):
        panel.plot(result["n_clusters"], result[name], "o-", color=style.BLUE, markersize=4)
        panel.axvline(int(result["k"]), color=style.RED, linestyle="--", linewidth=1)
        panel.set_title(_CURVES[name], size=9)
        panel.set_xlabel(f"k (chosen: {int(result['k'])})", size=9)
        style.whole_ticks(panel.xaxis)
    return ax


def stability(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each cluster's Jaccard scores over the replicates: the mean, the middle half, and 90%.

    Args:
        result: From `dc.stability`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.stability(dc.stability(D, 3, n_boot=5))
    """
    scores = style.needing(result, ["jaccard"], "dc.stability")["jaccard"].to_numpy()
    ax, at, lost = style.axes(ax), np.arange(scores.shape[1]), result["dissolved"].to_numpy()
    ends = np.quantile(scores, [0.05, 0.25, 0.75, 0.95], 0)
    means, colours = scores.mean(0), np.where(lost, style.RED, style.BLUE).tolist()
    thick = float(np.clip(200 / len(at), 1, 8))
    ax.vlines(at, ends[0], ends[3], colours, linewidth=min(thick / 3, 1))
    ax.vlines(at, ends[1], ends[2], colours, linewidth=thick, alpha=0.4)
    for own, mark, colour, name in (
        (~lost, "o", style.BLUE, "held up"),
        (lost, "X", style.RED, "dissolved"),
    ):
        if own.any():
            ax.plot(at[own], means[own], mark, color=colour, label=name, ms=min(thick + 1, 6))
    ax.axhline(DISSOLVES_BELOW, color=style.GREY, linestyle="--", linewidth=1, zorder=0)
    style.legend_above(ax)
    style.name_ticks(ax.xaxis, at)
    ax.set(xlabel="cluster", ylabel="Jaccard score", ylim=(0, 1.03), xlim=(-0.7, len(at) - 0.3))
    return ax


def consensus(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """How often profiles were put together: pair by pair if that was kept, else by cluster.

    Args:
        result: From `dc.stability`, which keeps every pair with `consensus=True`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.consensus(dc.stability(D, 3, n_boot=5, consensus=True))
    """
    labels, ax = _labels(result).to_numpy(), style.axes(ax, 5.4, 4.6)
    if results.CONSENSUS.is_in(result):
        order = np.lexsort((-result["confidence"].to_numpy(), labels))[(labels < 0).sum() :]
        shown = order[style.evenly(len(order), _PIXELS)]
        values, groups = result["consensus"].to_numpy()[np.ix_(shown, shown)], labels[shown]
    else:
        style.needing(result, ["cluster_consensus"], "dc.stability, with k up to 200")
        values = result["cluster_consensus"].to_numpy()
        groups = np.arange(len(values))
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    centres = pd.Series(np.arange(len(groups))).groupby(groups).mean()
    for axis in (ax.xaxis, ax.yaxis):
        style.name_ticks(axis, centres.index, centres.to_numpy())
    ax.tick_params(axis="x", rotation=90 * (len(centres) > 20))
    ax.set(xlabel="cluster", ylabel="cluster")
    style.colour_bar(ax, image, "share of replicates together")
    return ax


def embedding(places: Any, result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Profiles on a plane, coloured by cluster. Past 12,000 a sample is drawn, with every cluster.

    Args:
        places: Two coordinates for each profile, such as a UMAP; or `Distances`, which are laid out
            by classical scaling on 300 landmarks.
        result: A clustering of the same profiles.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.embedding(D, dc.pam(D, 3))
    """
    labels, rng, ax = _labels(result), np.random.default_rng(0), style.axes(ax, 6, 5)
    if len(places) != len(labels) or not (isinstance(places, Distances) or np.ndim(places) == 2):
        raise InputError(f"give Distances, or two coordinates for each of {len(labels):,} profiles")
    shown = _sample(labels.data, style.within_budget(_POINTS, 20 * _LANDMARKS), rng)
    if isinstance(places, Distances):
        shown = shown[~places.undefined[shown]]
        points, names = _scaled(places, shown), ("principal coordinate 1", "principal coordinate 2")
    else:
        points, names = np.asarray(places)[shown, :2], ("", "")
    groups, size = labels.data[shown], float(np.clip(9_000 / len(shown), 1.5, 36))
    x, y = points.T
    ax.scatter(x, y, s=size, c=style.colours(groups), linewidths=0, rasterized=True)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.85}
    centres = pd.DataFrame(points).groupby(groups).median().drop(index=-1, errors="ignore")
    for cluster, x, y in centres.head(60).itertuples():
        edge = {"edgecolor": style.colours(cluster), **box}
        style.centred(ax, x, y, cluster, size=style.SMALL, bbox=edge)
    ax.set(xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])
    if len(shown) < len(labels):
        noun = NOUNS[str(labels.dims[0])]
        ax.set_title(f"{len(shown):,} of {len(labels):,} {noun}s", size=9, loc="right")
    return ax


def _sample(labels: Array, most: int, rng: np.random.Generator) -> Array:
    """The first `most` profiles in a random order, and then the first few of each cluster."""
    order, seen, shown = rng.permutation(len(labels)), pd.Series(dtype=np.int64), []
    for span in tiling.spans(len(order), 2**16):
        own = pd.Series(labels[order[span]])
        before = own.groupby(own).cumcount() + own.map(seen).fillna(0)
        shown.append(order[span][(before < 20) | (own.index + span.start < most)])
        seen = seen.add(own.value_counts(), fill_value=0)
    return np.concatenate(shown)


def _scaled(matrix: Distances, shown: Array) -> Array:
    """Landmark scaling (de Silva and Tenenbaum 2004). The first of `shown` are the landmarks."""
    squares = dense_arrays.rectangle(matrix.source, shown, shown[:_LANDMARKS]).astype(np.float64)
    squares **= 2
    squares -= squares[:_LANDMARKS].mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(-squares[:_LANDMARKS] / 2)
    two = [-1, max(-2, -len(values))]
    return squares @ vectors[:, two] / -2 / np.sqrt(np.maximum(values[two], 1e-12))


def label_counts(known: Array, clusters: Array) -> pd.DataFrame:
    """How many profiles of each of the commonest labels (rows) are in each cluster (columns)."""
    codes, kinds = pd.factorize(known, size_hint=1)
    codes[codes < 0] = len(kinds)
    names = pd.Series([*kinds, ""], dtype=object).replace("", "(none)").astype(str)
    pairs = contingency(narrowed(codes), narrowed(clusters) + np.int32(1)).tocoo()
    found = pd.DataFrame({"label": names.array[pairs.row], "cluster": pairs.col - 1})
    sizes = pd.Series(pairs.data).groupby(found["label"], sort=False).sum()
    common = sizes.sort_values(ascending=False, kind="stable").index[:_MOST_ROWS]
    rows = found["label"].where(found["label"].isin(common), "(others)")
    counts = pd.Series(pairs.data).groupby([rows, found["cluster"].to_numpy()]).sum()
    return counts.unstack(fill_value=0)


def labels(result: xr.Dataset, known: Any = None, *, ax: Axes | None = None) -> Axes:
    """How the profiles of each known label are spread over the clusters.

    Args:
        result: A clustering.
        known: One label a profile. By default, the result's own `label`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(60, n_types=3)
        >>> ax = dc.plot.labels(dc.pam(dc.distances(cells), 3), cells.obs["label"])
    """
    found = _labels(result)
    if known is None:
        known = style.needing(result, ["label"], "a clustering, with its known labels")["label"]
        known = known.to_numpy()
    counts = label_counts(in_order(known, as_names(found.get_index(found.dims[0]))), found.data)
    counts = counts.iloc[np.argsort(counts.to_numpy().argmax(axis=1), kind="stable")]
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    ax = style.axes(ax, 6.5, min(1.6 + 0.25 * len(counts), 7))
    image = style.heat(ax, shares, "Blues", vmin=0, vmax=1)
    for i, j in np.argwhere(counts.to_numpy()) if max(counts.shape) <= 12 else ():
        ink = "white" if shares[i, j] > 0.6 else style.INK
        style.centred(ax, j, i, f"{counts.iat[i, j]:,}", size=7, color=ink)
    style.name_ticks(ax.xaxis, counts.columns)
    ax.set_yticks(range(len(counts)), [style.text(name) for name in counts.index], size=style.SMALL)
    ax.set_xlabel("cluster")
    style.colour_bar(ax, image, "share of the label")
    return ax
