"""From a table to prepared profiles, in memory or in scratch files."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.scratch_rows import DiskRows
from daskcorr.data.table import Table
from daskcorr.data.table_caching import gene_panels
from daskcorr.kernels.profiles import magnitudes_up_to
from daskcorr.metrics import Metric
from daskcorr.metrics.magnitudes import FAINT
from daskcorr.metrics.missing import packed_flags
from daskcorr.pairwise.routes import ON_DISK, Route
from daskcorr.runtime import task_context, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Block

_CACHED_VALUES = 2**16


class Findings(NamedTuple):
    """For each profile: is it undefined, does it fail `Metric.refuses`, which values has it.

    `magnitude` is its largest absolute value, if that is faint and the metric has units.
    """

    undefined: Array
    refused: Array
    presence: Array
    magnitude: Array


# Some rows, their profiles if those were not written in place, and what was found about them.
_Prepared = tuple[slice, Array | None, list[Findings]]


@dataclass(frozen=True)
class _Preparer:
    """Prepares blocks into `profiles`. Without them, each block's come back with its findings."""

    metric: Metric
    route: Route
    profiles: Array | DiskRows | None
    has_missing: bool

    def __call__(self, rows: slice, block: Block) -> _Prepared:
        out, top, found = self.profiles, rows.start, []
        if out is None:
            out, top = np.empty((block.shape[0], self.route.width), self.route.dtype), 0
        for span in tiling.spans(block.shape[0], max(1, _CACHED_VALUES // block.shape[1])):
            piece = blocks.as_block(blocks.dense(blocks.row_range(block, span)))
            ready = np.asarray(self.metric.prepare(piece))
            if isinstance(out, DiskRows):
                out.write(top + span.start, ready)
            else:
                out[top + span.start : top + span.stop] = ready
            found.append(self._findings(piece, ready))
        return rows, None if out is self.profiles or isinstance(out, DiskRows) else out, found

    def _findings(self, piece: Array, ready: Array) -> Findings:
        none, metric = np.zeros(len(piece), bool), self.metric
        return Findings(
            metric.undefined(piece) if metric.undefined else none,
            metric.refuses[0](ready) if metric.refuses else none,
            packed_flags(~np.isnan(piece)) if self.has_missing else none,
            magnitudes_up_to(piece, FAINT) if metric.has_units else none,
        )


def prepare(
    table: Table, axis: str, metric: Metric, route: Route
) -> tuple[Array | DiskRows, Findings]:
    """The profiles along `axis`, as an array or as `DiskRows`, and what was found about them."""
    step = blocks.block_rows(route.length, is_sparse=False)
    if route.kind == ON_DISK:
        spans = table.row_spans() if axis == "obs" else tiling.spans(route.n, step)
        profiles: Any = DiskRows(spans, route.width, route.dtype, "holding the profiles")
    else:
        profiles = np.empty((route.n, route.width), route.dtype)
    sent_back = axis == "obs" and table.is_lazy and route.kind != ON_DISK and task_context.client()
    has_missing = bool(table.survey.first_missing)
    preparer = _Preparer(metric, route, None if sent_back else profiles, has_missing)
    found: list[Findings] = []

    def keep(result: _Prepared) -> None:
        if result[1] is not None:
            profiles[result[0]] = result[1]
        found.extend(result[2])

    if axis == "obs":
        table.scan(preparer, consume=keep, with_rows=True, label="preparing")
    else:
        for genes, panel in gene_panels(table):
            first = genes.start // step * step  # so that no task writes to two files
            cuts = [
                slice(max(s.start, genes.start), s.stop)
                for s in tiling.spans(genes.stop, step, first)
            ]
            own = functools.partial(_prepare_genes, preparer, panel, genes.start)
            run(own, cuts, consume=keep, local=True, label="preparing")
            del panel, own  # before the next is read
    return profiles, Findings(*map(np.concatenate, zip(*found, strict=True)))


def _prepare_genes(preparer: _Preparer, panel: Block, first: int, genes: slice) -> _Prepared:
    return preparer(genes, panel[genes.start - first : genes.stop - first])
