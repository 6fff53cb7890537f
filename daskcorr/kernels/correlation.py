"""From unit rows to correlation distances that are accurate near zero.

The gap is 1 - rho, or 1 - |rho| if the sign is ignored. A form `(linear, square, root)` makes of
it gap * (linear + square * gap), and then the square root if `root`.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel, summing_kernel
from daskcorr.types import Array

Form = tuple[float, float, bool]

_RUN = 4096


@inlined
def _term(a: Array, i: int, b: Array, j: int, k: int, sign: float, total: Array) -> Array:
    gap = lanes.fma(lanes.load(b, j, k), -sign, lanes.load(a, i, k))
    return lanes.fma(gap, gap, total)


@kernel
def _half_square(a: Array, i: int, b: Array, j: int, sign: float) -> float:
    """|a[i] - sign * b[j]|^2 / 2, which for unit rows is 1 - sign * rho without cancellation."""
    width, length, total = lanes.width(a), a.shape[1], 0.0
    for start in range(0, length, _RUN):
        t0 = t1 = t2 = t3 = lanes.zeros(a)
        for k in range(start, min(start + _RUN, length), 4 * width):
            t0 = _term(a, i, b, j, k, sign, t0)
            t1 = _term(a, i, b, j, k + width, sign, t1)
            t2 = _term(a, i, b, j, k + 2 * width, sign, t2)
            t3 = _term(a, i, b, j, k + 3 * width, sign, t3)
        total += lanes.total((t0 + t1) + (t2 + t3))
    return total / 2


@inlined
def _formed(gap: Array, form: Form) -> Array:
    value = gap * (gap * form[1] + form[0])
    return lanes.sqrt(value) if form[2] else value


@kernel
def finish(gaps: Array, form: Form) -> None:
    """Replace gaps by distances."""
    for i in range(len(gaps)):
        for j in range(0, gaps.shape[1], lanes.width(gaps)):
            lanes.store(gaps, i, j, _formed(lanes.load(gaps, i, j), form))


@kernel
def from_products(
    products: Array, a: Array, b: Array, signed: bool, close: float, form: Form
) -> None:
    """Replace dot products by distances, taking gaps below `close` from the rows again."""
    scratch = np.empty((2, lanes.width(products)), products.dtype)
    for i in range(len(a)):
        for j in range(0, len(b), lanes.width(products)):
            dots = lanes.load(products, i, j)
            gap = lanes.minimum(1.0 - (dots if signed else lanes.absolute(dots)), 2.0)
            doubtful = lanes.below(gap, close)
            if doubtful:
                lanes.store(scratch, 0, 0, lanes.stack((dots, gap)))
                while doubtful:
                    lane = lanes.first_lane(doubtful)
                    doubtful &= doubtful - 1
                    scratch[1, lane] = _half_square(a, i, b, j + lane, np.sign(scratch[0, lane]))
                gap = lanes.load_line(scratch, 1)
            lanes.store(products, i, j, _formed(gap, form))


@summing_kernel
def _exact_product(x: Array, y: Array) -> float:
    total = 0.0
    for k in range(len(x)):
        total += np.float64(x[k]) * y[k]
    return total


@kernel
def squared_lengths(block: Array) -> Array:
    """Each row's product with itself, as `add_products` takes it."""
    squares = np.empty(len(block))
    for i in range(len(block)):
        squares[i] = _exact_product(block[i], block[i])
    return squares


@kernel
def add_products(sums: Array, products: Array, a: Array, b: Array, close: float) -> None:
    """Add the `products` of one stretch of long profiles, redone in float64 where nearly parallel.

    A stretch that is not redone adds at least `close` of its length to the gap, so its rounding
    matters no more than that of whole profiles at a gap of `close`.
    """
    of_a, of_b, limit = squared_lengths(a), squared_lengths(b), (1 - close) ** 2
    for i in range(len(a)):
        line, total, doubts = products[i], sums[i], 0
        for j in range(len(b)):
            is_close = np.float64(line[j]) ** 2 > limit * (of_a[i] * of_b[j])
            total[j] += 0 if is_close else line[j]
            doubts += is_close
        for j in range(len(b) if doubts else 0):
            if np.float64(line[j]) ** 2 > limit * (of_a[i] * of_b[j]):
                total[j] += _exact_product(a[i], b[j])
