"""`dc.Preprocessor`."""

import copy
import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data import blocks, histories, row_readers
from daskcorr.data.labels import gene_positions
from daskcorr.data.moments import gene_moments
from daskcorr.data.names import as_names, no_notes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import before_growing, kept_for_passes, staged
from daskcorr.errors import InputError, one_of, whole_number
from daskcorr.formats.inputs import as_table, to_anndata
from daskcorr.preprocessing import filters, imputation, variable
from daskcorr.preprocessing.components import principal_components
from daskcorr.preprocessing.steps import Chain, Projection, Selection
from daskcorr.presets import PRESETS, USUAL_COMPONENTS
from daskcorr.runtime import memory
from daskcorr.store import write_back
from daskcorr.store.checkpoints import Journal
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, PathLike

_COUNTS = ("min_genes", "max_genes", "min_cells", "n_top_genes", "impute_groups", "n_pcs")
_AMOUNTS = ("min_counts", "min_mean", "min_variance", "target_sum", "max_value")
_IMPUTER = tuple(imputation.Imputer.__dataclass_fields__)


class Preprocessor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The usual steps, in this order, each off by default and meaning what it means in scanpy.

    It reads the data by blocks of samples, on threads or on the active cluster. Once fitted it
    applies the same steps to new data, whose genes are matched by name.

    Args:
        min_genes, max_genes, min_counts: Drop samples by their number of non-zero genes, and by
            their total.
        min_cells, min_mean, min_variance: Then drop genes by their number of non-zero samples,
            and by the mean and variance of their values as given.
        target_sum: Scale each sample to this total.
        log1p: Take log(1 + x).
        n_top_genes: Keep the genes of highest normalised dispersion (the "seurat" flavour).
            Without `log1p`, the data must be logged already.
        impute: Fill likely dropouts in logged data by scImpute.
        impute_groups: The groups of cells that it works within; 5 unless given.
        scale: Give each gene mean 0 and standard deviation 1.
        max_value: Clip scaled values to plus or minus this.
        n_pcs: Keep this many principal components; "auto" is 50, or all if there are fewer. Each
            one's largest loading is positive.

    Attributes:
        genes_: The names of the genes it was fitted on.
        expressed_, kept_: The positions among them of the genes that pass the filters, and of
            those that are kept in the end. None means all.
        mean_, sd_: What scaling takes off and divides by.
        centre_, components_, explained_variance_: The PCA, with one component a row.
        earlier_: The fitted steps that its own training data had been through, if any.
    """

    # For steps that were stored without them.
    expressed_: Array = None
    earlier_: "Preprocessor | None" = None

    def __init__(
        self,
        *,
        min_genes: int | None = None,
        max_genes: int | None = None,
        min_counts: float | None = None,
        min_cells: int | None = None,
        min_mean: float | None = None,
        min_variance: float | None = None,
        target_sum: float | None = None,
        log1p: bool = False,
        n_top_genes: int | None = None,
        impute: bool = False,
        impute_groups: int | None = None,
        scale: bool = False,
        max_value: float | None = None,
        n_pcs: int | str | None = None,
    ) -> None:
        self.min_genes = min_genes
        self.max_genes = max_genes
        self.min_counts = min_counts
        self.min_cells = min_cells
        self.min_mean = min_mean
        self.min_variance = min_variance
        self.target_sum = target_sum
        self.log1p = log1p
        self.n_top_genes = n_top_genes
        self.impute = impute
        self.impute_groups = impute_groups
        self.scale = scale
        self.max_value = max_value
        self.n_pcs = n_pcs

    @classmethod
    def preset(cls, name: str = "single-cell", **options: Any) -> Self:
        """The usual steps from raw counts to components, with any `options` changed."""
        one_of("the preset", name, PRESETS)
        return cls(**PRESETS[name] | options)

    def fit(self, data: Any, y: Any = None) -> Self:
        """Learn the genes, the imputation, the scaling and the components."""
        self._fit(as_table(data))
        return self

    def transform(self, data: Any) -> Any:
        """The data after the fitted steps, as an `AnnData` that is lazy if the data is.

        Samples that fail the filters are left out. With `n_pcs`, `X` holds the components.
        `uns["daskcorr"]` holds the fitted steps.
        """
        check_is_fitted(self)
        with write_back.guarding():
            given = as_table(data)
            return _as_given(self.transform_table(self.cells.applied(given)), given)

    def fit_transform(self, data: Any, y: Any = None) -> Any:
        """`fit`, then `transform`, in fewer passes."""
        with write_back.guarding():
            given = as_table(data)
        return _as_given(self.fit_table(given), given)

    @property
    def cells(self) -> filters.CellFilter:
        """The filter of samples, which needs no fitting."""
        return filters.CellFilter(self.min_genes, self.max_genes, self.min_counts)

    def options(self) -> dict[str, Any]:
        """The options that are on."""
        return {key: value for key, value in self.get_params().items() if value}

    def fit_table(self, table: Table, checkpoint: PathLike | None = None) -> Table:
        """`fit_transform` for the rest of the package. A `checkpoint` keeps the fit."""
        table = staged(table) if checkpoint else table
        job = (table.survey.digest, table.var_names, self.options()) if checkpoint else ()
        journal = Journal(checkpoint, *job, what="preprocessing")
        if saved := histories.restored(journal.arrays):
            self.__dict__.update(vars(self.from_history(saved)))
            return self.transform_table(self.cells.applied(table))
        table, selected = self._fit(table)
        memory.release()
        journal.note(histories.flattened(self.history()) if checkpoint else {})
        if selected is None:
            return self.transform_table(table)
        kept = slice(None) if self.kept_ is None else self.kept_
        return self._output(selected, self._projection(), table.var.iloc[kept], table.origin)

    def _fit(self, table: Table) -> tuple[Table, Table | None]:
        """Fit; return the samples that pass and, if it was needed, what is then scaled."""
        self.check_options()
        table = staged(table)
        self._check_values(table)
        low, high = table.survey.low, table.survey.high
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        expressed, gene_limits = None, (self.min_cells, self.min_mean, self.min_variance)
        if self.cells or any(gene_limits):
            table, moments = filters.passing(table, self.cells)
            expressed = filters.expressed(moments, *gene_limits)
        selection, entries = Selection(expressed, self.target_sum, expressed, self.log1p), None
        available = table.shape[1] if expressed is None else len(expressed)
        if self.n_top_genes is not None and self.n_top_genes < available:
            chosen, entries = variable.chosen(table, selection, self.n_top_genes, (low, high))
            selection = replace(selection, kept=chosen if expressed is None else expressed[chosen])
        fitted = {"genes": table.var_names, "expressed": expressed, "kept": selection.kept}
        fitted |= dict.fromkeys(("mean", "sd", "centre", "components", "explained_variance"))
        selected = None
        if self.impute and (low < 0 or not (self.log1p or high <= variable.LOGGED_BELOW)):
            raise InputError("imputing needs logged counts; add log1p=True (--log1p)")
        if self.impute or self.scale or self.n_pcs:
            selected = table.passed_through(selection, entries)
            selected = self._fit_selected(selected, fitted, is_smaller=entries is not None)
        self.__dict__.update({f"{name}_": value for name, value in fitted.items()})
        if table.history:
            self.earlier_ = self.from_history(table.history)
        return table, selected

    def _fit_selected(self, table: Table, fitted: dict[str, Any], *, is_smaller: bool) -> Table:
        table = kept_for_passes(table) if is_smaller else table
        if self.impute:
            imputer = imputation.Imputer.fitted(table, self.impute_groups or imputation.GROUPS)
            fitted |= {f"impute_{name}": getattr(imputer, name) for name in _IMPUTER}
            table = before_growing(table, 8 * math.prod(table.shape))
            table = kept_for_passes(table.passed_through(imputer, math.prod(table.shape)))
        if not (self.scale or self.n_pcs):
            return table
        moments, scaling = gene_moments(table), Projection()
        if self.scale:
            fitted["mean"] = np.where(moments.is_constant, moments.low, moments.mean)
            fitted["sd"] = np.where(moments.is_constant, 1, np.sqrt(moments.variance))
            scaling = Projection(fitted["mean"], fitted["sd"], self.max_value)
        if self.n_pcs:
            most = min(USUAL_COMPONENTS, table.shape[1], max(table.shape[0] - 1, 1))
            count = most if self.n_pcs == "auto" else int(self.n_pcs)
            found = principal_components(table, scaling, moments, count)
            fitted |= zip(("centre", "components", "explained_variance"), found, strict=True)
        return table

    def transform_table(self, table: Table) -> Table:
        """`transform` for the rest of the package. It keeps every sample."""
        check_is_fitted(self)
        everyone, own = np.arange(len(self.genes_)), np.arange(table.shape[1])

        def places(wanted: Array) -> Array:
            found = gene_positions(table, self.genes_, everyone if wanted is None else wanted)
            return None if np.array_equal(found, own) else found

        # Where no total is taken, only the kept genes need be there.
        counted = None if self.target_sum is None else places(self.expressed_)
        selection = Selection(counted, self.target_sum, places(self.kept_), self.log1p)
        if not table.is_lazy:
            self._check_values(table)
        steps: list[Any] = [_Guard(self.target_sum, self.log1p)] * table.is_lazy + [selection]
        if self.impute:
            steps.append(imputation.Imputer(*(vars(self)[f"impute_{x}_"] for x in _IMPUTER)))
        var = table.var if selection.kept is None else table.var.iloc[selection.kept]
        return self._output(table, Chain((*steps, self._projection())), var, table.origin)

    def _projection(self) -> Projection:
        return Projection(self.mean_, self.sd_, self.max_value, self.centre_, self.components_)

    def _output(self, table: Table, steps: Any, var: pd.DataFrame, origin: str | None) -> Table:
        like = steps(table.empty_block())
        if not sparse.issparse(like):
            table = before_growing(table, table.shape[0] * like.shape[1] * like.itemsize)
        values = table.mapped(steps, like, label="preprocessing")
        names = self.get_feature_names_out()
        var = no_notes(names) if self.n_pcs else var.set_axis(names)
        is_alike = self.mean_ is None and not self.n_pcs and not self.impute
        return Table(
            values,
            table.notes,
            var,
            bool(self.n_pcs) or table.is_embedding,
            self.history() | ({"origin": origin} if origin else {}),
            table.stored_bytes if is_alike else None,
            origin,
        )

    def get_feature_names_out(self, input_features: Any = None) -> pd.Index:
        """The names of the output's columns."""
        if self.components_ is not None:
            return pd.Index([f"PC{i + 1}" for i in range(len(self.components_))])
        return self.genes_ if self.kept_ is None else self.genes_[self.kept_]

    def without_components(self) -> Self:
        """The same fitted steps, stopping short of the PCA."""
        steps = copy.copy(self)
        steps.n_pcs = steps.centre_ = steps.components_ = steps.explained_variance_ = None
        return steps

    def history(self) -> dict[str, Any]:
        """The options and fitted arrays, as they travel with the output, and an `id` of them."""
        found: dict[str, Any] = {
            key[:-1]: np.asarray(value)
            for key, value in sorted(vars(self).items())
            if key.endswith("_") and isinstance(value, np.ndarray | pd.Index)
        }
        options = {key: np.asarray(value).item() for key, value in self.options().items()}
        numbers = {key: x if isinstance(x, str) else float(x) for key, x in options.items()}
        earlier = {"earlier": self.earlier_.history()} if self.earlier_ else {}
        return {"options": options, "id": digest(numbers, *found.values()), **found, **earlier}

    @classmethod
    def from_history(cls, history: Mapping[str, Any]) -> Self:
        """The fitted steps that `history` gave."""
        steps = cls(**{key: np.asarray(x).item() for key, x in history["options"].items()})
        names = "kept", "mean", "sd", "centre", "components", "explained_variance"
        arrays = {key: x for key, x in history.items() if isinstance(x, np.ndarray)}
        steps.__dict__.update({f"{key}_": x for key, x in (dict.fromkeys(names) | arrays).items()})
        steps.genes_ = as_names(history["genes"])
        if "earlier" in history:
            steps.earlier_ = cls.from_history(history["earlier"])
        return steps

    def check_options(self) -> None:
        """Refuse options that no data could serve."""
        for name in _AMOUNTS:
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, numbers.Real) and 0 < float(value) < np.inf
            ):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        for name in _COUNTS:
            if getattr(self, name) not in (None, "auto" if name == "n_pcs" else None):
                whole_number(name, getattr(self, name), least=int(not name.startswith("min")))
        if self.max_value is not None and not self.scale:
            raise InputError("max_value clips scaled values; add scale=True (--scale)")
        if self.impute_groups is not None and not self.impute:
            raise InputError("impute_groups is for imputing; add impute=True (--impute)")

    def _check_values(self, table: Table) -> None:
        table.require_complete("preprocessing")
        _Guard(self.target_sum, self.log1p).check(table.survey.low)


def _as_given(table: Table, given: Table) -> Any:
    """The output as an `AnnData`, which is lazy if and only if the input is."""
    if not given.is_lazy:
        table = table.loaded("give the data as a zarr or h5ad file, which is streamed")
    elif not table.is_lazy:
        table = table.with_values(row_readers.of_values(table.values, table.empty_block()))
    return to_anndata(table)


class _Guard:
    """Refuses values that the steps cannot take, in blocks that nothing has looked at yet."""

    def __init__(self, target_sum: float | None, log1p: bool) -> None:
        self.target_sum, self.log1p = target_sum, log1p

    def __call__(self, block: Array) -> Array:
        values = blocks.stored_values(block)
        self.check(float(values.min(initial=0)) if np.isfinite(values.max(initial=0)) else np.nan)
        return block

    def check(self, low: float) -> None:
        if not np.isfinite(low):
            raise InputError(
                "the data holds missing or infinite values; preprocessing needs complete data"
            )
        if (self.target_sum is not None and low < 0) or (self.log1p and low <= -1):
            raise InputError(
                f"the data holds values down to {low:g}, so it is not counts or intensities; "
                "leave out target_sum and log1p"
            )
