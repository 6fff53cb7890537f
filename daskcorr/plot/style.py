"""What all figures share: colours, labels, panels, and thinning."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from daskcorr.errors import InputError
from daskcorr.runtime import memory
from daskcorr.types import Array

# Okabe and Ito's colours, then three of Tol's: both sets were made for colour-blind readers.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PALETTE = (
    BLUE,
    ORANGE,
    GREEN,
    "#cc79a7",
    "#56b4e9",
    RED,
    "#f0e442",
    "#332288",
    "#882255",
    "#999933",
)
GREY, INK = "#bbbbbb", "#333333"
SMALL = 8
MOST_TICKS, MOST_PANELS = 40, 12


def axes(ax: Axes | None, width: float = 6.5, height: float = 3.6) -> Axes:
    """`ax`, or those of a new figure of this size."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    ax: Axes, count: int, columns: int, gaps: tuple[float, float] = (0.15, 0.25)
) -> list[Axes]:
    """A grid of axes in the place of `ax`. `gaps` are shares of a panel, across and down."""
    ax.set_axis_off()
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = (1 / (n + (n - 1) * gap) for n, gap in zip((columns, rows), gaps, strict=True))
    found = []
    for row, column in (divmod(at, columns) for at in range(count)):
        left, top = column * width * (1 + gaps[0]), 1 - row * height * (1 + gaps[1])
        found.append(axes(ax.inset_axes((left, top - height, width, height))))
        found[-1].tick_params(labelsize=SMALL)
    return found


def colours(codes: Array | int) -> Array:
    """Each cluster's colour, and grey for -1. Past ten they repeat."""
    codes = np.asarray(codes)
    return to_rgba_array([*PALETTE, GREY])[np.where(codes < 0, -1, codes % len(PALETTE))]


def text(name: Any, most: int = 28) -> str:
    """A user's name as a short label, which is never read as a formula."""
    name = " ".join(str(name).split())
    return (name if len(name) <= most else f"{name[: most - 1]}…").replace("$", r"\$")


def name_ticks(axis: Any, names: Iterable[Any], at: Array | None = None, most: int = 28) -> None:
    """Label the places `at`, or 0, 1, 2 and so on; of many, only every few."""
    names = list(names)
    at, step = np.arange(len(names)) if at is None else at, -(-len(names) // MOST_TICKS) or 1
    axis.set_ticks(at[::step], [text(name, most) for name in names[::step]], size=SMALL)


def whole_ticks(axis: Any) -> None:
    """Ticks at whole numbers alone."""
    axis.set_major_locator(MaxNLocator(integer=True))


def heat(ax: Axes, values: Array, cmap: str | None = None, **how: Any) -> Any:
    """An image that fills the axes, with a sharp cell for each value."""
    return ax.imshow(values, cmap, aspect="auto", interpolation="nearest", **how)


def centred(ax: Axes, x: float, y: float, words: Any, **how: Any) -> None:
    """Write on the figure, around a point."""
    ax.text(x, y, str(words), ha="center", va="center", **how)


def legend_above(ax: Axes) -> None:
    """A legend in a row over the top right corner."""
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=False, fontsize=SMALL)


def colour_bar(ax: Axes, image: Any, label: str) -> None:
    """A scale to the right of `ax`."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0.2, 0.03, 0.6)))
    bar.set_label(label, size=SMALL)
    bar.ax.tick_params(labelsize=SMALL)


def evenly(n: int, most: int) -> Array:
    """Up to `most` positions, spread evenly over n."""
    return np.arange(n) if n <= most else ((np.arange(most) + 0.5) * n / most).astype(np.intp)


def largest(sizes: Array) -> Array:
    """The ascending positions of the largest groups, as many as get a panel. None is empty."""
    return np.sort(np.argsort(-sizes, kind="stable")[: min(MOST_PANELS, np.count_nonzero(sizes))])


def present(values: Array) -> pd.Series:
    """The values that are not NaN, by position. An atlas has few silhouette widths."""
    at = np.flatnonzero(~np.isnan(values))
    return pd.Series(values[at], at)


def within_budget(count: int, each: int) -> int:
    """`count` things of `each` bytes, or as many as a small memory budget leaves room for."""
    return max(memory.allowance(count * each) // each, 2)


def needing(result: Any, names: Iterable[str], source: str) -> Any:
    """`result`, if it has these variables or columns."""
    there = result if isinstance(result, xr.Dataset) else getattr(result, "columns", ())
    if not all(name in there for name in names):
        raise InputError(f"this figure takes the result of {source}")
    return result
