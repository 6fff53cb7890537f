"""Correlation metrics, named `<form>_<correlation>`.

The core gives the gap 1 - rho, or 1 - |rho| for the forms that ignore the sign. A gap keeps its
precision near zero, where the square root magnifies rounding; rho itself does not.
"""

import numbers
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daskcorr.data.survey import Survey
from daskcorr.errors import InputError
from daskcorr.kernels import correlation
from daskcorr.metrics.coefficients import COEFFICIENTS, GAP, Coefficient
from daskcorr.metrics.missing import over_pairs_present
from daskcorr.metrics.registry import Metric
from daskcorr.types import Array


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
    core = metric.on_device
    return replace(
        metric,
        finish=finish,
        fused=None,
        is_metric=float(alpha) > 1,
        needs_float64=True,
        on_device=core and (core[0], {**core[1], "alpha": float(alpha)}),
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
    "abs": _Form("1 - |rho|", GAP),
    "sqrt_sq": _Form("sqrt(1 - rho^2)", (2.0, -1.0, True), is_metric=True, is_euclidean=True),
    "sqrt_signed": _Form(
        "sqrt((1 - rho) / 2)", (0.5, 0.0, True), signed=True, is_metric=True, is_euclidean=True
    ),
    "signed": _Form("1 - rho", GAP, signed=True),
}


def _for_data(metric: Metric, survey: Survey, *, coefficient: Coefficient, signed: bool) -> Metric:
    metric = replace(metric, term_seconds=coefficient.term_seconds(survey.length))
    if survey.first_missing:
        return over_pairs_present(metric, coefficient, survey, signed)
    return metric


def _combined(name: str, form: _Form, coefficient: Coefficient) -> Metric:
    has_alpha, signed = name == "sqrt_abs", form.signed
    core = "kendall" if coefficient.name == "kendall" else "correlation"
    return Metric(
        f"{name}_{coefficient.name}",
        prepare=coefficient.prepare,
        core=partial(coefficient.distances, signed=signed, form=GAP),
        finish=partial(_finished, form=form.of_gap),
        fused=partial(coefficient.distances, signed=signed, form=form.of_gap),
        formula=form.formula,
        is_metric=form.is_metric,
        is_euclidean=form.is_euclidean,
        options={"alpha": 1.0} if has_alpha else {},
        configure=_with_alpha if has_alpha else None,
        adapt=partial(_for_data, coefficient=coefficient, signed=signed),
        undefined=coefficient.undefined,
        min_length=coefficient.min_length,
        stream=coefficient.stream(signed),
        on_device=(core, {"signed": signed, "form": form.of_gap}),
    )


METRICS: list[Metric] = [
    _combined(name, form, one) for one in COEFFICIENTS for name, form in _FORMS.items()
]
