"""Metrics on the differences between two profiles."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskcorr.data.moments import Moments
from daskcorr.errors import whole_number
from daskcorr.kernels import bits, cores, extremes
from daskcorr.metrics.magnitudes import keep_differences
from daskcorr.metrics.missing import packed_flags
from daskcorr.metrics.registry import Metric, Stream, square_root
from daskcorr.types import Array

sum_of_squares = partial(cores.pair_sums, cores.SQUARES)


def _add(term: int, sums: Array, a: Array, b: Array) -> None:
    sums[0] += cores.pair_sums(term, a, b)


def _squares_of_products(
    products: Array, of_a: Array, of_b: Array, a: Moments, _: Moments
) -> Array:
    both = np.add.outer(of_a, of_b)
    squares = both - 2 * products
    if not all((sums % 1 == 0).all() and sums.max() < 2**50 for sums in (of_a, of_b)):
        squares[squares < both * (2e-11 * a.n**0.5)] = np.nan  # sums of counts are exact
    return squares


def _ranges(a: Array, b: Array) -> Array:
    high, low = (np.full((len(a), len(b)), end, a.dtype) for end in (-np.inf, np.inf))
    extremes.widen(a, b, high, low)
    extremes.to_ranges(a, b, high, low)
    return high


def _widen(sums: Array, a: Array, b: Array) -> None:
    high, low = sums[0].copy(), sums[1].copy()
    extremes.widen(a.astype(np.float64), b.astype(np.float64), high, low)
    sums[0], sums[1] = high, low


def _range_of(sums: Array, *_: Array) -> Array:
    return sums[0] - sums[1]


def _presence(block: Array) -> Array:
    return packed_flags(block != 0)


def _unshared(shared: Array, of_a: Array, of_b: Array, *_: Moments) -> Array:
    return bits.unshared(shared, of_a, of_b)


def _jaccard(a: Array, b: Array) -> Array:
    sizes = (np.bitwise_count(block).sum(axis=1, dtype=np.float64) for block in (a, b))
    return _unshared(bits.shared_bits(a, b), *sizes)


def _nonzero_counts(block: Array) -> Array:
    return np.count_nonzero(block, axis=1)


def _add_shared(sums: Array, a: Array, b: Array) -> None:
    sums[0] += bits.shared_bits(_presence(a), _presence(b))


def _close_shared(sums: Array, of_a: Array, of_b: Array) -> Array:
    return _unshared(sums[0], of_a, of_b)


def _with_neighbours(metric: Metric) -> Metric:
    count = whole_number("n_neighbors", metric.options["n_neighbors"])
    return replace(metric, options={"n_neighbors": count})


EUCLIDEAN = Metric(
    "euclidean",
    sum_of_squares,
    finish=square_root,
    formula="sqrt(sum((x - y)^2))",
    is_metric=True,
    is_euclidean=True,
    adapt=keep_differences,
    stream=Stream(partial(_add, cores.SQUARES), of_products=_squares_of_products),
    term_seconds=3e-11,
    on_device=("euclidean", {}),
    has_units=True,
)
METRICS: list[Metric] = [
    EUCLIDEAN,
    Metric(
        "manhattan",
        partial(cores.pair_sums, cores.DIFFERENCES),
        formula="sum(|x - y|)",
        is_metric=True,
        adapt=keep_differences,
        stream=Stream(partial(_add, cores.DIFFERENCES)),
        on_device=("manhattan", {}),
        has_units=True,
        term_seconds=5e-11,
    ),
    Metric(
        "tropical",
        _ranges,
        formula="max(x - y) - min(x - y)",
        is_metric=True,
        adapt=keep_differences,
        stream=Stream(_widen, _range_of, start=(-np.inf, np.inf)),
        on_device=("tropical", {}),
        has_units=True,
        term_seconds=5e-11,
    ),
    Metric(
        "jaccard",
        _jaccard,
        prepare=_presence,
        formula="the share of the entries non-zero in either that are not so in both",
        is_metric=True,
        adapt=keep_differences,
        stream=Stream(
            _add_shared,
            _close_shared,
            totals=_nonzero_counts,
            of_products=_unshared,
            values="presence",
        ),
        on_device=("jaccard", {}),
        term_seconds=5e-12,
    ),
    replace(
        EUCLIDEAN,
        name="geodesic",
        formula="the shortest path in the graph of the n_neighbors nearest by euclidean",
        is_euclidean=False,
        options={"n_neighbors": 10},
        configure=_with_neighbours,
        derived="geodesic",
    ),
]
