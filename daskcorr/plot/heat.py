"""The clustered heat map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from daskcorr import results
from daskcorr.cluster.partitions import narrowed
from daskcorr.data.labels import in_order
from daskcorr.data.names import NOUNS
from daskcorr.data.table_caching import chosen_rows
from daskcorr.errors import InputError
from daskcorr.formats.inputs import as_table
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.plot import style, trees
from daskcorr.types import Array

_SHOWN, _PIXELS, _FEATURES, _BRANCHES = 1_200, 400, 60, 150
_MOST_KEYS = 10


def clustermap(
    data: Any,
    result: xr.Dataset | None = None,
    *,
    annotations: Mapping[str, Any] | pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map in the order of the clusters, under a dendrogram and bars of annotations.

    Past 1,200 profiles, that many are taken evenly along the order, and averaged in threes.

    Args:
        data: `Distances`, to show those; or data, to show its 60 most variable genes, standardised.
        result: A tree, which gives the order; or clusters, of which a tree is then drawn. Without
            it, the profiles shown are clustered by average linkage.
        annotations: For each bar, one value a profile. The result's own labels are always shown.
        ax: Where to draw. The bars, tree and scale are inside it.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> D = dc.distances(dc.datasets.cells(60, n_types=3))
        >>> ax = dc.plot.clustermap(D, dc.pam(D, 3))
    """
    table = None if isinstance(data, Distances) else as_table(data)
    matrix = data if table is None else distances(table)
    require_distances(matrix, "clustermap")
    result = xr.Dataset() if result is None else result
    if result and result.sizes.get(matrix.axis) != len(matrix):
        raise InputError("the result is not of these profiles")
    most = style.within_budget(_SHOWN, 24 * _SHOWN)
    ordered = _by_tree if results.TREE.is_in(result) else _by_clusters
    shown, square, top = ordered(matrix, result, most)
    bars = {"cluster": result["labels"].to_numpy()} if results.LABELS.is_in(result) else {}
    bars |= {"label": result["label"].to_numpy()} if results.KNOWN_LABELS.is_in(result) else {}
    given = {} if annotations is None else annotations
    bars |= {name: in_order(values, matrix.names) for name, values in given.items()}

    ax = style.axes(ax, 7.5, 6.8)
    ax.set_axis_off()
    width, body = 0.72 if len(bars.keys() - {"cluster"}) else 0.86, 0.83 - 0.035 * len(bars)
    heat, above = ax.inset_axes((0, 0, width, body)), ax.inset_axes((0, 0.84, width, 0.16))
    extent = 0, len(shown), len(shown) if table is None else 1, 0
    if table is None:
        _draw_distances(heat, square, extent, matrix.metric)
    else:
        _draw_values(heat, chosen_rows(table, shown), table.var_names, extent)
    above.set_axis_off()
    if len(top.lines):
        scale = len(shown) / top.sizes.sum()
        trees.draw(above, top._replace(lines=top.lines * [scale, 1]))
    above.set_xlim(0, len(shown))
    keys: list[Patch] = []
    for at, (name, values) in enumerate(bars.items()):
        keys += _draw_bar(ax.inset_axes((0, 0.8 - 0.035 * at, width, 0.03)), name, values[shown])
    if keys:
        ax.legend(
            handles=keys,
            loc="upper left",
            bbox_to_anchor=(width + 0.115, 1),
            frameon=False,
            fontsize=7,
        )
    heat.set_xticks([])
    if len(shown) <= 2 * style.MOST_TICKS:
        names = [style.text(name, 14) for name in matrix.names[shown]]
        size = 5 if len(shown) > 40 else 7
        heat.set_xticks(np.arange(len(shown)) + 0.5, names, rotation=90, size=size)
    heat.tick_params(length=0)
    some = f"{len(shown):,} of " if len(shown) < len(matrix) else ""
    heat.set_xlabel(f"{some}{len(matrix):,} {NOUNS[matrix.axis]}s")
    return ax


def _average_tree(square: Array) -> Array:
    return hierarchy.linkage(squareform(square, checks=False), "average")


def _by_tree(matrix: Distances, result: xr.Dataset, most: int) -> tuple[Array, Array, trees.Top]:
    """The profiles to show in their order, their distances, and the tree above them."""
    rows = result["linkage"].to_numpy()
    order = result["leaves"].to_numpy()[hierarchy.leaves_list(rows)]
    shown = order[style.evenly(len(order), most)]
    square = dense_arrays.rectangle(matrix.source, shown, shown)
    return shown, square, trees.top_of(rows, _BRANCHES, True)


