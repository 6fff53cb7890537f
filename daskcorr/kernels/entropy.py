"""The Jensen-Shannon divergence in bits, summed over features.

Profiles hold half their shares, times their length, so that the mixture m = x + y is near 1 and
its logarithm small. A feature's term is x log2(2x / m) + y log2(2y / m), which is never negative.
"""

import numpy as np

from daskcorr.kernels import lanes, packing
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.kernels.packing import SLAB, group_size, pack
from daskcorr.types import Array

# log2(1 + f) / f for a mantissa of 1 + f, to about float32's precision.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda f: np.log1p(f) / f / np.log(2), 7, domain=(0.5**0.5 - 1, 2**0.5 - 1)
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)
_RUN = 16  # terms added in float32
# The worst rounding of the entropies, as a share of their terms and of the profiles' mass,
# and the error that leaves the root within 2e-5, as a multiple of the root.
_TERM_ERROR, _MASS_ERROR, _TOLERANCE = 8e-7, 1e-7, 4e-5


@inlined
def _log2(x: Array) -> Array:
    f = lanes.mantissa(x) - 1.0
    square = f * f  # two short chains of multiplications overlap, where one long one would wait
    odd = lanes.fma(lanes.fma(square, _SERIES[7], _SERIES[5]), square, _SERIES[3])
    even = lanes.fma(lanes.fma(square, _SERIES[6], _SERIES[4]), square, _SERIES[2])
    odd, even = lanes.fma(odd, square, _SERIES[1]), lanes.fma(even, square, _SERIES[0])
    return lanes.fma(odd, square, lanes.fma(even, f, lanes.exponent(x)))


@kernel
def _mixtures(a: Array, b: Array) -> Array:
    """The sum of m log2(m) for each pair."""
    sums, length, group = np.zeros((len(a), len(b))), a.shape[1], group_size(b)
    for first in range(0, length, SLAB):
        last = min(first + SLAB, length)
        for left in range(0, len(b), group):
            packed, pitch = pack(b[left : left + group], first, last)
            for i in range(0, len(a), 2):
                for panel in range(len(packed) // pitch):
                    top, j = panel * pitch - first, left + panel * packing.width(b)
                    for start in range(first, last, _RUN):
                        total = lanes.stack((packing.zeros(a), packing.zeros(a)))
                        for k in range(start, min(start + _RUN, last)):
                            x = lanes.stack((packing.splat(a, i, k), packing.splat(a, i + 1, k)))
                            mixture = x + packing.load_line(packed, top + k)
                            total = lanes.fma(mixture, _log2(mixture), total)
                            lanes.fence()
                        lanes.add_to(sums, i, j, total)
    return sums


@kernel
def _own_sums(block: Array) -> Array:
    """For each profile, the sum of x log2(2x), of its terms' sizes, and of x."""
    sums = np.zeros((len(block), 3))
    for i in range(len(block)):
        own = size = mass = lanes.as_float64(lanes.zeros(block))
        for k in range(0, block.shape[1], lanes.width(block)):
            x = lanes.load(block, i, k)
            term = lanes.as_float64(x * _log2(x + x))
            own, size, mass = own + term, size + lanes.absolute(term), mass + lanes.as_float64(x)
        sums[i, 0], sums[i, 1], sums[i, 2] = lanes.total(own), lanes.total(size), lanes.total(mass)
    return sums


@inlined
def _half_term(x: float, y: float) -> float:
    if x == 0:
        return 0.0
    ratio = (x - y) / (x + y)
    return x * (np.log1p(ratio) if ratio > -0.5 else np.log(max(2 * x / (x + y), 1e-300)))


@kernel
def _exact(x: Array, y: Array) -> float:
    total = 0.0
    for k in range(len(x)):
        if x[k] != y[k]:
            p, q = np.float64(x[k]), np.float64(y[k])
            total += _half_term(p, q) + _half_term(q, p)
    return max(total, 0.0) / np.log(2)


@kernel
def exact_sums(a: Array, b: Array) -> Array:
    """Every pair's sum of terms, in float64."""
    sums = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            sums[i, j] = _exact(a[i], b[j])
    return sums


@kernel
def fast_sums(a: Array, b: Array) -> Array:
    """The same for float32, from entropies. Where those cancel, the pair is done exactly."""
    sums, of_a, of_b = _mixtures(a, b), _own_sums(a), _own_sums(b)
    for i in range(len(a)):
        for j in range(len(b)):
            total, mass = of_a[i, 0] + of_b[j, 0] - sums[i, j], of_a[i, 2] + of_b[j, 2]
            error = _TERM_ERROR * (of_a[i, 1] + of_b[j, 1]) + _MASS_ERROR * mass
            sums[i, j] = total if total * mass > (error / _TOLERANCE) ** 2 else _exact(a[i], b[j])
    return sums
