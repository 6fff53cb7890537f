"""Metrics that take a profile for a sample of values, or for shares of a whole."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskcorr.data.moments import Moments
from daskcorr.data.survey import Survey
from daskcorr.errors import InputError, one_of
from daskcorr.kernels import cores, entropy, profiles
from daskcorr.metrics.geometric import sum_of_squares
from daskcorr.metrics.magnitudes import keep_differences
from daskcorr.metrics.registry import Metric, Stream, square_root
from daskcorr.types import Array

_NEARLY_ALL = 0.99


def _mean(term: int, a: Array, b: Array) -> Array:
    return cores.pair_sums(term, a, b) / a.shape[1]


def _with_p(metric: Metric) -> Metric:
    one_of("p", metric.options["p"], (1, 2))
    metric = replace(metric, options={"p": int(metric.options["p"])})
    if metric.options["p"] == 1:
        return metric
    core, twin = partial(_mean, cores.SQUARES), ("euclidean", {"mean": True})
    return replace(metric, core=core, finish=square_root, is_euclidean=True, on_device=twin)


def _mean_and_sd(block: Array, origin: float = 0.0) -> Array:
    return profiles.mean_and_sd(block, origin)


def _from_moments(moments: Moments, origin: float = 0.0) -> Array:
    mean = moments.mean - origin + moments.residue
    return np.column_stack([mean, np.sqrt(moments.squares / moments.n)])


def _from_the_data(metric: Metric, survey: Survey) -> Metric:
    """Count means from the value nearest zero, so that a narrow range keeps its digits."""
    origin = min(max(0.0, survey.low), survey.high)
    return replace(
        keep_differences(metric, survey),
        prepare=partial(_mean_and_sd, origin=origin),
        of_moments=partial(_from_moments, origin=origin),
    )


def _shares(block: Array) -> Array:
    """The form that `kernels.entropy` takes. A profile of zeros counts as uniform."""
    values = block.astype(np.float64)
    values[~values.any(axis=1)] = 1
    values /= values.max(axis=1, keepdims=True)
    values /= 2 * values.mean(axis=1, keepdims=True)
    values[values < 1e-30] = 0  # denormals are slow, and add nothing
    return values


def _softmax_shares(block: Array) -> Array:
    return _shares(np.exp(block - block.max(axis=1, keepdims=True).astype(np.float64)))


def _divergence_sums(a: Array, b: Array) -> Array:
    return entropy.fast_sums(a, b) if a.dtype == np.float32 else entropy.exact_sums(a, b)


def _divergences(a: Array, b: Array) -> Array:
    return np.minimum(_divergence_sums(a, b) / a.shape[1], 1)


def _sharing(moments: Moments) -> tuple[Array, Array, Array]:
    empty = moments.high == 0
    return -1.0 * empty, np.zeros(len(empty)), 0.5 / np.where(empty, 1, moments.mean)


def _add_divergences(sums: Array, a: Array, b: Array) -> None:
    sums[0] += _divergence_sums(a, b)


def _close_divergences(sums: Array, *_: Array, length: int) -> Array:
    return np.minimum(sums[0] / length, 1)


def _on_one_entry(shares: Array) -> Array:
    return shares.max(axis=1) > _NEARLY_ALL * shares.shape[1] / 2


def _for_signs(metric: Metric, survey: Survey) -> Metric:
    """Any negative value, anywhere, sends every profile through softmax, unless told."""
    softmax = survey.low < 0 if metric.options["softmax"] is None else metric.options["softmax"]
    if survey.low < 0 and not softmax:
        raise InputError(
            "the data has negative values, which jensenshannon without softmax cannot take"
        )
    metric = replace(metric, options={"softmax": bool(softmax)})
    if not softmax:
        close = partial(_close_divergences, length=survey.length)
        return replace(metric, stream=Stream(_add_divergences, close, affine=_sharing))
    refusal = (
        "the data has negative values, so jensenshannon takes each profile's softmax, and that "
        "puts nearly all the mass of most profiles on one entry; scale or log the data first"
    )
    return replace(metric, prepare=_softmax_shares, refuses=(_on_one_entry, refusal))


METRICS: list[Metric] = [
    Metric(
        "wasserstein",
        partial(_mean, cores.DIFFERENCES),
        prepare=np.sort,
        formula="mean(|sorted x - sorted y|^p)^(1/p), with p = 1 or 2",
        is_metric=True,
        options={"p": 1},
        configure=_with_p,
        adapt=keep_differences,
        on_device=("manhattan", {"mean": True}),
        has_units=True,
        term_seconds=5e-11,
    ),
    Metric(
        "wasserstein_gaussian",
        sum_of_squares,
        prepare=_mean_and_sd,
        of_moments=_from_moments,
        finish=square_root,
        formula="sqrt((mean x - mean y)^2 + (sd x - sd y)^2)",
        is_metric=True,
        is_euclidean=True,
        needs_float64=True,
        has_units=True,
        adapt=_from_the_data,
        on_device=("euclidean", {}),
        term_seconds=0,
    ),
    Metric(
        "jensenshannon",
        _divergences,
        prepare=_shares,
        finish=square_root,
        formula="the root of the divergence in bits between x / sum(x) and y / sum(y)",
        is_metric=True,
        is_euclidean=True,
        options={"softmax": None},
        adapt=_for_signs,
        on_device=("jensenshannon", {}),
        term_seconds=3e-10,
    ),
]
