"""`dc.compare` and `daskcorr compare`."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskcorr import __version__
from daskcorr.data.labels import column_of, titles_of
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.formats.inputs import as_table, paths_in
from daskcorr.formats.several_files import short_names
from daskcorr.interpretation.gene_sets import GeneSets
from daskcorr.metrics import Metric
from daskcorr.runtime.locations import located
from daskcorr.runtime.progress import progress
from daskcorr.store.checkpoints import Journal
from daskcorr.store.fingerprints import digest
from daskcorr.types import PathLike
from daskcorr.validation.wins import win_counts
from daskcorr.workflows.comparison_trials import Protocol
from daskcorr.workflows.jobs import Job, Options, Stages, given
from daskcorr.workflows.outputs import identity
from daskcorr.workflows.reports import summary_of

_USUAL_DRAWS = {"resample": "profiles", "duplicates": "drop", "subsample": None, "groups": None}


def compare(
    datasets: Any,
    *,
    metrics: Sequence[str | Metric],
    methods: Sequence[Any] = ("pam",),
    label: Any = None,
    k: int | Iterable[int] | None = None,
    criterion: str = "calinski_harabasz",
    axis: str = "obs",
    preprocessor: Any = None,
    n_boot: int = 100,
    n_repeats: int = 1,
    nodes: bool = False,
    resample: str = "profiles",
    duplicates: str = "drop",
    subsample: float | None = None,
    groups: Any = None,
    annotations: PathLike | GeneSets | None = None,
    ontology: PathLike | None = None,
    dtype: Any = None,
    checkpoint: PathLike | None = None,
    random_state: int | None = 0,
    **reading: Any,
) -> pd.DataFrame:
    """Cluster each data set under each metric and method, and set each metric against the first.

    All get the same draws, so a profile that one metric cannot compare is left out of all.

    Args:
        datasets: One data set, a list of them, or a dict of them by name.
        metrics: Names or `Metric`s. Options follow a colon, as in "sqrt_abs_pearson:alpha=2".
        methods: "pam", PAM methods, linkages, or scikit-learn clusterers.
        label: The column of known labels, for `ari`.
        k: The number of clusters, or those to choose from by `criterion`. By default the number
            of labels or, with none, a choice from 2 to 20.
        criterion: As for `dc.choose_k`.
        axis: Cluster the samples ("obs") or the genes ("var").
        preprocessor: A `Preprocessor`, of which a copy is fitted on each data set.
        n_boot: The replicates of one bootstrap; 0 leaves stability out.
        n_repeats: How many bootstraps. Chen et al. 2023 use 20.
        nodes: For linkages, also count the tree's nodes that dissolve.
        resample: What a replicate draws: "profiles" or "features".
        duplicates: Whether to "drop" or "keep" the repeats of a profile that is drawn twice.
        subsample: Draw this share, without replacement.
        groups: A column, such as the donor, whose groups are drawn whole.
        annotations: As for `dc.enrich`, to compare clusters of genes by their terms.
        ontology: The OBO file that a GAF needs.
        dtype: As for `dc.distances`.
        checkpoint: A path that keeps finished data sets. The same call goes on from there.
        random_state: Seeds PAM and the draws.
        **reading: `layer`, `use_rep` and `mask_var` as for `dc.distances`, and `dc.read`'s.

    Returns:
        A row for each `dataset`, `method` and `metric`: `k`, `ari`, and the means over the repeats
        of `jaccard`, `dissolved` (a count), `upsilon` and `pac`. Then the tests `against` the
        first metric, each with counts and a Wilcoxon p-value: over this data set's repeats
        (`upsilon_repeats_won`, `_lost`, `_p`) and terms (`go_terms_won` and so on), and over all
        data sets (`ari_wins`, `ari_losses`, `ari_p`, and likewise for each score and `go`).

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(60, n_types=3)
        >>> table = dc.compare(cells, metrics=["cosine", "euclidean"], label="label", n_boot=0)
        >>> table[["metric", "k", "against"]]
              metric  k against
        0     cosine  3  cosine
        1  euclidean  3  cosine
    """
    tables = {name: as_table(data, **reading) for name, data in _named(datasets).items()}
    study = {"metrics": metrics, "methods": methods, "label": label, "k": k, "criterion": criterion}
    study |= {"axis": axis, "n_boot": n_boot, "n_repeats": n_repeats, "nodes": nodes}
    study |= {"annotations": annotations, "ontology": ontology, "dtype": dtype}
    draws = dict(zip(_USUAL_DRAWS, (resample, duplicates, subsample, groups), strict=True))
    protocol = Protocol(tables, study, draws, preprocessor, random_state)
    return _compared(protocol, tables, checkpoint)


def comparison(job: Job, *, study: Options, resampling: Options, random_state: int) -> Stages:
    """Write the table of `compare`, with each path as a data set of its own."""
    tables, out = {name: job.read(path) for name, path in _named(job.data).items()}, job.out
    steps = job.preprocessor(of_genes=study["axis"] == "var")
    protocol = Protocol(tables, study, _USUAL_DRAWS | given(resampling), steps, random_state)
    *others, largest = sorted(tables, key=lambda name: tables[name].shape[protocol.axis == "var"])
    with _naming(largest):
        plan = protocol.planned(job, tables[largest], [tables[name] for name in others])
    yield plan

    data = {name: identity(table, protocol.axis) for name, table in tables.items()}
    options = repr(study | {"k": protocol.ks} | given(resampling)), job.recorded_steps
    out.open(("comparison.csv", "report.html"), data, *options, random_state)
    out.write("comparison.csv", table := _compared(protocol, tables, out.checkpoint()))
    name = job.name if len(tables) == 1 else f"{len(tables)} data sets"
    out.finish_with_report(f"Metrics compared on {name}", summary_of(table), table.attrs)


def _compared(protocol: Protocol, tables: dict[str, Table], kept: PathLike | None) -> pd.DataFrame:
    table, draws = _with_win_counts(_run(protocol, tables, kept)), dict(protocol.resampling)
    table.attrs = {name: getattr(protocol, name) for name in ("axis", "n_boot", "n_repeats")}
    table.attrs |= {"grouped": draws.pop("groups") is not None, **draws}
    table.attrs |= {"random_state": protocol.seed, "version": __version__}
    if protocol.preprocessor is not None:
        table.attrs["preprocessing"] = protocol.preprocessor.options()
    return table


def _named(datasets: Any) -> dict[str, Any]:
    """The data sets by name: a file's own without its endings, if that tells it from the rest."""
    if isinstance(datasets, Mapping):
        found = {str(name): data for name, data in datasets.items()}
    else:
        datasets = datasets if isinstance(datasets, list | tuple) else [datasets]
        paths = [located(path) for path in paths_in(datasets)]
        names = short_names(paths) if paths else [f"data_{at}" for at in range(len(datasets))]
        found = dict(zip(names, datasets, strict=True))
    if not found:
        raise InputError("give at least one data set")
    return found


