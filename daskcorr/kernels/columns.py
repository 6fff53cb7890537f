"""Per-gene statistics of a block of samples, dense or in CSR."""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def dense_moments(block: Array) -> Array:
    """Rows of each column's mean, squared deviations, least and greatest value, and non-zeros."""
    n, width = block.shape
    mean, squares, stored = np.zeros(width), np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for i in range(n):
        for j in range(width):
            mean[j] += block[i, j]
            stored[j] += block[i, j] != 0
            low[j], high[j] = min(low[j], block[i, j]), max(high[j], block[i, j])
    for j in range(width):
        mean[j] /= n
    for i in range(n):
        for j in range(width):
            squares[j] += (block[i, j] - mean[j]) ** 2
    return np.stack((mean, squares, low, high, stored))


@kernel
def sparse_moments(data: Array, indices: Array, n: int, width: int) -> Array:
    """`dense_moments` of n rows in CSR."""
    result = np.zeros((5, width))
    mean, squares, low, high, stored = result[0], result[1], result[2], result[3], result[4]
    for j in range(width):
        low[j], high[j] = np.inf, -np.inf
    for at in range(len(data)):
        j = indices[at]
        stored[j] += 1
        mean[j] += data[at]
        low[j], high[j] = min(low[j], data[at]), max(high[j], data[at])
    for j in range(width):
        mean[j] /= n
        if stored[j] < n:
            squares[j] = (n - stored[j]) * mean[j] ** 2
            low[j], high[j] = min(low[j], 0), max(high[j], 0)
    for at in range(len(data)):
        j = indices[at]
        squares[j] += (data[at] - mean[j]) ** 2
    return result