def _by_clusters(
    matrix: Distances, result: xr.Dataset, most: int
) -> tuple[Array, Array, trees.Top]:
    """`_by_tree`, with a tree made here: of the clusters, or of the profiles if there is one."""
    has_labels = results.LABELS.is_in(result)
    labels = result["labels"].to_numpy() if has_labels else -matrix.undefined.astype(int)
    order = np.argsort(narrowed(labels), kind="stable")[np.count_nonzero(labels < 0) :]
    shown = order[style.evenly(len(order), most)]
    square = dense_arrays.rectangle(matrix.source, shown, shown)
    groups = pd.factorize(labels[shown])[0]
    sizes, within = np.bincount(groups), np.zeros(len(shown), np.intp)
    rows = np.empty((0, 4))
    for own in (np.flatnonzero(groups == group) for group in np.flatnonzero(sizes > 1)):
        rows = _average_tree(square[np.ix_(own, own)])
        within[own] = np.argsort(hierarchy.leaves_list(rows))
    if len(sizes) == 1:
        order, top = np.argsort(within), trees.top_of(rows, _BRANCHES, True)
    else:
        means = (groups == np.arange(len(sizes))[:, None]) / sizes[:, None]
        rows = _average_tree(means @ square @ means.T)
        top = trees.top_of(rows, len(rows), sizes)
        order, top = np.lexsort((within, np.argsort(top.tips)[groups])), top._replace(sizes=sizes)
    return shown[order], square[np.ix_(order, order)], top


def _draw_distances(ax: Axes, square: Array, extent: Any, metric: str) -> None:
    pairs = square[~np.eye(len(square), dtype=bool)]
    low, high = np.quantile(pairs, [0.01, 0.99], overwrite_input=True) if len(pairs) else (0, 1)
    if len(square) > _PIXELS:
        edges = np.linspace(0, len(square), _PIXELS + 1).astype(int)
        square = np.add.reduceat(np.add.reduceat(square, edges[:-1]), edges[:-1], axis=1)
        square /= np.outer(np.diff(edges), np.diff(edges))
    image = style.heat(ax, square, "viridis_r", vmin=low, vmax=high, extent=extent)
    style.colour_bar(ax, image, style.text(metric))
    ax.set_yticks([])


def _draw_values(ax: Axes, values: Array, genes: pd.Index, extent: Any) -> None:
    values = np.ma.masked_invalid(values.astype(np.float64))
    spread = values.std(axis=0).filled(0)
    chosen = np.argsort(-spread, kind="stable")[: max(min(_FEATURES, np.count_nonzero(spread)), 1)]
    scores = ((values[:, chosen] - values[:, chosen].mean(axis=0)) / spread[chosen]).T
    if len(chosen) > 1:
        order = hierarchy.leaves_list(hierarchy.linkage(scores.filled(0), "average"))
        scores, chosen = scores[order], chosen[order]
    image = ax.imshow(scores, "RdBu_r", aspect="auto", vmin=-3, vmax=3, extent=extent)
    style.colour_bar(ax, image, "standard deviations")
    places = (np.arange(len(chosen)) + 0.5) / len(chosen)
    ax.set_yticks(places, [style.text(name, 16) for name in genes[chosen]], size=5.5)


def _draw_bar(ax: Axes, name: Any, values: Array) -> list[Patch]:
    """One bar, and its entries in the legend. Clusters have their numbers on the bar itself."""
    ax.set(xticks=[], frame_on=False)
    ax.set_yticks([0.5], [style.text(name, 14)], size=style.SMALL)
    ax.tick_params(length=0)
    extent = 0, len(values), 0, 1
    if name == "cluster":
        style.heat(ax, style.colours(values)[None], extent=extent)
        edges = np.r_[0, np.flatnonzero(np.diff(values)) + 1, len(values)]
        for start, size in zip(edges, np.diff(edges), strict=False):
            if size > 0.025 * len(values):
                ink = "black" if style.colours(values[start])[:3].mean() > 0.5 else "white"
                style.centred(ax, start + size / 2, 0.45, values[start], size=7, color=ink)
        return []
    column = pd.Series(values).mask(lambda value: value == "")
    if column.dtype.kind in "fiu" and column.nunique() > _MOST_KEYS:
        style.heat(ax, column.to_numpy(float)[None], "Greys", extent=extent)
        ends = f"{style.text(name, 10)}: {column.min():.3g} (light) to {column.max():.3g}"
        return [Patch(color=style.INK, label=ends)]
    common = column.value_counts().index[:_MOST_KEYS]
    codes = common.get_indexer(column)
    codes = np.where(codes < 0, -1, _MOST_KEYS - 1 - codes)  # not the colours of the first clusters
    style.heat(ax, style.colours(codes)[None], extent=extent)
    # A leading blank, since matplotlib hides a label that starts with an underscore.
    keys = {_MOST_KEYS - 1 - at: f" {style.text(value, 18)}" for at, value in enumerate(common)}
    if (codes < 0).any():
        keys[-1] = " others"
    return [Patch(color=tuple(style.colours(code)), label=key) for code, key in keys.items()]
