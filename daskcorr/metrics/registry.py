"""The `Metric` record and the table of those known by name."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from daskcorr.data.moments import Moments
from daskcorr.data.survey import Survey
from daskcorr.errors import InputError
from daskcorr.types import Array

# SciPy's names.
ALIASES = {"correlation": "signed_pearson", "cosine": "signed_cosine"}
PRECOMPUTED = "precomputed"

_REGISTRY: dict[str, "Metric"] = {}


def unchanged(values: Array) -> Array:
    """The step that does nothing."""
    return values


def _first_layer(sums: Array, *_: Array) -> Array:
    return sums[0]


def _no_totals(block: Array) -> Array:
    return np.zeros(len(block))


@dataclass(frozen=True)
class Stream:
    """How a metric compares genes over more cells than memory holds, a stretch of cells at a time.

    Attributes:
        add: `(sums, a, b)` adds the terms of a stretch, with one gene a row, to the float64
            `sums` of shape (layers, len(a), len(b)).
        close: `(sums, of_a, of_b)` gives what `core` would have, from the genes' `totals`.
        start: What each layer of the sums starts from.
        affine: From the genes' moments, the shift, the residue of its rounding and the factor
            that prepare their values.
        totals: Something additive for each gene of a stretch.
        undefined: From the genes' moments, those that the metric says nothing about.
        of_products: `(products, squares_a, squares_b, moments_a, moments_b)` gives the core's
            tile from raw cross-products, with NaN where they cancel. Sparse data goes this way.
        values: What the cross-products are taken of: "values", "ranks" or "presence".
    """

    add: Callable[[Array, Array, Array], None]
    close: Callable[[Array, Array, Array], Array] = _first_layer
    start: tuple[float, ...] = (0.0,)
    affine: Callable[[Moments], tuple[Array, Array, Array]] | None = None
    totals: Callable[[Array], Array] = _no_totals
    undefined: Callable[[Moments], Array] | None = None
    of_products: Callable[[Array, Array, Array, Moments, Moments], Array] | None = None
    values: str = "values"


@dataclass(frozen=True)
class Metric:
    """How to get from profiles to distances: `finish(core(prepare(a), prepare(b)))`.

    Attributes:
        name: What `metric=` calls it.
        core: Two prepared blocks, one profile a row, to a new tile of shape (len(a), len(b)).
        prepare: A block of profiles to a block of prepared ones. It treats each row alone and
            leaves its argument unchanged.
        finish: An elementwise, non-decreasing function of a tile, which it may overwrite.
        fused: `core` and `finish` in one pass, where that is faster.
        formula: One line for the manual.
        is_metric: Whether the triangle inequality holds.
        is_euclidean: Whether these are Euclidean distances in some space, as Ward linkage needs.
        options: The metric's own options, with their values.
        configure: The record that follows from `options`, which it checks.
        adapt: The record that suits a data set, given the survey of all its values.
        undefined: Which profiles of a block the metric says nothing about.
        min_length: The fewest values that a profile may have.
        allows_missing: Whether profiles may hold NaN.
        needs_float64: Whether prepared profiles stay float64 when the result is float32.
        refuses: A test of prepared profiles, and the error to give if most of them fail it.
        stream: How to go through very long genes. Without it they are taken whole, in panels.
        over_graph: The same as `derived="geodesic"`.
        of_moments: Prepared profiles from the genes' moments alone, if that is all they need.
        is_trusted: Whether its tiles need no check for NaN, infinity and negative values.
        has_units: Whether distances grow with the data, and so can leave the range of floats.
        on_device: For a GPU, the function of `kernels.tensors.cores` that does both `core` and
            `finish`, by name, with its options.
        term_seconds: Rough time for one feature of one pair, which sizes tasks.
        derived: What makes the distances from the whole matrix of `core`'s. "geodesic" takes
            shortest paths in the graph of the `options["n_neighbors"]` nearest.

    Examples:
        >>> import daskcorr as dc
        >>> largest_gap = dc.Metric("gap", lambda a, b: abs(a[:, None] - b).max(axis=2))
        >>> float(dc.distances([[0, 0], [3, 4]], metric=largest_gap).to_numpy()[0, 1])
        4.0
    """

    name: str
    core: Callable[[Array, Array], Array]
    prepare: Callable[[Array], Array] = unchanged
    finish: Callable[[Array], Array] = unchanged
    fused: Callable[[Array, Array], Array] | None = None
    formula: str = ""
    is_metric: bool = False
    is_euclidean: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    configure: Callable[["Metric"], "Metric"] | None = None
    adapt: Callable[["Metric", Survey], "Metric"] | None = None
    undefined: Callable[[Array], Array] | None = None
    min_length: int = 1
    allows_missing: bool = False
    needs_float64: bool = False
    refuses: tuple[Callable[[Array], Array], str] | None = None
    stream: Stream | None = None
    over_graph: bool = False
    of_moments: Callable[[Moments], Array] | None = None
    is_trusted: bool = False
    term_seconds: float = 1e-9
    on_device: tuple[str, Mapping[str, Any]] | None = None
    has_units: bool = False
    derived: str | None = None

    def __post_init__(self) -> None:
        if self.over_graph:
            object.__setattr__(self, "derived", "geodesic")

    def between(self, a: Array, b: Array) -> Array:
        """Compare two blocks.

        Args:
            a: Prepared profiles, one a row.
            b: Likewise.

        Returns:
            The tile of distances, of shape (len(a), len(b)).

        Examples:
            >>> import daskcorr as dc
            >>> import numpy as np
            >>> gap = dc.Metric("gap", lambda a, b: abs(a[:, None] - b).max(axis=2))
            >>> gap.between(np.zeros((1, 2)), np.array([[3.0, 4.0]]))
            array([[4.]])
        """
        return self.fused(a, b) if self.fused else self.finish(self.core(a, b))


def square_root(tile: Array) -> Array:
    """A `finish` that works in place."""
    return np.sqrt(tile, out=tile)


def register_metric(metric: Metric, *, overwrite: bool = False) -> Metric:
    """Make a metric available by name. The record travels with each job, so workers need not.

    Args:
        metric: The record.
        overwrite: Replace a metric of the same name.

    Returns:
        The same record.

    Examples:
        >>> import daskcorr as dc
        >>> gap = dc.Metric("gap", lambda a, b: abs(a[:, None] - b).max(axis=2))
        >>> _ = dc.register_metric(gap, overwrite=True)
    """
    if metric.name in (*ALIASES, PRECOMPUTED) or (metric.name in _REGISTRY and not overwrite):
        raise InputError(f"a metric named {metric.name!r} exists; choose another name")
    _REGISTRY[metric.name] = metric
    return metric


def metric_names() -> list[str]:
    """The names of the registered metrics.

    Returns:
        What `metric=` takes: the built-in names, and then any from `dc.register_metric`.

    Examples:
        >>> import daskcorr as dc
        >>> "sqrt_abs_pearson" in dc.metric_names()
        True
    """
    return list(_REGISTRY)


def get_metric(metric: str | Metric, **options: Any) -> Metric:
    """The record of `metric`, with `options` applied."""
    if not isinstance(metric, Metric):
        name = ALIASES.get(metric, metric)
        if name not in _REGISTRY:
            known = [*_REGISTRY, *ALIASES, PRECOMPUTED]
            close = difflib.get_close_matches(str(metric).lower(), known, n=5, cutoff=0.5)
            raise InputError(f"there is no metric {metric!r}; try {', '.join(close or known)}")
        metric = _REGISTRY[name]
    if unknown := options.keys() - metric.options.keys():
        takes = ", ".join(metric.options) or "none"
        raise InputError(f"{metric.name} has no option {min(unknown)!r}; it takes {takes}")
    metric = replace(metric, options={**metric.options, **options})
    return metric.configure(metric) if metric.configure else metric
