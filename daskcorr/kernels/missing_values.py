"""Correlations of one pair at a time, over the features that both profiles have.

Each profile comes with the `order` that sorts it, NaN last, so nothing is sorted for a pair.
Every formula is symmetric to the bit in its two profiles.
"""

import numpy as np

from daskcorr.kernels.compiling import borrowing_kernel, inlined, kernel
from daskcorr.types import Array

PEARSON, COSINE, SPEARMAN, BICOR, KENDALL = range(5)
FEWEST = 3
# Sums of squares that cancel to less than this share of themselves are done again.
_CANCELLED = 1e-4


@borrowing_kernel
def _shared(x: Array, order: Array, y: Array, kept: Array) -> int:
    """Put the features that both have in `kept`, in the order of x, and count them."""
    count = 0
    for k in order:
        kept[count] = k
        count += not np.isnan(x[k]) and not np.isnan(y[k])
    return count


@borrowing_kernel
def _centre(x: Array, kept: Array, out: Array) -> None:
    mean = 0.0
    for k in kept:
        out[k] = np.float64(x[k]) - x[kept[0]]  # a constant profile becomes exact zeros
        mean += out[k] / len(kept)
    for k in kept:
        out[k] -= mean


@borrowing_kernel
def _rank(x: Array, kept: Array, origin: float, out: Array) -> None:
    """Ranks from 1 with ties averaged, less `origin`."""
    start = 0
    for stop in range(1, len(kept) + 1):
        if stop == len(kept) or x[kept[stop]] != x[kept[start]]:
            for at in range(start, stop):
                out[kept[at]] = (start + stop + 1) / 2 - origin
            start = stop


