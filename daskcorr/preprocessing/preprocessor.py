"""`dc.Preprocessor`."""

import copy
import numbers
from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, Signature
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data import blocks, histories
from daskcorr.data.labels import gene_positions
from daskcorr.data.names import as_names, no_notes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import made_lazy, staged
from daskcorr.errors import InputError, one_of, whole_number
from daskcorr.formats.inputs import as_table, to_anndata
from daskcorr.preprocessing.filters import CellFilter
from daskcorr.preprocessing.operations import Notes, Operation, Selection, applied, fused, var_after
from daskcorr.preprocessing.registry import OPTIONS, PRESETS
from daskcorr.preprocessing.steps import Step, Training, steps_for
from daskcorr.runtime import memory
from daskcorr.store import states, write_back
from daskcorr.store.checkpoints import Journal
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, Block, PathLike

_OFF = {name: False if option.kind is bool else None for name, option in OPTIONS.items()}
# scikit-learn's `get_params` and `clone` learn the options from this, as `help` does.
_SIGNATURE = Signature(
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    + [Parameter(name, Parameter.KEYWORD_ONLY, default=off) for name, off in _OFF.items()]
)
# The entries of a history that no step has fitted.
_ABOUT = ("options", "id", "origin", "earlier", "edited", "fingerprint")


