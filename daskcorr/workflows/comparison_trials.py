"""One data set under every metric and method, on the same bootstrap draws."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskcorr import planning
from daskcorr.cluster import quality
from daskcorr.cluster.methods import Method, Problem, clustered
from daskcorr.data.labels import column_of
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.interpretation.enrich import compare_enrichment, enrich
from daskcorr.interpretation.gene_sets import GeneSets
from daskcorr.metrics import Metric
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.types import Array
from daskcorr.validation import consensus, stability
from daskcorr.validation.choosing_k import choose_k
from daskcorr.validation.draws import Draws
from daskcorr.validation.replicates import Labels, outcomes
from daskcorr.validation.wins import SCORES, paired
from daskcorr.workflows.jobs import Job, given
from daskcorr.workflows.profile_rows import labelled

_MOST_K = 20
_TESTED_OVER_REPEATS = ("upsilon", "dissolved", "nodes_dissolved")


def _default_ks(n: int, known: Array | None) -> Sequence[int]:
    """As many clusters as there are labels or, with none, those to choose from."""
    return range(2, min(_MOST_K, n - 1) + 1) if known is None else [pd.Series(known).nunique()]


@dataclass(frozen=True)
class _Trial:
    """Single `facts`, `scores` with a row for each repeat, and the enriched `terms`."""

    facts: dict[str, Any]
    scores: pd.DataFrame
    terms: pd.DataFrame | None


@dataclass(frozen=True)
class Protocol:
    """The options of `dc.compare`, checked."""

    metrics: Mapping[str, Metric]
    methods: Sequence[Method]
    axis: str
    label: Any
    ks: Sequence[int] | None
    criterion: str
    preprocessor: Any
    n_boot: int
    n_repeats: int
    nodes: bool
    resampling: Mapping[str, Any]
    sets: GeneSets | None
    dtype: Any
    seed: int

    def _labelled(self, table: Table) -> tuple[Table, dict[str, str]]:
        columns = given({"label": self.label, "groups": self.resampling["groups"]})
        return labelled(table, columns, self.axis, self.preprocessor)

    def planned(self, job: Job, table: Table, others: Sequence[Table]) -> planning.Plan:
        """The plan of a data set under its costliest method, beside the others' names."""
        table, titles = self._labelled(table)
        columns = {role: column_of(table, title, self.axis) for role, title in titles.items()}
        held = *columns.values(), *(other.names(self.axis) for other in others)
        metric = "euclidean"  # any method takes it
        data = job.to_compare(table, None, *held, axis=self.axis, metric=metric, dtype=self.dtype)
        ks = self.ks or [max(k, 1) for k in _default_ks(data.shape[0], columns.get("label"))] or [1]
        count = self.n_boot * self.n_repeats
        how = self.criterion, count, given(self.resampling) if count else {}
        plans = (planning.planned(data, planning.Clustering(ks, m, *how)) for m in self.methods)
        return replace(max(plans, key=lambda plan: (-plan.threads, plan.aside)), is_whole=False)

    def rows(self, table: Table) -> list[dict[str, Any]]:
        """A row for each method and metric."""
        table, titles = self._labelled(table)
        table = staged(table)
        if self.preprocessor is not None:
            table = staged(copy.copy(self.preprocessor).fit_table(table))

        def matrix_of(metric: Metric) -> Distances:
            return distances(table, axis=self.axis, metric=metric, dtype=self.dtype)

        # One at a time, since each holds its own prepared copy of the data.
        telling = [metric for metric in self.metrics.values() if metric.undefined]
        undefined = np.zeros(len(table.names(self.axis)), bool)
        for metric in telling if len(self.metrics) > 1 else ():
            undefined |= matrix_of(metric).undefined
        columns = {role: column_of(table, x, self.axis)[~undefined] for role, x in titles.items()}
        trials, known = {}, columns.pop("label", None)
        resampling = {**self.resampling, **columns}
        for name, metric in self.metrics.items():
            matrix = matrix_of(metric)
            matrix = matrix.take(~undefined) if undefined.any() else matrix
            matrix = matrix.with_source(for_reuse(matrix.source))
            for method in self.methods:
                trials[method, name] = self._trial(matrix, method, known, resampling)
            del matrix
        first = next(iter(self.metrics))
        return [
            {"method": method.name, "metric": name, "against": first}
            | self._row(trials[method, name], None if name == first else trials[method, first])
            for method in self.methods
            for name in self.metrics
        ]

    def _trial(
        self, matrix: Distances, method: Method, known: Any, resampling: dict[str, Any]
    ) -> _Trial:
        n = len(matrix) - int(matrix.source.facts.undefined.sum())
        ks = self.ks or _default_ks(n, known)
        if self.ks is None and min(ks, default=0) < 2:
            raise InputError("the labels hold fewer than two classes; give k")
        how: dict[str, Any] = {"method": method, "random_state": self.seed}
        fit = (
            choose_k(matrix, ks, criterion=self.criterion, **how)
            if len(ks) > 1
            else clustered(matrix, ks[0], **how)
        )
        labels, facts = fit["labels"].to_numpy(), {"k": fit.attrs["k"]}
        if known is not None:
            facts["ari"] = quality.adjusted_rand(labels, known)
        scores = pd.DataFrame()
        if self.n_boot:
            consensus.require_room(self.n_boot)
            problem = method.problem(matrix, self.seed)
            draws = Draws.checked(matrix, problem, n_boot=self.n_boot, **resampling)
            draws = replace(draws, count=self.n_boot * self.n_repeats)
            scores = self._stability(matrix, method, problem, labels, draws)
        return _Trial(facts, scores, self.sets and enrich(fit, annotations=self.sets))

    def _stability(
        self, matrix: Distances, method: Method, problem: Problem, labels: Array, draws: Draws
    ) -> pd.DataFrame:
        found = outcomes(matrix.source, Labels(method, [labels.max() + 1]), draws, None)[:, 0]
        scores = pd.DataFrame(
            stability.summary(stability.of_labels(matrix, labels, repeat, draws))
            for repeat in np.split(found, self.n_repeats)
        )
        if self.nodes and method.is_tree:
            jaccard = stability.node_outcomes(matrix, method, problem, draws, None, exact=False)[1]
            scores["nodes_dissolved"] = [
                stability.dissolved(repeat).sum() for repeat in np.split(jaccard, self.n_repeats)
            ]
        return scores

    def _row(self, ours: _Trial, theirs: _Trial | None) -> dict[str, Any]:
        row = {**ours.facts, **ours.scores.mean()}
        if theirs is None:
            return row
        for score in _TESTED_OVER_REPEATS if self.n_repeats > 1 else ():
            if score in ours.scores:
                test = paired(SCORES[score] * (ours.scores[score] - theirs.scores[score]))
                names = (f"{score}_repeats_{part}" for part in ("won", "lost", "p"))
                row |= dict(zip(names, test.values(), strict=True))
        if ours.terms is not None:
            test = compare_enrichment(ours.terms, theirs.terms)[
                ["wins", "losses", "log_ratio", "p"]
            ]
            names = (f"go_terms_{part}" for part in ("won", "lost", "log_ratio", "p"))
            row |= dict(zip(names, test, strict=True))
        return row
