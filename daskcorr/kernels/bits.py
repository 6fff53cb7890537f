"""Cores that count bits: shared non-zero entries, and Kendall's concordant pairs."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

_SIGN_WORDS = 512
# This many profiles and words of the second block stay in the second cache.
_GROUP, _WORDS = 256, 64
_STEP = 4


@inlined
def _term(signed: bool, x: Array, y: Array, k: int, j: int) -> int:
    both = x[0, k] & y[0, k, j]
    if not signed:
        return lanes.count_bits(both)
    return lanes.count_bits(both) - 2 * lanes.count_bits(both & (x[1, k] ^ y[1, k, j]))


@inlined
def _add_counts(signed: bool, a: Array, b: Array, sums: Array) -> None:
    """Add the bits that each pair shares in plane 0, negated if `signed` and plane 1 differs.

    The blocks are (profiles, planes, words). The second's profiles are laid across the lanes.
    """
    planes, counts = a.shape[1], np.empty(_GROUP, np.int64)
    x, y = np.empty((planes, _WORDS), np.uint64), np.zeros((planes, _WORDS, _GROUP), np.uint64)
    for first in range(0, a.shape[2], _WORDS):
        words = min(_WORDS, a.shape[2] - first)
        x[:] = 0
        for left in range(0, len(b), _GROUP):
            size = min(_GROUP, len(b) - left)
            for j in range(size):
                for plane in range(planes):
                    for k in range(words):
                        y[plane, k, j] = b[left + j, plane, first + k]
            for i in range(len(a)):
                for plane in range(planes):
                    for k in range(words):
                        x[plane, k] = a[i, plane, first + k]
                counts[:] = 0
                for step in range(-(-words // _STEP)):
                    k = step * _STEP
                    for j in range(size):
                        pair = _term(signed, x, y, k, j) + _term(signed, x, y, k + 1, j)
                        pair += _term(signed, x, y, k + 2, j) + _term(signed, x, y, k + 3, j)
                        counts[j] += pair
                line = sums[i, left:]
                for j in range(size):
                    line[j] += np.int32(counts[j])


@kernel
def shared_bits(a: Array, b: Array) -> Array:
    """For each pair of rows of 64-bit words, the bits set in both."""
    shared = np.zeros((len(a), len(b)))
    _add_counts(False, a[:, None], b[:, None], shared)
    return shared


@kernel
def unshared(shared: Array, of_a: Array, of_b: Array) -> Array:
    """Jaccard distances, from the counts that each pair shares and that each profile has."""
    result = np.empty(shared.shape)
    for i in range(len(of_a)):
        for j in range(len(of_b)):
            either = of_a[i] + of_b[j] - shared[i, j]
            result[i, j] = (either - shared[i, j]) / max(either, 1.0)
    return result


@kernel
def _signs(ranks: Array, first: int, last: int, words: int) -> Array:
    """Bits for each feature in first:last against the later ones: is it untied, is it greater."""
    signs, width = np.zeros((len(ranks), 2, words + 1), np.uint64), lanes.width(ranks)
    length = ranks.shape[1]
    for i in range(len(ranks)):
        at = 0
        for k in range(first, last):
            for later in range(k + 1, length, width):
                values, used = lanes.load(ranks, i, later), min(width, length - later)
                greater, untied = (
                    lanes.below(values, ranks[i, k]),
                    lanes.differ(values, ranks[i, k]),
                )
                word, shift = at >> 6, np.uint64(at & 63)
                for kind, flags in enumerate((untied, greater)):
                    bits = np.uint64(flags & ((1 << used) - 1))
                    signs[i, kind, word] |= bits << shift
                    signs[i, kind, word + 1] |= bits >> np.uint64(1) >> (np.uint64(63) - shift)
                at += used
    return signs


@kernel
def tau(a: Array, b: Array) -> Array:
    """Kendall's tau-b for each pair of rows of average ranks, or 0 if one is constant."""
    sums, length, first = np.zeros((len(a), len(b))), a.shape[1], 0
    while first < length - 1:
        last, pairs = first, 0
        while last < length - 1 and pairs < 64 * _SIGN_WORDS:
            pairs, last = pairs + length - 1 - last, last + 1
        words = -(-pairs // 64)
        _add_counts(True, _signs(a, first, last, words), _signs(b, first, last, words), sums)
        first = last
    of_a, of_b = _untied_pairs(a), _untied_pairs(b)
    for i in range(len(a)):
        for j in range(len(b)):
            sums[i, j] /= np.sqrt(max(of_a[i] * of_b[j], 1.0))
    return sums


@kernel
def _untied_pairs(ranks: Array) -> Array:
    """For each row of average ranks, the pairs of features that are not tied."""
    length = ranks.shape[1]
    untied, seen = np.full(len(ranks), length * (length - 1) / 2), np.zeros(2 * length + 1, np.intp)
    for i in range(len(ranks)):
        for k in range(length):
            untied[i] -= seen[np.intp(2 * ranks[i, k])]
            seen[np.intp(2 * ranks[i, k])] += 1
        for k in range(len(seen)):
            seen[k] = 0
    return untied
