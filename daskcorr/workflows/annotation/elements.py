"""What each kind of result adds to an AnnData, by the paths that those elements have in it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from daskcorr import results
from daskcorr.cluster.trees.cuts import labels_at
from daskcorr.data.names import AXES, NOUNS, as_names, is_unnamed
from daskcorr.errors import InputError, listed
from daskcorr.types import Array
from daskcorr.workflows.annotation import graphs

_LISTED = "elements"
NEIGHBOURS = results.NEIGHBORS.key
# The known labels are in the AnnData already.
_COLUMNS = [name for name in results.COLUMNS if name not in results.KNOWN_LABELS.dims]


def default_key(result: xr.Dataset) -> str:
    """scanpy's own key for neighbours, and else the method's name."""
    keys = [kind.key for kind in results.kinds_of(result) if kind.key]
    return keys[0] if keys else str(result.attrs.get("method", "daskcorr")).partition("(")[0]


def of(result: xr.Dataset, key: str, names: Mapping[str, pd.Index]) -> dict[str, Any]:
    """The elements for an AnnData whose axes have these `names`. That in `uns` lists them all."""
    found = _elements(result, key, names)
    found[f"uns/{key}"][_LISTED] = np.array(list(found), object)
    return found


def companions(key: str, entry: Any) -> list[str]:
    """The elements that describe the result whose entry of `uns` this is, whoever wrote it."""
    stem = "" if key == NEIGHBOURS else f"{key}_"
    columns = [f"{axis}/{key}{end}" for axis in AXES for end in ("", *(f"_{c}" for c in _COLUMNS))]
    edges = [f"{axis}p/{stem}{n}" for axis in AXES for n in ("distances", "connectivities")]
    possible = [*columns, *edges, f"obsm/X_{key}"]
    entry = entry if isinstance(entry, Mapping) else {}
    if _LISTED in entry:
        written = [place for place in possible if place in list(entry[_LISTED])]
    elif isinstance(record := entry.get("daskcorr", entry.get("params")), Mapping) and (
        {"version", "axis", "metric"} <= record.keys()  # ours, from before there was a list
    ):
        own = edges if "daskcorr" in entry else columns
        written = [place for place in own if place.startswith(str(record["axis"]))]
    else:
        written = []
    return [*written, f"uns/dendrogram_{key}"]


def _elements(result: xr.Dataset, key: str, names: Mapping[str, pd.Index]) -> dict[str, Any]:
    axis = result.attrs["axis"]
    places = _places(result, axis, names[axis])
    if results.NEIGHBORS.is_in(result):
        return _of_neighbours(result, key, places)
    found: dict[str, Any] = {}
    if results.LABELS.is_in(result):
        codes = np.where(places < 0, -1, result["labels"].to_numpy()[places])
        kinds = [str(cluster) for cluster in range(codes.max() + 1)]
        labels = pd.Categorical.from_codes(codes, kinds).remove_unused_categories()
        found[f"{axis}/{key}"] = labels
        if results.TREE.is_in(result) and axis == "obs":
            found |= _dendrogram(result, key, list(labels.categories))
    for name in results.columns_of(result):
        if name in _COLUMNS:
            found[f"{axis}/{key}_{name}"] = _spread(result[name].to_numpy(), places)
    if results.MODULES.is_in(result):
        rows = _places(result, "obs", names["obs"])
        found[f"obsm/X_{key}"] = _spread(result["eigengenes"].to_numpy(), rows)
    small = (name for kind in results.kinds_of(result) for name in kind.notes)
    notes = {name: result[name].to_numpy()[()] for name in small if name in result}
    if "leaf" in result.coords:
        notes["leaves"] = result["leaf"].to_numpy().astype(str).astype(object)
    if results.STABILITY.is_in(result):
        notes["jaccard"] = result["jaccard"].mean("replicate").to_numpy()
    return {**found, f"uns/{key}": {"params": _plain(result.attrs), **notes}}


def _places(result: xr.Dataset, axis: str, names: pd.Index) -> Array:
    """For each of `names`, its position in the result or -1. One must hold all of the other."""
    own = as_names(result[axis].to_numpy())
    if is_unnamed(own) and len(own) == len(names):
        return np.arange(len(names))
    places = own.astype(str).get_indexer(names)
    if is_unnamed(own) or np.count_nonzero(places >= 0) < min(len(own), len(names)):
        strangers = own[~own.astype(str).isin(names)] if not is_unnamed(own) else own
        raise InputError(
            f"the result has {NOUNS[axis]}s that the data lacks ({listed(strangers, 2)}); "
            f"the data's are named like {listed(names, 2)}"
        )
    return places


def _spread(values: Array, places: Array) -> Array:
    if (places >= 0).all():
        return values[places]
    return np.where((places < 0).reshape(-1, *[1] * (values.ndim - 1)), np.nan, values[places])


def _plain(record: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: x for key, x in record.items() if x is not None and x != {}}
    return {key: _plain(x) if isinstance(x, Mapping) else x for key, x in given.items()}


def _of_neighbours(result: xr.Dataset, key: str, places: Array) -> dict[str, Any]:
    axis, rows = result.attrs["axis"], np.flatnonzero(places >= 0)
    if "reference" in result.coords or len(rows) < result.sizes[axis]:
        raise InputError(f"the neighbours include {NOUNS[axis]}s that the data lacks; search anew")
    homes = np.empty(len(rows), np.int64)
    homes[places[rows]] = rows
    values, indices = (result[name].to_numpy()[places[rows]] for name in ("distances", "indices"))
    edges = values, homes[indices], rows, len(places)
    stem = "" if key == NEIGHBOURS else f"{key}_"
    # scanpy counts a cell among its own neighbours, and hands `metric` to umap, which lacks ours.
    params = {"n_neighbors": values.shape[1] + 1, "method": "umap"}
    params |= {"use_rep": result.attrs["use_rep"]} if "use_rep" in result.attrs else {}
    return {
        f"{axis}p/{stem}distances": graphs.as_matrix(*edges),
        f"{axis}p/{stem}connectivities": graphs.connectivities(*edges),
        f"uns/{key}": {
            "connectivities_key": f"{stem}connectivities",
            "distances_key": f"{stem}distances",
            "params": params,
            "daskcorr": _plain(result.attrs),
        },
    }


def _dendrogram(result: xr.Dataset, key: str, kinds: list[str]) -> dict[str, Any]:
    """The top of the tree, as `sc.tl.dendrogram` keeps it, if the labels are a cut of it."""
    rows, k = result["linkage"].to_numpy(), len(kinds)
    labels = result["labels"].to_numpy()[result["leaves"].to_numpy()]
    if k < 2 or not np.array_equal(labels_at(rows, k), labels):
        return {}
    nodes, clusters = scipy.cluster.hierarchy.leaders(rows, labels.astype(np.int32))
    top, first = rows[1 - k :].copy(), 2 * len(rows) + 2 - k
    numbers = dict(zip(nodes, clusters, strict=True)) | {first + t: k + t for t in range(k - 1)}
    top[:, :2], sizes = [[numbers[node] for node in pair] for pair in top[:, :2]], [1.0] * k
    for merge in top:
        sizes.append(sizes[int(merge[0])] + sizes[int(merge[1])])
        merge[3] = sizes[-1]
    info = scipy.cluster.hierarchy.dendrogram(top, labels=kinds, no_plot=True)
    found = {"linkage": top, "groupby": [key], "dendrogram_info": info}
    found |= {"categories_ordered": info["ivl"], "categories_idx_ordered": info["leaves"]}
    return {f"uns/dendrogram_{key}": found}
