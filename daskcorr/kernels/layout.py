"""IGTD's published search for the assignment of features to pixels.

`ranks` holds twice the feature ranks, so that averaged ties stay whole, in the order of the
pixels. Pixel ranks depend only on the offset: those of the pixel at (row, col) to all others are
`offsets[col, (height - 1 - row) * width:]`, so they need no square of their own.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel, summing_kernel
from daskcorr.types import Array


@inlined
def _start(offsets: Array, pixel: int) -> int:
    width = len(offsets)
    return (offsets.shape[1] // width // 2 - pixel // width) * width


@summing_kernel
def _line_error(features: Array, pixels: Array, squared: bool) -> float:
    total = 0.0
    for k in range(len(features)):
        gap = np.float64(features[k] - pixels[k])
        total += gap * gap if squared else abs(gap)
    return total


@kernel
def _error_at(ranks: Array, feature: int, offsets: Array, pixel: int, squared: bool) -> float:
    """The error of row `feature` of `ranks`, were it at `pixel`."""
    pixels = offsets[pixel % len(offsets), _start(offsets, pixel) :]
    return _line_error(ranks[feature], pixels, squared)


@kernel
def row_errors(ranks: Array, offsets: Array, squared: bool) -> Array:
    """Each pixel's share of the error, in doubled ranks and with every pair counted twice."""
    errors = np.empty(len(ranks))
    for i in range(len(ranks)):
        errors[i] = _error_at(ranks, i, offsets, i, squared)
    return errors


@inlined
def _cost(gap: float, squared: bool) -> float:
    return np.float64(gap) ** 2 if squared else abs(np.float64(gap))


@inlined
def _pixel_rank(offsets: Array, i: int, j: int) -> int:
    return offsets[i % len(offsets), _start(offsets, i) + j]


@inlined
def _overcount(ranks: Array, offsets: Array, i: int, j: int, squared: bool) -> float:
    """What the rows of i and j, compared crosswise, wrongly count for the pair itself."""
    own, pixels = ranks[i, j], _pixel_rank(offsets, i, j)
    return 2 * (_cost(own, squared) + _cost(pixels, squared) - _cost(own - pixels, squared))


@inlined
def _add_cost(total: Array, gap: Array, squared: bool) -> Array:
    return lanes.fma(gap, gap, total) if squared else total + lanes.absolute(gap)


@inlined
def _crosswise(ranks: Array, offsets: Array, i: int, j: int, own: Array, squared: bool) -> float:
    """Roughly, in float32, the errors of row j at pixel i and of row i at pixel j."""
    width, col, start = lanes.width(ranks), j % len(offsets), _start(offsets, j)
    whole = len(ranks) - len(ranks) % width
    here = there = lanes.as_float32(lanes.zeros(ranks))
    for k in range(0, whole, width):
        moved = lanes.as_float32(lanes.load(ranks, j, k))
        pixels = lanes.as_float32(lanes.load(offsets, col, start + k))
        here = _add_cost(here, moved - lanes.load(own, 1, k), squared)
        there = _add_cost(there, lanes.load(own, 0, k) - pixels, squared)
    total = lanes.total(here + there)
    for k in range(whole, len(ranks)):
        total += _cost(ranks[j, k] - own[1, k], squared)
        total += _cost(own[0, k] - offsets[col, start + k], squared)
    return total


@kernel
def best_partner(
    ranks: Array, offsets: Array, errors: Array, i: int, among: Array, squared: bool
) -> int:
    """The pixel `among` these whose swap with pixel i gains most."""
    p, own = len(ranks), np.empty((2, len(ranks)), np.float32)
    for k in range(p):
        own[0, k], own[1, k] = ranks[i, k], _pixel_rank(offsets, i, k)
    best, partner = np.inf, i
    for j in among:
        if squared:
            crosswise = _crosswise(ranks, offsets, i, j, own, True)
        else:
            crosswise = _crosswise(ranks, offsets, i, j, own, False)
        change = crosswise - errors[j] - _overcount(ranks, offsets, i, j, squared)
        if j != i and change < best:
            best, partner = change, j
    return partner


@kernel
def gain(ranks: Array, offsets: Array, errors: Array, i: int, j: int, squared: bool) -> float:
    """How much half the sum of `errors` falls if the features at pixels i and j are swapped."""
    after = _error_at(ranks, j, offsets, i, squared) + _error_at(ranks, i, offsets, j, squared)
    return errors[i] + errors[j] + _overcount(ranks, offsets, i, j, squared) - after


@kernel
def swap(
    ranks: Array, offsets: Array, errors: Array, order: Array, i: int, j: int, squared: bool
) -> None:
    """Swap the features at pixels i and j, keeping `ranks`, `errors` and `order` in step."""
    for k in range(len(ranks)):
        at_i, at_j = ranks[i, k], ranks[j, k]
        if k != i and k != j:
            to_i, to_j = _pixel_rank(offsets, i, k), _pixel_rank(offsets, j, k)
            errors[k] += _cost(at_j - to_i, squared) + _cost(at_i - to_j, squared)
            errors[k] -= _cost(at_i - to_i, squared) + _cost(at_j - to_j, squared)
            ranks[i, k] = ranks[k, i] = at_j
            ranks[j, k] = ranks[k, j] = at_i
    order[i], order[j] = order[j], order[i]
    errors[i] = _error_at(ranks, i, offsets, i, squared)
    errors[j] = _error_at(ranks, j, offsets, j, squared)


@summing_kernel
def total_error(triangle: Array, offsets: Array, pixels: Array, squared: bool) -> float:
    """The error of feature f at `pixels[f]`, from the lower triangle of the doubled ranks."""
    total, at = 0.0, 0
    for i in range(len(pixels)):
        own = triangle[at : at + i]
        apart = offsets[pixels[i] % len(offsets), _start(offsets, pixels[i]) :]
        for j in range(i):
            total += _cost(own[j] - apart[np.uintp(pixels[j])], squared)
        at += i
    return total / (4 if squared else 2)
