"""What reading, preprocessing and preparing a job's input take."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.data import blocks, compact_names
from daskcorr.data.names import NOUNS
from daskcorr.data.survey import survey_block
from daskcorr.data.table import Table
from daskcorr.data.table_caching import SMALL_BYTES, BlockReader, is_worth_keeping, is_worth_loading
from daskcorr.errors import InputError
from daskcorr.metrics.registry import PRECOMPUTED, get_metric
from daskcorr.pairwise import derived, routes
from daskcorr.pairwise.building import default_metric, precision
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.sources.base import InMemory
from daskcorr.planning.plan import FEWER_SAMPLES, Need, Plan
from daskcorr.preprocessing import demands
from daskcorr.preprocessing.filters import CellFilter
from daskcorr.runtime import memory, task_context
from daskcorr.types import DType

_ROUTES = {
    routes.IN_MEMORY: "Profiles are prepared in memory, and tiles computed from them.",
    routes.ON_DISK: "Profiles are prepared into scratch files, and tiles computed from them.",
    routes.SUMMARISED: "One pass over the cells gives all that is needed of each gene.",
    routes.STREAMED: "Cells are streamed in blocks, once for each panel of genes, and never held.",
}
_FILTERS = CellFilter.__dataclass_fields__.keys()
_COPIES_OF_A_BLOCK = 3
_COPIES_OF_A_TILE = 3
_TILE = 1024, 384


def _tile_workspace(shape: tuple[int, int], dtype: DType, row_bytes: int = 0) -> float:
    height, width = map(min, shape, _TILE)
    return float(
        _COPIES_OF_A_TILE * height * width * dtype.itemsize + 2 * (height + width) * row_bytes
    )


def _block_bytes(table: Table) -> float:
    rows = blocks.block_rows(table.shape[1], is_sparse=table.is_sparse)
    return table.nbytes * min(rows / table.shape[0], 1)


class Read:
    """Tables that a job passes over by blocks, after the preprocessing `steps`.

    The job keeps the names along `axis`, and the `columns` of annotations.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        steps: Mapping[str, Any],
        axis: str = "obs",
        columns: Sequence[Any] = (),
    ) -> None:
        self.tables, self.steps, self.shape = tables, steps, tables[0].shape
        self.names = sum(compact_names.nbytes(table.names(axis)) for table in tables)
        self.dtype, self.workspace = np.dtype(np.float32), self._passing()
        self.size, self.is_filtered = max(self.shape), bool(_FILTERS & steps.keys())
        self.held = float(
            self.names
            + sum(map(compact_names.column_bytes, columns))
            + sum(table.nbytes for table in tables if not table.is_lazy)
            + 8 * tables[0].shape[0] * self.is_filtered
        )

    def _passing(self) -> float:
        """What a thread takes in a pass over the data."""
        grains = (table.runs.grain if table.runs else 0 for table in self.tables)
        return _COPIES_OF_A_BLOCK * max(map(_block_bytes, self.tables)) + max(grains)

    def needs(self) -> list[Need]:
        table = self.tables[-1]
        way_out = "store it in smaller chunks (daskcorr convert)"
        found = [Need(0, "reading the data by blocks", way_out, self._passing())]
        if self.is_filtered:
            found.append(Need(self.names, "filtering the samples", FEWER_SAMPLES))
        for what, nbytes, threads in demands.of_steps(self.steps, table.shape, least=True):
            workspace = self._passing() * threads / task_context.threads()
            found.append(Need(nbytes, what, demands.FEWER_GENES, workspace))
        return found

    def add_to(self, plan: Plan) -> None:
        """There is nothing to choose."""


