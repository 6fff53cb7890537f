"""The correlation coefficients. All but Kendall's are the cosine of some scores of the values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from daskcorr.data.moments import Moments
from daskcorr.kernels import bits, cores, correlation, missing_values, profiles
from daskcorr.metrics import magnitudes
from daskcorr.metrics.registry import Stream
from daskcorr.types import Array

GAP = (1.0, 0.0, False)
# The largest error in rho that leaves every form within 2e-5, as a multiple of sqrt(gap).
_TOLERANCE = 2.8e-5
# Up to this length, counting sign bits for every two features beats a walk in sorted order.
_SHORT_FOR_KENDALL = 3_000


def gaps(rho: Array, signed: bool) -> Array:
    """1 - rho or 1 - |rho| of float64 correlations, in place."""
    np.clip(rho, -1, 1, out=rho)
    return np.subtract(1, rho if signed else np.abs(rho, out=rho), out=rho)


def _close(block: Array) -> float:
    """The gap below which a dot product may have lost too much."""
    worst = (min(block.shape[1], cores.RUN) + 12) * (3e-8 if block.dtype == np.float32 else 0)
    return max((worst / _TOLERANCE) ** 2, 1e-5)


def _of_unit_rows(a: Array, b: Array, *, signed: bool, form: correlation.Form) -> Array:
    products = cores.pair_sums(cores.PRODUCTS, a, b)
    correlation.from_products(products, a, b, signed, _close(a), form)
    return products


def _of_ranks(a: Array, b: Array, *, signed: bool, form: correlation.Form) -> Array:
    if a.shape[1] <= _SHORT_FOR_KENDALL:
        tau = bits.tau(a.astype(np.float32, copy=False), b.astype(np.float32, copy=False))
    else:
        tau = np.full((len(a), len(b)), np.nan)
        missing_values.fill_in(missing_values.KENDALL, a, np.argsort(a), b, np.argsort(b), tau)
    correlation.finish(gaps(tau, signed), form)
    return tau


def _centred(block: Array) -> Array:
    return profiles.unit_rows(block, True)


def _order(block: Array) -> Array:
    """`np.argsort` of complete profiles. That is slow where most values tie, as in counts."""
    if block.dtype != np.float32:
        return np.argsort(block)
    raw = block.view(np.int32)
    keys = (raw ^ (raw >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(block.shape[1])
    keys.sort()
    return keys & 0xFFFFFFFF


def _ranks(block: Array) -> Array:
    return missing_values.whole_scores(missing_values.SPEARMAN, block, _order(block))


def _centred_ranks(block: Array) -> Array:
    return _centred(_ranks(block))


def _directions(block: Array) -> Array:
    return profiles.unit_rows(block, False)


def _biweights(block: Array) -> Array:
    return _directions(missing_values.whole_scores(missing_values.BICOR, block, _order(block)))


def _constant(block: Array) -> Array:
    return profiles.constant_rows(block)


def _all_zero(block: Array) -> Array:
    return ~np.any(np.abs(block) > 0, axis=1)


def _flat(moments: Moments, *, centre: bool) -> Array:
    return moments.is_constant if centre else moments.is_constant & (moments.low == 0)


def _standardising(moments: Moments, *, centre: bool) -> tuple[Array, Array, Array]:
    size = moments.high - moments.low if centre else moments.magnitude
    residue = moments.residue * (centre & (np.abs(moments.residue) > 1e-12 * size))
    return moments.mean * centre, residue, 1 / np.where(size > 0, size, np.inf)


def _add_products(sums: Array, a: Array, b: Array) -> None:
    correlation.add_products(sums[0], cores.pair_sums(cores.PRODUCTS, a, b), a, b, _close(a))


def _squared_lengths(block: Array) -> Array:
    return correlation.squared_lengths(block)


def _inverse_root(squares: Array) -> Array:
    return np.where(squares > 0, squares, np.inf) ** -0.5


def _closed(sums: Array, of_a: Array, of_b: Array, *, signed: bool) -> Array:
    return gaps(sums[0] * np.outer(_inverse_root(of_a), _inverse_root(of_b)), signed)


def _of_products(
    products: Array, of_a: Array, of_b: Array, a: Moments, b: Moments, *, centre: bool, signed: bool
) -> Array:
    """Centring after the fact cancels for a gene whose mean is large beside its spread."""
    scales, losses = [], []
    for squares, moments in ((of_a, a), (of_b, b)):
        spread = moments.squares * ~moments.is_constant if centre else squares
        scales.append(_inverse_root(spread))
        losses.append(squares * scales[-1] ** 2)
    if centre:
        products = products - np.outer(a.mean, b.mean) * a.n
    gap = gaps(products * np.outer(*scales), signed)
    error = np.sqrt(np.outer(*losses)) * (2e-16 * a.n**0.5)
    gap[gap < error] = 0
    if not error.max() <= 2.5e-11:  # the root of anything less is within the promised precision
        gap[(error > 2.5e-11) & (error > 1e-5 * np.sqrt(gap))] = np.nan
    gap[magnitudes.has_no_squares(a.magnitude)] = np.nan
    gap[:, magnitudes.has_no_squares(b.magnitude)] = np.nan
    return gap


@dataclass(frozen=True)
class Coefficient:
    """`kind` numbers it in `kernels.missing_values`; `streams` is a `Stream.values` it can use."""

    name: str
    kind: int
    prepare: Callable[[Array], Array]
    distances: Callable[..., Array] = _of_unit_rows
    undefined: Callable[[Array], Array] = _constant
    min_length: int = 3
    streams: str | None = None

    def stream(self, signed: bool) -> Stream | None:
        """How it goes through very long genes, if it can."""
        if not self.streams:
            return None
        centre = self.kind != missing_values.COSINE
        return Stream(
            _add_products,
            partial(_closed, signed=signed),
            affine=partial(_standardising, centre=centre),
            totals=_squared_lengths,
            undefined=partial(_flat, centre=centre),
            of_products=partial(_of_products, centre=centre, signed=signed),
            values=self.streams,
        )

    def term_seconds(self, length: int) -> float:
        """Rough time for one feature of one pair."""
        if self.kind != missing_values.KENDALL:
            return 2.5e-11
        return 1e-10 + 4e-12 * length if length <= _SHORT_FOR_KENDALL else 3e-8


COEFFICIENTS = (
    Coefficient("pearson", missing_values.PEARSON, _centred, streams="values"),
    Coefficient("spearman", missing_values.SPEARMAN, _centred_ranks, streams="ranks"),
    Coefficient(
        "cosine", missing_values.COSINE, _directions, _of_unit_rows, _all_zero, 1, "values"
    ),
    Coefficient("kendall", missing_values.KENDALL, _ranks, _of_ranks),
    Coefficient("bicor", missing_values.BICOR, _biweights),
)
