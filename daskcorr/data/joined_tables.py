"""Queries and a reference as one table, so that one set of choices prepares both."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskcorr.data import blocks
from daskcorr.data.derivation import stacked
from daskcorr.data.labels import gene_positions
from daskcorr.data.names import no_notes
from daskcorr.data.obs import Obs
from daskcorr.data.table import Table


def joint_table(queries: Table, reference: Table, axis: str) -> Table:
    """The profiles of both in rows, queries first, over the reference's features by name."""
    if axis == "var":
        queries, reference = _transposed(queries), _transposed(reference)
    order = gene_positions(queries, reference.var_names, np.arange(reference.shape[1]))
    if not np.array_equal(order, np.arange(queries.shape[1])):
        queries = queries.with_columns(order)
    like = blocks.joined([queries.empty_block(), reference.empty_block()])
    values = stacked([queries, reference], [blocks.as_block] * 2, like)
    size = queries.nbytes + reference.nbytes
    # A query may well have a reference profile's name, so none is made unique.
    obs = _Both(queries.notes, reference.notes)
    return replace(reference, values=values, read_obs=obs, stored_bytes=size)


class _Both(Obs):
    """The names of both, which only a message needs."""

    def __init__(self, *parts: Obs) -> None:
        self.parts = parts

    def __call__(self) -> pd.DataFrame:
        return no_notes(self.names())

    def names(self) -> pd.Index:
        return self.parts[0].names().append(self.parts[1].names())


def _transposed(table: Table) -> Table:
    return Table(table.loaded().values.T, table.var.copy, table.obs)
