"""A set of medoids that improves itself by swaps. `kernels.medoids` explains the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcorr.kernels import medoids as kernels
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import tiling
from daskcorr.types import Array

State = tuple[Array, Array]
# A changed point costs two terms, so past this share of them a new table is quicker.
_REDO_SHARE = 0.7


def no_state(n: int) -> State:
    """The state of points that have no terms in a table."""
    return np.full((2, n), -1, np.int32), np.zeros((2, n))


@dataclass
class Medoids:
    """`chosen` are positions among the points, and row m of `rows` is medoid m's distances."""

    chosen: Array
    rows: Array
    weights: Array

    def __post_init__(self) -> None:
        self.state: State = kernels.nearest_two(self.rows)

    @classmethod
    def built(cls, block: Array, candidates: Array, weights: Array, k: int) -> "Medoids":
        """BUILD and SWAP among `candidates`, whose distances are the columns of `block`."""
        columns = kernels.build(block, weights, k)
        medoids = cls(candidates[columns], np.ascontiguousarray(block[:, columns].T), weights)
        medoids.descend(medoids.table(block), block, candidates)
        return medoids

    @property
    def loss(self) -> float:
        """The weighted sum of distances to the nearest medoid."""
        return kernels.weighted_sum(self.state[1][0], self.weights)

    def table(self, block: Array) -> Array:
        """The swap table of the columns of `block`."""
        table = np.zeros((len(self.chosen) + 1, block.shape[1]))
        lines, slots, terms = self._changes(no_state(len(block)), len(block))
        kernels.apply_changes(table, block, lines, 0, slots, terms)
        return table

    def swept(self, source: Source, points: Array, table: Array | None, since: State) -> Array:
        """The swap table of all of `source`, given the `table` of an earlier state."""
        changed, slots, terms = self._changes(since, sweeps.BAND)
        if len(changed) > _REDO_SHARE * len(points) and table is not None:
            return self.swept(source, points, None, no_state(len(points)))
        reducer = _TableChange(len(self.chosen), slots, terms)
        change = sweeps.sweep(source, reducer, points[changed], label="PAM")
        return change if table is None else np.add(table, change, out=change)

    def estimated(self, source: Source, points: Array, sample: Array) -> Array:
        """The swap table of all of `source`, with terms from the points `sample` alone."""
        slots = self.state[0].copy()
        slots[:, sample] = -1
        return self.swept(source, points, None, (slots, self.state[1]))

    def descend(self, table: Array, block: Array, candidates: Array) -> int:
        """Swap with `candidates` until none gains, and return the number of swaps."""
        return kernels.descend(
            table, block, candidates, self.weights, self.chosen, self.rows, *self.state
        )

    def nearest(self) -> Array:
        """Each point's medoid. A tie goes to the lowest position, and a medoid has itself."""
        order = np.argsort(self.chosen)
        nearest = self.chosen[order][kernels.nearest_two(self.rows[order])[0][0]]
        nearest[self.chosen] = self.chosen
        return nearest

    def _changes(self, since: State, band: int) -> tuple[Array, Array, Array]:
        return kernels.changes(*since, *self.state, self.weights, len(self.chosen), band)


@dataclass
class _TableChange(sweeps.Reducer):
    k: int
    slots: Array
    terms: Array

    def column_bytes(self) -> int:
        return 8 * (self.k + 1)

    def start(self, cols: slice) -> Array:
        return np.zeros((self.k + 1, tiling.size(cols)))

    def fold(self, state: Array, tile: sweeps.Tile) -> None:
        slots, terms = self.slots[tile.band], self.terms[tile.band]
        kernels.apply_changes(state, tile.matrix, tile.lines, tile.left, slots, terms)

    def fold_tensor(self, state: Any, band: slice, tile: Any) -> None:
        from daskcorr.kernels.tensors import folds

        folds.apply_changes(state, tile, self.slots[band], self.terms[band])
