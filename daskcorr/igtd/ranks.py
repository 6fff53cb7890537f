"""The two rankings that IGTD matches. `kernels.layout` describes how they are held."""

import numpy as np

from daskcorr.kernels import layout
from daskcorr.types import Array

PIXEL_DISTANCES = ("euclidean", "manhattan")


def feature_ranks(distances: Array) -> Array:
    """Twice the rank of each pair of features, ties averaged, with a zero diagonal."""
    values = layout.lower_triangle(distances)
    return layout.doubled_ranks(values, np.argsort(values), len(distances))


def pixel_ranks(p: int, width: int, distance: str) -> Array:
    """Twice the rank of each offset, among the pairs of the first p pixels in row-major order."""
    height, last = -(-p // width), (p - 1) % width + 1
    down, across = np.ogrid[:height, 1 - width : width]
    apart = down**2 + across**2 if distance == "euclidean" else down + np.abs(across)
    # Pairs at an offset end in a full row, or in the last, which has `last` pixels.
    in_full_rows = (height - 1 - down) * (width - np.abs(across))
    reach = np.where(down == 0, np.minimum(last, last + across), np.minimum(last, width + across))
    in_last_row = np.maximum(reach - np.maximum(across, 0), 0)
    pairs = np.where((down > 0) | (across > 0), in_full_rows + in_last_row, 0)
    values, which = np.unique(apart, return_inverse=True)
    tied = np.bincount(which.ravel(), pairs.ravel(), len(values)).astype(np.int64)
    doubled = np.where(values == 0, 0, 2 * np.cumsum(tied) - tied + 1)[which.reshape(apart.shape)]
    rows = np.abs(np.arange(1 - height, height))[None, :, None]
    cols = np.arange(width) - np.arange(width)[:, None, None] + width - 1
    return doubled[rows, cols].reshape(width, -1).astype(np.int32)
