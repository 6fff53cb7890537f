"""Highly variable genes, by the dispersion that scanpy calls the "seurat" flavour."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.data.moments import Moments, gene_moments
from daskcorr.errors import InputError
from daskcorr.preprocessing.operations import Selection, var_after
from daskcorr.preprocessing.steps import Step, Training
from daskcorr.types import Array, Block

_BINS = 20


class VariableGenes(Step):
    """Keeps the genes that vary most for their mean."""

    n_top_genes: int
    words = {"n_top_genes": "up to {:,} most variable genes were kept"}

    def fit(self, data: Training) -> dict[str, Any]:
        if self.n_top_genes >= len(var_after(data.pending, data.table.var)):
            return {}
        if not (data.has_negatives or data.is_logged):
            raise InputError(
                "variable genes are chosen on logged data, and these values are not logged; "
                "add log1p=True (--log1p)"
            )
        match data.pending:
            case [Selection() as before]:  # it is applied in the same pass, and nothing is kept
                table = data.table
            case _:
                table, before = data.settled(), Selection()
        if data.has_negatives:  # log ratios and scaled values have no dispersion
            moments = gene_moments(table, functools.partial(before.apply, obs={}))
            scores = moments.variance
        else:
            moments = gene_moments(table, functools.partial(_unlogged, before))
            scores = np.nan_to_num(_normalised_dispersion(moments), nan=-np.inf)
        best = np.sort(np.argsort(-scores, kind="stable")[: self.n_top_genes])
        data.entries = int(moments.nonzero[best].sum())
        return {"kept": self.fitted["expressed"][best] if "expressed" in self.fitted else best}

    def operation(self) -> Selection:
        kept, expressed = self.fitted.get("kept"), self.fitted.get("expressed")
        return Selection(kept=kept if expressed is None else expressed.searchsorted(kept))

    def width(self, genes: int) -> int:
        return min(genes, self.n_top_genes)


def _unlogged(before: Selection, block: Block) -> Block:
    block = replace(before, log1p=False).apply(block, {})
    if before.log1p:
        return block
    return block.expm1() if hasattr(block, "expm1") else np.expm1(block)


def _normalised_dispersion(unlogged: Moments) -> Array:
    """log(variance / mean), standardised among genes of a like mean. NaN for a constant gene."""
    mean, variance = np.maximum(unlogged.mean, 1e-12), unlogged.variance
    dispersion = pd.Series(np.log(np.where(variance > 0, variance, np.nan) / mean))
    alike = dispersion.groupby(pd.cut(np.log1p(mean), _BINS, labels=False))
    centre, spread = alike.transform("mean"), alike.transform("std")
    alone = spread.isna()  # a gene with a bin to itself scores 1
    return ((dispersion - centre.mask(alone, 0)) / spread.mask(alone, centre)).to_numpy()
