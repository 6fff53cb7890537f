"""Leaving out the cells and genes in which too little was seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.moments import Moments
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.preprocessing.operations import Selection, row_sums
from daskcorr.preprocessing.steps import Step, Training
from daskcorr.types import Array, Block


class Filters(Step):
    """The first step. It drops cells, and then genes by their values in the cells that are left."""

    min_genes: int | None
    min_cells: int | None
    min_mean: float | None
    min_variance: float | None
    words = {
        "min_genes": "samples with fewer than {:,} detected genes were removed",
        "max_genes": "samples with more than {:,} detected genes were removed",
        "min_counts": "samples with a total below {:,g} were removed",
        "min_cells": "genes detected in fewer than {:,} samples were removed",
        "min_mean": "genes with a mean below {:g} were removed",
        "min_variance": "genes with a variance below {:g} were removed",
    }

    def fit(self, data: Training) -> dict[str, Any]:
        data.table, genes = _passing(data.table, CellFilter.of(self))
        passes = genes.nonzero >= (self.min_cells or 0)
        passes &= genes.mean >= (self.min_mean or -np.inf)
        passes &= genes.variance >= (self.min_variance or 0)
        if not passes.any():
            raise InputError("no gene passes min_cells, min_mean and min_variance; loosen those")
        return {} if passes.all() else dict.fromkeys(("expressed", "kept"), np.flatnonzero(passes))

    def operation(self) -> Selection:
        return Selection(kept=self.fitted.get("expressed"))

    def describe(self) -> list[str]:
        clauses = super().describe()
        return ["empty samples were removed", *clauses[1:]] if self.min_genes == 1 else clauses


@dataclass(frozen=True)
class CellFilter:
    """Limits on a cell's number of genes and on its total, over all the genes it comes with."""

    min_genes: int | None = None
    max_genes: int | None = None
    min_counts: float | None = None

    @classmethod
    def of(cls, owner: Any) -> "CellFilter":
        """The limits among the attributes of a step or a `Preprocessor`."""
        return cls(*(getattr(owner, name) for name in cls.__dataclass_fields__))

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())

    def __call__(self, block: Block) -> Array:
        """Whether each cell of a block passes."""
        if isinstance(block, np.ndarray):
            genes = np.count_nonzero(block, axis=1)
        elif block.data.all():
            genes = np.diff(block.indptr)
        else:
            genes = np.diff((block != 0).indptr)
        passes = (genes >= (self.min_genes or 0)) & (genes <= (self.max_genes or np.inf))
        return passes & (row_sums(block) >= self.min_counts) if self.min_counts else passes

    def flags(self, table: Table) -> Array:
        """Whether each cell of a table passes."""
        if not self:
            return np.ones(table.shape[0], bool)
        return np.concatenate(table.scan(self, label="filtering"))

    def applied(self, table: Table, flags: Array | None = None) -> Table:
        """The cells that pass, of which there must be some."""
        flags = self.flags(table) if flags is None else flags
        if not flags.any():
            limits = ", ".join(f"{k}={x}" for k, x in vars(self).items() if x is not None)
            raise InputError(f"none of the {len(flags):,} samples passes {limits}; loosen that")
        return table.filtered(flags)


def _passing(table: Table, cells: CellFilter) -> tuple[Table, Moments]:
    """In one pass, the cells that pass and their genes' moments."""
    flags, total = list[Array](), list[Moments]()

    def add(found: tuple[Array, Moments | None]) -> None:
        flags.append(found[0])
        if found[1]:
            total.append(total.pop() + found[1] if total else found[1])

    table.scan(_of_block, cells, consume=add, label="filtering")
    return cells.applied(table, np.concatenate(flags)), total[0]


def _of_block(cells: CellFilter, block: Block) -> tuple[Array, Moments | None]:
    flags = cells(block)
    block = blocks.flagged(flags, block)
    if not isinstance(block, np.ndarray) and not block.data.all():
        block = block.copy()
        block.eliminate_zeros()
    return flags, Moments.of(block) if flags.any() else None
