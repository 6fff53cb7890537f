"""The two rankings that IGTD matches. `kernels.layout` describes how they are held."""

from collections.abc import Iterator

import numpy as np

from daskcorr.kernels import triangles
from daskcorr.pairwise.matrix import Distances
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

PIXEL_DISTANCES = ("euclidean", "manhattan")


def needed_bytes(p: int, channels: int) -> int:
    """The memory for ranking p features, which is the most that a fit holds."""
    return (7 if channels == 1 else 11) * p * p


def weighted_mean(ranks: Iterator[Array], weights: Array) -> Array:
    """The mean of several channels' ranks, of which one is held at a time."""
    total = weights[0] * next(ranks)
    for weight in weights[1:]:
        own = next(ranks)
        for span in tiling.spans(len(own), 2**20):
            total[span] += weight * own[span]
        del own
    return total


def feature_ranks(distances: Distances) -> Array:
    """Twice the rank of each pair of features, ties averaged, as a lower triangle.

    It never holds more than 12 bytes a pair.
    """
    values = np.concatenate([row[:i] for i, row in enumerate(distances.to_numpy())])
    memory.release()
    keys = triangles.sort_keys(values.view(np.int32))
    keys.sort()
    triangles.doubled_ranks(keys, values.view(np.int32))
    return values.view(np.int32)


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