def _fingerprint(protocol: Protocol, table: Table) -> str:
    """All that a data set's rows depend on."""
    sets, titles = protocol.sets, titles_of(table, protocol.axis)
    options = {
        **vars(protocol),
        **protocol.resampling,
        "resampling": None,
        "metrics": list(protocol.metrics),
        "preprocessor": protocol.preprocessor and protocol.preprocessor.options(),
        "sets": sets and digest(sets.members.indptr, sets.members.indices, *sets.aliases),
    }
    parts = (
        column_of(table, x, protocol.axis) if isinstance(x, str) and x in titles else x
        for x in options.values()
    )
    return digest(table.survey.digest, table.obs_names, table.var_names, *parts)


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"in {name}, {error}") from error


def _run(protocol: Protocol, tables: dict[str, Table], checkpoint: PathLike | None) -> pd.DataFrame:
    journal = Journal(checkpoint, "compare", what="comparison")
    done = pd.DataFrame(journal.arrays or {"key": np.empty(0)})
    parts = []
    with progress("data sets", len(tables)) as count:
        for name, table in tables.items():
            with _naming(name):
                key = _fingerprint(protocol, table) if checkpoint else ""
                part = done[done["key"] == key].dropna(axis=1, how="all")
                if is_new := part.empty:
                    part = pd.DataFrame(protocol.rows(table)).assign(key=key)
            if checkpoint and is_new:
                done = pd.concat([done, part]) if len(done) else part
                journal.note({column: done[column].to_numpy() for column in done}, now=True)
            parts.append(part.drop(columns="key").assign(dataset=name))
            count()
    return pd.concat(parts, ignore_index=True)


def _with_win_counts(table: pd.DataFrame) -> pd.DataFrame:
    keys = ["method", "metric"]
    for score, counts in win_counts(table).groupby("score", sort=False):
        columns = counts.set_index(keys)[["wins", "losses", "p"]].add_prefix(f"{score}_")
        table = table.join(columns, on=keys)
    first = ["dataset", *keys, "k", "ari", "jaccard", "dissolved", "upsilon", "pac"]
    first = [name for name in (*first, "nodes_dissolved", "against") if name in table]
    return table[[*first, *sorted(table.columns.difference(first))]]
