"""What each command does with its input, and the memory that this takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from daskcorr import analysis, selection
from daskcorr.bootstrap import consensus, replicates
from daskcorr.cluster import agglomeration, linkage, pam, sampled, scatter
from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise import nearest, reuse, stored
from daskcorr.pairwise.neighbors import checked_k, checked_radius
from daskcorr.planning.plan import Need, Plan
from daskcorr.runtime import memory
from daskcorr.runtime.memory import readable

# A tiny job draws a report too, so what comes before a report has the room that it will take.
_REPORT = 30e6
_WRITING = 15e6
_FEWER = "use fewer samples"


@dataclass(frozen=True)
class Storing:
    """Writing the matrix to a store at `path`."""

    path: Path

    def needs(self, data: Any) -> list[Need]:
        side = stored.require_room(data.shape, data.dtype, self.path.absolute())
        nbytes = stored.writing_bytes(data.shape, data.dtype, min(side, 64))
        return [Need(nbytes, "writing the chunks", _FEWER, data.workspace)]

    def add_to(self, plan: Plan, data: Any) -> None:
        side = stored.require_room(data.shape, data.dtype, self.path.absolute())
        plan.steps.append(f"The matrix is written to {self.path} by chunks, and can be resumed.")
        plan.stage(
            stored.writing_bytes(data.shape, data.dtype, side) + plan.threads * data.workspace
        )
        plan.disk += math.prod(data.shape) * data.dtype.itemsize
        plan.sweeps(1, 1.2e-8)


@dataclass(frozen=True)
class Searching:
    """A search for the k nearest, or for all within a radius."""

    k: int | None = None
    radius: float | None = None

    def needs(self, data: Any) -> list[Need]:
        n, k = data.shape[0], self.k
        if k is not None and self.radius is not None:
            raise InputError("give either k or radius")
        if k is None:
            checked_radius(self.radius)
            return [Need(0, "searching", _FEWER, data.workspace)]
        checked_k(k, data.shape[1] - data.is_square)
        what = f"keeping {k} neighbours of {n:,} profiles"
        return [
            Need(nearest.required_bytes(n, k, data.dtype), what, "ask for fewer", data.workspace)
        ]

    def add_to(self, plan: Plan, data: Any) -> None:
        plan.steps.append("One sweep finds the neighbours; no matrix is held.")
        (need,) = self.needs(data)
        plan.stage(need.nbytes + max(plan.threads * need.workspace, _WRITING))
        plan.sweeps(1)


@dataclass(frozen=True)
class Rows:
    """A pass that keeps `each` bytes for a sample. `workspace` is what a thread takes for it."""

    each: float
    what: str
    workspace: float = 0

    def needs(self, data: Any) -> list[Need]:
        n = data.shape[0]
        way_out = "split the samples among several files, and give one at a time"
        return [Need(self.each * n, f"{self.what} {n:,} samples", way_out, self.workspace)]

    def add_to(self, plan: Plan, data: Any) -> None:
        """There is nothing to choose."""


def _keeping(plan: Plan, data: Any) -> str:
    """Add keeping the matrix for several sweeps."""
    n, nbytes = data.shape[0], math.prod(data.shape) * data.dtype.itemsize
    how: Any = {"by_passes": plan.by_passes, "resident": plan.resident}
    way = reuse.keeping(n, data.dtype.itemsize, plan.pair_seconds, **how)
    plan.steps.append(f"The matrix ({readable(nbytes)}) is {way}.")
    if way != reuse.RECOMPUTED:
        plan.sweeps(1, 1e-9 if way == reuse.HELD else 1.2e-8)
        plan.held += nbytes * (way == reuse.HELD)
        plan.scratch += nbytes * (way == reuse.STORED)
        plan.pair_seconds = 4e-10 if way == reuse.HELD else stored.Stored.pair_seconds
    return way


def _tree_need(data: Any) -> Need:
    n = data.shape[0]
    what, way_out = f"a tree of {n:,} profiles", agglomeration.WAY_OUT
    return Need(agglomeration.least_memory(n), what, way_out, data.workspace, is_adaptable=True)


def _tree(plan: Plan, data: Any, method: str, way: str) -> float:
    """Add building a tree, and return the memory that it takes."""
    n, itemsize = data.shape[0], data.dtype.itemsize
    if agglomeration.matrix_fits(n, n, itemsize, 0 if way == reuse.HELD else int(plan.resident)):
        plan.steps.append(f"The {method} tree is built on the matrix in memory.")
        plan.sweeps(1, 5e-9)
        copy = 0 if method == "single" else n * n * itemsize / 4
        return float(copy if way == reuse.HELD else n * n * itemsize)
    plan.steps.append(f"The exact {method} tree is built by sweeps, with checkpoints.")
    room = memory.budget(local=True)
    plan.sweeps(2 + max(math.log2(n * n * itemsize / room), 0) / 2, 1e-9)
    return 0.7 * room


@dataclass(frozen=True)
class Modules:
    """The genes' tree, and then eigengenes, which go to scratch files if they are large."""

    def needs(self, data: Any) -> list[Need]:
        return [_tree_need(data)]

    def add_to(self, plan: Plan, data: Any) -> None:
        plan.stage(_tree(plan, data, "average", _keeping(plan, data)) - _REPORT)


