"""What clustering takes, with its scores, its bootstrap and its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskcorr.cluster import scatter
from daskcorr.cluster.pam import fitting, sampled
from daskcorr.cluster.trees import agglomeration, linkage
from daskcorr.pairwise import matrix_caching
from daskcorr.pairwise.sources import stored
from daskcorr.planning.plan import FEWER_SAMPLES, Need, Plan
from daskcorr.runtime import memory
from daskcorr.runtime.memory import readable
from daskcorr.validation import choosing_k, consensus, replicates

# A tiny job draws a report too, so what comes before a report has the room that it will take.
_REPORT = 30e6
# What a report's heat map takes beyond that, from this many profiles on.
_HEAT_MAP, _SHOWN = 30e6, 1_200
# Bytes for each profile: in a result, in a tree, while scores are made, and while they are drawn.
_RESULT, _TREE, _SCORING, _DRAWING = 16, 80, 26, 12
_SWEEPING = 0.6  # of the budget, which the last clusters' matrix fills more or less
_DRAWN = 0.63  # the share of the profiles that is in a replicate


def _keeping(plan: Plan, data: Any) -> str:
    """Add keeping the matrix for several sweeps."""
    n, nbytes = data.shape[0], math.prod(data.shape) * data.dtype.itemsize
    how: Any = {"by_passes": plan.by_passes, "resident": plan.resident}
    way = matrix_caching.keeping(n, data.dtype.itemsize, plan.pair_seconds, **how)
    plan.steps.append(f"The matrix ({readable(nbytes)}) is {way}.")
    if way != matrix_caching.RECOMPUTED:
        plan.sweeps(1, 1e-9 if way == matrix_caching.HELD else 1.2e-8)
        plan.held += nbytes * (way == matrix_caching.HELD)
        plan.scratch += nbytes * (way == matrix_caching.STORED)
        plan.pair_seconds = 4e-10 if way == matrix_caching.HELD else stored.Stored.pair_seconds
    return way


def _tree_need(data: Any) -> Need:
    n = data.shape[0]
    what, way_out = f"a tree of {n:,} profiles", agglomeration.WAY_OUT
    return Need(agglomeration.least_bytes(n), what, way_out, data.workspace, is_adaptable=True)


def _tree(plan: Plan, data: Any, method: str, way: str) -> float:
    """Add building a tree, and return the memory that it takes."""
    n, itemsize = data.shape[0], data.dtype.itemsize
    if agglomeration.matrix_fits(
        n, n, itemsize, 0 if way == matrix_caching.HELD else int(plan.resident)
    ):
        plan.steps.append(f"The {method} tree is built on the matrix in memory.")
        plan.sweeps(1, 5e-9)
        copy = 0 if method == "single" else n * n * itemsize / 4
        return float(copy if way == matrix_caching.HELD else n * n * itemsize)
    plan.steps.append(f"The exact {method} tree is built by sweeps, with checkpoints.")
    plan.steps.append("Its memory depends on the data, and may reach the budget.")
    room = memory.budget(local=True)
    plan.sweeps(2 + max(math.log2(n * n * itemsize / room), 0) / 2, 1e-9)
    return _SWEEPING * room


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

    def _choice_bytes(self, n: int) -> int:
        return choosing_k.choice_bytes(self.ks, n) if len(self.ks) > 1 else 0

    def _result_bytes(self, n: int) -> int:
        return self._choice_bytes(n) + n * (_RESULT + _TREE * self._is_tree)

    def _kept_bytes(self, data: Any) -> float:
        """What is held while replicates run. Drawing features loads the data."""
        n = data.shape[0]
        draws = n * (9 + 8 * ("groups" in self.resampling))
        rows = self._replicates * self._row_bytes(n)
        return self._result_bytes(n) + draws + rows + self._features_bytes(data)

    def _features_bytes(self, data: Any) -> int:
        is_drawn = self.resampling.get("resample") == "features" and hasattr(data, "ready")
        return int(data.ready.nbytes) if is_drawn else 0

    def _replicate_bytes(self, data: Any) -> int:
        how = self.method, data.shape[0], self.ks[-1], data.dtype
        return replicates.replicate_bytes(*how, self._features_bytes(data))

    def _reporting_bytes(self, n: int) -> int:
        return self._result_bytes(n) + n * (
            _DRAWING + 8 * self.has_label + 8 * bool(self._replicates)
        )

    def needs(self, data: Any) -> list[Need]:
        n = data.shape[0]
        choosing_k.check_options(self.ks, n, self.criterion, self.n_boot, self.resampling)
        way_out = "try fewer values of k" if len(self.ks) > 1 else FEWER_SAMPLES
        scoring = self._result_bytes(n) + _SCORING * n
        return [
            self._solving(data),
            *(self._after_filters(data) if data.is_filtered and not self._is_tree else ()),
            Need(scoring, f"scoring {n:,} profiles", way_out, data.workspace),
            *(self._bootstrap(data) if self._replicates else ()),
            Need(self._reporting_bytes(n), f"writing the results of {n:,} profiles", way_out),
        ]

    def _solving(self, data: Any) -> Need:
        n, k = data.shape[0], self.ks[-1]
        if self._is_tree:
            linkage.check_method(self.method, data.name, data.is_euclidean)
            return _tree_need(data)
        ran = fitting.resolved(self.method, n, k)
        nbytes = fitting.needed_bytes(ran, n, k, data.dtype) + n * (len(self.ks) - 1)
        return Need(nbytes, *fitting.demand(ran, n, k), data.workspace)

    def _after_filters(self, data: Any) -> list[Need]:
        """How many samples pass, and so which method runs, is not known yet."""
        nbytes = fitting.most_bytes(self.method, data.shape[0], self.ks[-1], data.dtype)
        what = f"PAM with k = {self.ks[-1]} on the samples that pass the filters"
        return [Need(nbytes, what, "use a smaller k", is_adaptable=True)]

    def _bootstrap(self, data: Any) -> list[Need]:
        n, count, kept = data.shape[0], self._replicates, self._kept_bytes(data)
        words = (
            f"a bootstrap of {count:,} replicates of {n:,} profiles",
            "use fewer replicates or samples",
        )
        scoring = _SCORING * n + consensus.histogram_bytes(count)
        resuming = count * self._row_bytes(n)
        found = [
            Need(kept + scoring, *words, data.workspace),
            Need(kept + resuming, *words, is_adaptable=True),
        ]
        if not self._is_tree:
            return [*found, Need(kept + self._replicate_bytes(data), *words, data.workspace)]
        # A tree takes what is left once the largest of the other stages is set aside.
        one = _tree_need(data).nbytes + 2 * self._features_bytes(data)
        return [*found, Need(kept + one, *words, data.workspace, is_adaptable=True)]

    def add_to(self, plan: Plan, data: Any) -> None:
        n, way = data.shape[0], _keeping(plan, data)
        plan.peak -= _REPORT
        before, beside = plan.seconds, plan.threads * data.workspace - _REPORT
        solving = _tree(plan, data, self.method, way) if self._is_tree else self._pam(plan, data)
        plan.stage(max(solving, self._result_bytes(n) + _SCORING * n) + beside)
        if count := self._replicates:
            resident = plan.resident + (way == matrix_caching.HELD) * n * n * data.dtype.itemsize
            room = replicates.room(self.method, self._replicate_bytes(data), resident)
            one = solving + 2 * self._features_bytes(data)
            if self._is_tree and way == matrix_caching.HELD:
                one = max(one, _DRAWN**2 * n * n * data.dtype.itemsize)
            running = min(room[0] if room else plan.threads, count) * one
            plan.stage(self._kept_bytes(data) + max(running, _SCORING * n) + beside)
            fits = 1 if self._is_tree or self._is_by_stability else len(self.ks)
            plan.seconds += 0.4 * count * (plan.seconds - before) / fits
        heat_map = memory.allowance(int(_HEAT_MAP * min(n / _SHOWN, 1) ** 2) // plan.threads)
        plan.stage(self._reporting_bytes(n) + heat_map * plan.threads)
        plan.sweeps(2 * (1 if n <= scatter.EXACT_UP_TO else scatter.SAMPLE / n))

    def _pam(self, plan: Plan, data: Any) -> float:
        """Add PAM for each k, and return the most memory that it takes."""
        n, ks = data.shape[0], self.ks
        method, nbytes = fitting.resolved(self.method, n, ks[-1]), self._solving(data).nbytes
        plan.steps.append(f"PAM runs by the {method} method.")
        if method != "sampled":
            plan.sweeps(len(ks) * (16 if method == "classic" else 5), 4e-10)
            return nbytes
        size, itemsize = sampled.sample_size(ks[-1]), data.dtype.itemsize
        pairs = 9 * size**2 + n * (1_500 + 4 * ks[-1])
        plan.seconds += len(ks) * pairs * (plan.pair_seconds + 1e-9)
        judges = sampled.JUDGES * plan.row_bytes * (not plan.resident)
        nbytes += judges * memory.fits(4 * judges)
        if plan.pair_seconds < matrix_caching.CHEAP_SECONDS or not memory.fits(
            1.5 * size**2 * itemsize
        ):
            return nbytes
        return max(nbytes, size * (size * itemsize + plan.row_bytes))
