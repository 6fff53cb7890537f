"""Any scikit-learn clusterer as a `Method`."""

from typing import Any

import numpy as np
from dask.tokenize import tokenize
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from daskcorr.cluster import partitions
from daskcorr.cluster.methods import Fit, Method, Problem
from daskcorr.errors import InputError
from daskcorr.pairwise import dense_arrays
from daskcorr.runtime import memory
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import DType


def _last(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


class Clusterer(Method):
    """Each fit is made by a new clone, which gets the distances if its metric is "precomputed"."""

    needs_k = is_exact = False

    def __init__(self, estimator: Any) -> None:
        if isinstance(estimator, type):
            raise InputError(f"method takes an instance, such as {estimator.__name__}()")
        self.estimator = clone(estimator)
        super().__init__(" ".join(repr(self.estimator).split()))
        own = _last(self.estimator).get_params(deep=False)
        if own.get("affinity") == "precomputed":
            raise InputError(f"{self.name} takes similarities, not distances; change its affinity")
        self.count = next((name for name in ("n_clusters", "n_components") if name in own), None)
        self.needs_profiles = not (
            own.get("metric") == "precomputed"
            or own.get("affinity") == "precomputed_nearest_neighbors"
        )

    def __repr__(self) -> str:
        # Its own repr abbreviates arrays and long lists.
        return f"{self.name} {tokenize(self.estimator)}"

    @property
    def words(self) -> str:
        return self.name

    def check_k(self, k: int | None) -> None:
        if k is not None and self.count is None:
            raise InputError(f"{self.name} finds the number of clusters itself; give no k")

    def demand(self, n: int, k: int, dtype: DType) -> tuple[int, str, str]:
        """Its input, and a copy in float64. What else the clusterer takes cannot be known."""
        nbytes = 8 * n * (1 + k) if self.needs_profiles else n * n * (dtype.itemsize + 8)
        return nbytes, f"{self.name} on {n:,} profiles", "use PAM or a linkage"

    def fit(self, problem: Problem, k: int | None) -> Fit:
        rows, firsts = problem.repeated()
        estimator = clone(self.estimator)
        if k is not None and self.count:
            _last(estimator).set_params(**{self.count: k})
        for name, value in estimator.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                estimator.set_params(**{name: int(problem.rng.integers(2**31))})
        memory.require(*self.demand(len(rows), k or 1, problem.source.dtype))
        if problem.profiles is not None and self.needs_profiles:
            given = problem.profiles[rows]
        else:
            given = dense_arrays.full_matrix(problem.source.take(rows), "use PAM or a linkage")
        with serial_blas():
            found = np.asarray(estimator.fit_predict(given))[firsts]
        labels = np.full(len(found), partitions.UNASSIGNED)
        labels[found >= 0] = partitions.by_first_appearance(found[found >= 0])[0]
        return Fit(labels)