@dataclass(frozen=True)
class Clustering:
    """Clustering for each of `ks`, the scores and the report. The options are `analyse`'s."""

    ks: Sequence[int]
    method: str
    criterion: str
    n_boot: int
    resampling: Mapping[str, Any] = field(default_factory=dict)
    has_label: bool = False

    @property
    def _is_tree(self) -> bool:
        return self.method in linkage.METHODS

    @property
    def _is_by_stability(self) -> bool:
        return len(self.ks) > 1 and self.criterion == "stability"

    @property
    def _replicates(self) -> int:
        return self.n_boot or 100 * self._is_by_stability

    def _row_bytes(self, n: int) -> int:
        """What is kept of a replicate."""
        each = n * np.min_scalar_type(-self.ks[-1]).itemsize
        return int(each * (len(self.ks) if self._is_by_stability else 1))

    def needs(self, data: Any) -> list[Need]:
        n, k = data.shape[0], self.ks[-1]
        analysis.check(self.ks, n, self.criterion, self.n_boot, self.resampling)
        if self._is_tree:
            linkage.check_method(self.method, data.name, data.is_euclidean)
            solving = _tree_need(data)
        else:
            ran = pam.resolved(self.method, n, k)
            nbytes = pam.required_bytes(ran, n, k, data.dtype)
            solving = Need(nbytes, *pam.demand(ran, n, k), data.workspace)
        choice = selection.choice_bytes(self.ks, n) * (len(self.ks) > 1)
        result = choice + n * (16 + 80 * self._is_tree)
        way_out = "try fewer values of k" if choice else _FEWER
        found = [
            solving._replace(nbytes=solving.nbytes + choice / 5),
            Need(result + 26 * n, f"scoring {n:,} profiles", way_out, data.workspace),
        ]
        if count := self._replicates:
            replicates.require_room(count, self._row_bytes(n))
            consensus.require_room(whole_number("n_boot", count))
            kept = result + count * self._row_bytes(n) + n * (9 + 8 * ("groups" in self.resampling))
            kept += self._features_bytes(data)
            what = f"keeping {count:,} replicates of {n:,} profiles"
            way_out = "use fewer (--bootstrap)"
            one = (
                solving.nbytes
                if self._is_tree
                else replicates.replicate_bytes(self.method, n, k, data.dtype)
            )
            scoring = 26 * n + consensus.histogram_bytes(count)
            found += [
                Need(kept + one, what, way_out, data.workspace, is_adaptable=True),
                Need(kept, what, way_out),
                Need(kept + scoring, what, way_out, data.workspace, is_adaptable=True),
            ]
            result += 8 * n
        reporting = result + n * (8 * self.has_label + 12)
        return [*found, Need(reporting, f"writing the results of {n:,} profiles", _FEWER)]

    def _features_bytes(self, data: Any) -> float:
        """Drawing features loads the data, and each replicate copies and prepares it."""
        is_drawn = self.resampling.get("resample") == "features" and hasattr(data, "ready")
        return 3.0 * data.ready.nbytes if is_drawn else 0

    def add_to(self, plan: Plan, data: Any) -> None:
        n, needs, way = data.shape[0], self.needs(data), _keeping(plan, data)
        plan.peak -= _REPORT
        before, tiles = plan.seconds, plan.threads * data.workspace
        solving = _tree(plan, data, self.method, way) if self._is_tree else self._pam(plan, data)
        for need in needs[:-1]:
            plan.stage(need.nbytes + tiles - _REPORT)
        plan.stage(solving + tiles - _REPORT)
        plan.stage(needs[-1].nbytes)
        if count := self._replicates:
            one = replicates.replicate_bytes(self.method, n, self.ks[-1], data.dtype)
            at_once = min((memory.room_for(one) or [plan.threads])[0], count)
            plan.stage(needs[3].nbytes + at_once * min(one, solving) + tiles - _REPORT)
            fits = 1 if self._is_tree or self._is_by_stability else len(self.ks)
            plan.seconds += 0.4 * count * (plan.seconds - before) / fits
        plan.sweeps(2 * (1 if n <= scatter.EXACT_UP_TO else scatter.SAMPLE / n))

    def _pam(self, plan: Plan, data: Any) -> float:
        n, ks = data.shape[0], self.ks
        method = pam.resolved(self.method, n, ks[-1])
        plan.steps.append(f"PAM runs by the {method} method.")
        if method == "sampled":
            pairs = 9 * sampled.sample_size(ks[-1]) ** 2 + n * (1_500 + 4 * ks[-1])
            plan.seconds += len(ks) * pairs * (plan.pair_seconds + 1e-9)
        else:
            plan.sweeps(len(ks) * (16 if method == "classic" else 5), 4e-10)
        return pam.needed_bytes(method, n, ks[-1], data.dtype)
