"""`dc.KMedoids` and `dc.Agglomerative`, for scikit-learn pipelines."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from daskcorr.cluster.pam.method import pam
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.cluster.trees.cuts import cut
from daskcorr.cluster.trees.linkage import linkage
from daskcorr.data import blocks
from daskcorr.data.labels import gene_positions
from daskcorr.data.names import no_notes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import chosen_rows
from daskcorr.formats.inputs import as_table, is_plain_array
from daskcorr.metrics.registry import PRECOMPUTED, get_metric
from daskcorr.pairwise import dense_arrays, derived
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances
from daskcorr.types import Array


class _Clusterer(ClusterMixin, BaseEstimator):
    metric: Any
    n_features_in_: int
    metric_params: dict[str, Any] | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == PRECOMPUTED
        tags.input_tags.sparse = self.metric != PRECOMPUTED
        return tags

    def _table(self, data: Any, *, reset: bool, least: int = 1) -> Table:
        """Arrays get scikit-learn's checks and messages; whatever has names is matched by them."""
        if is_plain_array(data):
            data = check_array(
                data, "csr", ensure_all_finite=False, ensure_min_samples=least, estimator=self
            )
            if reset or data.shape[1] != self.n_features_in_:
                validate_data(self, data, reset=reset, skip_check_array=True)
        table = as_table(data)
        if reset:
            self.n_features_in_, self.genes_ = table.shape[1], table.var_names
        return table

    def _distances(self, table: Table) -> Distances:
        return distances(table, metric=self.metric, **(self.metric_params or {}))


@dataclass(eq=False, repr=False)
class KMedoids(TransformerMixin, _Clusterer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """`dc.pam` as an estimator. It takes any data that `dc.distances` does.

    Args:
        n_clusters: k.
        metric: A registered name, a `Metric`, or "precomputed".
        metric_params: The metric's options, and `dtype` or `device`.
        method: That of `dc.pam`.
        random_state: That of `dc.pam`.

    Attributes:
        labels_: Each training sample's cluster.
        medoid_indices_: The medoids' positions.
        cluster_centers_: The medoids themselves, unless the metric is "precomputed".
        inertia_: The sum of distances to the medoids.

    Examples:
        >>> import daskcorr as dc
        >>> model = dc.KMedoids(2).fit([[0], [1], [2], [10], [11], [12]])
        >>> model.predict([[3], [9]])
        array([0, 1])
    """

    n_clusters: int = 8
    _: KW_ONLY
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    method: str = "auto"
    random_state: int | None = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any = None, weights: Any = None) -> Self:
        """Find the medoids.

        Args:
            X: Any data that `dc.distances` takes.
            y: Ignored.
            weights: A positive weight for each sample.

        Returns:
            This estimator.

        Examples:
            >>> import daskcorr as dc
            >>> model = dc.KMedoids(2).fit([[0], [1], [2], [10], [11], [12]])
            >>> model.medoid_indices_
            array([1, 4])
        """
        table = self._table(X, reset=True, least=min(self.n_clusters, 2))
        between = self._distances(table)
        fit = pam(
            between,
            self.n_clusters,
            method=self.method,
            weights=weights,
            random_state=self.random_state,
        )
        self.labels_, self.medoid_indices_ = fit["labels"].to_numpy(), fit["medoids"].to_numpy()
        self.inertia_, self.metric_options_ = float(fit["loss"]), fit.attrs["metric_options"]
        if self.metric == PRECOMPUTED:
            return self
        self.cluster_centers_ = chosen_rows(table, self.medoid_indices_)
        if get_metric(self.metric).derived:
            self.samples_ = chosen_rows(table, np.arange(table.shape[0]))
            self.paths_ = dense_arrays.rectangle(
                between.source, slice(0, len(between)), self.medoid_indices_
            )
        return self

    def transform(self, X: Any) -> Array:
        """Measure new samples against the medoids.

        Args:
            X: New samples. A precomputed X holds their distances to the training samples.

        Returns:
            Each sample's distance to each medoid.

        Examples:
            >>> import daskcorr as dc
            >>> model = dc.KMedoids(2).fit([[0], [1], [2], [10], [11], [12]])
            >>> model.transform([[3]])
            array([[2., 8.]], dtype=float32)
        """
        return self._reach(X)[0]

    def predict(self, X: Any) -> Array:
        """Assign new samples.

        Args:
            X: New samples. A precomputed X holds their distances to the training samples.

        Returns:
            The cluster of each sample's nearest medoid, or -1 for a constant profile.

        Examples:
            >>> import daskcorr as dc
            >>> model = dc.KMedoids(2).fit([[0], [1], [2], [10], [11], [12]])
            >>> model.predict([[3], [9]])
            array([0, 1])
        """
        reach, undefined = self._reach(X)
        order = np.argsort(self.medoid_indices_)  # ties go where they went in training
        return np.where(undefined, UNASSIGNED, order[reach[:, order].argmin(axis=1)])

    def _reach(self, data: Any) -> tuple[Array, Array]:
        check_is_fitted(self)
        table = self._table(data, reset=False)
        if self.metric == PRECOMPUTED:
            to_medoids = table.with_columns(
                gene_positions(table, self.genes_, self.medoid_indices_)
            )
            to_medoids.require_complete("a precomputed matrix", "fill it")
            return blocks.dense(to_medoids.loaded().values), np.zeros(table.shape[0], bool)
        var, metric = no_notes(self.genes_), get_metric(self.metric)
        options = {**(self.metric_params or {}), **self.metric_options_}
        if record := derived.record_of(metric):
            samples = replace(as_table(self.samples_), var=var)
            plain = replace(metric, derived=None, over_graph=False)
            direct = distances(table, reference=samples, metric=plain, **options)
            return record.extend(direct.source, self.paths_, options), direct.undefined
        medoids = replace(as_table(self.cluster_centers_), var=var)
        found = distances(table, reference=medoids, metric=self.metric, **options)
        return found.to_numpy(), found.undefined


@dataclass(eq=False, repr=False)
class Agglomerative(_Clusterer):
    """`dc.linkage` and `dc.cut` as an estimator. It takes any data that `dc.distances` does.

    Args:
        n_clusters: Cut into this many, unless `height` or `min_size` is given.
        metric: A registered name, a `Metric`, or "precomputed".
        metric_params: The metric's options.
        method: The linkage.
        height: Cut at this height.
        min_size: Use the dynamic cut, with clusters of at least this size.

    Attributes:
        labels_: Each sample's cluster, or -1.
        n_clusters_: How many there are.
        linkage_: The tree in SciPy's format, over the samples `leaves_`.

    Examples:
        >>> import daskcorr as dc
        >>> dc.Agglomerative(2).fit([[0], [1], [10]]).labels_
        array([0, 0, 1])
    """

    n_clusters: int | None = 2
    _: KW_ONLY
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    method: str = "average"
    height: float | None = None
    min_size: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it.

        Args:
            X: Any data that `dc.distances` takes.
            y: Ignored.

        Returns:
            This estimator.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Agglomerative(height=5).fit([[0], [1], [10]]).n_clusters_
            2
        """
        tree = linkage(self._distances(self._table(X, reset=True, least=2)), method=self.method)
        k = self.n_clusters if self.height is None and self.min_size is None else None
        flat = cut(tree, k=k, height=self.height, min_size=self.min_size)
        self.labels_ = flat["labels"].to_numpy()
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.linkage_, self.leaves_ = tree["linkage"].to_numpy(), tree["leaves"].to_numpy()
        return self
