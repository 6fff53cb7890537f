"""`dc.IGTD`."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.errors import InputError, one_of, seed, whole_number
from daskcorr.igtd import ranks, search
from daskcorr.igtd.painting import Painter
from daskcorr.io import blocks
from daskcorr.io.containers import as_table
from daskcorr.io.labels import gene_positions
from daskcorr.io.moments import Moments, gene_moments
from daskcorr.io.staging import staged
from daskcorr.io.table import Table
from daskcorr.metrics import Metric, get_metric
from daskcorr.pairwise.building import distances
from daskcorr.runtime import memory
from daskcorr.types import Array

SELECTIONS = ("variance", "sd", "mad")
# Twice the largest rank must fit in int32.
MOST_FEATURES = 46_000
_BYTES_A_PAIR = 16
_FEWER = "keep fewer with n_features (--n-features)"


class IGTD(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give each feature a pixel, so that similar features lie close (Zhu et al. 2021).

    Args:
        metric: The distance between features.
        shape: (height, width), or "auto" for the smallest square that holds the features.
        error: "abs" or "squared" differences between feature ranks and pixel ranks.
        pixel_distance: "euclidean" or "manhattan".
        n_features: Keep this many features, those that vary most.
        select_by: "variance", "sd" (the same order) or "mad".
        scale: Scale each feature to 0..1 before the distances, and in the images.
        max_steps: The search's limit.
        random_state: Seeds the search.

    Attributes:
        features_: The names of the features kept.
        pixels_: (features, 2), the row and column of each.
        shape_: (height, width).
        error_: The sum over pairs of features of the final error; `errors_` has every step's.
    """

    def __init__(
        self,
        metric: str | Metric = "euclidean",
        *,
        shape: tuple[int, int] | str = "auto",
        error: str = "abs",
        pixel_distance: str = "euclidean",
        n_features: int | None = None,
        select_by: str = "variance",
        scale: bool = True,
        max_steps: int = 30_000,
        random_state: int | None = 0,
    ) -> None:
        self.metric = metric
        self.shape = shape
        self.error = error
        self.pixel_distance = pixel_distance
        self.n_features = n_features
        self.select_by = select_by
        self.scale = scale
        self.max_steps = max_steps
        self.random_state = random_state

    def fit(self, data: Any, y: Any = None) -> Self:
        """Select and scale the features, and search for their layout."""
        table = as_table(data)
        p, shape = self.check(table.shape[1])
        table = staged(table)
        table.require_complete("IGTD")
        painter = self.unarranged(table)
        scaled = table.mapped(painter.scaled, np.empty((0, p)))
        features = table.var.set_axis(table.var_names).iloc[painter.columns]
        # A constant feature has rho = 0 and still gets a pixel, so there is nothing to warn of.
        metric = get_metric(self.metric)
        metric = replace(
            metric, undefined=None, stream=metric.stream and replace(metric.stream, undefined=None)
        )
        between = distances(Table(scaled, table.read_obs, features), axis="var", metric=metric)
        feature_ranks = ranks.feature_ranks(between.to_numpy())
        offsets = ranks.pixel_ranks(p, shape[1], self.pixel_distance)
        rng = np.random.default_rng(seed(self.random_state))
        found = search.published(feature_ranks, offsets, self.error, self.max_steps, rng)
        self.genes_, self.kept_ = table.var_names, painter.columns
        self.low_, self.span_ = painter.low, painter.span
        self.features_, self.shape_ = self.genes_[self.kept_], shape
        self.pixels_ = np.column_stack(np.divmod(np.argsort(found.order), shape[1]))
        self.errors_, self.error_ = found.errors, float(found.errors[-1])
        return self

    def transform(self, data: Any) -> Array:
        """Images of shape (n, 1, height, width) in float32: a Dask array if the data is lazy.

        Features are matched by name. New values may fall outside 0..1.
        """
        table = as_table(data)
        painter = self.painter(table)
        like = np.empty((0, math.prod(self.shape_)), np.float32)
        if not table.is_lazy:
            memory.require(4 * table.shape[0] * like.shape[1], "the images", "use dc.nn.loader")
        return table.mapped(painter.flat, like, label="images").reshape(-1, 1, *self.shape_)

    def painter(self, table: Table) -> Painter:
        """What turns blocks of `table` into images."""
        check_is_fitted(self)
        columns = gene_positions(table, self.genes_, self.kept_)
        pixels = self.pixels_[:, 0] * self.shape_[1] + self.pixels_[:, 1]
        return Painter(columns, self.low_, self.span_, pixels, self.shape_)

    def check(self, available: int) -> tuple[int, tuple[int, int]]:
        """Check the options against this many features; return how many are kept, and the shape."""
        get_metric(self.metric)
        one_of("error", self.error, search.ERRORS)
        one_of("pixel_distance", self.pixel_distance, ranks.PIXEL_DISTANCES)
        one_of("select_by", self.select_by, SELECTIONS)
        whole_number("max_steps", self.max_steps, least=0)
        p = available
        if self.n_features is not None:
            p = min(p, whole_number("n_features", self.n_features))
        if p > MOST_FEATURES:
            raise InputError(
                f"IGTD lays out at most {MOST_FEATURES:,} features, not {p:,}; {_FEWER}"
            )
        memory.require(_BYTES_A_PAIR * p * p, f"laying out {p:,} features", _FEWER)
        if isinstance(self.shape, str) and self.shape == "auto":
            return p, (math.isqrt(p - 1) + 1,) * 2
        if np.shape(self.shape) != (2,):
            raise InputError(f"shape must be 'auto' or (height, width), not {self.shape!r}")
        height, width = (whole_number("a side of the shape", side) for side in self.shape)
        if height * width < p:
            raise InputError(
                f"{p:,} features do not fit on {height} x {width} pixels; "
                f"enlarge the shape, or {_FEWER}"
            )
        return p, (height, width)

    def unarranged(self, table: Table) -> Painter:
        """The selection and scaling that `table` gives, with the features in their own order."""
        p, shape = self.check(table.shape[1])
        moments = gene_moments(table)
        kept = np.arange(p) if p == table.shape[1] else self._most_varied(table, moments, p)
        plain = Painter(kept, np.zeros(p), np.ones(p), np.arange(p), shape)
        low, span = moments.low[kept], (moments.high - moments.low)[kept]
        return replace(plain, low=low, span=span) if self.scale else plain

    def _most_varied(self, table: Table, moments: Moments, p: int) -> Array:
        spread = moments.variance
        if self.select_by == "mad":
            memory.require(16 * math.prod(table.shape), "selecting by MAD", "select by variance")
            values = blocks.dense(blocks.as_block(table.loaded().values))
            spread = np.median(np.abs(values - np.median(values, axis=0)), axis=0)
        return np.sort(np.lexsort((-moments.variance, -spread))[:p])
