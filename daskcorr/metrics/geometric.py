"""Metrics on the differences between two profiles."""

from dataclasses import replace

import numpy as np

from daskcorr.io.survey import Survey
from daskcorr.kernels import cores
from daskcorr.metrics.registry import Metric
from daskcorr.types import Array


def _squares(a: Array, b: Array) -> Array:
    return cores.pair_sums(cores.SQUARES, a, b)


def _root(tile: Array) -> Array:
    return np.sqrt(tile, out=tile)


def _keep_differences(metric: Metric, survey: Survey) -> Metric:
    """Work in float64 where float32 would lose digits of the input, or its squares' range."""
    safe = survey.exact_in_float32 and 1e-8 < survey.magnitude < 1e15
    return replace(metric, needs_float64=not safe)


METRICS = [
    Metric(
        "euclidean",
        _squares,
        finish=_root,
        formula="sqrt(sum((x - y)^2))",
        is_metric=True,
        is_euclidean=True,
        adapt=_keep_differences,
        term_seconds=3e-11,
    ),
]
