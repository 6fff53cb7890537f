"""Correlation metrics, named `<form>_<correlation>`.

The core gives the gap 1 - rho, or 1 - |rho| for the forms that ignore the sign. A gap keeps its
precision near zero, where the square root magnifies rounding; rho itself does not.
"""

import numbers
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daskcorr.errors import InputError
from daskcorr.kernels import cores, correlation, profiles
from daskcorr.metrics.registry import Metric
from daskcorr.types import Array

# The largest error in rho that leaves every form within 2e-5, as a multiple of sqrt(gap).
_TOLERANCE = 2.8e-5


_GAP = (1.0, 0.0, False)


def _of_unit_rows(
    a: Array, b: Array, *, signed: bool = True, form: correlation.Form = _GAP
) -> Array:
    worst = (min(a.shape[1], cores.RUN) + 12) * (3e-8 if a.dtype == np.float32 else 0)
    close = max((worst / _TOLERANCE) ** 2, 1e-5)
    products = cores.pair_sums(cores.PRODUCTS, a, b)
    correlation.from_products(products, a, b, signed, close, form)
    return products


def _finished(gap: Array, *, form: correlation.Form) -> Array:
    correlation.finish(gap, form)
    return gap


def _root_of_power(gap: Array, *, alpha: float) -> Array:
    gap[gap > 1 - 1e-14] = 1  # a small power would blow the rounding of rho = 0 up
    with np.errstate(divide="ignore"):
        return np.sqrt(0.0 - np.expm1(alpha * np.log1p(-gap)))


def _with_alpha(metric: Metric) -> Metric:
    alpha = metric.options["alpha"]
    if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < np.inf:
        raise InputError(f"alpha must be a positive number, not {alpha!r}")
    metric = replace(metric, options={"alpha": float(alpha)})
    if alpha == 1:
        return metric
    finish = partial(_root_of_power, alpha=float(alpha))
    return replace(
        metric, finish=finish, fused=None, is_metric=float(alpha) > 1, needs_float64=True
    )


@dataclass(frozen=True)
class _Form:
    formula: str
    of_gap: correlation.Form
    signed: bool = False
    is_metric: bool = False
    is_euclidean: bool = False


_FORMS = {
    "sqrt_abs": _Form("sqrt(1 - |rho|^alpha)", (1.0, 0.0, True), is_metric=True),
    "abs": _Form("1 - |rho|", _GAP),
    "sqrt_sq": _Form("sqrt(1 - rho^2)", (2.0, -1.0, True), is_metric=True, is_euclidean=True),
    "sqrt_signed": _Form(
        "sqrt((1 - rho) / 2)", (0.5, 0.0, True), signed=True, is_metric=True, is_euclidean=True
    ),
    "signed": _Form("1 - rho", _GAP, signed=True),
}


def _centred(block: Array) -> Array:
    return profiles.unit_rows(block, True)


def _ranked(block: Array) -> Array:
    return _centred(profiles.average_ranks(block, np.argsort(block, axis=1)))


def _directions(block: Array) -> Array:
    return profiles.unit_rows(block, False)


def _constant(block: Array) -> Array:
    return profiles.constant_rows(block)


def _all_zero(block: Array) -> Array:
    return ~(np.abs(block) > 0).any(axis=1)


_CENTRED = Metric("", _of_unit_rows, undefined=_constant, min_length=3, term_seconds=2.5e-11)
_CORRELATIONS = (
    replace(_CENTRED, name="pearson", prepare=_centred),
    replace(_CENTRED, name="spearman", prepare=_ranked),
    replace(_CENTRED, name="cosine", prepare=_directions, undefined=_all_zero, min_length=1),
)


def _combined(name: str, form: _Form, base: Metric) -> Metric:
    has_alpha = name == "sqrt_abs"
    return replace(
        base,
        name=f"{name}_{base.name}",
        core=partial(base.core, signed=form.signed),  # type: ignore[call-arg]
        finish=partial(_finished, form=form.of_gap),
        fused=partial(_of_unit_rows, signed=form.signed, form=form.of_gap),
        formula=form.formula,
        is_metric=form.is_metric,
        is_euclidean=form.is_euclidean,
        options={"alpha": 1.0} if has_alpha else {},
        configure=_with_alpha if has_alpha else None,
    )


METRICS = [_combined(name, form, base) for base in _CORRELATIONS for name, form in _FORMS.items()]