class Preprocessor(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The usual steps, in this order, each off by default and meaning what it means in scanpy.

    It reads the data by blocks of samples, on threads or on the active cluster. Once fitted it
    applies the same steps to new data, whose genes are matched by name.

    Keyword Args:
        min_genes (int): Drop samples with fewer non-zero genes.
        max_genes (int): Drop samples with more.
        min_counts (float): Drop samples with a lower total.
        min_cells (int): Then drop genes with fewer non-zero samples.
        min_mean (float): Drop genes whose values, as given, have a lower mean.
        min_variance (float): Drop genes whose values, as given, have a lower variance.
        target_sum (float): Scale each sample to this total.
        log1p (bool): Take log(1 + x).
        n_top_genes (int): Keep the genes of highest normalised dispersion (the "seurat" flavour).
            Without `log1p`, the data must be logged already.
        impute (bool): Fill likely dropouts in logged data by scImpute.
        impute_groups (int): The groups of cells that it works within; 5 unless given.
        scale (bool): Give each gene mean 0 and standard deviation 1.
        max_value (float): Clip scaled values to plus or minus this.
        n_pcs (int | str): Keep this many principal components; "auto" is 50, or all if there are
            fewer. Each one's largest loading is positive.

    Attributes:
        genes_: The names of the genes it was fitted on.
        expressed_: The positions among them of the genes that pass the filters. None means all.
        kept_: Those of the genes that are kept in the end. None means all.
        mean_: What scaling takes off each gene.
        sd_: What it then divides by.
        centre_: What the PCA takes off each gene.
        components_: Its loadings, with one component a row.
        explained_variance_: Each component's variance.
        earlier_: The fitted steps that its own training data had been through, if any.
        edited_: For steps that came with data, whether its values had been changed since.

    Examples:
        >>> import daskcorr as dc
        >>> steps = dc.Preprocessor(target_sum=4, scale=True).fit([[1, 1], [1, 3], [3, 1]])
        >>> steps.mean_, steps.sd_
        (array([2., 2.]), array([1., 1.]))
    """

    expressed_ = kept_ = mean_ = sd_ = centre_ = components_ = explained_variance_ = None
    earlier_: "Preprocessor | None" = None
    edited_: bool | None = None

    def __init__(self, **options: Any) -> None:
        _SIGNATURE.bind(self, **options)
        self.__dict__.update(_OFF | options)

    vars(__init__)["__signature__"] = _SIGNATURE

    @classmethod
    def preset(cls, name: str = "single-cell", **options: Any) -> Self:
        """The usual steps from raw counts to components.

        Args:
            name: The preset.
            **options: Options to add or change.

        Returns:
            Steps that are not yet fitted.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor.preset("single-cell", n_pcs=10).n_top_genes
            2000
        """
        one_of("the preset", name, PRESETS)
        return cls(**PRESETS[name] | options)

    def fit(self, data: Any, y: Any = None) -> Self:
        """Learn the genes, the imputation, the scaling and the components.

        Args:
            data: Samples by genes, in any form that `dc.distances` takes.
            y: Ignored.

        Returns:
            These steps, fitted.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor(min_cells=2).fit([[1, 0, 2], [3, 4, 5]]).kept_
            array([0, 2])
        """
        self._fit(as_table(data))
        return self

    def transform(self, data: Any) -> Any:
        """Apply the fitted steps. Samples that fail the filters are left out.

        Args:
            data: Samples by genes, which are matched by name.

        Returns:
            An `AnnData` that is lazy if the data is. With `n_pcs`, `X` holds the components.
                `uns["daskcorr"]` holds the fitted steps.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor(scale=True).fit([[1], [2], [3]]).transform([[5]]).X
            array([[3.]])
        """
        check_is_fitted(self)
        with write_back.guarding():
            given = as_table(data)
            return _as_given(self.transform_table(self.cells.applied(given)), given)

    def fit_transform(self, data: Any, y: Any = None) -> Any:
        """`fit`, then `transform`, in fewer passes.

        Args:
            data: Samples by genes, in any form that `dc.distances` takes.
            y: Ignored.

        Returns:
            What `transform` does.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor(target_sum=8).fit_transform([[1, 3]]).X
            array([[2., 6.]])
        """
        with write_back.guarding():
            given = as_table(data)
        return _as_given(self.fit_table(given), given)

    def get_feature_names_out(self, input_features: Any = None) -> pd.Index:
        """The names of the output's columns.

        Args:
            input_features: Ignored.

        Returns:
            The genes that are kept, or the components.

        Examples:
            >>> import daskcorr as dc
            >>> list(dc.Preprocessor(n_pcs=1).fit([[1, 2], [4, 3]]).get_feature_names_out())
            ['PC1']
        """
        operations = (step.operation() for step in self._steps())
        return var_after(operations, no_notes(self.genes_)).index

    @property
    def cells(self) -> CellFilter:
        """The filter of samples, which needs no fitting."""
        return CellFilter.of(self)

    def options(self) -> dict[str, Any]:
        """The options that are on.

        Returns:
            Their values by name.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor(log1p=True, scale=False).options()
            {'log1p': True}
        """
        return {name: value for name in sorted(OPTIONS) if (value := getattr(self, name))}

    def _fitted(self) -> dict[str, Any]:
        found = {key[:-1]: x for key, x in sorted(vars(self).items()) if key.endswith("_")}
        return {key: x for key, x in found.items() if x is not None and key not in _ABOUT}

    def _steps(self) -> list[Step]:
        return steps_for(self.options(), self._fitted())

    def fit_table(self, table: Table, checkpoint: PathLike | None = None) -> Table:
        """`fit_transform` for the rest of the package.

        Args:
            table: The data, as the package holds it.
            checkpoint: A path that keeps the fit. The same call goes on from there.

        Returns:
            The table after the steps.

        Examples:
            >>> import daskcorr as dc
            >>> from daskcorr.formats.inputs import as_table
            >>> dc.Preprocessor(target_sum=8).fit_table(as_table([[1, 3]])).values
            array([[2., 6.]])
        """
        table = staged(table) if checkpoint else table
        job = (table.survey.digest, table.var_names, self.options()) if checkpoint else ()
        journal = Journal(checkpoint, *job, what="preprocessing")
        if "steps" in journal.arrays:
            self.__dict__.update(vars(self.from_history(states.of_text(journal.arrays["steps"]))))
            return self.transform_table(self.cells.applied(table))
        data = self._fit(table)
        memory.release()
        journal.note({"steps": states.as_text(self.history())} if checkpoint else {})
        return self._output(data.pending, data.table, data.entries)

    def _fit(self, table: Table) -> Training:
        self.check_options()
        table, fitted = staged(table), {"genes": table.var_names}
        steps = steps_for(self.options(), fitted)
        _Guard(steps).check_all(table)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        data = Training(table)
        data.walk(steps, fitted)
        self.__dict__.update({f"{name}_": value for name, value in fitted.items()})
        if table.history:
            self.earlier_ = self.from_history(histories.checked(table))
        return data

    def transform_table(self, table: Table) -> Table:
        """`transform` for the rest of the package. It keeps every sample.

        Args:
            table: The data, as the package holds it.

        Returns:
            The table after the steps.

        Examples:
            >>> import daskcorr as dc
            >>> from daskcorr.formats.inputs import as_table
            >>> dc.Preprocessor(scale=True).fit([[1], [3]]).transform_table(as_table([[2]])).values
            array([[0.]])
        """
        check_is_fitted(self)
        everyone, own = np.arange(len(self.genes_)), np.arange(table.shape[1])

        def places(wanted: Array | None) -> Array | None:
            found = gene_positions(table, self.genes_, everyone if wanted is None else wanted)
            return None if np.array_equal(found, own) else found

        steps = self._steps()
        first, *others = fused([Selection(), *(step.operation() for step in steps)])
        assert isinstance(first, Selection)
        # Where no total is taken, only the kept genes need be there.
        counted = None if first.target_sum is None else places(first.counted)
        operations = [replace(first, counted=counted, kept=places(first.kept)), *others]
        if table.is_lazy:
            return self._output([_Guard(steps), *operations], table)
        _Guard(steps).check_all(table)
        return self._output(operations, table)

    def _output(self, last: list[Operation], table: Table, entries: int | None = None) -> Table:
        table = applied(last, table, entries, is_output=True)
        history = self.history() | ({"origin": table.origin} if table.origin else {})
        history.pop("edited", None)
        var = table.var.set_axis(self.get_feature_names_out())
        is_embedding = bool(self.n_pcs) or table.is_embedding
        return replace(table, var=var, is_embedding=is_embedding, history=history)

    def without_components(self) -> Self:
        """The same fitted steps, stopping short of the PCA.

        Returns:
            A copy whose output still has genes.

        Examples:
            >>> import daskcorr as dc
            >>> steps = dc.Preprocessor(n_pcs=1).fit([[1, 2], [4, 3]])
            >>> steps.without_components().transform([[1, 2]]).shape
            (1, 2)
        """
        steps = copy.copy(self)
        steps.n_pcs = steps.centre_ = steps.components_ = steps.explained_variance_ = None
        return steps

    def history(self) -> dict[str, Any]:
        """The fitted steps, as they travel with the output.

        Returns:
            The `options`, the fitted arrays, and an `id` of them.

        Examples:
            >>> import daskcorr as dc
            >>> list(dc.Preprocessor(scale=True).fit([[1], [3]]).history())
            ['options', 'id', 'genes', 'mean', 'sd']
        """
        found = {key: np.asarray(value) for key, value in self._fitted().items()}
        options = {key: np.asarray(value).item() for key, value in self.options().items()}
        numbers = {key: x if isinstance(x, str) else float(x) for key, x in options.items()}
        more = {"earlier": self.earlier_ and self.earlier_.history(), "edited": self.edited_}
        more = {key: value for key, value in more.items() if value}
        return {"options": options, "id": digest(numbers, *found.values()), **found, **more}

    @classmethod
    def from_history(cls, history: Mapping[str, Any]) -> Self:
        """Make fitted steps again from their record.

        Args:
            history: What `history` gave, or `uns["daskcorr"]` of an output.

        Returns:
            The steps, fitted.

        Examples:
            >>> import daskcorr as dc
            >>> scaled = dc.Preprocessor(scale=True).fit_transform([[1], [3]])
            >>> dc.Preprocessor.from_history(scaled.uns["daskcorr"]).mean_
            array([2.])
        """
        steps = cls(**{key: np.asarray(x).item() for key, x in history["options"].items()})
        steps.__dict__.update({f"{key}_": x for key, x in history.items() if key not in _ABOUT})
        steps.genes_, steps.edited_ = as_names(history["genes"]), history.get("edited")
        if "earlier" in history:
            steps.earlier_ = cls.from_history(history["earlier"])
        return steps

    def check_options(self) -> None:
        """Refuse options that no data could serve.

        Examples:
            >>> import daskcorr as dc
            >>> dc.Preprocessor(max_value=10).check_options()
            Traceback (most recent call last):
            daskcorr.errors.InputError: max_value does nothing alone; add scale=True (--scale)
        """
        for name, option in OPTIONS.items():
            if (value := getattr(self, name)) is _OFF[name] or value in (None, option.also):
                continue
            if option.kind is int:
                whole_number(name, value, least=option.least)
            is_positive = isinstance(value, numbers.Real) and 0 < float(value) < np.inf
            if option.kind is float and not is_positive:
                raise InputError(f"{name} must be a positive number, not {value!r}")
            if (other := option.needs) and not getattr(self, other):
                raise InputError(f"{name} does nothing alone; add {other}=True (--{other})")


def _as_given(table: Table, given: Table) -> Any:
    """The output as an `AnnData`, which is lazy if and only if the input is."""
    if not given.is_lazy:
        table = table.loaded("give the data as a zarr or h5ad file, which is streamed")
    table = replace(table, history=histories.fingerprinted(table))
    if given.is_lazy and not table.is_lazy:
        table = made_lazy(table)
    return to_anndata(table)


class _Guard(Operation):
    """Refuses values that the steps cannot take: at once, or in each block of lazy data."""

    def __init__(self, steps: list[Step]) -> None:
        self.lowest = {name: step.lowest for step in steps for name in step.words}

    def apply(self, block: Block, obs: Notes) -> Block:
        values = blocks.stored_values(block)
        if not np.isfinite([low := values.min(initial=0), values.max(initial=0)]).all():
            raise InputError(
                "the data holds missing or infinite values; preprocessing needs complete data"
            )
        self._check(float(low))
        return block

    def check_all(self, table: Table) -> None:
        table.require_complete("preprocessing")
        self._check(table.survey.low)

    def _check(self, low: float) -> None:
        if refusing := [name for name, lowest in self.lowest.items() if low < lowest]:
            raise InputError(
                f"the data holds values down to {low:g}, so it is not counts or intensities; "
                f"leave out {' and '.join(refusing)}"
            )
