"""How well clusters fit their distances."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.cluster import scatter
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.errors import InputError, seed
from daskcorr.io.labels import in_order
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.types import Array


def silhouette(
    distances: Distances,
    labels: Any,
    *,
    sample_size: int | None = None,
    random_state: int | None = 0,
) -> xr.DataArray:
    """Each profile's silhouette width, (b - a) / max(a, b), from one sweep.

    `a` is its mean distance to the rest of its cluster, and `b` to the nearest other cluster.
    A cluster of one has width 0. A profile labelled -1, or not at all, has NaN and counts for no
    other. Labels that carry the profiles' names are matched by name.

    Past 100,000 profiles only a random 10,000 get a width, which is still exact, and the others
    NaN; `sample_size` sets that number. `attrs` has `n_scored` and the mean's `standard_error`.
    """
    require_distances(distances, "silhouette")
    given = in_order(labels.labels if isinstance(labels, xr.Dataset) else labels, distances.names)
    groups, kinds = pd.factorize(pd.Series(given).mask(lambda label: label == UNASSIGNED))
    if len(kinds) < 2:
        raise InputError("a silhouette needs at least two clusters")
    points, widths = np.flatnonzero(groups >= 0), np.full(len(groups), np.nan)
    found = scatter.scores(
        distances.source, points, [groups[points]], sample_size, seed(random_state)
    )
    widths[points[found.scored]] = found.widths[0]
    error = float(scatter.standard_error(found.widths[0], len(points)))
    attrs = distances.describe(n_scored=len(found.scored), standard_error=error)
    return xr.DataArray(widths, [(distances.axis, distances.names)], name="silhouette", attrs=attrs)


def adjusted_rand(labels: Array, known: pd.Series) -> float:
    """The adjusted Rand index of Hubert and Arabie, over the profiles that have both labels."""
    codes = pd.factorize(known)[0]
    both = (labels != UNASSIGNED) & (codes >= 0)
    labels, codes = labels[both], codes[both]

    def pairs(groups: Array) -> float:
        sizes = np.unique(groups, return_counts=True)[1].astype(np.float64)
        return float((sizes * (sizes - 1) / 2).sum())

    shared, ours, theirs = pairs(labels * len(known) + codes), pairs(labels), pairs(codes)
    expected = ours * theirs / max(len(labels) * (len(labels) - 1) / 2, 1)
    best = (ours + theirs) / 2
    return 1.0 if best == expected else (shared - expected) / (best - expected)
