"""`dc.Preprocessor`."""

import copy
import numbers
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.errors import InputError, whole_number
from daskcorr.io import blocks
from daskcorr.io.containers import as_table, to_anndata
from daskcorr.io.labels import gene_positions
from daskcorr.io.moments import gene_moments
from daskcorr.io.staging import staged
from daskcorr.io.table import Table
from daskcorr.preprocessing.components import principal_components
from daskcorr.preprocessing.steps import Steps
from daskcorr.preprocessing.variable import most_variable
from daskcorr.types import Array

# No expression value is this large after a logarithm.
_LOGGED_BELOW = 50


class Preprocessor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The usual steps, in this order, each off by default and meaning what it means in scanpy.

    It reads the data by blocks of samples, on threads or on the active cluster. Once fitted it
    applies the same steps to new data, whose genes are matched by name.

    Args:
        target_sum: Scale each sample to this total.
        log1p: Take log(1 + x).
        n_top_genes: Keep the genes of highest normalised dispersion (the "seurat" flavour).
            Without `log1p`, the data must be logged already.
        scale: Give each gene mean 0 and standard deviation 1.
        max_value: Clip scaled values to plus or minus this.
        n_pcs: Keep this many principal components. Each one's largest loading is positive.

    Attributes:
        genes_: The names of the genes it was fitted on.
        kept_: The positions of the variable genes among them.
        mean_, sd_: What scaling takes off and divides by.
        centre_, components_, explained_variance_: The PCA, with one component a row.
    """

    def __init__(
        self,
        *,
        target_sum: float | None = None,
        log1p: bool = False,
        n_top_genes: int | None = None,
        scale: bool = False,
        max_value: float | None = None,
        n_pcs: int | None = None,
    ) -> None:
        self.target_sum = target_sum
        self.log1p = log1p
        self.n_top_genes = n_top_genes
        self.scale = scale
        self.max_value = max_value
        self.n_pcs = n_pcs

    def fit(self, data: Any, y: Any = None) -> Self:
        """Learn the variable genes, the scaling and the components."""
        self._check_options()
        table = staged(as_table(data))
        self._check_values(table)
        steps = Steps(target_sum=self.target_sum, log1p=self.log1p)
        if self.n_top_genes is not None and self.n_top_genes < table.shape[1]:
            steps = replace(steps, kept=self._variable_genes(table, self.n_top_genes))
        if self.scale or self.n_pcs:
            moments = gene_moments(table, steps.selected)
        if self.scale:
            mean = np.where(moments.is_constant, moments.low, moments.mean)
            sd = np.where(moments.is_constant, 1, np.sqrt(moments.variance))
            steps = replace(steps, mean=mean, sd=sd, max_value=self.max_value)
        pca = None, None, None
        if self.n_pcs:
            near_mean = np.zeros_like(moments.mean) if self.scale else moments.mean
            pca = principal_components(table, steps, near_mean, self.n_pcs)
        self.genes_, self.kept_ = table.var_names, steps.kept
        self.mean_, self.sd_ = steps.mean, steps.sd
        self.centre_, self.components_, self.explained_variance_ = pca
        return self

    def transform(self, data: Any) -> Any:
        """The data after the fitted steps, as an `AnnData` that is lazy if the data is.

        With `n_pcs`, `X` holds the components. `uns["daskcorr"]` holds the fitted steps.
        """
        return to_anndata(self.transform_table(as_table(data)))

    def fit_transform(self, data: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        table = as_table(data)
        return self.fit(table).transform(table)

    def fit_table(self, table: Table) -> Table:
        """The table after a copy of these steps has been fitted on it."""
        return copy.copy(self).fit(table).transform_table(table)

    def options(self) -> dict[str, Any]:
        """The options that are on."""
        return {key: value for key, value in self.get_params().items() if value}

    def transform_table(self, table: Table) -> Table:
        """`transform` for the rest of the package."""
        check_is_fitted(self)
        fitted = np.arange(len(self.genes_))
        kept = fitted if self.kept_ is None else self.kept_
        if self.target_sum is None:  # no total is taken, so only the kept genes need be there
            order, among = gene_positions(table, self.genes_, kept), None
        else:
            order, among = gene_positions(table, self.genes_, fitted), self.kept_
        steps = Steps(
            None if np.array_equal(order, np.arange(table.shape[1])) else order,
            self.target_sum,
            self.log1p,
            among,
            self.mean_,
            self.sd_,
            self.max_value,
            self.centre_,
            self.components_,
        )
        if not table.is_lazy:
            self._check_values(table)
        like = steps(table.empty_block())
        values = table.mapped(_Guarded(steps), like, label="preprocessing")
        if self.n_pcs:
            var = pd.DataFrame(index=[f"PC{i + 1}" for i in range(self.n_pcs)])
        else:
            var = table.var.iloc[order if among is None else order[among]]
            var = var.set_axis(self.genes_[kept])
        is_embedding = bool(self.n_pcs) or table.is_embedding
        size = table.stored_bytes if self.mean_ is None and not self.n_pcs else None
        return Table(values, table.obs.copy, var, is_embedding, self._history(), size)

    def without_components(self) -> Self:
        """The same fitted steps, stopping short of the PCA."""
        steps = copy.copy(self)
        steps.n_pcs = steps.centre_ = steps.components_ = steps.explained_variance_ = None
        return steps

    def _history(self) -> dict[str, Any]:
        fitted = {key[:-1]: value for key, value in vars(self).items() if key.endswith("_")}
        arrays = {key: np.asarray(value) for key, value in fitted.items() if value is not None}
        return {"options": self.options(), **arrays}

    def _variable_genes(self, table: Table, count: int) -> Array:
        if table.survey.low < 0:  # log ratios and scaled values have no dispersion
            moments = gene_moments(table, Steps(log1p=self.log1p))
            return np.sort(np.argsort(-moments.variance, kind="stable")[:count])
        step = Steps(target_sum=self.target_sum)
        if self.log1p:
            return most_variable(gene_moments(table, step), count)
        if self.target_sum is not None or table.survey.high > _LOGGED_BELOW:
            raise InputError(
                "variable genes are chosen on logged data, and these values are not logged; "
                "add log1p=True (--log1p)"
            )
        return most_variable(gene_moments(table, _unlogged), count)

    def _check_options(self) -> None:
        for name in ("target_sum", "max_value"):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Real) and 0 < float(value) < np.inf
            ):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        for name in ("n_top_genes", "n_pcs"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        if self.max_value is not None and not self.scale:
            raise InputError("max_value clips scaled values; add scale=True (--scale)")

    def _check_values(self, table: Table) -> None:
        table.require_complete("preprocessing")
        if fault := _fault(table.survey.low, self.target_sum, self.log1p):
            raise InputError(fault)


def _fault(low: float, target_sum: float | None, log1p: bool) -> str | None:
    if not np.isfinite(low):
        return "the data holds missing or infinite values; preprocessing needs complete data"
    if (target_sum is not None and low < 0) or (log1p and low <= -1):
        return (
            f"the data holds values down to {low:g}, so it is not counts or intensities; "
            "leave out target_sum and log1p"
        )
    return None


@dataclass(frozen=True)
class _Guarded:
    """The steps, for blocks of lazy data that nothing has looked at yet."""

    steps: Steps

    def __call__(self, block: Array) -> Array:
        values = blocks.stored_values(block)
        low = float(values.min(initial=0)) if np.isfinite(values.max(initial=0)) else np.nan
        if fault := _fault(low, self.steps.target_sum, self.steps.log1p):
            raise InputError(fault)
        return self.steps(block)


def _unlogged(block: Array) -> Array:
    return block.expm1() if hasattr(block, "expm1") else np.expm1(block)
