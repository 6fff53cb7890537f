"""`dc.linkage`, and the `Method` of agglomerative clustering."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import partitions
from daskcorr.cluster.methods import Cost, Fit, Method, Problem, Size
from daskcorr.cluster.trees import agglomeration
from daskcorr.cluster.trees.cuts import Origin, labels_at
from daskcorr.errors import InputError, one_of
from daskcorr.kernels import merging
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.runtime import memory
from daskcorr.types import Array, DType, PathLike

_RULES = {
    "single": merging.SINGLE,
    "complete": merging.COMPLETE,
    "average": merging.AVERAGE,
    "weighted": merging.WEIGHTED,
    "ward": merging.WARD,
}
_SWEEPING = 0.6  # of the budget, which the last clusters' matrix fills more or less
_DRAWN = 0.63  # the share of the profiles that is in a replicate


def linkage(
    distances: Distances, *, method: str = "average", checkpoint: PathLike | None = None
) -> xr.Dataset:
    """Merge the two nearest clusters until one is left.

    The tree is exact whether or not the matrix fits the memory budget.

    Args:
        distances: From `dc.distances`. A matrix in memory is left unchanged.
        method: "single", "complete", "average", "weighted" or "ward". Ward needs distances that
            are Euclidean in some space.
        checkpoint: A path where progress is kept. The same call resumes from it.

    Returns:
        `linkage` in SciPy's format, and `leaves`, the position of each of its leaves, with their
        names in the coordinate `leaf`. Constant profiles are not leaves.

    Examples:
        >>> import daskcorr as dc
        >>> dc.linkage(dc.distances([[0], [1], [10]], metric="euclidean")).linkage.values
        array([[0. , 1. , 1. , 2. ],
               [2. , 3. , 9.5, 3. ]])
    """
    require_distances(distances, "linkage")
    record = Linkage(method)
    problem = record.problem(distances, None, checkpoint)
    return tree_result(distances, problem.points, record.tree(problem)[0], method)


def tree_result(distances: Distances, points: Array, rows: Array, method: str) -> xr.Dataset:
    """The linkage matrix `rows` of the profiles at `points`, with their names."""
    if len(points) < 2:
        raise InputError("a tree needs at least two profiles that can be compared")
    fields = np.array(["left", "right", "height", "size"], object)
    tree = xr.Dataset(
        results.TREE.variables(distances.axis, linkage=rows, leaves=points),
        {distances.axis: distances.names, "leaf": distances.names[points], "field": fields},
        distances.describe(method=method),
    )
    tree.encoding["origin"] = Origin(distances)
    return tree


@dataclass(frozen=True)
class Cut(Fit):
    """With the linkage matrix that was cut."""

    rows: Array


class Linkage(Method):
    """An exact tree, of which the top is cut off."""

    is_tree = is_adaptable = True
    result_bytes = 80

    def __init__(self, name: str) -> None:
        one_of("method", name, _RULES)
        super().__init__(name)

    @property
    def words(self) -> str:
        return f"{self.name.replace('ward', 'Ward')}-linkage hierarchical clustering"

    def check(self, metric: str, is_euclidean: bool) -> None:
        if self.name != "ward" or is_euclidean:
            return
        way_out = (
            "if they are, say so with dc.distances(..., is_euclidean=True)"
            if metric == "precomputed"
            else "use average linkage, or euclidean, sqrt_signed_* or sqrt_sq_* on complete data"
        )
        raise InputError(
            f"Ward needs Euclidean distances, and {metric} ones are not known to be; " + way_out
        )

    def tree(self, problem: Problem) -> tuple[Array, Array]:
        if len(problem.points) < 2:
            return np.empty((0, 4)), np.arange(len(problem.points))
        whole, (chosen, leaves) = problem.source, problem.repeated()
        source = partitions.among(whole, chosen) if problem.weights is None else whole.take(chosen)
        return agglomeration.tree(source, _RULES[self.name], problem.checkpoint), leaves

    def fit(self, problem: Problem, k: int) -> Fit:
        return next(self.fit_each(problem, [k]))

    def fit_each(self, problem: Problem, ks: Sequence[int]) -> Iterator[Fit]:
        rows, leaves = self.tree(problem)
        return (Cut(partitions.narrowed(labels_at(rows, k)[leaves]), rows) for k in ks)

    def result(self, distances: Distances, problem: Problem, fit: Cut) -> xr.Dataset:
        tree = tree_result(distances, problem.points, fit.rows, self.name)
        return super().result(distances, problem, fit).merge(tree, combine_attrs="override")

    def demand(self, n: int, k: int, dtype: DType) -> tuple[int, str, str]:
        return agglomeration.demand(n)

    def most_bytes(self, n: int, k: int, dtype: DType) -> int:
        return agglomeration.bytes_with_matrix(n, n, dtype.itemsize)

    def cost(self, size: Size, ks: Sequence[int]) -> Cost:
        n, itemsize, pairs = size.n, size.dtype.itemsize, size.n**2 / 2
        whole = n * n * itemsize
        if agglomeration.matrix_fits(n, n, itemsize, 0 if size.is_held else int(size.resident)):
            steps = [f"The {self.name} tree is built on the matrix in memory."]
            copy = 0 if self.name == "single" else whole / 4
            cost = Cost(copy if size.is_held else whole, pairs * (size.pair_seconds + 5e-9), steps)
        else:
            steps = [
                f"The exact {self.name} tree is built by sweeps, with checkpoints.",
                "Its memory depends on the data, and may reach the budget.",
            ]
            room = memory.budget(local=True)
            sweeps = 2 + max(math.log2(whole / room), 0) / 2
            cost = Cost(_SWEEPING * room, sweeps * pairs * (size.pair_seconds + 1e-9), steps)
        return cost._replace(of_replicate=max(cost.nbytes, _DRAWN**2 * whole * size.is_held))
