"""From a tree to flat clusters."""

from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions
from daskcorr.cluster.trees.dynamic_cut import CORE_SCATTER, dynamic_labels
from daskcorr.errors import InputError, one_of, whole_number
from daskcorr.kernels import trees
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.pairwise.matrix_caching import for_scattered_use
from daskcorr.types import Array


class Origin:
    """The distances that a tree was made from. They ride in its `encoding`, uncopied."""

    def __init__(self, distances: Distances | None = None) -> None:
        self.distances = distances

    def __deepcopy__(self, _: Any) -> "Origin":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, ()


def cut(
    tree: xr.Dataset,
    *,
    k: int | None = None,
    height: float | None = None,
    min_size: int | None = None,
    deep_split: int = 1,
    distances: Distances | None = None,
) -> xr.Dataset:
    """Cut a tree from `dc.linkage` into flat clusters.

    Args:
        tree: The tree.
        k: Give exactly this many clusters, ties or not.
        height: Keep the merges up to this height. With `min_size`, it limits the dynamic cut.
        min_size: Use the dynamic hybrid cut, as R's `cutreeHybrid` does, which follows the shape
            of the branches. Profiles that fit no cluster of this size are left out.
        deep_split: For the dynamic cut, from 0 to 4; higher gives more and smaller clusters.
        distances: For the dynamic cut of a tree that was loaded: those that it was made from.

    Returns:
        `labels`: from 0 by first appearance, and -1 for a profile in no cluster.

    Examples:
        >>> import daskcorr as dc
        >>> tree = dc.linkage(dc.distances([[0], [1], [10]], metric="euclidean"))
        >>> dc.cut(tree, k=2).labels.values
        array([0, 0, 1])
    """
    if not results.TREE.is_in(tree):
        raise InputError(f"cut takes the result of dc.linkage, not {type(tree).__name__}")
    if (k is None) == (height is None and min_size is None):
        raise InputError("give either k, or height or min_size, to cut by")
    if height is not None and np.isnan(height):
        raise InputError("height must be a number, not NaN")
    rows, axis, leaves = tree["linkage"].to_numpy(), tree.attrs["axis"], tree["leaves"].to_numpy()
    attrs = tree.attrs | ({} if height is None else {"height": float(height)})
    if min_size is None:
        k = partitions.checked_k(
            int(1 + (rows[:, 2] > height).sum()) if k is None else k, len(leaves)
        )
        labels = labels_at(rows, k)
    else:
        one_of("deep_split", deep_split, range(len(CORE_SCATTER)))
        attrs |= {
            "min_size": whole_number("min_size", min_size, least=2),
            "deep_split": int(deep_split),
        }
        source = partitions.among(_distances_of(tree, distances).source, leaves)
        labels = dynamic_labels(rows, for_scattered_use(source), min_size, deep_split, height)
        labels[labels >= 0] = partitions.by_first_appearance(labels[labels >= 0])[0]
    everyone = partitions.spread(labels, leaves, tree.sizes[axis])
    attrs["k"] = int(labels.max()) + 1
    return xr.Dataset(results.LABELS.variables(axis, labels=everyone), {axis: tree[axis]}, attrs)


def _distances_of(tree: xr.Dataset, given: Distances | None) -> Distances:
    found = tree.encoding.get("origin", Origin()).distances if given is None else given
    if found is None:
        raise InputError("the dynamic cut needs the distances of the tree; pass them as distances=")
    require_distances(found, "cut")
    if found.metric != tree.attrs["metric"] or not found.names.equals(
        tree.indexes[tree.attrs["axis"]]
    ):
        raise InputError("these are not the distances that the tree was made from")
    return found


def labels_at(rows: Array, k: int) -> Array:
    """The leaves' labels when a linkage matrix stops at k clusters."""
    children = np.ascontiguousarray(rows[:, :2], np.intp)
    return partitions.by_first_appearance(trees.roots(children, len(rows) + 1 - k))[0]
