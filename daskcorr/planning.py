"""What a job will need, worked out from the data's shape by the rules that the job itself uses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.cluster import agglomeration, linkage, pam, partitions, sampled, scatter
from daskcorr.errors import InputError
from daskcorr.io.names import NOUNS
from daskcorr.io.reader import BlockReader
from daskcorr.io.staging import is_worth_loading
from daskcorr.io.survey import survey_block
from daskcorr.io.table import Table
from daskcorr.metrics.registry import PRECOMPUTED, get_metric
from daskcorr.pairwise import geodesic, nearest, reuse, routes, stored
from daskcorr.pairwise.building import default_metric, precision
from daskcorr.pairwise.sources import Source
from daskcorr.presets import widest
from daskcorr.runtime import memory, place
from daskcorr.runtime.memory import readable

_ROUTES = {
    routes.IN_MEMORY: "Profiles are prepared in memory, and tiles computed from them.",
    routes.ON_DISK: "Profiles are prepared into scratch files, and tiles computed from them.",
    routes.SUMMARISED: "One pass over the cells gives all that is needed of each gene.",
    routes.STREAMED: "Cells are streamed in blocks, once for each panel of genes, and never held.",
}
_WORKSPACE = 30e6  # a task's tiles and blocks


class Plan:
    """The steps of a job with their memory, disk and processor seconds. What cannot fit raises."""

    def __init__(
        self,
        what: str,
        shape: tuple[int, int],
        dtype: Any,
        pair_seconds: float,
        *,
        is_square: bool = True,
    ) -> None:
        self.steps, self.shape, self.dtype, self.pair_seconds = [what], shape, dtype, pair_seconds
        self.pairs = shape[0] * shape[1] / (1 + is_square)
        self.matrix_bytes = shape[0] * shape[1] * dtype.itemsize
        self.by_passes = False
        self.memory, self.scratch, self.disk, self.seconds = (
            _WORKSPACE * place.threads(),
            0.0,
            0.0,
            0.0,
        )

    @classmethod
    def of_source(cls, source: Source, metric: str) -> "Plan":
        """The start of a plan for a stored matrix."""
        what = f"A stored {source.n_rows:,} x {source.n:,} matrix of {metric} distances."
        return cls(
            what,
            (source.n_rows, source.n),
            source.dtype,
            source.pair_seconds,
            is_square=source.is_square,
        )

    @classmethod
    def of_data(
        cls,
        table: Table,
        reference: Table | None,
        steps: Mapping[str, Any],
        *,
        axis: str = "obs",
        metric: str | None = None,
        dtype: Any = None,
        device: str | None = None,
        **options: Any,
    ) -> "Plan":
        """The start of a plan for data. Only its first block is read, and stands for the rest."""
        if axis == "var" and "n_pcs" in steps:
            raise InputError(
                "principal components replace the genes; leave --n-pcs out to compare genes"
            )
        dtype, n = precision(dtype, np.float32), table.shape[axis == "var"]
        shape, reading = (
            (n, reference.shape[axis == "var"] if reference else n),
            routes.reading_seconds(table),
        )
        if metric == PRECOMPUTED:
            memory.require(
                table.nbytes, "a precomputed matrix", "compute the distances with daskcorr"
            )
            return cls(f"A precomputed {n:,} x {n:,} matrix, held in memory.", shape, dtype, 4e-10)
        by_columns = table.is_lazy and table.values.numblocks[1] > 1
        first = table.empty_block() if by_columns or steps else BlockReader(table).read(0)
        ready = _after(table, steps)
        chosen = get_metric(metric or default_metric(ready, axis), **options)
        routes.check_length(ready, axis, chosen)
        survey = survey_block(first if first.shape[0] else np.ones((1, 1), np.float32))
        chosen = (
            chosen.adapt(chosen, replace(survey, length=ready.shape[axis == "obs"]))
            if chosen.adapt
            else chosen
        )
        if reference:
            ready, axis = _like((sum(shape), ready.shape[axis == "obs"]), ready), "obs"
        route = routes.choose(ready, axis, chosen, dtype)
        against = f" against {shape[1]:,}" if reference else ""
        what = f"{n:,} {NOUNS[axis]}s{against}, each of {route.length:,} values, by {chosen.name}."
        plan = cls(what, shape, dtype, route.pair_seconds, is_square=not reference)
        plan.seconds, plan.scratch = reading * (2 + 2 * bool(steps)), route.scratch_bytes
        if width := steps.get("n_pcs") and min(table.shape[1], steps.get("n_top_genes", math.inf)):
            plan.seconds += table.shape[0] * width * min(width, table.shape[0]) * 3e-11
        plan.seconds += 3e-3 * table.shape[0] * ("impute" in steps)
        plan.steps.append(_ROUTES[route.kind])
        is_loaded = route.kind != routes.STREAMED and is_worth_loading(table)
        plan.memory += table.nbytes * is_loaded
        plan.by_passes = route.kind == routes.STREAMED or chosen.over_graph
        if route.kind == routes.STREAMED:
            panels = min(0.4 * memory.budget(), 12 * min(n / 2, 8192) ** 2 * place.threads())
            plan.memory += max(panels, 4 * route.scratch_bytes)
            plan.pair_seconds += reading / (panels / place.threads() / 12)
        else:
            plan.memory += (
                route.n * route.row_bytes if route.kind != routes.ON_DISK else memory.budget() / 2
            )
        if chosen.over_graph:
            plan._sweeps(1)
            plan.pair_seconds = 2 * geodesic.PAIR_SECONDS
        return plan

    def _sweeps(self, count: float, more: float = 0) -> None:
        self.seconds += count * self.pairs * (self.pair_seconds + more)

    def storing(self, path: Path) -> None:
        """Add writing the matrix to a store."""
        side = stored.require_room(self.shape, self.dtype, path.absolute())
        self.steps.append(f"The matrix is written to {path} by chunks, and can be resumed.")
        self.memory += stored.writing_bytes(self.shape, self.dtype, side)
        self.disk += self.matrix_bytes
        self._sweeps(1, 1.2e-8)

    def searching(self, k: int | None) -> None:
        """Add a search for the k nearest, or for all within a radius."""
        self.steps.append("One sweep finds the neighbours; no matrix is held.")
        self.memory += nearest.required_bytes(self.shape[0], k, self.dtype) if k else 0
        self._sweeps(1)

    def clustering(self, ks: Sequence[int], method: str, n_boot: int) -> None:
        """Add clustering for each of `ks`, the silhouette, and the bootstrap."""
        n, k = self.shape[0], partitions.checked_k(ks[-1], self.shape[0])
        partitions.checked_k(ks[0], n)
        way = reuse.keeping(n, self.dtype.itemsize, self.pair_seconds, by_passes=self.by_passes)
        self.steps.append(f"The matrix ({readable(self.matrix_bytes)}) is {way}.")
        if way != reuse.RECOMPUTED:
            self._sweeps(1, 1e-9 if way == reuse.HELD else 1.2e-8)
            self.memory += self.matrix_bytes * (way == reuse.HELD)
            self.scratch += self.matrix_bytes * (way == reuse.STORED)
            self.pair_seconds = 4e-10 if way == reuse.HELD else stored.Stored.pair_seconds
        before = self.seconds
        if method in linkage.METHODS:
            self._tree(method)
        else:
            self._pam(ks, pam.resolved(method, n, k))
        self.seconds += (
            0.4 * n_boot * (self.seconds - before) / (1 if method in linkage.METHODS else len(ks))
        )
        self.memory += n_boot * n
        self._sweeps(2 * (1 if n <= scatter.EXACT_UP_TO else scatter.SAMPLE / n))

    def _tree(self, method: str) -> None:
        n = self.shape[0]
        if agglomeration.matrix_fits(n, n, self.dtype.itemsize):
            self.steps.append(f"The {method} tree is built on the matrix in memory.")
            self.memory += self.matrix_bytes / 2
            self._sweeps(1, 5e-9)
        else:
            agglomeration.least_memory(n)
            self.steps.append(f"The exact {method} tree is built by sweeps, with checkpoints.")
            self.memory = memory.budget(local=True)
            self._sweeps(2 + math.log2(self.matrix_bytes / self.memory) / 2, 1e-9)

    def _pam(self, ks: Sequence[int], method: str) -> None:
        n = self.shape[0]
        self.memory += pam.required_bytes(method, n, ks[-1], self.dtype)
        self.steps.append(f"PAM runs by the {method} method.")
        if method == "sampled":
            pairs = 9 * sampled.sample_size(ks[-1]) ** 2 + n * (1_500 + 4 * ks[-1])
            self.seconds += len(ks) * pairs * (self.pair_seconds + 1e-9)
        else:
            self._sweeps(len(ks) * (16 if method == "classic" else 5), 4e-10)

    def describe(self) -> str:
        """The plan in words."""
        slots = place.slots()
        where = f"{slots} {'worker threads' if place.client() else 'threads'}"
        budget = readable(memory.budget())
        held = readable(min(self.memory, memory.budget(local=True)))
        disk = [
            f"{readable(size)} {use}"
            for size, use in ((self.disk, "of output"), (self.scratch, "of scratch files"))
            if size
        ]
        return "\n".join(
            [
                *self.steps,
                f"Memory: about {held} beside the imports; the budget is {budget}",
                f"Disk:   {'up to ' + ' and '.join(disk) if disk else 'little'}",
                f"Time:   roughly {_duration(self.seconds / slots)} on {where}",
            ]
        )


def _after(table: Table, steps: Mapping[str, Any]) -> Table:
    """A table of the shape and size that preprocessing would give."""
    width = widest(steps, table.shape[1])
    like = _like((table.shape[0], width), table, dense=bool({"scale", "n_pcs"} & steps.keys()))
    return replace(like, is_embedding=table.is_embedding or "n_pcs" in steps)


def _like(shape: tuple[int, int], table: Table, *, dense: bool = False) -> Table:
    import dask.array as da

    values, size = da.empty(shape, dtype=np.float32, chunks=-1), None
    if table.is_sparse and not dense:
        values = values.map_blocks(sparse.csr_matrix, meta=table.empty_block())
        size = table.nbytes * math.prod(shape) // math.prod(table.shape)
    return Table(values, pd.DataFrame, pd.DataFrame(), stored_bytes=size)


def _duration(seconds: float) -> str:
    for unit, length, most in (("seconds", 1, 100), ("minutes", 60, 100), ("hours", 3600, 48)):
        if seconds / length < most:
            return f"{max(seconds / length, 2):.0f} {unit}"
    return f"{seconds / 86_400:,.0f} days"
