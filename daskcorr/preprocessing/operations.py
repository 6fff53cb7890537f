"""What fitted steps do to a block of samples. Neighbouring steps fuse into one operation."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.data.names import no_notes
from daskcorr.data.table import Table
from daskcorr.data.table_caching import before_growing
from daskcorr.errors import InputError
from daskcorr.kernels import cores, counts
from daskcorr.runtime import tiling
from daskcorr.types import Array, Block, Lazy, Sparse

# Some columns of `obs` by their titles, with a value for each sample of a block.
Notes = Mapping[str, Array]
_DENSE_VALUES = 2**21


class Operation:
    """A function of a block that treats each sample alone. `fills_zeros` ends its sparsity."""

    fills_zeros: ClassVar[bool] = False

    def apply(self, block: Block, obs: Notes) -> Block:
        """A new block, of the same dtype. The one given may have no rows, and must not change."""
        raise NotImplementedError

    def titles(self) -> Sequence[str]:
        """The columns of `obs` that `apply` needs."""
        return ()

    def var(self, given: pd.DataFrame) -> pd.DataFrame:
        """The `var` of the output."""
        return given

    def then(self, other: "Operation") -> "Operation | None":
        """One operation that does this and then the `other`, if there is a quicker one."""
        return None


def fused(operations: Iterable[Operation]) -> list[Operation]:
    """The same work in as few operations as can do it."""
    found = list[Operation]()
    for operation in operations:
        if found and (both := found[-1].then(operation)):
            found[-1] = both
        else:
            found.append(operation)
    return found


def applied(
    operations: Sequence[Operation], table: Table, entries: int | None, *, is_output: bool = False
) -> Table:
    """The table after the operations, in one pass, with this many `entries` if that is known."""
    obs = {}
    for title in (title for operation in operations for title in operation.titles()):
        if title not in table.notes.titles():
            raise InputError(
                f"the samples have no column {title!r}; a sheet can add one (--samples)"
            )
        obs[title] = table.notes.column(title)
    function = functools.partial(_apply, operations, obs)
    like, size = function(slice(0, 0), table.empty_block()), table.stored_bytes
    is_filled, each = any(x.fills_zeros for x in operations), like.dtype.itemsize
    if is_filled or (is_output and not sparse.issparse(like)):
        each += 4 * sparse.issparse(like)
        table = before_growing(table, table.shape[0] * like.shape[1] * each)
    if is_filled or not sparse.issparse(like):
        size = None
    elif entries is not None:
        size = entries * (4 + each)
    if obs:
        values = _mapped_with_rows(table, function, like)
    else:
        values = table.mapped(functools.partial(function, slice(None)), like, label="preprocessing")
    return replace(table, values=values, var=var_after(operations, table.var), stored_bytes=size)


def _mapped_with_rows(table: Table, function: Callable[[slice, Block], Block], like: Block) -> Any:
    """`Table.mapped`, for a function that must know which rows a block has."""
    if not table.is_lazy:
        return blocks.joined(table.scan(function, with_rows=True, label="preprocessing"))
    whole: Lazy = table.mapped(blocks.as_block, table.empty_block())
    spans, chunks = table.row_spans(), (whole.chunks[0], like.shape[1:])
    return whole.map_blocks(
        lambda block, block_id: function(spans[block_id[0]], block), chunks=chunks, meta=like
    )


def _apply(operations: Sequence[Operation], obs: Notes, rows: slice, block: Block) -> Block:
    own = {title: values[rows] for title, values in obs.items()}
    for operation in operations:
        block = operation.apply(block, own)
    return block


def var_after(operations: Iterable[Operation], var: pd.DataFrame) -> pd.DataFrame:
    """The `var` that the operations make of this one."""
    return functools.reduce(lambda given, operation: operation.var(given), operations, var)


@dataclass(frozen=True)
class Selection(Operation):
    """The steps that keep zeros: normalise over the columns `counted`, take `kept`, and log.

    None means all columns.
    """

    counted: Array | None = None
    target_sum: float | None = None
    kept: Array | None = None
    log1p: bool = False

    def then(self, other: Operation) -> "Selection | None":
        # The registry has these steps once each, and the total is taken before the logarithm.
        if not isinstance(other, Selection):
            return None
        if other.target_sum:
            return replace(self, counted=self.kept, target_sum=other.target_sum)
        if other.kept is not None:
            return replace(self, kept=other.kept if self.kept is None else self.kept[other.kept])
        return replace(self, log1p=self.log1p or other.log1p)

    def var(self, given: pd.DataFrame) -> pd.DataFrame:
        return given if self.kept is None else given.iloc[self.kept]

    def apply(self, block: Block, obs: Notes) -> Block:
        if self.kept is None and self.target_sum is None and not self.log1p:
            return block
        factors = np.ones(block.shape[0])
        if self.target_sum is not None:
            totals = row_sums(block, self.counted)
            factors = self.target_sum / np.where(totals == 0, 1, totals)
        if sparse.issparse(block):
            block = self._of_sparse(block, factors)
        else:
            block = block.copy() if self.kept is None else blocks.columns(self.kept, block)
            block *= factors[:, None]
        if self.log1p:
            np.log1p(blocks.stored_values(block), out=blocks.stored_values(block))
        return block

    def _of_sparse(self, block: Sparse, factors: Array) -> Sparse:
        kept = np.arange(block.shape[1]) if self.kept is None else self.kept
        targets = np.full(block.shape[1], -1, np.int32)
        targets[kept] = np.arange(len(kept))
        parts = counts.selected(blocks.parts(block), targets, factors)
        found = sparse.csr_matrix(parts, (block.shape[0], len(kept)))
        if (kept[1:] < kept[:-1]).any():
            found.sort_indices()
        found.has_canonical_format = True
        return found


def row_sums(block: Block, counted: Array | None = None) -> Array:
    """Each sample's total in float64, over the columns `counted` or over all."""
    if not sparse.issparse(block):
        return (block if counted is None else block.take(counted, 1)).sum(1, dtype=np.float64)
    flags = np.zeros(0 if counted is None else block.shape[1], np.float32)
    flags[counted] = 1
    return counts.totals(blocks.parts(block), flags)


