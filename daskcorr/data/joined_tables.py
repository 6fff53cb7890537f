"""Queries and a reference as one table, so that one set of choices prepares both."""

import functools
import uuid
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import Task

from daskcorr.data import blocks
from daskcorr.data.labels import gene_positions
from daskcorr.data.names import no_notes
from daskcorr.data.obs import Obs
from daskcorr.data.table import Table
from daskcorr.runtime import tiling


def joint_table(queries: Table, reference: Table, axis: str) -> Table:
    """The profiles of both in rows, queries first, over the reference's features by name."""
    if axis == "var":
        queries, reference = _transposed(queries), _transposed(reference)
    order = gene_positions(queries, reference.var_names, np.arange(reference.shape[1]))
    if not np.array_equal(order, np.arange(queries.shape[1])):
        queries = queries.with_columns(order)
    if queries.is_lazy or reference.is_lazy:
        values = _stacked(queries, reference)
    else:
        values = blocks.joined([blocks.as_block(table.values) for table in (queries, reference)])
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


def _stacked(*tables: Table) -> Any:
    import dask.array as da

    name, graph, heights = f"joined-{uuid.uuid4().hex}", {}, list[int]()
    for table in tables:
        if table.is_lazy:
            needed, tasks = table.block_tasks()
            graph.update(needed)
        else:
            parts = table.scan(blocks.as_block)
            tasks = [Task(None, functools.partial(blocks.as_block, part)) for part in parts]
        for task, rows in zip(tasks, table.row_spans(), strict=True):
            graph[name, len(heights), 0] = Task((name, len(heights), 0), task.func, *task.args)
            heights.append(tiling.size(rows))
    like = blocks.joined([table.empty_block() for table in tables])
    return da.Array(graph, name, (tuple(heights), like.shape[1:]), meta=like)
