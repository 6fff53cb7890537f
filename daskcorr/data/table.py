"""A labelled matrix of observations by variables, in memory or lazy, read by blocks of rows."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import dask
import numpy as np
import pandas as pd
from dask.task_spec import DataNode, List, Task, TaskRef
from scipy import sparse

from daskcorr.data import blocks, compact_names, row_readers
from daskcorr.data.derivation import RowWise, derived
from daskcorr.data.names import unique_names
from daskcorr.data.obs import ChosenObs, Obs
from daskcorr.data.survey import Survey, survey_block
from daskcorr.errors import InputError
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Block, Lazy, Matrix

Sum = TypeVar("Sum")


@dataclass(frozen=True, eq=False)
class Table:
    """`values` is a NumPy array, a SciPy sparse matrix, or a Dask array of either.

    `obs` is read on first use, and `notes` gives parts of it: an atlas's is larger than most
    budgets. `history` holds the fitted preprocessing, and `stored_bytes` the size of lazy sparse
    values, where known.
    `origin` is the matrix of the file or AnnData that the values were first read from, if any.
    """

    values: Matrix
    read_obs: Callable[[], pd.DataFrame]
    var: pd.DataFrame
    is_embedding: bool = False
    history: Mapping[str, Any] = field(default_factory=dict)
    stored_bytes: int | None = None
    origin: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.read_obs, Obs):
            object.__setattr__(self, "read_obs", Obs(self.read_obs))

    @property
    def notes(self) -> Obs:
        """The reader of `obs`, and of its names or one column alone."""
        return cast(Obs, self.read_obs)

    @property
    def shape(self) -> tuple[int, int]:
        """Observations and variables."""
        return int(self.values.shape[0]), int(self.values.shape[1])

    @property
    def is_lazy(self) -> bool:
        """Whether the values are a Dask array."""
        return bool(dask.is_dask_collection(self.values))

    @property
    def chunked(self) -> Lazy:
        """The values of a lazy table."""
        return self.values

    def by_rows(self) -> Block:
        """The values of a table in memory, in a form that gives rows quickly."""
        return self.values.tocsr() if blocks.is_sparse(self.values) else self.values

    @property
    def is_sparse(self) -> bool:
        """Whether the blocks are sparse."""
        return bool(sparse.issparse(self.chunked._meta if self.is_lazy else self.values))

    @property
    def nbytes(self) -> int:
        """The memory that the values take once loaded, or an upper bound."""
        if not self.is_lazy:
            return blocks.nbytes(self.values)
        each = blocks.float_type(self.values.dtype).itemsize + 4 * self.is_sparse
        return (
            self.stored_bytes + 4 * self.shape[0]
            if self.stored_bytes is not None
            else int(self.shape[0] * self.shape[1] * each)
        )

    @property
    def runs(self) -> Any:
        """The reader of any run of rows, if the values are lazy and have one."""
        return row_readers.attached(self.values) if self.is_lazy else None

    @functools.cached_property
    def obs(self) -> pd.DataFrame:
        """Annotations of the rows."""
        return self.read_obs()

    @property
    def obs_names(self) -> pd.Index:
        """Unique names of the rows."""
        return self.notes.names()

    @functools.cached_property
    def var_names(self) -> pd.Index:
        """Unique names of the columns."""
        return unique_names(self.var.index, "var")

    def names(self, axis: str) -> pd.Index:
        """Unique names along `axis`."""
        return self.obs_names if axis == "obs" else self.var_names

    def row_spans(self) -> list[slice]:
        """The rows of each block."""
        step = blocks.block_rows(self.shape[1], is_sparse=self.is_sparse)
        return tiling.spans(self.shape[0], step)

    def scan(
        self, function: Callable[..., Any], *shared: Any, with_rows: bool = False, **options: Any
    ) -> list[Any]:
        """`function(*shared, block)` for each block, in order. `options` are those of `run`.

        If `with_rows`, the block's rows are passed before it.
        """
        call, spans = functools.partial(_on_block, with_rows), self.row_spans()
        graph, tasks = self.block_tasks()
        if self.is_lazy:
            items = [List(DataNode(None, at), task) for at, task in zip(spans, tasks, strict=True)]
            return run(call, items, function, *shared, graph=graph, **options)

        def on_rows(i: int) -> Any:
            return call(function, *shared, (spans[i], tasks[i]()))

        return run(on_rows, range(len(spans)), local=True, **options)

    def total(self, function: Callable[..., Sum], *shared: Any, label: str | None = None) -> Sum:
        """The sum of what `scan` gives, added in order and never held all at once."""
        running: list[Any] = []

        def add(part: Any) -> None:
            running.append(running.pop() + part if running else part)

        self.scan(function, *shared, consume=add, label=label)
        return cast(Sum, running[0])

    def mapped(self, function: RowWise, like: Block, *, label: str | None = None) -> Matrix:
        """`function` of every block, lazy if the values are. `like` is a result of no rows."""
        if self.is_lazy:
            return derived([self], [function], like)
        return self._collected(function, like, label)

    def rows_at(self, rows: Array) -> Matrix:
        """Some rows of the values. If those are lazy, `rows` must ascend."""
        if self.is_lazy:
            return derived([self], [blocks.as_block], self.empty_block(), rows)
        return self.by_rows()[rows]

    def _collected(self, function: RowWise, like: Block, label: str | None) -> Block:
        if sparse.issparse(like):
            return blocks.joined(self.scan(function, label=label))
        result, spans = np.empty((self.shape[0], like.shape[1]), like.dtype), iter(self.row_spans())

        def keep(block: Block) -> None:
            result[next(spans)] = blocks.dense(block)

        self.scan(function, consume=keep, label=label)
        return result

    def empty_block(self) -> Block:
        """A block of no rows."""
        empty = np.empty((0, self.shape[1]), blocks.float_type(self.values.dtype))
        return sparse.csr_matrix(empty) if self.is_sparse else empty

    def loaded(self, way_out: str = "use fewer samples or genes") -> "Table":
        """The table with its values in memory."""
        if not self.is_lazy:
            return self
        memory.require(self.nbytes * (1 + self.is_sparse), "loading the data", way_out)
        return self.with_values(self._collected(blocks.as_block, self.empty_block(), "reading"))

    def with_values(self, values: Matrix) -> "Table":
        """The same numbers held another way. What is known about them is kept."""
        table = replace(self, values=values)
        known = ("obs", "var_names", "survey")
        vars(table).update({key: vars(self)[key] for key in known if key in vars(self)})
        return table

    def with_columns(self, positions: Array) -> "Table":
        """The table of the variables at `positions`."""
        select = functools.partial(blocks.columns, positions)
        values = self.mapped(select, select(self.empty_block()))
        var = self.var.set_axis(self.var_names).iloc[positions]
        return replace(self, values=values, var=var)

    def with_named_rows(self) -> "Table":
        """The table with unnamed samples named by their positions, to know them after a filter."""
        if not self.notes.is_unnamed():
            return self
        names = compact_names.gathered(self.notes.texts(), self.shape[0])
        return replace(self, read_obs=self.obs.set_axis(names).copy)

    def filtered(self, is_kept: Array) -> "Table":
        """The table of the samples that are flagged, which keep their names."""
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        return replace(self, values=self.rows_at(rows), read_obs=ChosenObs(self.notes, rows))

    @property
    def survey(self) -> Survey:
        """What one pass finds in the values. Infinity is refused here."""
        # Before Python 3.12, `cached_property` would hold one lock for all tables while it waits.
        if "survey" not in vars(self):
            found = Survey.of(self.scan(survey_block, label="checking"), self.row_spans())
            if found.first_infinite:
                raise InputError(
                    f"{self.cell(found.first_infinite, 'is infinite')}; replace or drop it "
                    "(the logarithm of zero is a common cause)"
                )
            vars(self)["survey"] = found
        return cast(Survey, vars(self)["survey"])

    def require_complete(self, who: str, way_out: str = "fill it, or drop the gene") -> None:
        """Refuse missing values, naming the first."""
        if missing := self.survey.first_missing:
            raise InputError(
                f"{self.cell(missing, 'is missing')}; {who} cannot take NaN: {way_out}"
            )

    def cell(self, position: tuple[int, int], state: str) -> str:
        """A phrase that names one cell."""
        row, column = position
        return (
            f"gene {str(self.var_names[column])!r} {state} in sample {str(self.obs_names[row])!r}"
        )

    def block_tasks(self) -> tuple[dict[Any, Any], list[Any]]:
        """The values' graph, and for each block a task that cuts it from their chunks."""
        if not self.is_lazy:
            held = self.by_rows()
            return {}, [Task(None, blocks.rows_of, held, rows) for rows in self.row_spans()]
        (values,) = dask.optimize(self.values)
        tops, keys = [0, *itertools.accumulate(values.chunks[0])], values.__dask_keys__()
        if len(keys[0]) > 1:
            band = self.nbytes * max(values.chunks[0]) / self.shape[0]
            memory.require(band, "reading one band of chunks", "store the data by rows (CSR)")
        tasks = []
        for rows in self.row_spans():
            numbers, cuts = zip(*tiling.overlaps(tops, rows), strict=True)
            chunks = List(*(List(*map(TaskRef, keys[i])) for i in numbers))
            tasks.append(Task(None, functools.partial(_assembled, cuts), chunks))
        return dict(values.__dask_graph__()), tasks


def _on_block(with_rows: bool, function: Callable[..., Any], *args: Any) -> Any:
    *shared, (rows, block) = args
    return function(*shared, rows, block) if with_rows else function(*shared, block)


def _assembled(cuts: Sequence[slice], chunks: Sequence[Sequence[Block]]) -> Block:
    bands = zip(cuts, chunks, strict=True)
    parts = ([blocks.rows_of(chunk, rows) for chunk in band] for rows, band in bands)
    return blocks.joined([blocks.joined(band, axis=1) for band in parts])