@dataclass(frozen=True)
class Projection(Operation):
    """The steps that fill zeros in: scale, clip, and PCA. Each is skipped while it is None."""

    mean: Array | None = None
    sd: Array | None = None
    max_value: float | None = None
    centre: Array | None = None
    components: Array | None = None
    fills_zeros = True

    def then(self, other: Operation) -> "Projection | None":
        if not isinstance(other, Projection):
            return None
        return replace(self, centre=other.centre, components=other.components)

    def var(self, given: pd.DataFrame) -> pd.DataFrame:
        if self.components is None:
            return given
        return no_notes(pd.Index([f"PC{i + 1}" for i in range(len(self.components))]))

    def apply(self, block: Block, obs: Notes) -> Block:
        width = block.shape[1] if self.components is None else len(self.components)
        result = np.empty((block.shape[0], width), block.dtype)
        if self.components is not None and sparse.issparse(block):
            block, zero = self.above_zero(block)
            start = np.einsum("cg,g", self.components, zero - self.centre)
            counts.projected(blocks.parts(block), self.components.T.copy(), start, result)
            return result
        loadings = None if self.components is None else np.ascontiguousarray(self.components)
        for rows in pieces(block):
            values = self.scaled(blocks.row_range(block, rows))
            if loadings is not None:
                # Unlike BLAS, this gives a sample the same bits in any block.
                values = cores.pair_sums(cores.PRODUCTS, values - self.centre, loadings)
            result[rows] = values
        return result

    def scaled(self, block: Block) -> Array:
        """A block as a new float64 array, standardised if that step is on."""
        values = blocks.dense(block).astype(np.float64)
        if self.mean is not None and self.sd is not None:
            values -= self.mean
            values /= self.sd
        if self.max_value is not None:
            np.clip(values, -self.max_value, self.max_value, out=values)
        return values

    def above_zero(self, block: Sparse) -> tuple[Sparse, Array]:
        """`scaled` of a sparse block, as a sparse one plus a row that every sample has."""
        zero = self.scaled(np.zeros(block.shape[1]))
        if self.mean is None:
            return block.astype(np.float64), zero
        scaling, limit = np.array([self.mean, self.sd, zero]), float(self.max_value or np.inf)
        data = counts.above_zero(block.data, block.indices, scaling, limit)
        return sparse.csr_matrix((data, block.indices, block.indptr), block.shape), zero


def pieces(block: Block) -> list[slice]:
    """Rows few enough to be made dense at once."""
    return tiling.spans(block.shape[0], max(1, _DENSE_VALUES // block.shape[1]))
