"""What clustering takes, with its scores, its bootstrap and its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from daskcorr.cluster import scatter
from daskcorr.cluster.methods import Cost, Method, Size, get_method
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
# Bytes for each profile: in a result, while scores are made, and while they are drawn.
_RESULT, _SCORING, _DRAWING = 16, 26, 12


def _keeping(plan: Plan, data: Any) -> Size:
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
    is_held = way == matrix_caching.HELD
    return Size(n, data.dtype, plan.pair_seconds, plan.row_bytes, plan.resident, is_held)


def _need(method: Method, data: Any, k: int = 1, beside: float = 0) -> Need:
    nbytes, what, way_out = method.demand(data.shape[0], k, data.dtype)
    return Need(nbytes + beside, what, way_out, data.workspace, method.is_adaptable)


def _fitting(plan: Plan, cost: Cost) -> float:
    """Add a method's steps and time, and return its memory."""
    plan.steps += cost.steps
    plan.seconds += cost.seconds
    return cost.nbytes


@dataclass(frozen=True)
class Modules:
    """The genes' tree, and then eigengenes, which go to scratch files if they are large."""

    def needs(self, data: Any) -> list[Need]:
        return [_need(get_method("average"), data)]

    def add_to(self, plan: Plan, data: Any) -> None:
        cost = get_method("average").cost(_keeping(plan, data), [1])
        plan.stage(_fitting(plan, cost) - _REPORT)


@dataclass(frozen=True)
class Clustering:
    """Clustering for each of `ks`, the scores and the report. The options are `analyse`'s.

    If the result `is_widened`, it ends with a row for each sample that the filters left out.
    """

    ks: Sequence[int]
    method: Any
    criterion: str
    n_boot: int
    resampling: Mapping[str, Any] = field(default_factory=dict)
    has_label: bool = False
    is_widened: bool = False

    @cached_property
    def _method(self) -> Method:
        return get_method(self.method)

    @property
    def _k(self) -> int:
        return self.ks[-1] if self.ks else 1

    @property
    def _is_by_stability(self) -> bool:
        return len(self.ks) > 1 and self.criterion == "stability"

    @property
    def _replicates(self) -> int:
        return self.n_boot or 100 * self._is_by_stability

    def _row_bytes(self, n: int) -> int:
        """What is kept of a replicate."""
        each = n * replicates.Labels(self._method, self.ks or [None]).label_type(n).itemsize
        return int(each * (len(self.ks) if self._is_by_stability else 1))

    def _choice_bytes(self, n: int) -> int:
        return choosing_k.choice_bytes(self.ks, n) if len(self.ks) > 1 else 0

    def _result_bytes(self, n: int) -> int:
        return self._choice_bytes(n) + n * (_RESULT + self._method.result_bytes)

    def _kept_bytes(self, data: Any) -> float:
        """What is held while replicates run. Drawing features loads the data."""
        n = data.shape[0]
        draws = n * (9 + 8 * ("groups" in self.resampling))
        rows = self._replicates * self._row_bytes(n)
        return self._result_bytes(n) + draws + rows + self._features_bytes(data)

    def _features_bytes(self, data: Any) -> int:
        is_loaded = self.resampling.get("resample") == "features" or self._method.needs_profiles
        return int(data.ready.nbytes) if is_loaded and hasattr(data, "ready") else 0

    def _replicate_bytes(self, data: Any) -> int:
        how = self._method, data.shape[0], self._k, data.dtype
        return replicates.replicate_bytes(*how, self._features_bytes(data))

    def _reporting_bytes(self, n: int) -> int:
        return self._result_bytes(n) + n * (
            _DRAWING + 8 * self.has_label + 8 * bool(self._replicates)
        )

    def _widening_bytes(self, data: Any) -> int:
        """The names of those that pass, beside everyone's, and a result with one variable twice."""
        n, is_needed = data.shape[0], self.is_widened and data.is_filtered
        return data.names + self._reporting_bytes(n) + self._choice_bytes(n) if is_needed else 0

    def needs(self, data: Any) -> list[Need]:
        n = data.shape[0]
        choosing_k.check_options(self.ks, n, self.criterion, self.n_boot, self.resampling)
        self._method.check(data.name, data.is_euclidean)
        self._method.check_k(self.ks[0] if self.ks else None)
        way_out = "try fewer values of k" if len(self.ks) > 1 else FEWER_SAMPLES
        scoring = self._result_bytes(n) + _SCORING * n
        return [
            _need(self._method, data, self._k, n * len(self.ks[1:]) + self._profiles_bytes(data)),
            *(self._after_filters(data) if data.is_filtered else ()),
            Need(scoring, f"scoring {n:,} profiles", way_out, data.workspace),
            *(self._bootstrap(data) if self._replicates else ()),
            Need(self._reporting_bytes(n), f"writing the results of {n:,} profiles", way_out),
            Need(self._widening_bytes(data), f"returning a result for all {n:,} rows", way_out),
        ]

    def _profiles_bytes(self, data: Any) -> int:
        """The loaded data and a fit's copy, for a method that reads those."""
        return 2 * self._features_bytes(data) * self._method.needs_profiles

    def _after_filters(self, data: Any) -> list[Need]:
        """How many samples pass, and so how the method runs, is not known yet."""
        if self._method.is_adaptable:
            return []
        nbytes = self._method.most_bytes(data.shape[0], self._k, data.dtype)
        what = f"{self._method.title} with k = {self._k} on the samples that pass the filters"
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
        if not self._method.is_adaptable:
            return [*found, Need(kept + self._replicate_bytes(data), *words, data.workspace)]
        # It takes what is left once the largest of the other stages is set aside.
        one = _need(self._method, data, self._k).nbytes + 2 * self._features_bytes(data)
        return [*found, Need(kept + one, *words, data.workspace, is_adaptable=True)]

    def add_to(self, plan: Plan, data: Any) -> None:
        n, size = data.shape[0], _keeping(plan, data)
        plan.peak -= _REPORT
        beside = plan.threads * data.workspace - _REPORT
        cost = self._method.cost(size, self.ks or [1])
        fitting = _fitting(plan, cost) + self._profiles_bytes(data)
        plan.stage(max(fitting, self._result_bytes(n) + _SCORING * n) + beside)
        if count := self._replicates:
            cost = cost if self._is_by_stability else self._method.cost(size, [self._k])
            resident = plan.resident + size.is_held * n * n * data.dtype.itemsize
            room = replicates.room(self._method, self._replicate_bytes(data), resident)
            one = (cost.of_replicate or cost.nbytes) + 2 * self._features_bytes(data)
            running = min(room[0] if room else plan.threads, count) * one
            plan.stage(self._kept_bytes(data) + max(running, _SCORING * n) + beside)
            plan.seconds += 0.4 * count * cost.seconds
        heat_map = memory.allowance(int(_HEAT_MAP * min(n / _SHOWN, 1) ** 2) // plan.threads)
        plan.stage(self._reporting_bytes(n) + heat_map * plan.threads)
        plan.stage(self._widening_bytes(data))
        plan.sweeps(2 * (1 if n <= scatter.EXACT_UP_TO else scatter.SAMPLE / n))
