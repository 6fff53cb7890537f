"""Figures of IGTD's layout and images, and of the networks that are trained on them."""

from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.spatial.distance import pdist, squareform

from daskcorr.data.labels import class_codes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.formats.channels import as_channels, with_rows
from daskcorr.pairwise.building import distances
from daskcorr.plot import style
from daskcorr.types import Array

_ROWS_A_CLASS, _ROWS, _FEATURES = 100, 1_000, 400
_CONTROLS = ("shuffled", "linear")


def _row_bytes(tables: list[Table]) -> int:
    return 16 * sum(table.shape[1] for table in tables)


def _images_of(igtd: Any, tables: list[Table], rows: Array) -> Array:
    """The first channel of some rows' images."""
    few = [with_rows(staged(one, load=False), rows).loaded() for one in tables]
    return igtd.transform(few)[:, 0]


def images(igtd: Any, data: Any, label: Any, *, ax: Axes | None = None) -> Axes:
    """The mean image of each of the twelve largest classes, from up to 100 of its samples.

    Args:
        igtd: A fitted `dc.IGTD`.
        data: Anything that the layout can `transform`.
        label: A column's name, or one label a row.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes, which hold the panels.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
        >>> ax = dc.plot.images(dc.IGTD().fit(cells), cells, "label")
    """
    tables = as_channels(data)
    tables[0], classes, codes = class_codes(tables[0], label)
    sizes = np.bincount(codes)
    chosen = style.largest(sizes)
    most = style.within_budget(_ROWS_A_CLASS, len(chosen) * _row_bytes(tables))
    each = [np.flatnonzero(codes == c)[style.evenly(sizes[c], most)] for c in chosen]
    rows = np.sort(np.concatenate(each))
    found = _images_of(igtd, tables, rows)
    means = np.array([found[codes[rows] == c].mean(axis=0) for c in chosen])
    low, high = np.quantile(means, [0.005, 0.995])
    ax = style.axes(ax, 8, 0.4 + 2.2 * -(-len(chosen) // 4))
    panels = style.panels(ax, len(chosen), 4, (0.06, 0.2))
    for panel, mean, c in zip(panels, means, chosen, strict=True):
        image = panel.imshow(mean, cmap="cividis", vmin=low, vmax=high)
        panel.set_title(f"{style.text(classes[c], 16)} ({sizes[c]:,})", size=9)
        panel.set_axis_off()
    style.colour_bar(ax, image, "mean value")
    return ax


def ranks(igtd: Any, data: Any, *, ax: Axes | None = None) -> Axes:
    """The two rank matrices that the layout matches, with features in the order of their pixels.

    Of large data, it ranks 400 features over 1,000 samples.

    Args:
        igtd: A fitted `dc.IGTD`.
        data: Anything that the layout can `transform`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes, which hold the panels.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
        >>> ax = dc.plot.ranks(dc.IGTD().fit(cells), cells)
    """
    tables = as_channels(data)
    most = style.within_budget(_ROWS, _row_bytes(tables))
    found = _images_of(igtd, tables, style.evenly(tables[0].shape[0], most))
    pixels = igtd.pixels_[np.lexsort(igtd.pixels_.T[::-1])]
    if len(pixels) > _FEATURES:  # a coarser grid, since every few in a row would draw a pattern
        step = int(np.ceil(np.sqrt(len(pixels) / _FEATURES)))
        pixels = pixels[(pixels % step == 0).all(axis=1)]
    features = distances(found[:, pixels[:, 0], pixels[:, 1]].T, metric=igtd.metric).to_numpy()
    apart = pdist(pixels, {"manhattan": "cityblock"}.get(igtd.pixel_distance, "euclidean"))
    both = {"features": squareform(features, checks=False), "pixels": apart}
    ax = style.axes(ax, 7.5, 3.7)
    for panel, (name, values) in zip(style.panels(ax, 2, 2, (0.06, 0)), both.items(), strict=True):
        shares = scipy.stats.rankdata(values) / len(values)
        image = panel.imshow(squareform(shares), cmap="viridis_r")
        panel.set_title(f"distances between {name}", size=9)
        panel.set_axis_off()
    style.colour_bar(ax, image, "rank, from near to far")
    return ax


def convergence(igtd: Any, *, ax: Axes | None = None) -> Axes:
    """A layout's error as the search went on, against that of the features in their own order.

    Args:
        igtd: A fitted `dc.IGTD`.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> ax = dc.plot.convergence(dc.IGTD().fit(dc.datasets.cells(40)))
    """
    ax, errors = style.axes(ax, 5.5, 3), igtd.errors_
    at = np.unique(np.r_[0, style.evenly(len(errors), 1_000), len(errors) - 1])
    line = "o-" if len(at) < 30 else "-"
    ax.plot(at, errors[at] / (errors[0] or 1), line, color=style.BLUE, ms=4)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="stage" if igtd.method == "fast" else "step", ylabel="error")
    style.whole_ticks(ax.xaxis)
    return ax


def cross_validation(
    scores: pd.DataFrame, *, score: str = "accuracy", ax: Axes | None = None
) -> Axes:
    """Each model's folds and their mean, with the two controls in grey.

    Args:
        scores: From `dc.nn.cross_validate`.
        score: The column to draw.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
        >>> quick = {"n_splits": 2, "n_repeats": 1, "max_epochs": 2}
        >>> ax = dc.plot.cross_validation(dc.nn.cross_validate(cells, label="label", **quick))
    """
    style.needing(scores, ["model", score], "dc.nn.cross_validate")
    models = scores.groupby("model", sort=False)[score]
    ax, rng = style.axes(ax, 6.5, 1 + 0.42 * models.ngroups), np.random.default_rng(0)
    for at, (model, own) in enumerate(models):
        colour = "#777777" if model in _CONTROLS else style.BLUE
        shaken = at + rng.uniform(-0.25, 0.25, len(own))
        ax.plot(own, shaken, "o", color=colour, alpha=0.35, ms=4, mew=0)
        ax.plot(own.mean(), at, "D", color=colour, mec="black", ms=8)
        if model == "linear":
            ax.axvline(own.mean(), color=colour, linestyle="--", linewidth=1, zorder=0)
    names = [f"{model} (control)" if model in _CONTROLS else model for model, _ in models]
    style.name_ticks(ax.yaxis, names)
    ax.set(xlabel=f"{score} on each test fold, and the mean", ylim=(len(names) - 0.5, -0.5))
    return ax


def saliency(result: xr.Dataset, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """For up to twelve classes, the top genes: to the right if more of one favours the class.

    Args:
        result: From `dc.nn.IGTDClassifier.saliency`.
        top: The genes to show for each class.
        ax: Where to draw. By default, on a new figure.

    Returns:
        The axes, which hold the panels.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
        >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
        >>> ax = dc.plot.saliency(model.saliency(cells), top=5)
    """
    style.needing(result, ["saliency", "direction"], "IGTDClassifier.saliency")
    chosen = style.largest(result["n_samples"].to_numpy())
    ax = style.axes(ax, 8.5, (0.9 + 0.17 * top) * -(-len(chosen) // 3))
    for panel, c in zip(style.panels(ax, len(chosen), 3, (0.75, 0.35)), chosen, strict=True):
        own = result.isel(label=c)
        best = np.argsort(-own["saliency"].to_numpy(), kind="stable")[:top]
        signs = np.where(own["direction"].to_numpy()[best] > 0, 1, -1)
        colours = np.where(signs > 0, style.BLUE, style.ORANGE)
        panel.barh(range(len(best)), own["saliency"].to_numpy()[best] * signs, color=colours)
        panel.axvline(0, color=style.INK, linewidth=0.6)
        style.name_ticks(panel.yaxis, own["var"].to_numpy()[best], most=16)
        panel.invert_yaxis()
        panel.locator_params(axis="x", nbins=3)
        panel.set_title(style.text(own["label"].item(), 24), size=9)
    return ax
