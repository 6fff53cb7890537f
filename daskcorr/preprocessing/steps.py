"""What a preprocessing step is, and the walk that fits a list of them.

To add a step, subclass `Step` in a file of this package and list it in `registry.STEPS`.
"""

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from daskcorr.data.moments import gene_moments
from daskcorr.data.table import Table
from daskcorr.data.table_caching import kept_for_passes
from daskcorr.preprocessing.operations import Operation, applied, fused
from daskcorr.preprocessing.registry import STEPS

# No expression value is this large after a logarithm.
LOGGED_BELOW = 50


class Step(Operation):
    """One step. Its options are its attributes, and `fitted` holds what all the steps learnt.

    A step overrides only what applies to it. It treats blocks in `apply`, unless it gives another
    `operation`, one that fuses with its neighbours.

    Attributes:
        words: For each option that is on, a clause of the report's methods.
        lowest: The least value that the data may hold.
        is_logged: Whether the output is on a logarithmic scale; None if it is as the input was.
        is_costly: Whether the output is worth keeping, in place of making it again for each pass.
    """

    words: ClassVar[Mapping[str, str]]
    lowest: ClassVar[float] = -np.inf
    is_logged: ClassVar[bool | None] = None
    is_costly: ClassVar[bool] = False

    def __init__(self, options: Mapping[str, Any], fitted: Mapping[str, Any]) -> None:
        vars(self).update(options)
        self.fitted = fitted

    def fit(self, data: "Training") -> dict[str, Any]:
        """Arrays or numbers by name. All are saved, and `mean` becomes `Preprocessor.mean_`."""
        return {}

    def operation(self) -> Operation:
        """What the fitted step does to a block."""
        return self

    def describe(self) -> list[str]:
        """Its clauses of the report's methods."""
        return [words.format(x) for name, words in self.words.items() if (x := vars(self)[name])]

    def width(self, genes: int) -> int:
        """The most columns that it makes of this many."""
        return genes

    def demand(self, n: int, genes: int, *, least: bool) -> tuple[str, int, int] | None:
        """If it needs more than blocks: a name, bytes and threads, at `least` or in fact."""
        return None

    def seconds(self, n: int, genes: int) -> float:
        """Rough processor time beyond that of reading."""
        return 0


def steps_for(options: Mapping[str, Any], fitted: Mapping[str, Any]) -> list[Step]:
    """The steps that these options turn on, in their order."""
    steps = []
    for place, own in STEPS.items():
        values = {option.name: options.get(option.name) for option in own}
        if any(values.values()):
            module, _, name = f"{__package__}.{place}".rpartition(".")
            steps.append(getattr(importlib.import_module(module), name)(values, fitted))
    return steps


class Training:
    """The data as a step meets it: `table` after the `pending` operations of earlier steps.

    They wait so that they can be fused with later ones, and share their passes. A step that keeps
    few genes says how many `entries` are not 0, and those are then kept for the later passes.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.pending = table, list[Operation]()
        self.entries: int | None = None
        self.has_negatives = table.survey.low < 0
        self.is_logged = table.survey.high <= LOGGED_BELOW
        self.moments = functools.lru_cache(1)(gene_moments)  # scaling and PCA share that pass

    def settled(self, *, keep: bool = False) -> Table:
        """The table with nothing pending."""
        if self.pending:
            table = applied(self.pending, self.table, self.entries)
            self.table = kept_for_passes(table) if keep or self.entries is not None else table
            self.pending, self.entries = [], None
        return self.table

    def walk(self, steps: Sequence[Step], fitted: dict[str, Any]) -> None:
        """Fit each step on the output of those before it, and add what it learns to `fitted`."""
        for step in steps:
            fitted |= step.fit(self)
            self.pending = fused([*self.pending, step.operation()])
            self.is_logged = self.is_logged if step.is_logged is None else step.is_logged
            if step.is_costly:
                self.settled(keep=True)
