"""From a tree to flat clusters."""

import numpy as np
import xarray as xr

from daskcorr.cluster import partitions
from daskcorr.errors import InputError
from daskcorr.kernels import trees
from daskcorr.types import Array


def cut(tree: xr.Dataset, *, k: int | None = None, height: float | None = None) -> xr.Dataset:
    """Cut a tree from `dc.linkage` into exactly `k` clusters, or keep the merges up to `height`.

    Returns:
        `labels`: from 0 by first appearance, and -1 for a profile that is not in the tree.
    """
    if not isinstance(tree, xr.Dataset) or "linkage" not in tree:
        raise InputError(f"cut takes the result of dc.linkage, not {type(tree).__name__}")
    if (k is None) == (height is None):
        raise InputError("give either k or height to cut at")
    rows, axis = tree["linkage"].to_numpy(), tree.attrs["axis"]
    if height is not None:
        if np.isnan(height):
            raise InputError("height must be a number, not NaN")
        k = int(1 + (rows[:, 2] > height).sum())
    k = partitions.checked_k(k, len(rows) + 1)
    labels = partitions.spread(labels_at(rows, k), tree["leaves"].to_numpy(), tree.sizes[axis])
    attrs = {**tree.attrs, "k": k} | ({} if height is None else {"height": float(height)})
    return xr.Dataset({"labels": (axis, labels)}, coords={axis: tree[axis]}, attrs=attrs)


def labels_at(rows: Array, k: int) -> Array:
    """The leaves' labels when a linkage matrix stops at k clusters."""
    children = np.ascontiguousarray(rows[:, :2], np.intp)
    return partitions.by_first_appearance(trees.roots(children, len(rows) + 1 - k))[0]