class Compared(Read):
    """The distances of a table. Only its first block is read, and stands for the rest."""

    def __init__(
        self,
        table: Table,
        reference: Table | None,
        steps: Mapping[str, Any],
        columns: Sequence[Any] = (),
        *,
        axis: str = "obs",
        metric: str | None = None,
        dtype: Any = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        if axis == "var" and "n_pcs" in steps:
            raise InputError(
                "principal components replace the genes; leave --n-pcs out to compare genes"
            )
        if steps and metric == PRECOMPUTED:
            raise InputError("a precomputed matrix cannot be preprocessed; leave those flags out")
        super().__init__([table, reference] if reference else [table], steps, axis, columns)
        self.ready, self.axis, self.metric = _after(table, steps), axis, None
        n = self.ready.shape[axis == "var"]
        self.dtype = precision(dtype, np.float32)
        self.shape = n, _after(reference, steps).shape[axis == "var"] if reference else n
        self.is_square, self.length = reference is None, self.ready.shape[axis == "obs"]
        self.is_euclidean, self.name = bool(options.get("is_euclidean")), PRECOMPUTED
        self.workspace = _tile_workspace(self.shape, self.dtype, 4 * min(self.length, 256))
        if metric == PRECOMPUTED:
            return
        by_columns = table.is_lazy and table.chunked.numblocks[1] > 1
        first = table.empty_block() if by_columns or steps else next(iter(BlockReader(table)))
        chosen = get_metric(metric or default_metric(self.ready, axis), **options)
        routes.check_length(self.ready, axis, chosen)
        survey = survey_block(first if first.shape[0] else np.ones((1, 1), np.float32))
        survey = replace(survey, length=self.length)
        self.metric = chosen.adapt(chosen, survey) if chosen.adapt else chosen
        self.is_euclidean, self.name = self.metric.is_euclidean, self.metric.name

    def needs(self) -> list[Need]:
        table, found = self.tables[0], super().needs()
        if self.metric is None:
            way_out = "compute the distances with daskcorr"
            return [Need(table.nbytes * table.is_lazy, "a precomputed matrix", way_out)]
        if self.axis == "var" and not self.is_square:
            nbytes = 2 * sum(one.nbytes for one in self.tables)
            found.append(Need(nbytes, "comparing genes with a reference", FEWER_SAMPLES))
        return found

    def add_to(self, plan: Plan) -> None:
        (n, m), table = self.shape, self.tables[0]
        plan.pairs /= 1 + self.is_square
        if self.metric is None:
            plan.steps.append(f"A precomputed {n:,} x {n:,} matrix, held in memory.")
            plan.held += table.nbytes * table.is_lazy
            plan.pair_seconds = InMemory.pair_seconds
            return
        ready, axis = self.ready, self.axis
        if not self.is_square:
            ready, axis = _like((n + m, self.length), ready), "obs"
        route = routes.choose(ready, axis, self.metric, self.dtype)
        against = f" against {m:,}" * (not self.is_square)
        what = f"{n:,} {NOUNS[self.axis]}s{against}, each of {route.length:,} values"
        plan.steps += [f"{what}, by {self.name}.", _ROUTES[route.kind]]
        plan.pair_seconds, plan.scratch = route.pair_seconds, route.scratch_bytes
        reading = routes.reading_seconds(table)
        plan.seconds = reading * (2 + 2 * bool(self.steps))
        plan.seconds += demands.seconds(self.steps, table.shape)
        plan.by_passes = route.kind == routes.STREAMED
        plan.row_bytes = route.row_bytes
        self._loading(plan, route)
        if route.kind == routes.STREAMED:
            panels = min(0.4 * memory.budget(), 12 * min(n / 2, 8192) ** 2 * plan.threads)
            plan.stage(max(panels, 4 * route.scratch_bytes) + plan.threads * self._passing())
            plan.pair_seconds += reading / (panels / plan.threads / 12)
        elif route.kind != routes.ON_DISK:
            plan.resident = route.n * route.row_bytes
            plan.held += plan.resident
        plan.stage(plan.threads * self._passing())
        if record := derived.record_of(self.metric):
            plan.sweeps(1)
            plan.by_passes, plan.pair_seconds = True, 2 * record.pair_seconds

    def _loading(self, plan: Plan, route: routes.Route) -> None:
        """The forms of the data that come into memory because they are small beside the budget."""
        table, passing = self.tables[0], plan.threads * self._passing()
        is_streamed = route.kind in (routes.STREAMED, routes.SUMMARISED) and not self.steps
        if (
            table.is_lazy
            and is_worth_loading(table)
            and (not is_streamed or table.nbytes <= SMALL_BYTES)
        ):
            plan.stage(table.nbytes * (1 + table.is_sparse) + passing)
            plan.held += table.nbytes
        if not self.steps:
            return
        chosen = _after(table, {"n_top_genes": self.steps.get("n_top_genes")})
        is_kept = chosen.shape[1] < table.shape[1] and is_worth_keeping(chosen)
        for _, nbytes, threads in demands.of_steps(self.steps, table.shape, least=False):
            plan.stage(nbytes + threads * self._passing() + chosen.nbytes * is_kept)
        plan.held += self.ready.nbytes if is_worth_loading(self.ready) else chosen.nbytes * is_kept


class Stored:
    """Distances that are given, as a store or a `Distances`."""

    def __init__(self, matrix: Distances) -> None:
        self.source, self.name = matrix.source, matrix.metric
        self.is_euclidean, self.is_square = matrix.is_euclidean, matrix.source.is_square
        self.shape, self.dtype = matrix.shape, matrix.source.dtype
        self.size, self.is_filtered = max(self.shape), False
        self.held = float(compact_names.nbytes(matrix.names))
        self.workspace = _tile_workspace(self.shape, self.dtype)

    def needs(self) -> list[Need]:
        return []

    def add_to(self, plan: Plan) -> None:
        n, m = self.shape
        kind = "lazy" if self.source.is_computed else "stored"
        plan.by_passes = self.source.by_passes
        plan.steps.append(f"A {kind} {n:,} x {m:,} matrix of {self.name} distances.")
        plan.pairs, plan.pair_seconds = plan.pairs / (1 + self.is_square), self.source.pair_seconds


def _after(table: Table, steps: Mapping[str, Any]) -> Table:
    """A table of the shape and size that preprocessing would give."""
    width = demands.widest(steps, table.shape[1])
    is_dense = demands.fills_zeros(steps)
    like = _like((table.shape[0], width), table, dense=is_dense)
    return replace(like, is_embedding=table.is_embedding or "n_pcs" in steps)


def _like(shape: tuple[int, int], table: Table, *, dense: bool = False) -> Table:
    import dask.array as da

    values, size = da.empty(shape, dtype=blocks.float_type(table.values.dtype), chunks=-1), None
    if table.is_sparse and not dense:
        values = values.map_blocks(sparse.csr_matrix, meta=table.empty_block())
        size = table.nbytes * math.prod(shape) // math.prod(table.shape)
    return Table(values, pd.DataFrame, pd.DataFrame(), stored_bytes=size)
