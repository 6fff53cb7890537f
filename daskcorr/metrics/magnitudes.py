"""Values near the ends of the floats: more care where that is enough, and else a refusal."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from daskcorr.data.survey import Survey
from daskcorr.errors import InputError
from daskcorr.metrics.registry import Metric
from daskcorr.types import Array, DType

# Between these, float32 holds the squared difference of any two values.
FAINT, _LOUD = 1e-8, 1e15
# The same for float64; and the limits within which it holds sums, inverses and distances.
_SQUARES, _SUMS = (1e-140, 1e140), (1e-290, 1e290)
_FLOAT32 = 1e-37, 1e37


def keep_differences(metric: Metric, survey: Survey) -> Metric:
    """Work in float64 where float32 would lose digits of the input, or its squares' range."""
    safe = survey.exact_in_float32 and FAINT < survey.magnitude < _LOUD
    in_range = FAINT < survey.magnitude < _FLOAT32[1] / survey.length or not metric.has_units
    return replace(
        metric,
        needs_float64=metric.needs_float64 or not safe,
        is_trusted=metric.is_trusted and in_range,
    )


def require_summable(largest: float) -> None:
    """Refuse data, or any gene, whose `largest` absolute value leaves no room for arithmetic."""
    if _outside(np.asarray(largest), _SUMS):
        raise InputError(
            f"values of the size of {largest:.0e} are too {'large' if largest > 1 else 'small'} "
            "to compute with; scale the data"
        )


def has_no_squares(largest: Array) -> Array:
    """Which profiles, with these `largest` absolute values, overflow or vanish when squared."""
    return _outside(largest, _SQUARES)


def _outside(sizes: Array, limits: tuple[float, float]) -> Array:
    return (sizes > limits[1]) | ((sizes > 0) & (sizes < limits[0]))


def for_faint_profiles(metric: Metric, largest: Array, dtype: DType) -> Metric | None:
    """The metric to start again with, if two profiles are so near zero that this one would fail.

    `largest` is each profile's largest absolute value. It need be right only below `FAINT`.
    """
    if not metric.has_units or largest.min() >= FAINT:
        return None
    if len(faint := np.sort(largest[largest < FAINT])) < 2 or not faint[-1]:
        return None
    is_squared = metric.is_euclidean or metric.derived
    least = _FLOAT32[0] if dtype == np.float32 else (_SQUARES if is_squared else _SUMS)[0]
    if max(faint[1], faint[faint > 0][0]) < least:
        refuse(metric, dtype, "small")
    if metric.needs_float64 and not metric.is_trusted:
        return None
    return replace(metric, needs_float64=True, is_trusted=False, adapt=None)


def checked(metric: Metric, tile: Array, dtype: DType) -> Array:
    """A tile of a metric that is not trusted, as `dtype`, if that can hold its distances."""
    try:
        with np.errstate(over="ignore", under="raise" if metric.has_units else "ignore"):
            tile = np.ascontiguousarray(tile, dtype)
    except FloatingPointError:
        refuse(metric, dtype, "small")
    if metric.has_units and not tile.max() < np.inf:
        refuse(metric, dtype, "large")
    if not 0 <= tile.min() <= tile.max() < np.inf:
        raise InputError(
            f"{metric.name} gave a distance that is NaN, negative or too large for "
            f"{dtype}; check the metric, or scale the data down"
        )
    return tile


def refuse(metric: Metric, dtype: DType, too: str) -> NoReturn:
    """Refuse distances that are too "large" or too "small"."""
    wider = ', or use dtype="float64"' * (dtype == np.float32)
    raise InputError(
        f"{metric.name} gives distances that are too {too} for {dtype}; "
        f"scale the data {'down' if too == 'large' else 'up'}{wider}"
    )
