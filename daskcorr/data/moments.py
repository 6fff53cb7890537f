"""Each gene's mean, spread and range, gathered block by block."""

from dataclasses import dataclass

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.derivation import RowWise
from daskcorr.data.table import Table
from daskcorr.kernels import columns
from daskcorr.types import Array, Block, Index


@dataclass(frozen=True)
class Moments:
    """Statistics of each column over `n` rows. `squares` sums the squared deviations.

    `residue` is what rounding took from `mean`, which matters for a gene that is nearly constant.
    """

    n: int
    mean: Array
    squares: Array
    low: Array
    high: Array
    nonzero: Array
    residue: Array

    @classmethod
    def of(cls, block: Block) -> "Moments":
        """The moments of one block."""
        if blocks.is_sparse(block):
            found = columns.sparse_moments(block.data, block.indices, *block.shape)
        else:
            found = columns.dense_moments(block)
        return cls(block.shape[0], *found)

    @np.errstate(over="ignore")  # not every reader needs `squares`, and those who do check it
    def __add__(self, other: "Moments") -> "Moments":
        n, step = self.n + other.n, (other.mean - self.mean) + (other.residue - self.residue)
        move = self.residue + step * (other.n / n)
        mean = self.mean + move
        return Moments(
            n,
            mean,
            self.squares + other.squares + step**2 * (self.n * other.n / n),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.nonzero + other.nonzero,
            (self.mean - mean) + move,
        )

    def __getitem__(self, genes: Index) -> "Moments":
        return Moments(self.n, *(values[genes] for values in list(vars(self).values())[1:]))

    @property
    def is_constant(self) -> Array:
        """Decided on the range, which rounding does not blur."""
        return self.low == self.high

    @property
    def magnitude(self) -> Array:
        """The largest absolute value."""
        return np.maximum(-self.low, self.high)

    @property
    def variance(self) -> Array:
        """With n - 1 as the divisor, and exactly zero for a constant gene."""
        return np.where(self.is_constant, 0, self.squares / max(self.n - 1, 1))


def gene_moments(table: Table, step: RowWise | None = None) -> Moments:
    """The moments of a table's genes, after `step` is applied to each block."""
    return table.total(_moments_after, step, label="gene statistics")


def _moments_after(step: RowWise | None, block: Block) -> Moments:
    return Moments.of(step(block) if step else block)
