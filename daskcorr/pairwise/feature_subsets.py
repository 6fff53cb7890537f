"""What a matrix was made from, so that it can be made again on some of the features."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from daskcorr.data import blocks
from daskcorr.data.names import no_notes
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.pairwise.sources.base import Source
from daskcorr.types import Array


@dataclass(frozen=True)
class Recipe:
    """The profiles `chosen`, or all, along `axis` of `table`. `build` compares a table's rows."""

    table: Table
    axis: str
    build: Callable[[Table], Source]
    least: int
    chosen: Array | None = None

    def take(self, chosen: Array) -> "Recipe":
        """The recipe for some of the profiles."""
        return replace(self, chosen=chosen if self.chosen is None else self.chosen[chosen])

    def loaded(self) -> "Recipe":
        """The same, with the profiles as the rows of a table in memory, which has no names."""
        seen = vars(self.table).get("survey")
        if seen and not self.table.is_lazy and replace(self.table).survey.digest != seen.digest:
            raise InputError("the data has changed since dc.distances was called; call it again")
        table = self.table.loaded("resample the profiles, or use fewer features")
        values = table.values if self.axis == "obs" else table.values.T
        values = blocks.as_block(values if self.chosen is None else values[self.chosen])
        return Recipe(_unnamed(values, table), "obs", self.build, self.least)

    @property
    def length(self) -> int:
        """The number of features in a profile."""
        return self.table.shape[self.axis == "obs"]

    def on(self, features: Array) -> Table:
        """The table of these features, which may repeat. The recipe must be `loaded`."""
        return _unnamed(blocks.columns(features, self.table.values), self.table)


_no_notes = functools.lru_cache(32)(no_notes)


def _unnamed(values: Array, whole: Table) -> Table:
    obs, var = map(_no_notes, values.shape)
    table = Table(values, obs.copy, var)
    vars(table)["survey"] = whole.survey  # what the metric settled for all the data holds
    return table
