"""An epoch's order of rows, well mixed although the data is only ever read in long runs.

The rows are cut, from a random point, into equal stretches, and each rank gets stretches from all
over the data. A window takes the next few rows of each of them, and is shuffled. So even if the
data is sorted by label, every window is a stratified sample of it, and no chunk is read twice.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskcorr.errors import InputError
from daskcorr.types import Array

STRETCHES = 64
WINDOW_VALUES = 2**25
LEAST_WINDOW = 2_048


class Window(NamedTuple):
    """Rows in the order of their batches, the stretch of each, and where the batches end."""

    rows: Array
    stretches: Array
    edges: Array


@dataclass(frozen=True)
class Order:
    """For one of `ranks` processes, the batches of n rows that have `width` values each.

    With no `seed` the rows keep their order. If `even`, the batches differ by at most a row, so
    that the last is not a small one.
    """

    n: int
    width: int
    batch_size: int
    seed: int | None = None
    even: bool = False
    rank: int = 0
    ranks: int = 1
    window_values: int = WINDOW_VALUES

    def __post_init__(self) -> None:
        if self.n // self.ranks < len(self):
            raise InputError(
                f"{self.n:,} rows cannot give each of {self.ranks} ranks the same number of "
                "batches; use a larger batch_size, or fewer ranks"
            )

    def __len__(self) -> int:
        """The number of batches. It is the same on every rank, or one would wait for ever."""
        return -(-self.n // (self.ranks * self.batch_size))

    def _edges(self) -> Array:
        own, ends = len(range(self.rank, self.n, self.ranks)), np.arange(len(self) + 1)
        if self.even:
            return ends * own // len(self)
        return np.minimum(ends * self.batch_size, own - ends[::-1])

    def windows(self, epoch: int) -> Iterator[Window]:
        """The epoch's windows, each a whole number of batches."""
        mixed, rng = self.seed is not None, np.random.default_rng([self.seed or 0, epoch, 1])
        each = min(STRETCHES, self.n // self.ranks) if mixed else 1
        count = each * self.ranks
        sizes = self.n // count + (np.arange(count) < self.n % count)
        starts = np.cumsum(sizes) - sizes + mixed * rng.integers(self.n)
        backward = mixed & (rng.random(count) < 0.5)
        starts, steps = starts + backward * (sizes - 1), 1 - 2 * backward
        edges = self._edges()
        batches = max(max(self.window_values // self.width, LEAST_WINDOW) // self.batch_size, 1)
        for first in range(0, len(self), batches):
            own = edges[first : first + batches + 1]
            turns = np.arange(own[0], own[-1])
            offsets, stretches = np.divmod(rng.permutation(turns) if mixed else turns, each)
            among_all = stretches * self.ranks + self.rank
            rows = (starts[among_all] + steps[among_all] * offsets) % self.n
            yield Window(rows, stretches, own - own[0])
