"""The `Method` record: how to check, fit, cost and describe a clustering."""

import abc
import copy
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import METHODS, partitions
from daskcorr.errors import InputError, one_of, seed
from daskcorr.pairwise.matrix import Distances, loaded_recipe, require_distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.pairwise.sources.base import Source
from daskcorr.types import Array, Block, DType, PathLike


@dataclass(frozen=True)
class Problem:
    """The profiles of `source` at the ascending positions `points`, which are to be clustered.

    Attributes:
        weights: How often each point counts, if not once.
        profiles: For a method that `needs_profiles`, a row of values for each profile of `source`.
        checkpoint: Where a long fit may keep its progress.
    """

    source: Source
    points: Array
    seed: int
    rng: np.random.Generator
    weights: Array | None = None
    profiles: "Block | None" = None
    checkpoint: PathLike | None = None

    def forked(self) -> "Problem":
        """The same, with a generator of its own, so that no fit depends on those before it."""
        return replace(self, rng=copy.deepcopy(self.rng))

    def repeated(self) -> tuple[Array, Array]:
        """Each point as often as it counts, and the place of its first copy among them."""
        if self.weights is None:
            return self.points, np.arange(len(self.points))
        return np.repeat(self.points, self.weights), np.cumsum(self.weights) - self.weights


@dataclass(frozen=True)
class Fit:
    """Each point's cluster, from 0 by first appearance, or -1. A method may keep more."""

    labels: Array


class Size(NamedTuple):
    """What a cost follows from. `is_held` says that the matrix is in memory already."""

    n: int
    dtype: DType
    pair_seconds: float
    row_bytes: int
    resident: float
    is_held: bool


class Cost(NamedTuple):
    """The memory and processor time that fitting is expected to take, and how it runs, in words."""

    nbytes: float
    seconds: float
    steps: Sequence[str]
    of_replicate: float | None = None  # its memory, where that differs


class Method(abc.ABC):
    """A way to cluster. The bootstrap, `choose_k`, plans, reports and commands know only this.

    Attributes:
        name: What `method=` calls it.
        title: What a message calls it.
        needs_k: Whether it must be told the number of clusters.
        is_exact: Whether it places every point, in no more clusters than it is told.
        is_tree: Whether it has a `tree`, whose nodes the bootstrap can score.
        needs_profiles: Whether it reads `Problem.profiles` in place of the distances.
        is_adaptable: Whether it works in less memory than `most_bytes`, by using all threads.
        result_bytes: What its result keeps for each profile, beside the label.
    """

    needs_k = is_exact = True
    is_tree = needs_profiles = is_adaptable = False
    result_bytes = 0

    def __init__(self, name: str) -> None:
        self.name = self.title = name

    def __repr__(self) -> str:
        """All that tells it from another method. Checkpoints go by this."""
        return self.name

    @property
    @abc.abstractmethod
    def words(self) -> str:
        """Its name in full, for a paper's methods."""

    @abc.abstractmethod
    def fit(self, problem: Problem, k: Any) -> Fit:
        """Make k clusters. k is None only if the method does not need it."""

    @abc.abstractmethod
    def demand(self, n: int, k: int, dtype: DType) -> tuple[int, str, str]:
        """The memory that it cannot do without, its name in a refusal, and the way out."""

    def check(self, metric: str, is_euclidean: bool) -> None:
        """Refuse distances that do not suit it."""
        return

    def check_k(self, k: int | None) -> None:
        """Refuse a k, or the lack of one, that it cannot work with."""
        if k is None and self.needs_k:
            raise InputError(f"{self.title} needs k clusters; give k")

    def fit_each(self, problem: Problem, ks: Sequence[Any]) -> Iterator[Fit]:
        """`fit` for each of `ks`."""
        return (self.fit(problem.forked(), k) for k in ks)

    def tree(self, problem: Problem) -> tuple[Array, Array]:
        """If `is_tree`, the linkage matrix and each point's leaf. Repeats are leaves too."""
        raise NotImplementedError

    def result(self, distances: Distances, problem: Problem, fit: Any) -> xr.Dataset:
        """The fit as users get it."""
        axis, k = distances.axis, int(fit.labels.max()) + 1
        labels = partitions.spread(fit.labels, problem.points, len(distances))
        return xr.Dataset(
            results.LABELS.variables(axis, labels=labels),
            {axis: distances.names},
            distances.describe(method=self.name, k=k, random_state=problem.seed),
        )

    def most_bytes(self, n: int, k: int, dtype: DType) -> int:
        """The memory for a fit of up to n profiles, on one thread."""
        return self.demand(n, k, dtype)[0]

    def pairs(self, n: int) -> int:
        """About how many distances a fit reads."""
        return n * n

    def cost(self, size: Size, ks: Sequence[int]) -> Cost:
        """What fitting each of `ks` takes."""
        seconds = len(ks) * self.pairs(size.n) * size.pair_seconds
        nbytes = self.demand(size.n, ks[-1], size.dtype)[0]
        return Cost(nbytes, seconds, [f"The clusters are found by {self.words}."])

    def problem(
        self, distances: Distances, random_state: int | None, checkpoint: PathLike | None = None
    ) -> Problem:
        """All the profiles that can be compared, if their distances suit this method."""
        self.check(distances.metric, distances.is_euclidean)
        points, number = partitions.defined_profiles(distances), seed(random_state)
        profiles = loaded_recipe(distances, self.name).table.values if self.needs_profiles else None
        rng = np.random.default_rng(number)
        return Problem(distances.source, points, number, rng, None, profiles, checkpoint)

    def ready(self, source: Source) -> Source:
        """The source, kept for several fits."""
        return source if self.needs_profiles else for_reuse(source)


def get_method(method: Any) -> Method:
    """The record of a method's name, or of a scikit-learn clusterer."""
    if isinstance(method, Method):
        return method
    if hasattr(method, "fit_predict"):
        return pkgutil.resolve_name("daskcorr.cluster.sklearn_method:Clusterer")(method)
    one_of("method", method, METHODS)
    return pkgutil.resolve_name(f"daskcorr.cluster.{METHODS[method]}")(method)


def clustered(
    distances: Distances,
    k: int | None,
    *,
    method: Any,
    random_state: int | None,
    checkpoint: PathLike | None = None,
) -> xr.Dataset:
    """k clusters by any method, with all that the method says about them."""
    require_distances(distances, "cluster")
    method = get_method(method)
    method.check_k(k)
    problem = method.problem(distances, random_state, checkpoint)
    k = None if k is None else partitions.checked_k(k, len(problem.points))
    return method.result(distances, problem, method.fit(problem, k))
