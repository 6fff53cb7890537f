"""Cores that count bits: shared non-zero entries, and Kendall's concordant pairs."""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array

_CACHED_WORDS = 2**15
_SIGN_WORDS = 512


@kernel
def shared_bits(a: Array, b: Array) -> Array:
    """For each pair of rows of 64-bit words, the bits set in both."""
    shared, group = np.empty((len(a), len(b))), max(1, _CACHED_WORDS // a.shape[1])
    for left in range(0, len(b), group):
        for i in range(len(a)):
            for j in range(left, min(left + group, len(b))):
                count = 0
                for k in range(a.shape[1]):
                    count += lanes.count_bits(a[i, k] & b[j, k])
                shared[i, j] = count
    return shared


@kernel
def _signs(ranks: Array, first: int, last: int, words: int) -> Array:
    """Bits for each feature in first:last against the later ones: is it greater, is it untied."""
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
                for kind, flags in enumerate((greater, untied)):
                    bits = np.uint64(flags & ((1 << used) - 1))
                    signs[i, kind, word] |= bits << shift
                    signs[i, kind, word + 1] |= bits >> np.uint64(1) >> (np.uint64(63) - shift)
                at += used
    return signs


@kernel
def concordance(a: Array, b: Array) -> Array:
    """For each pair of rows of ranks, concordant less discordant pairs of features."""
    sums, length, first = np.zeros((len(a), len(b))), a.shape[1], 0
    while first < length - 1:
        last, pairs = first, 0
        while last < length - 1 and pairs < 64 * _SIGN_WORDS:
            pairs, last = pairs + length - 1 - last, last + 1
        words = -(-pairs // 64)
        x, y = _signs(a, first, last, words), _signs(b, first, last, words)
        group = max(1, _CACHED_WORDS // (2 * words))
        for left in range(0, len(b), group):
            for i in range(len(a)):
                for j in range(left, min(left + group, len(b))):
                    untied = opposed = 0
                    for k in range(words):
                        both = x[i, 1, k] & y[j, 1, k]
                        untied += lanes.count_bits(both)
                        opposed += lanes.count_bits(both & (x[i, 0, k] ^ y[j, 0, k]))
                    sums[i, j] += untied - 2 * opposed
        first = last
    return sums


@kernel
def untied_pairs(ranks: Array) -> Array:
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
