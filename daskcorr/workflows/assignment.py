"""`dc.assign`: new samples to the clusters of their nearest centres."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from daskcorr.cluster import references
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.data.names import as_names, no_notes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.formats.inputs import as_table, has_layers
from daskcorr.metrics import Metric, get_metric
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.neighbors import nearest
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.preprocessor import Preprocessor


def assign(
    data: Any, fit: xr.Dataset, *, metric: Metric | None = None, **reading: Any
) -> xr.Dataset:
    """Give each new sample the cluster of its nearest centre, which for PAM is a medoid.

    Args:
        data: Raw data, which gets the preprocessing that was fitted for `fit`, or the output of
            those same steps. Genes are matched by name.
        fit: From `dc.pam` or `dc.choose_k` on samples, or loaded from a store of one. It may
            have been merged with other results, or cut to some samples.
        metric: The `Metric` of the fit, if it is not registered.
        **reading: Those of `dc.read`, and `layer` or `use_rep`. By default an AnnData is read
            where the training data was.

    Returns:
        `labels`, the `distance` to that centre, and the `margin` by which the second nearest is
            further. A sample that is constant or fails the filters has the label -1.

    Examples:
        >>> import daskcorr as dc
        >>> fit = dc.pam(dc.distances([[0], [1], [2], [10], [11], [12]], metric="euclidean"), 2)
        >>> dc.assign([[9], [3]], fit).labels.values
        array([1, 0])
    """
    kept = references.state_of(fit)
    metric = get_metric(metric or kept["metric"], **kept["metric_options"])
    if metric.derived:
        raise InputError(f"{metric.name} distances need all training samples; use dc.KMedoids")
    _check_unchanged(kept, metric)
    table = read(data, kept["origin"], reading)
    names, passes = table.obs_names, np.ones(table.shape[0], bool)
    steps = Preprocessor.from_history(kept["steps"]) if kept["steps"] else None
    for step in frozen.still_needed(table, steps):
        table = staged(table)
        passes &= step.cells.flags(table)
        table = step.transform_table(table)
    order, var = kept["order"], no_notes(as_names(kept["features"]))  # ties go as in training
    centres = Table(kept["profiles"][order], no_notes(len(order)).copy, var)
    between = distances(table, reference=centres, metric=metric, dtype=kept["dtype"])
    who, reach = nearest.nearest(between.source, min(len(order), 2), "assigning")
    passes &= ~between.undefined
    del table
    reach[~passes] = np.nan
    variables = {
        "labels": np.where(passes, order[who[:, 0]], UNASSIGNED),
        "distance": reach[:, 0],
        "margin": reach[:, -1] - reach[:, 0] if len(order) > 1 else np.full(len(names), np.nan),
    }
    record = {"preprocessing": kept["preprocessing"]} if "preprocessing" in kept else {}
    attrs = between.describe(method="assign", k=len(order), **record)
    return xr.Dataset({key: ("obs", x) for key, x in variables.items()}, {"obs": names}, attrs)


def _check_unchanged(kept: Mapping[str, Any], metric: Metric) -> None:
    if (seen := kept.get("between")) is None:
        return
    again = distances(kept["profiles"][: len(seen)], metric=metric, dtype=kept["dtype"])
    if not np.allclose(again.to_numpy(), seen, rtol=1e-3, atol=1e-4):
        raise InputError(
            "the training data or the metric changed between dc.distances and dc.pam, so the "
            "medoids' profiles are not those that were clustered; cluster again"
        )


def read(data: Any, origin: str, reading: dict[str, Any]) -> Table:
    """Data with a record of its steps is in X. Any other is where the training data was."""
    group, _, name = origin.partition("/")
    if not name or not has_layers(data) or reading.get("layer") or reading.get("use_rep"):
        return as_table(data, **reading)
    if group == "layers" and getattr(data, "X", True) is not None:
        table = as_table(data, **reading)
        if table.history.get("origin") == origin:
            return table
    return as_table(data, **reading | {"layer" if group == "layers" else "use_rep": name})
