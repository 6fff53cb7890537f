"""Distances that are worked out from a whole matrix of others, such as paths in its graph.

`Metric.derived` names a module here, whose `RECORD` is a `Derived`.
"""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from daskcorr.metrics import Metric
from daskcorr.pairwise.sources.base import Source
from daskcorr.types import Array


@dataclass(frozen=True)
class Derived:
    """How to get from the direct distances, which the metric's `core` gives, to its own.

    Attributes:
        source: The derived matrix of the direct one. Making it takes about one sweep.
        pair_seconds: Rough time for one of its entries.
        extend: `(direct, known, options)` gives new samples' distances to some training samples,
            from their `direct` ones to all, and those `known` from all to the same few.
    """

    source: Callable[[Source, Metric], Source]
    pair_seconds: float
    extend: Callable[[Source, Array, Mapping[str, Any]], Array]


def record_of(metric: Metric) -> Derived | None:
    """How the metric is derived, if it is."""
    if metric.derived is None:
        return None
    return importlib.import_module(f"{__name__}.{metric.derived}").RECORD
