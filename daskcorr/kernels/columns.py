"""Per-gene statistics of a block of samples, dense or in CSR."""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def dense_moments(block: Array) -> Array:
    """The fields of `data.moments.Moments` for each column, one a row."""
    n, width = block.shape
    mean, squares = np.zeros(width), np.zeros(width)
    stored, residue = np.zeros(width), np.zeros(width)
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
            gap = block[i, j] - mean[j]
            squares[j] += gap * gap
            residue[j] += gap
    for j in range(width):
        residue[j] /= n
        if squares[j] < np.inf:
            squares[j] = max(squares[j] - n * residue[j] ** 2, 0.0)
    return np.stack((mean, squares, low, high, stored, residue))


@kernel
def sparse_moments(data: Array, indices: Array, n: int, width: int) -> Array:
    """`dense_moments` of n rows in CSR."""
    # One pass, with each gene's sums on one cache line. Its first value is the origin.
    found = np.zeros((width, 8))
    for at in range(len(data)):
        j, x = np.uint32(indices[at]), np.float64(data[at])
        if found[j, 4] == 0:
            found[j, 2] = found[j, 3] = found[j, 5] = x
        gap = x - found[j, 5]
        found[j, 0] += gap
        found[j, 1] += gap * gap
        found[j, 2], found[j, 3] = min(found[j, 2], x), max(found[j, 3], x)
        found[j, 4] += 1
    result = np.zeros((6, width))
    for gene in range(width):
        total, squares, low, high, stored, origin = found[gene, :6]
        if stored:
            centre = origin + total / stored
            squares = max(squares - total * total / stored, 0.0)
            result[0, gene], result[4, gene] = (origin * stored + total) / n, stored
            result[1, gene] = squares + centre * centre * (stored * (n - stored) / n)
            result[2, gene] = low if stored == n else min(low, 0)
            result[3, gene] = high if stored == n else max(high, 0)
            mean = result[0, gene]
            result[5, gene] = ((origin - mean) * stored + total - mean * (n - stored)) / n
    return result


@kernel
def rescaled(
    block: Array, left: int, shift: Array, residue: Array, factor: Array, out: Array
) -> None:
    """Fill `out` with the columns from `left` on, each less both shifts and times its factor."""
    has_residue = residue.any()
    for i in range(len(out)):
        source, target = block[i, left:], out[i]
        if has_residue:
            for j in range(len(target)):
                target[j] = (source[j] - shift[j] - residue[j]) * factor[j]
        else:
            for j in range(len(target)):
                target[j] = (source[j] - shift[j]) * factor[j]