@borrowing_kernel
def _biweight(x: Array, kept: Array, out: Array) -> None:
    """Deviations from the median, weighted down to nothing at nine MADs; Pearson's if that is 0."""
    n = len(kept)
    origin = np.float64(x[kept[(n - 1) // 2]])  # the median itself may fall between two floats
    median = (x[kept[n // 2]] - origin) / 2
    down, up, previous, deviation = (n - 1) // 2, (n - 1) // 2 + 1, 0.0, 0.0
    for _ in range(n // 2 + 1):  # the deviations in ascending order, from both sides of the median
        below = median - (x[kept[down]] - origin) if down >= 0 else np.inf
        above = x[kept[up]] - origin - median if up < n else np.inf
        previous, deviation = deviation, min(below, above)
        down, up = down - (below <= above), up + (below > above)
    mad = deviation if n % 2 else (previous + deviation) / 2
    if mad == 0:
        _centre(x, kept, out)
        return
    for k in kept:
        u = min(max((x[k] - origin - median) / (9 * mad), -1.0), 1.0)
        out[k] = u * (1 - u * u) ** 2


@kernel
def whole_scores(kind: int, block: Array, order: Array) -> Array:
    """Complete profiles' ranks, or for `BICOR` the vectors whose cosine is that correlation."""
    out = np.empty(block.shape)
    for i in range(len(block)):
        if kind == BICOR:
            _biweight(block[i], order[i], out[i])
        else:
            _rank(block[i], order[i], 0.0, out[i])
    return out


@borrowing_kernel
def _scores(kind: int, x: Array, kept: Array, out: Array) -> None:
    """The vector whose cosine is the correlation: 0 at the features not `kept`."""
    for k in range(len(out)):
        out[k] = 0
    if kind == PEARSON:
        _centre(x, kept, out)
    elif kind == SPEARMAN:
        _rank(x, kept, (len(kept) + 1) / 2, out)
    elif kind == BICOR:
        _biweight(x, kept, out)
    else:
        for k in kept:
            out[k] = x[k]


@inlined
def _ratio(product: float, first: float, second: float) -> float:
    return min(max(product / np.sqrt(first * second), -1.0), 1.0) if first * second > 0 else 0.0


@inlined
def _products(u: Array, v: Array) -> tuple[float, float, float]:
    product = first = second = 0.0
    for k in range(len(u)):
        product, first, second = product + u[k] * v[k], first + u[k] * u[k], second + v[k] * v[k]
    return product, first, second


@borrowing_kernel
def _scale_to_one(u: Array) -> None:
    largest = 0.0
    for k in range(len(u)):
        largest = max(largest, abs(u[k]))
    for k in range(len(u) if largest else 0):
        u[k] /= largest


@borrowing_kernel
def _cosine(u: Array, v: Array) -> float:
    product, first, second = _products(u, v)
    if not (1e-140 < first < 1e140 and 1e-140 < second < 1e140):  # their product must be a float
        _scale_to_one(u)
        _scale_to_one(v)
        product, first, second = _products(u, v)
    return _ratio(product, first, second)


@borrowing_kernel
def _tau(x: Array, by_x: Array, y: Array, by_y: Array, level: Array, counts: Array) -> float:
    """Walk up x, counting the earlier features below and above each in y with a Fenwick tree."""
    n, levels = len(by_x), 0
    for at in range(n):
        levels += at == 0 or y[by_y[at]] != y[by_y[at - 1]]
        level[by_y[at]] = levels
    tree, equal = counts[0], counts[1]
    for at in range(levels + 1):
        tree[at] = equal[at] = 0
    balance = tied_x = tied_y = start = 0
    for stop in range(1, n + 1):
        if stop < n and x[by_x[stop]] == x[by_x[start]]:
            continue
        for at in range(start, stop if start else 0):
            node, lower = level[by_x[at]] - 1, 0
            while node:
                lower, node = lower + tree[node], node & (node - 1)
            balance += 2 * lower + equal[level[by_x[at]]] - start
        for at in range(start, stop):
            node = level[by_x[at]]
            tied_x, tied_y = tied_x + at - start, tied_y + equal[node]
            equal[node] += 1
            while node <= levels:
                tree[node] += 1
                node += node & -node
        start = stop
    return _ratio(balance, n * (n - 1) / 2 - tied_x, n * (n - 1) / 2 - tied_y)


@kernel
def fill_in(kind: int, a: Array, order_a: Array, b: Array, order_b: Array, rho: Array) -> None:
    """Work out the entries of `rho` that are NaN."""
    length = a.shape[1]
    by_x, by_y, level = (
        np.empty(length, np.intp),
        np.empty(length, np.intp),
        np.empty(length, np.intp),
    )
    u, v, counts = np.empty(length), np.empty(length), np.empty((2, length + 1), np.intp)
    for i in range(len(a)):
        for j in range(len(b)):
            if not np.isnan(rho[i, j]):
                continue
            n = _shared(a[i], order_a[i], b[j], by_x)
            _shared(b[j], order_b[j], a[i], by_y)
            if n < FEWEST:
                rho[i, j] = 0
            elif kind == KENDALL:
                rho[i, j] = _tau(a[i], by_x[:n], b[j], by_y[:n], level, counts)
            else:
                _scores(kind, a[i], by_x[:n], u)
                _scores(kind, b[j], by_y[:n], v)
                rho[i, j] = _cosine(u, v)


@kernel
def sums_where_present(values: Array, other: Array) -> Array:
    """Count, sum and squares of each of `values` (columns), where each of `other` (rows) is there.

    Both have a profile in each row, but `values` comes transposed. The cost goes with the shorter
    of the lists of missing and present features, so a few gaps cost little.
    """
    length, width = values.shape
    whole, sums = np.zeros((3, width)), np.zeros((len(other), 3, width))
    for k in range(length):
        _add_feature(whole, values[k], 1.0)
    for i in range(len(other)):
        missing = 0
        for k in range(length):
            missing += np.isnan(other[i, k])
        subtract = 2 * missing < length
        for k in range(length):
            if np.isnan(other[i, k]) == subtract:
                _add_feature(sums[i], values[k], -1.0 if subtract else 1.0)
        for part in range(3 if subtract else 0):
            for j in range(width):
                sums[i, part, j] += whole[part, j]
    return sums


@borrowing_kernel
def _add_feature(sums: Array, values: Array, sign: float) -> None:
    count, total, squares = sums[0], sums[1], sums[2]
    for j in range(len(values)):
        there = not np.isnan(values[j])
        value = values[j] if there else 0.0
        count[j] += sign if there else 0.0
        total[j] += sign * value
        squares[j] += sign * value * value


@kernel
def from_sums(products: Array, of_a: Array, of_b: Array, centre: bool) -> None:
    """Replace the products of unit rows by their correlations, or by NaN where the sums cancel."""
    for i in range(len(products)):
        for j in range(products.shape[1]):
            n, share = of_b[i, 0, j], 1 / of_b[i, 0, j] if centre else 0.0
            x, y = of_a[j, 1, i], of_b[i, 1, j]
            first, second = of_a[j, 2, i] - x * x * share, of_b[i, 2, j] - y * y * share
            rho = _ratio(products[i, j] - x * y * share, first, second)
            products[i, j] = 0 if n < FEWEST else rho if min(first, second) > _CANCELLED else np.nan
