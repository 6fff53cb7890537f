"""The kinds of result, each with its variables and their dimensions.

A result is an `xarray.Dataset` of one kind or several: `choose_k` on a tree gives `LABELS`, `TREE`
and `CHOICE`. Its variables tell which: they outlast a `merge`, where attributes may not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

# Stands for the dimension of what was compared: "obs" or "var".
AXIS = "profile"


@dataclass(frozen=True)
class Kind:
    """Variables that come together. Every result of this kind has the first.

    `notes` are those that are small enough for an AnnData's `uns`, and `key` is its default key.
    """

    dims: Mapping[str, tuple[str, ...]]
    notes: tuple[str, ...] = ()
    key: str = ""

    def is_in(self, result: Any) -> bool:
        """Whether `result` is of this kind, perhaps among others."""
        name = next(iter(self.dims))
        if not isinstance(result, xr.Dataset) or name not in result:
            return False
        return self.dims[name] != (AXIS,) or result[name].dims in (("obs",), ("var",))

    def variables(self, axis: str = "", **values: Any) -> dict[str, Any]:
        """These values with their dimensions, as a Dataset takes them. Some need the `axis`."""
        return {
            name: (tuple(dim.replace(AXIS, axis) for dim in self.dims[name]), value)
            for name, value in values.items()
        }


def _over(*dims: str, named: str) -> dict[str, tuple[str, ...]]:
    return dict.fromkeys(named.split(), dims)


LABELS = Kind({"labels": (AXIS,)})
MEDOIDS = Kind(
    _over("cluster", named="medoids medoid_names") | _over(named="loss swap_optimal"),
    notes=("medoid_names",),
    key="pam",
)
# What `assign` needs: the clusters' centres, the metric and the preprocessing, as one scalar.
CENTRES = Kind({"fitted_state": ()})
TREE = Kind({"linkage": ("merge", "field"), "leaves": ("leaf",)}, notes=("linkage",))
SILHOUETTE = Kind({"silhouette": (AXIS,)})
KNOWN_LABELS = Kind({"label": (AXIS,)})
FILTERED = Kind({"filtered": (AXIS,)})
CHOICE = Kind(
    _over("n_clusters", named="calinski_harabasz silhouette silhouette_error smallest")
    | _over("n_clusters", named="mean_jaccard n_dissolved all_upsilon all_pac")
    | {"k": (), "all_labels": ("n_clusters", AXIS)}
)
STABILITY = Kind(
    {"jaccard": ("replicate", "cluster")} | _over("cluster", named="size dissolved dominant"),
    notes=("dissolved",),
)
PAIR_SCORES = Kind(
    {"confidence": (AXIS,)}
    | _over(named="upsilon m_together m_not_together pac upsilon_error pac_error"),
    notes=("upsilon", "pac"),
)
CLUSTER_CONSENSUS = Kind({"cluster_consensus": ("cluster", "other_cluster")})
CONSENSUS = Kind({"consensus": (f"{AXIS}_0", f"{AXIS}_1")})
MADE_CONSTANT = Kind({"n_constant": ("replicate",)})
SUPPORT = Kind(
    _over("merge", named="au au_error bp bp_error v c") | {"frequency": ("merge", "scale")},
    notes=("au", "bp"),
)
ASSIGNMENT = Kind(_over(AXIS, named="distance margin"))
NEIGHBORS = Kind(_over(AXIS, "neighbor", named="indices distances"), key="neighbors")
EDGES = Kind(_over("edge", named="source target distances"))
MODULES = Kind(
    {"eigengenes": ("obs", "module"), "kme": (AXIS, "module")}
    | _over(AXIS, named="sign membership")
    | _over("module", named="size variance_explained"),
    key="module",
)

KINDS = tuple(kind for kind in dict(globals()).values() if isinstance(kind, Kind))
# What a result can say about each profile, beside its cluster.
COLUMNS = tuple(name for kind in KINDS[1:] for name, dims in kind.dims.items() if dims == (AXIS,))


def kinds_of(result: xr.Dataset) -> list[Kind]:
    """The kinds that `result` is of."""
    return [kind for kind in KINDS if kind.is_in(result)]


def columns_of(result: xr.Dataset) -> list[str]:
    """The variables of `result` that have a value for each profile, but for its cluster."""
    own = (result.attrs["axis"],)
    return [name for name in COLUMNS if name in result and result[name].dims == own]
