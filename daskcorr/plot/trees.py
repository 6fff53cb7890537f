"""Dendrograms. Only the top of a tree is drawn, and nothing recurses."""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from daskcorr import results
from daskcorr.data.names import NOUNS
from daskcorr.plot import style
from daskcorr.types import Array

_STRONG = {"au": 0.95, "jaccard": 0.75}
_MOST_VALUES = 30


class Top(NamedTuple):
    """The last merges of a tree, over `tips` that are leaves or whole branches, left to right."""

    lines: Array
    merges: Array
    tips: Array
    places: Array
    sizes: Array


def top_of(rows: Array, count: int, widths: Array | Literal[True] | None = None) -> Top:
    """The last `count` merges. Each tip is one wide, or as wide as its leaves' `widths`."""
    n = len(rows) + 1
    merges, below = np.arange(max(n - 1 - count, 0), n - 1), rows[:, :2].astype(np.intp)
    tips, waiting = [], [2 * n - 2]
    while waiting:
        node = waiting.pop()
        if len(merges) and node >= n + merges[0]:
            waiting += below[node - n, ::-1].tolist()
        else:
            tips.append(node)
    sizes = np.array([1 if tip < n else rows[tip - n, 3] for tip in tips])
    spans = np.ones(len(tips)) if widths is None else sizes if widths is True else widths[tips]
    places = np.cumsum(spans) - spans / 2
    at = {tip: (x, 0.0) for tip, x in zip(tips, places, strict=True)}
    lines = []
    for t in merges:
        (x0, y0), (x1, y1), height = at[below[t, 0]], at[below[t, 1]], rows[t, 2]
        lines.append([(x0, y0), (x0, height), (x1, height), (x1, y1)])
        at[int(n + t)] = (x0 + x1) / 2, height
    return Top(np.array(lines).reshape(-1, 4, 2), merges, np.array(tips), places, sizes)


def draw(ax: Axes, top: Top, colours: Array | str = style.INK) -> None:
    """The lines of a tree, from a little below its lowest merge."""
    ax.add_collection(LineCollection(list(top.lines), colors=colours, linewidths=0.9))
    low, high = top.lines[:, 1, 1].min(), top.lines[:, 1, 1].max()
    margin = 0.06 * (high - low) or 0.1 * high or 1
    ax.set_ylim(max(low - 2 * margin, 0), high + margin)


def dendrogram(tree: xr.Dataset, *, max_leaves: int = 80, ax: Axes | None = None) -> Axes:
    """A tree, with the support of its merges if it has any.

    Args:
        tree: From `dc.linkage`; or with support, from `dc.stability` or `dc.multiscale`.
        max_leaves: Past this many, whole branches are drawn as one tip, with their size in
            brackets.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.dendrogram(dc.linkage(D), max_leaves=20)
    """
    rows = style.needing(tree, ["linkage"], "dc.linkage")["linkage"].to_numpy()
    ax, top = style.axes(ax, 9, 4.2), top_of(rows, max(max_leaves - 1, 1))
    is_by_node = results.STABILITY.is_in(tree) and not results.LABELS.is_in(tree)
    kind = "au" if results.SUPPORT.is_in(tree) else "jaccard" if is_by_node else None
    if kind is None:
        draw(ax, top)
    else:
        values = tree["au"].data if kind == "au" else np.r_[tree["jaccard"].data.mean(0), np.nan]
        support = np.where(top.merges == len(rows) - 1, np.nan, values[top.merges])
        draw(ax, top, np.where(support >= _STRONG[kind], style.BLUE, "#888888"))
        for line, value in list(zip(top.lines, support, strict=True))[-_MOST_VALUES:-1]:
            colour = style.BLUE if value >= _STRONG[kind] else style.INK
            x, y = line[1:3].mean(axis=0)
            ax.text(x + 0.1, y, f"{100 * value:.0f}", size=7, ha="left", va="bottom", color=colour)
        name = "AU value" if kind == "au" else "Mean Jaccard score"
        ax.set_title(f"{name} in percent; blue from {100 * _STRONG[kind]:.0f}", size=9)
    names = tree.get_index(tree.attrs["axis"])[tree["leaves"].to_numpy()]
    pairs = zip(top.tips, top.sizes, strict=True)
    shown = [style.text(names[tip], 18) if size == 1 else f"({size:,.0f})" for tip, size in pairs]
    ax.set_xticks(top.places, shown, rotation=90, size=7 if len(shown) > 40 else style.SMALL)
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
    ax.set(xlim=(0, len(shown)), ylabel=f"height ({style.text(tree.attrs['metric'])})")
    ax.set_xlabel(f"{len(names):,} {NOUNS[tree.attrs['axis']]}s")
    return ax
