"""`dc.IGTD`."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data.labels import gene_positions
from daskcorr.data.moments import gene_moments
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, one_of, seed, whole_number
from daskcorr.formats.channels import Channels, as_channels
from daskcorr.igtd import choosing, ranks, search
from daskcorr.igtd.painting import Painter
from daskcorr.metrics import Metric, get_metric
from daskcorr.pairwise.building import distances
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.demands import widest
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime import memory
from daskcorr.types import Array

# Twice the largest rank must fit in int32.
MOST_FEATURES = 46_000
_FEWER = "keep fewer with n_features (--n-features)"


class IGTD(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Give each feature a pixel, so that similar features lie close (Zhu et al. 2021).

    Wherever it takes data, a list of tables with the same samples and features gives images with
    one channel each, and one layout.

    Args:
        metric: The distance between features.
        shape: (height, width), or "auto" for the smallest square that holds the features.
        error: "abs" or "squared" differences between feature ranks and pixel ranks.
        pixel_distance: "euclidean" or "manhattan".
        n_features: Keep this many features, those that vary most.
        select_by: "variance", "sd" (the same order) or "mad".
        scale: Scale each feature to 0..1 before the distances, and in the images.
        channel_weights: How much each table counts in the selection and the layout.
        method: "fast", or "published" for the search of Zhu et al.
        max_steps: The limit on the published search.
        random_state: Seeds the search.

    Attributes:
        features_: The names of the features kept.
        pixels_: (features, 2), the row and column of each.
        shape_: (height, width).
        error_: The sum over pairs of features of the final error.
        errors_: From the error of the features in their own order to `error_`: the least so far,
            after each stage of the fast search or each step of the published one.
        preprocessor_: The fitted steps that the training data had been through, if any.
    """

    preprocessor_: Preprocessor | None = None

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
        channel_weights: Sequence[float] | None = None,
        method: str = "fast",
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
        self.channel_weights = channel_weights
        self.method = method
        self.max_steps = max_steps
        self.random_state = random_state

    def fit(self, data: Any, y: Any = None) -> Self:
        """Select and scale the features, and search for their layout."""
        tables = as_channels(data)
        p, shape = self.check(tables[0].shape[1], len(tables))
        tables = [staged(table) for table in tables]
        painter, weights = self.unarranged(tables), self._weights(len(tables))
        each = (self._ranks(table, painter, channel) for channel, table in enumerate(tables))
        problem = search.Problem(
            p,
            next(each) if len(tables) == 1 else ranks.weighted_mean(each, weights),
            ranks.pixel_ranks(p, shape[1], self.pixel_distance),
            self.error == "squared",
        )
        rng = np.random.default_rng(seed(self.random_state))
        found = getattr(problem, self.method)(self.max_steps, rng)
        self.preprocessor_ = frozen.steps_of(tables[0]) if len(tables) == 1 else None
        self.genes_, self.kept_ = tables[0].var_names, painter.columns[0]
        self.low_, self.span_ = painter.low.ravel(), painter.span.ravel()
        self.features_, self.shape_ = self.genes_[self.kept_], shape
        self.pixels_ = np.column_stack(np.divmod(found.pixels, shape[1]))
        self.errors_, self.error_ = found.errors, float(found.errors[-1])
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of features in the data that was fitted."""
        return len(self.genes_)

    @property
    def n_channels_(self) -> int:
        """The number of tables that were fitted."""
        return len(self.low_) // len(self.kept_)

    def transform(self, data: Any) -> Array:
        """Images of shape (n, channels, height, width) in float32; a Dask array for lazy data.

        Features are matched by name, and a raw file or AnnData first gets `preprocessor_`. New
        values may fall outside 0..1.
        """
        tables = [frozen.like_training_data(one, self.preprocessor_) for one in as_channels(data)]
        painter, like = self.painter(tables), np.empty((0, math.prod(self.shape_)), np.float32)
        held = sum(not table.is_lazy for table in tables) * min(len(tables), 2)
        memory.require(
            4 * held * tables[0].shape[0] * like.shape[1], "the images", "use dc.nn.loader"
        )
        channels = [
            table.mapped(functools.partial(painter.flat, channel), like, label="images")
            for channel, table in enumerate(tables)
        ]
        images = [channel.reshape(-1, 1, *self.shape_) for channel in channels]
        return images[0] if len(images) == 1 else np.concatenate(images, axis=1)

    def painter(self, tables: Channels) -> Painter:
        """What turns blocks of `tables` into images."""
        check_is_fitted(self)
        if len(tables) != self.n_channels_:
            raise InputError(
                f"the layout was fitted on {self.n_channels_} tables as channels, "
                f"but the data has {len(tables)}; give the same number"
            )
        return Painter(
            [table.shape[1] for table in tables],
            np.array([gene_positions(table, self.genes_, self.kept_) for table in tables]),
            self.low_.reshape(len(tables), -1),
            self.span_.reshape(len(tables), -1),
            self.pixels_[:, 0] * self.shape_[1] + self.pixels_[:, 1],
            self.shape_,
        )

    def check(self, available: int, channels: int = 1) -> tuple[int, tuple[int, int]]:
        """Check the options against this many features; return how many are kept, and the shape."""
        get_metric(self.metric)
        one_of("error", self.error, search.ERRORS)
        one_of("pixel_distance", self.pixel_distance, ranks.PIXEL_DISTANCES)
        one_of("select_by", self.select_by, choosing.SELECTIONS)
        one_of("method", self.method, search.METHODS)
        whole_number("max_steps", self.max_steps, least=0)
        self._weights(channels)
        p = available
        if self.n_features is not None:
            p = min(p, whole_number("n_features", self.n_features))
        if p > MOST_FEATURES:
            raise InputError(
                f"IGTD lays out at most {MOST_FEATURES:,} features, not {p:,}; {_FEWER}"
            )
        memory.require(ranks.needed_bytes(p, channels), f"laying out {p:,} features", _FEWER)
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

    def check_after(self, steps: Preprocessor | None, tables: Channels) -> None:
        """`check` against what the preprocessing `steps`, if any, will make of `tables`."""
        if steps is not None and len(tables) > 1:
            raise InputError("preprocessing takes one table; preprocess each channel beforehand")
        genes, steps = tables[0].shape[1], steps or Preprocessor()
        self.check(widest(steps.options(), genes), len(tables))

    def unarranged(self, tables: Channels) -> Painter:
        """The selection and scaling that `tables` give, with the features in their own order."""
        genes, widths = tables[0].var_names, [table.shape[1] for table in tables]
        p, shape = self.check(len(genes), len(tables))
        columns = np.array([gene_positions(one, genes, np.arange(len(genes))) for one in tables])
        for table in tables:
            table.require_complete("IGTD")
        moments = [gene_moments(table) for table in tables]
        if p < len(genes):
            each = zip(tables, moments, columns, strict=True)
            places = [choosing.places(*channel, self.select_by) for channel in each]
            columns = columns.take(choosing.most_varied(places, self._weights(len(tables)), p), 1)
        none = np.zeros(columns.shape)
        plain = Painter(widths, columns, none, none + 1, np.arange(p), shape)
        return plain.rescaled(moments) if self.scale else plain

    def _weights(self, channels: int) -> Array:
        weights = np.asarray(
            [1] * channels if self.channel_weights is None else self.channel_weights
        )
        if not (
            weights.shape == (channels,)
            and weights.dtype.kind in "iuf"
            and weights.min() >= 0
            and 0 < weights.sum() < np.inf
        ):
            raise InputError(
                f"channel_weights must be one number for each of the {channels} tables, "
                f"none negative and not all zero, not {self.channel_weights!r}"
            )
        return weights / weights.sum()

    def _ranks(self, table: Table, painter: Painter, channel: int) -> Array:
        scaled = functools.partial(painter.scaled, channel)
        like = scaled(table.empty_block())
        if not (table.is_lazy or hasattr(like, "indptr")):
            memory.require(
                table.shape[0] * like.shape[1] * like.itemsize, "scaling the data", _FEWER
            )
        features = Table(
            table.mapped(scaled, like),
            table.read_obs,
            table.var.set_axis(table.var_names).iloc[painter.columns[channel]],
        )
        if features.is_lazy and features.is_sparse:
            entries = gene_moments(features).nonzero.sum()
            features = replace(features, stored_bytes=int(entries) * (4 + like.dtype.itemsize))
        # A constant feature has rho = 0 and still gets a pixel, so there is nothing to warn of.
        metric = get_metric(self.metric)
        metric = replace(
            metric, undefined=None, stream=metric.stream and replace(metric.stream, undefined=None)
        )
        return ranks.feature_ranks(distances(features, axis="var", metric=metric))
