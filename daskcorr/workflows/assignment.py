"""`dc.assign`: new samples to the clusters of their nearest medoids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from daskcorr.cluster import references
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.data import histories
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
from daskcorr.store.datasets import ATTACHED
from daskcorr.types import Array


def assign(
    data: Any, fit: xr.Dataset, *, metric: Metric | None = None, **reading: Any
) -> xr.Dataset:
    """Give each new sample the cluster of its nearest medoid.

    Args:
        data: Raw data, which gets the preprocessing that was fitted for `fit`, or the output of
            those same steps. Genes are matched by name.
        fit: From `dc.pam` or `dc.choose_k` on samples, or loaded from a store of one.
        metric: The `Metric` of the fit, if it is not registered.
        **reading: Those of `dc.read`, and `layer` or `use_rep`. By default an AnnData is read
            where the training data was.

    Returns:
        `labels`, the `distance` to that medoid, and the `margin` by which the second nearest is
        further. A sample that is constant or fails the filters has the label -1.
    """
    kept = _reference(fit)
    options = fit.attrs["metric_options"]
    how = {
        "metric": get_metric(metric or fit.attrs["metric"], **options),
        "dtype": fit.attrs["dtype"],
    }
    if how["metric"].derived:
        raise InputError(
            f"{how['metric'].name} distances need all training samples; use dc.KMedoids"
        )
    history, var = histories.restored(kept), no_notes(as_names(kept["features"]))
    _check_unchanged(kept, how)
    table = read(data, fit, **reading)
    names, passes = table.obs_names, np.ones(table.shape[0], bool)
    for step in frozen.still_needed(table, Preprocessor.from_history(history) if history else None):
        table = staged(table)
        passes &= step.cells.flags(table)
        table = step.transform_table(table)
    order = np.argsort(fit["medoids"].to_numpy())  # ties go where they went in training
    medoids = Table(kept["profiles"][order], no_notes(len(order)).copy, var)
    between = distances(table, reference=medoids, **how)
    who, reach = nearest.nearest(between.source, min(len(order), 2), "assigning")
    passes &= ~between.undefined
    del table
    reach[~passes] = np.nan
    variables = {
        "labels": np.where(passes, order[who[:, 0]], UNASSIGNED),
        "distance": reach[:, 0],
        "margin": reach[:, -1] - reach[:, 0] if len(order) > 1 else np.full(len(names), np.nan),
    }
    record = {key: fit.attrs[key] for key in ("preprocessing", "k") if key in fit.attrs}
    attrs = between.describe(method="assign", **record)
    return xr.Dataset({key: ("obs", x) for key, x in variables.items()}, {"obs": names}, attrs)


def _reference(fit: Any) -> Mapping[str, Array]:
    if not isinstance(fit, xr.Dataset) or "medoids" not in fit:
        raise InputError("assign needs medoids; give the result of PAM, not of a tree")
    if "profiles" not in (kept := fit.encoding.get(ATTACHED, {})):
        raise InputError(
            "this result does not hold its medoids' profiles; cluster the samples again from the "
            "data itself, not from stored or precomputed distances"
        )
    return kept


def _check_unchanged(kept: Mapping[str, Array], how: dict[str, Any]) -> None:
    again = distances(kept["profiles"][: references.CHECKED], **how).to_numpy()
    if not np.allclose(again, kept["between"], rtol=1e-3, atol=1e-4):
        raise InputError(
            "the training data or the metric changed between dc.distances and dc.pam, so the "
            "medoids' profiles are not those that were clustered; cluster again"
        )


def read(data: Any, fit: xr.Dataset, **reading: Any) -> Table:
    """Data with a record of its steps is in X. Any other is where the training data was."""
    origin = str(_reference(fit)["origin"][0])
    group, _, name = origin.partition("/")
    if not name or not has_layers(data) or reading.get("layer") or reading.get("use_rep"):
        return as_table(data, **reading)
    if group == "layers" and getattr(data, "X", True) is not None:
        table = as_table(data, **reading)
        if table.history.get("origin") == origin:
            return table
    return as_table(data, **reading | {"layer" if group == "layers" else "use_rep": name})
