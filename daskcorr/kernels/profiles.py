"""Work done once for each profile, before any pair is compared."""

import numpy as np

from daskcorr.kernels.compiling import kernel, summing_kernel
from daskcorr.types import Array


@summing_kernel
def _sum(values: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@summing_kernel
def _sum_of_squares(values: Array) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k] * values[k]
    return total


@kernel
def unit_rows(block: Array, centre: bool) -> Array:
    """Each row at length 1 in float64, centred if asked. A row with no length becomes zeros."""
    result = np.empty(block.shape, np.float64)
    length = block.shape[1]
    for i in range(len(block)):
        row = result[i]
        origin = np.float64(block[i, 0]) if centre else 0.0  # a constant row becomes exact zeros
        for k in range(length):
            row[k] = block[i, k] - origin
        if centre:
            mean = _sum(row) / length
            for k in range(length):
                row[k] -= mean
        squares = _sum_of_squares(row)
        if not 1e-280 < squares < 1e280:  # the squares overflowed or underflowed
            largest = 0.0
            for k in range(length):
                largest = max(largest, abs(row[k]))
            if largest == 0:
                continue
            for k in range(length):
                row[k] /= largest
            squares = _sum_of_squares(row)
        scale = 1 / np.sqrt(squares)
        for k in range(length):
            row[k] *= scale
    return result


@kernel
def mean_and_sd(block: Array, origin: float) -> Array:
    """Each row's mean less `origin`, and its standard deviation with n as the divisor."""
    result, row = np.empty((len(block), 2)), np.empty(block.shape[1])
    for i in range(len(block)):
        for k in range(len(row)):
            row[k] = block[i, k] - origin
        mean = _sum(row) / len(row)
        for k in range(len(row)):
            row[k] -= mean
        result[i, 0], result[i, 1] = mean, np.sqrt(_sum_of_squares(row) / len(row))
    return result


@kernel
def magnitudes_up_to(block: Array, enough: float) -> Array:
    """Each row's largest absolute value, or the first that is at least `enough`."""
    result = np.empty(len(block))
    for i in range(len(block)):
        largest = 0.0
        for k in range(block.shape[1]):
            largest = max(largest, abs(block[i, k]))
            if largest >= enough:
                break
        result[i] = largest
    return result


@kernel
def constant_rows(block: Array) -> Array:
    """Whether each row's values, leaving out NaN, are all the same."""
    result = np.ones(len(block), np.bool_)
    for i in range(len(block)):
        first = np.nan
        for k in range(block.shape[1]):
            if np.isnan(first):
                first = block[i, k]
            elif block[i, k] < first or block[i, k] > first:
                result[i] = False
                break
    return result
