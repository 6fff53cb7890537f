"""`dc.IGTD`."""

import functools
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data.labels import gene_positions
from daskcorr.data.moments import gene_moments
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, seed
from daskcorr.formats.channels import Channels, as_channels
from daskcorr.igtd import ranks, search
from daskcorr.igtd.options import FEWER, LayoutOptions, check, unarranged, weights_of
from daskcorr.igtd.painting import Painter
from daskcorr.metrics import Metric, get_metric
from daskcorr.pairwise.building import distances
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime import memory
from daskcorr.types import Array


class IGTD(TransformerMixin, BaseEstimator, LayoutOptions, auto_wrap_output_keys=None):  # type: ignore[call-arg]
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
        n_features_in_: The number of features in the data that was fitted.
        n_channels_: The number of tables that were fitted.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=12)
        >>> igtd = dc.IGTD("correlation", shape=(3, 4)).fit(cells)
        >>> igtd.pixels_.shape
        (12, 2)
    """

    preprocessor_: Preprocessor | None = None

    def fit(self, data: Any, y: Any = None) -> Self:
        """Select and scale the features, and search for their layout.

        Args:
            data: Anything that `dc.distances` takes as data, or a list of such tables.
            y: Ignored. It is there for scikit-learn's pipelines.

        Returns:
            The fitted layout.

        Examples:
            >>> import daskcorr as dc
            >>> dc.IGTD(n_features=9).fit(dc.datasets.cells(40)).shape_
            (3, 3)
        """
        tables = as_channels(data)
        p, shape = check(self, tables[0].shape[1], len(tables))
        tables = [staged(table) for table in tables]
        painter, weights = unarranged(self, tables), weights_of(self, len(tables))
        each = (_ranks(self.metric, table, painter, i) for i, table in enumerate(tables))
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
        """Paint each sample as an image.

        Features are matched by name, and a raw file or AnnData first gets `preprocessor_`. New
        values may fall outside 0..1.

        Args:
            data: As for `fit`, with the same number of tables.

        Returns:
            Images of shape (n, channels, height, width) in float32; a Dask array for lazy data.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9)
            >>> dc.IGTD().fit(cells[:30]).transform(cells[30:]).shape
            (10, 1, 3, 3)
        """
        tables = [frozen.like_training_data(one, self.preprocessor_) for one in as_channels(data)]
        painter = painter_of(self, tables)
        like = np.empty((0, math.prod(self.shape_)), np.float32)
        copies = sum(not table.is_lazy for table in tables) * min(len(tables), 2)
        held = 4 * copies * tables[0].shape[0] * like.shape[1]
        memory.require(held, "the images", "use dc.nn.loader")
        channels = [
            table.mapped(functools.partial(painter.flat, channel), like, label="images")
            for channel, table in enumerate(tables)
        ]
        images = [channel.reshape(-1, 1, *self.shape_) for channel in channels]
        return images[0] if len(images) == 1 else np.concatenate(images, axis=1)


def painter_of(igtd: IGTD, tables: Channels) -> Painter:
    """What turns blocks of `tables` into images, by a fitted layout."""
    check_is_fitted(igtd)
    if len(tables) != igtd.n_channels_:
        raise InputError(
            f"the layout was fitted on {igtd.n_channels_} tables as channels, "
            f"but the data has {len(tables)}; give the same number"
        )
    return Painter(
        [table.shape[1] for table in tables],
        np.array([gene_positions(table, igtd.genes_, igtd.kept_) for table in tables]),
        igtd.low_.reshape(len(tables), -1),
        igtd.span_.reshape(len(tables), -1),
        igtd.pixels_[:, 0] * igtd.shape_[1] + igtd.pixels_[:, 1],
        igtd.shape_,
    )


def _ranks(metric: str | Metric, table: Table, painter: Painter, channel: int) -> Array:
    scaled = functools.partial(painter.scaled, channel)
    like = scaled(table.empty_block())
    if not (table.is_lazy or hasattr(like, "indptr")):
        memory.require(table.shape[0] * like.shape[1] * like.itemsize, "scaling the data", FEWER)
    var = table.var.set_axis(table.var_names).iloc[painter.columns[channel]]
    features = Table(table.mapped(scaled, like), table.read_obs, var)
    if features.is_lazy and features.is_sparse:
        entries = gene_moments(features).nonzero.sum()
        features = replace(features, stored_bytes=int(entries) * (4 + like.dtype.itemsize))
    # A constant feature has rho = 0 and still gets a pixel, so there is nothing to warn of.
    metric = get_metric(metric)
    stream = metric.stream and replace(metric.stream, undefined=None)
    metric = replace(metric, undefined=None, stream=stream)
    return ranks.feature_ranks(distances(features, axis="var", metric=metric))
