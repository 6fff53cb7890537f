"""Figures of gene modules, their terms, and the comparison of metrics."""

import itertools

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from daskcorr.errors import InputError
from daskcorr.interpretation.enrich import SIGNIFICANT
from daskcorr.plot import style

_MOST_STEPS, _MOST_TERMS = 200, 30
_MARKS = "osD^v<>"


def _nothing(ax: Axes, words: str) -> Axes:
    ax.set_axis_off()
    style.centred(ax, 0.5, 0.5, words)
    return ax


def modules(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """For the twelve largest modules, the course of the genes that rise and fall with each.

    A line is the eigengene times those genes' mean membership. Past 200 samples, runs of them are
    averaged, in the data's order.

    Args:
        result: From `dc.modules`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes, which hold the panels.

    Examples:
        >>> import daskcorr as dc
        >>> counts = dc.datasets.counts(60, 200, n_types=3)
        >>> ax = dc.plot.modules(dc.modules(counts, min_size=5))
    """
    chosen = style.largest(style.needing(result, ["eigengenes"], "dc.modules")["size"].to_numpy())
    ax = style.axes(ax, 8.5, 0.6 + 1.6 * -(-len(chosen) // 3))
    if not len(chosen):
        return _nothing(ax, "No module was found.")
    n, membership = result.sizes["obs"], result["membership"].to_numpy()
    steps, values = min(n, _MOST_STEPS), result["eigengenes"].data
    edges = -(-np.arange(steps + 1) * n // steps)
    courses = pd.DataFrame([np.asarray(values[a:b]).mean(0) for a, b in itertools.pairwise(edges)])
    courses["at"] = (edges[:-1] + edges[1:] + 1) / 2
    for panel, module in zip(style.panels(ax, len(chosen), 3, (0.15, 0.55)), chosen, strict=True):
        own = membership[result["labels"].to_numpy() == module]
        for some, colour, line in (
            (own[own > 0], style.BLUE, "-"),
            (own[own < 0], style.ORANGE, "--"),
        ):
            if len(some):
                panel.plot(courses["at"], courses[module] * some.mean(), line, color=colour, lw=1.2)
        title = f"module {module}: {(own > 0).sum():,} with, {(own < 0).sum():,} against"
        panel.set_title(title, size=style.SMALL)
        style.whole_ticks(panel.xaxis)
    note = "Standard deviations over the samples; the genes that go against a module are dashed."
    ax.annotate(note, (0.5, 0), (0, -30), "axes fraction", "offset points", ha="center", size=8)
    return ax


def terms(table: pd.DataFrame, *, top: int = 3, ax: Axes | None = None) -> Axes:
    """Each cluster's best terms, up to 30 in all, that have q below 0.05.

    Args:
        table: From `dc.enrich`.
        top: The most terms for one cluster.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import pandas as pd
        >>> import daskcorr as dc
        >>> row = {"cluster": 0, "term": "GO:0006412", "name": "translation", "q": 1e-9}
        >>> ax = dc.plot.terms(pd.DataFrame([row | {"n_overlap": 40, "n_term": 120}]))
    """
    found = style.needing(table, ["term", "q"], "dc.enrich").query(f"q < {SIGNIFICANT}")
    found = found.assign(rank=found.groupby("cluster").cumcount()).query(f"rank < {int(top)}")
    found = found.sort_values(["rank", "q"]).head(_MOST_TERMS).sort_index()
    ax = style.axes(ax, 8, 1.2 + 0.22 * len(found))
    if found.empty:
        return _nothing(ax, f"No term has q below {SIGNIFICANT}.")
    clusters = found["cluster"]
    codes = clusters.to_numpy() if clusters.dtype.kind == "i" else pd.factorize(clusters)[0]
    strengths, rows = -np.log10(found["q"].clip(1e-300)), list(found.itertuples())
    bars = ax.barh(range(len(found)), strengths, color=style.colours(codes))
    ax.bar_label(bars, [f"{row.n_overlap} of {row.n_term}" for row in rows], size=7, padding=2)
    shown = [f"{style.text(x.name or x.term, 44)} · {style.text(x.cluster, 10)}" for x in rows]
    ax.set_yticks(range(len(found)), shown, size=style.SMALL)
    ax.set(xlabel="-log10 q", ylabel="term · cluster", ylim=(len(found) - 0.4, -0.6))
    ax.margins(x=0.12)
    return ax


def comparison(table: pd.DataFrame, *, score: str | None = None, ax: Axes | None = None) -> Axes:
    """A score of each metric: a small mark for each data set, and a large one for the mean.

    Args:
        table: From `dc.compare`.
        score: The column to draw. By default, the first that the table has of `ari`, `jaccard`,
            `go_terms_log_ratio` and `k`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(60, n_types=3)
        >>> table = dc.compare(cells, label="label", metrics=["euclidean", "correlation"])
        >>> ax = dc.plot.comparison(table)
    """
    style.needing(table, ["dataset", "metric", "method"], "dc.compare")
    score = score or next(s for s in ("ari", "jaccard", "go_terms_log_ratio", "k") if s in table)
    if score not in table:
        raise InputError(f"the comparison has no score {score!r}")
    (rows, metrics), methods = pd.factorize(table["metric"]), table["method"].unique()
    ax = style.axes(ax, 7, 1.4 + 0.25 * len(metrics) * (1 + len(methods)))
    rng = np.random.default_rng(0)
    for at, (method, mark) in enumerate(zip(methods, itertools.cycle(_MARKS))):
        own = (table["method"] == method).to_numpy()
        y = rows[own] + 0.7 * ((at + 0.5) / len(methods) - 0.5)
        values = table[score][own].replace([np.inf, -np.inf], np.nan)
        shaken = y + rng.uniform(-0.2, 0.2, len(y)) / len(methods) * (own.sum() > len(metrics))
        ax.plot(values, shaken, mark, color=style.colours(at), alpha=0.45, ms=3.5, mew=0)
        means = values.groupby(y).mean()
        ax.plot(means, means.index, mark, color=style.colours(at), mec="black", ms=8, label=method)
    style.legend_above(ax)
    style.name_ticks(ax.yaxis, metrics, most=36)
    ax.set(xlabel={"ari": "adjusted Rand index", "jaccard": "mean Jaccard score"}.get(score, score))
    ax.set_ylim(len(metrics) - 0.5, -0.5)
    return ax
