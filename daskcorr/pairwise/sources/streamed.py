"""Genes against genes, summed over cells that are read in blocks and never held."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from daskcorr.data import blocks, scratch_copies, table_caching
from daskcorr.data.moments import Moments
from daskcorr.data.table import Table
from daskcorr.kernels import columns, squares
from daskcorr.kernels import sparse as kernels
from daskcorr.metrics import magnitudes
from daskcorr.metrics.registry import Metric, Stream
from daskcorr.pairwise.routes import SPARSE_UP_TO, Route
from daskcorr.pairwise.sources.base import Facts, Source, count, part, zero_diagonal
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Block, DType, Index, Sparse

# Cells added at a time. It is fixed, so that sums do not depend on the blocks or the budget.
_STRETCH = 1024
_TILE = 384
_WIDEST = 8192
_SPARSE_GROUP_BYTES = 2**22  # the columns of a group are read over and over, from cache
_CLOSED_AT_ONCE = 2**17


class Streamed(Source):
    """Every tile costs one pass over the data, so tiles are as large as the budget allows."""

    by_passes = True

    def __init__(
        self,
        table: Table,
        moments: Moments,
        metric: Metric,
        route: Route,
        facts: Facts,
        dtype: DType,
    ) -> None:
        super().__init__(facts, dtype)
        assert metric.stream
        self.reader = table_caching.reader_of(table)
        self.stream: Stream = metric.stream
        if self.stream.affine:  # it scales each gene by its own size
            sizes = moments.magnitude
            magnitudes.require_summable(sizes.min(where=sizes > 0, initial=1))
        self.metric, self.moments, self.working = metric, moments, route.dtype
        self.is_local, self.pair_seconds = not table.is_lazy, route.pair_seconds
        density = moments.nonzero.mean() / moments.n
        self.is_sparse = table.is_sparse and self.stream.of_products and density <= SPARSE_UP_TO
        self.group_bytes = memory.allowance(min(_SPARSE_GROUP_BYTES, table.nbytes), 1 / 24)

    def pass_shape(self, unit: int) -> tuple[int, int]:
        each = 8 * len(self.stream.start) + self.dtype.itemsize
        # A grid of g by g gives g * g / 2 blocks' worth of work, which should fill the slots.
        wanted = min(
            self.n / math.ceil(math.sqrt(2 * task_context.slots(local=self.is_local))), _WIDEST
        )
        wanted = math.ceil(wanted / unit) * unit
        side = math.isqrt(memory.allowance(wanted**2 * each, 0.4) // each) // unit * unit
        return (max(side, unit),) * 2

    @np.errstate(over="ignore", invalid="ignore")  # what overflows is done again, or refused
    def tile(self, rows: Index, cols: Index) -> Array:
        (down, row_order), (across, col_order) = _distinct(rows), _distinct(cols)
        same = isinstance(down, slice) and isinstance(across, slice) and down == across
        tile = (self._sparse_pass if self.is_sparse else self._dense_pass)(down, across, same)
        if same:
            squares.mirror(tile)
        zero_diagonal(tile, down, across)
        if self.is_sparse and np.isnan(tile.max()):
            self._redo_cancelled(tile, down, across)
        return np.ascontiguousarray(tile[row_order][:, col_order])

    def _finished(self, core: Array) -> Array:
        tile = self.metric.finish(core)
        return tile if self.metric.is_trusted else magnitudes.checked(self.metric, tile, self.dtype)

    def _redo_cancelled(self, tile: Array, rows: Index, cols: Index) -> None:
        i, j = (np.flatnonzero(np.isnan(tile.max(axis=axis))) for axis in (1, 0))
        exact, first = self._dense_pass(part(rows, i), part(cols, j), False), tile[np.ix_(i, j)]
        tile[np.ix_(i, j)] = np.where(np.isnan(first), exact, first)

    def _selected(self, rows: Index, cols: Index, same: bool) -> Iterator[list[Block]]:
        for block in self.reader:
            yield [blocks.columns(genes, block) for genes in ([rows] if same else [rows, cols])]

    def _dense_pass(self, rows: Index, cols: Index, same: bool) -> Array:
        stream, chosen = self.stream, [rows] if same else [rows, cols]
        step = min(_TILE, 96 * -(-count(rows) // 288)) if same else _TILE  # to skip the lower half
        spans = [tiling.spans(count(genes), step) for genes in chosen]
        affine = [self._affine(genes) for genes in chosen]
        start = np.array(stream.start)[:, None, None]
        sums = {
            (i, j): start + np.zeros((tiling.size(down), tiling.size(across)))
            for (i, down), (j, across) in itertools.product(
                enumerate(spans[0]), enumerate(spans[-1])
            )
            if i <= j or not same
        }
        totals = [[np.zeros(tiling.size(span)) for span in side] for side in spans]
        for stretch in _stretches(self._selected(rows, cols, same)):
            ready = [
                [self._prepared(values, span, *own) for span in side]
                for values, own, side in zip(stretch, affine, spans, strict=True)
            ]
            for total, piece in zip(itertools.chain(*totals), itertools.chain(*ready), strict=True):
                total += stream.totals(piece)
            for (i, j), pair in sums.items():
                stream.add(pair, ready[0][i], ready[-1][j])
        tile = np.zeros((count(rows), count(cols)), self.dtype)
        for (i, j), pair in sums.items():
            tile[spans[0][i], spans[-1][j]] = self._finished(
                stream.close(pair, totals[0][i], totals[-1][j])
            )
        return tile

    def _affine(self, genes: Index) -> tuple[Array, Array, Array]:
        if self.stream.affine:
            return self.stream.affine(self.moments[genes])
        return np.zeros(count(genes)), np.zeros(count(genes)), np.ones(count(genes))

    def _prepared(self, values: Block, span: slice, *affine: Array) -> Array:
        """The columns `span` of a stretch, one gene a row."""
        ready, left = np.empty((values.shape[0], tiling.size(span)), self.working), span.start
        if not isinstance(values, np.ndarray):
            values, left = blocks.dense(blocks.columns(span, values)), 0
        shift, residue, factor = (step[span] for step in affine)
        columns.rescaled(values, left, shift, residue, factor, ready)
        return squares.transposed(ready)

    def _sparse_pass(self, rows: Index, cols: Index, same: bool) -> Array:
        assert self.stream.of_products
        products = np.zeros((count(rows), count(cols)))
        of_rows, of_cols = np.zeros(count(rows)), np.zeros(count(cols))
        for group in _grouped(self._selected(rows, cols, same), self.group_bytes):
            if self.stream.values == "presence":
                group = [(block != 0).astype(np.float32) for block in group]
            a, b = group[0], group[-1]
            kernels.add_squares(of_rows, a.data, a.indices)
            kernels.add_squares(of_cols, b.data, b.indices)
            a = a.tocsc()
            kernels.add_products(
                products, (a.data, a.indices, a.indptr), (b.data, b.indices, b.indptr), same
            )
        tile = np.zeros(products.shape, self.dtype)
        for down in tiling.spans(len(tile), max(1, _CLOSED_AT_ONCE // count(cols))):
            across = slice(down.start if same else 0, count(cols))
            moments = self.moments[part(rows, down)], self.moments[part(cols, across)]
            core = self.stream.of_products(
                products[down, across], of_rows[down], of_cols[across], *moments
            )
            cancelled = np.isnan(core)
            core[cancelled] = 0
            tile[down, across] = self._finished(core)
            tile[down, across][cancelled] = np.nan
        return tile


def _distinct(selection: Index) -> tuple[Index, Index]:
    """The selection ascending and without repeats, and how to get the original back from that."""
    if isinstance(selection, slice):
        return selection, slice(None)
    return np.unique(selection, return_inverse=True)


def _join(waiting: list[list[Block]]) -> list[Block]:
    return [blocks.joined(side) for side in zip(*waiting, strict=True)]


def _stretches(selected: Iterator[list[Block]]) -> Iterator[list[Block]]:
    """The same cells in runs of `_STRETCH`."""
    waiting: list[list[Block]] = []
    for sides in selected:
        waiting.append(sides)
        if (cells := sum(one[0].shape[0] for one in waiting)) >= _STRETCH:
            sides, whole = _join(waiting), cells - cells % _STRETCH
            waiting = [[side[whole:] for side in sides]] if whole < cells else []
            yield from ([side[span] for side in sides] for span in tiling.spans(whole, _STRETCH))
    if waiting:
        yield _join(waiting)


def _grouped(selected: Iterator[list[Block]], nbytes: int) -> Iterator[list[Sparse]]:
    """The same cells in groups of about `nbytes`: each group costs a walk over all the sums."""
    waiting: list[list[Block]] = []
    for sides in selected:
        waiting.append(
            [side if sparse.issparse(side) else sparse.csr_matrix(side) for side in sides]
        )
        if sum(blocks.nbytes(one[-1]) for one in waiting) >= 0.7 * nbytes:
            sides, waiting = _join(waiting), []
            yield sides
    if waiting:
        yield _join(waiting)


def ranked(table: Table) -> Table:
    """A sparse table with each gene's ranks, shifted so that zeros stay zero."""
    panels = (_ranked_panel(panel).T for _, panel in table_caching.gene_panels(table))
    if table.is_lazy:
        return scratch_copies.in_scratch(table, panels)
    return Table(blocks.as_block(next(panels)), table.read_obs, table.var)


def _ranked_panel(genes: Sparse) -> Sparse:
    genes, cells = blocks.as_block(genes), genes.shape[1]
    if not genes.data.all():
        genes = genes.copy()
        genes.eliminate_zeros()
    ranks = np.empty(genes.nnz, np.float32 if cells < 2**23 else np.float64)

    def rank(span: slice) -> None:
        for start, stop in itertools.pairwise(genes.indptr[span.start : span.stop + 1]):
            values = genes.data[start:stop]
            kernels.shifted_ranks(values, np.argsort(values), cells, ranks[start:stop])

    tasks = tiling.task_spans(genes.shape[0], 2e-8 * genes.nnz, local=True)
    run(rank, tasks, local=True, label="ranking")
    return sparse.csr_matrix((ranks, genes.indices, genes.indptr), genes.shape)
