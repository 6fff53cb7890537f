"""One data set under every metric and method, on the same bootstrap draws."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskcorr import planning
from daskcorr.cluster import partitions, quality
from daskcorr.cluster.methods import Method, Problem, clustered, get_method
from daskcorr.data.labels import column_of
from daskcorr.data.names import AXES
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, one_of, seed, whole_number
from daskcorr.interpretation.enrich import compare_enrichment, enrich
from daskcorr.interpretation.gene_sets import GeneSets, gene_sets
from daskcorr.metrics import Metric, get_metric
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.types import Array
from daskcorr.validation import consensus, stability
from daskcorr.validation.choosing_k import CRITERIA, choose_k
from daskcorr.validation.draws import Draws
from daskcorr.validation.replicates import Labels, outcomes
from daskcorr.validation.wins import SCORES, paired
from daskcorr.workflows.jobs import Job, Options, given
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


def _checked_ks(k: Any, tables: Mapping[str, Table], axis: str) -> list[int]:
    """The numbers of clusters in order, if every data set has that many profiles."""
    ks = partitions.ascending(k if isinstance(k, Iterable) else [k])
    for name, table in tables.items():
        if ks and ks[-1] > (n := table.shape[axis == "var"]):
            raise InputError(
                f"in {name}, k is {ks[-1]}, but there are only {n:,} profiles to cluster"
            )
    return list(ks)


def _distinct(some: Any, noun: str) -> list[Any]:
    found = [some] if isinstance(some, str | Metric) else list(some)
    if not found or any(each in found[:at] for at, each in enumerate(found)):
        raise InputError(f"give at least one {noun}, and each only once")
    return found


def _named_metrics(metrics: list[str | Metric], methods: list[Method]) -> dict[str, Metric]:
    found = {}
    for metric in metrics:
        if isinstance(metric, Metric):
            name = metric.name + "".join(f":{key}={x}" for key, x in metric.options.items())
            found[name] = metric
            continue
        name, *parts = metric.split(":")
        try:
            options = {key: pd.to_numeric(x) for key, x in (part.split("=") for part in parts)}
        except ValueError:
            raise InputError(f"write the options in {metric!r} as in {name}:alpha=2") from None
        found[metric] = get_metric(name, **options)
    for method, (name, metric) in itertools.product(methods, found.items()):
        method.check(name, metric.is_euclidean)
    return found


class Protocol:
    """The options of `dc.compare`, checked. Its attributes, in order, make a checkpoint's key."""

    def __init__(
        self, tables: Mapping[str, Table], study: Options, draws: Options, steps: Any, state: Any
    ) -> None:
        axis, sets = study["axis"], study["annotations"]
        one_of("axis", axis, AXES)
        one_of("criterion", study["criterion"], CRITERIA)
        methods = [get_method(method) for method in _distinct(study["methods"], "method")]
        if sets is not None and axis != "var":
            raise InputError(
                "annotations describe genes; cluster those with axis='var' (--axis var)"
            )
        self.metrics = _named_metrics(_distinct(study["metrics"], "metric"), methods)
        self.methods = methods
        self.axis = axis
        self.label = study["label"]
        self.ks = None if study["k"] is None else _checked_ks(study["k"], tables, axis)
        self.criterion = study["criterion"]
        self.preprocessor = steps
        self.n_boot = whole_number("n_boot", study["n_boot"], least=0)
        self.n_repeats = whole_number("n_repeats", study["n_repeats"])
        self.nodes = study["nodes"]
        self.resampling = draws
        self.sets = (
            sets if isinstance(sets, GeneSets | None) else gene_sets(sets, study["ontology"])
        )
        self.dtype = study["dtype"]
        self.seed = seed(state)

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
