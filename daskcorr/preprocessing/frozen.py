"""Bringing new data to where training data was, whichever of the steps it has had already."""

from daskcorr.data import histories
from daskcorr.data.names import is_unnamed
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.preprocessing.preprocessor import Preprocessor


def steps_of(table: Table) -> Preprocessor | None:
    """The fitted steps that a table has been through, if any."""
    return Preprocessor.from_history(histories.checked(table)) if table.history else None


def still_needed(table: Table, steps: Preprocessor | None) -> list[Preprocessor]:
    """Those of `steps`, and of the ones before them, that the table has not been through."""
    if steps is None or (not table.history and _is_only_output(table, steps)):
        return []
    had, needed = steps_of(table), list[Preprocessor]()
    while steps and not (had and had.history()["id"] == steps.history()["id"]):
        needed, steps = [steps, *needed], steps.earlier_
    if had and steps is None:
        raise InputError(
            "the data was preprocessed by other steps than the training data, or by a new fit of "
            "them; give it raw, and the fitted steps will be applied"
        )
    if any(step.edited_ for step in needed) or (
        had and steps and steps.edited_ and had.edited_ is False
    ):
        raise InputError(
            "the training data's X was changed after its preprocessing, and that change cannot be "
            "repeated on this data; fit again on the Preprocessor's own output, or delete "
            'uns["daskcorr"], fit again, and prepare new data in the same way yourself'
        )
    if had and steps and had.edited_ and not steps.edited_:
        raise InputError(
            "the data's X was changed after its preprocessing, and the training data's was not; "
            'give it raw, without uns["daskcorr"], and the fitted steps will be applied'
        )
    return needed


def caught_up(table: Table, steps: Preprocessor | None) -> Table:
    """The table after the steps that it still needs. Every sample is kept."""
    for step in still_needed(table, steps):
        table = step.transform_table(table)
    return table


def like_training_data(table: Table, steps: Preprocessor | None) -> Table:
    """`caught_up` for files and AnnData. A bare array or DataFrame is taken as it is."""
    return caught_up(table, steps) if table.origin or table.history else table


def _is_only_output(table: Table, steps: Preprocessor) -> bool:
    """Whether data with no record has the output's columns, and those are not the input's."""
    names, first = steps.get_feature_names_out(), steps
    while first.earlier_:
        first = first.earlier_
    if steps.n_pcs and set(table.var_names) == set(names):
        return True
    if is_unnamed(table.var_names) or is_unnamed(first.genes_):
        return table.shape[1] == len(names) != len(first.genes_)
    # Without a total to take, the kept genes alone would serve as raw data too.
    counted = first.genes_ if first.expressed_ is None else first.genes_[first.expressed_]
    return first.target_sum is not None and set(table.var_names) == set(names) != set(counted)
