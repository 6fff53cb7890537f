"""`dc.analyse` and `daskcorr cluster`, and `dc.plan`."""

import difflib
from collections.abc import Iterable
from typing import Any

import xarray as xr

from daskcorr import planning
from daskcorr.cluster import partitions
from daskcorr.data.labels import column_of, in_order
from daskcorr.data.names import AXES
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, one_of, seed, whole_number
from daskcorr.formats.inputs import paths_in
from daskcorr.formats.options import Reading
from daskcorr.metrics.registry import get_metric, metric_names
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.preprocessing.registry import OPTIONS
from daskcorr.runtime import memory
from daskcorr.runtime.locations import is_path, located
from daskcorr.validation.choosing_k import CRITERIA
from daskcorr.validation.scored_clustering import scored_clustering
from daskcorr.workflows import profile_rows, reports
from daskcorr.workflows.jobs import Job, Options, Stages, given
from daskcorr.workflows.outputs import Output, identity
from daskcorr.workflows.profile_rows import labelled

FILES = ("labels.csv", "result.zarr", "report.html")
_SYNONYMS = {"bootstrap": "n_boot", "seed": "random_state"}
_KEYWORDS = {
    "own": ("k", "method", "criterion", "n_boot", "label", "random_state"),
    "resampling": ("resample", "duplicates", "subsample", "groups"),
    "output": ("output", "overwrite"),
    "reading": ("samples", "join", "layer", "use_rep", "mask_var", *Reading.__dataclass_fields__),
    "preprocessing": ("preset", *OPTIONS),
    "distance": ("axis", "metric", "dtype", "device", "is_metric", "is_euclidean"),
    "runtime": ("memory", "threads", "workers", "cluster", "scheduler", "scratch", "quiet"),
}


def analyse(data: Any, **options: Any) -> xr.Dataset:
    """Read, preprocess, cluster and score, as `daskcorr cluster` does.

    The whole job is held to the memory budget, and is refused at once if it cannot fit.

    Args:
        data: Whatever `dc.distances` takes, a list of paths as one atlas, a `Distances`, or the
            path of a store of distances.
        **options: The command's flags, with `_` for `-`. One that does not apply is refused.

            - `k`: a number, or those to choose from by `criterion`, such as `range(2, 13)`. Only
              a `method` that finds its own number does without. Both are as for `dc.choose_k`.
            - `bootstrap` (or `n_boot`): the replicates that score stability; none by default.
              `resample`, `duplicates`, `subsample` and `groups` are as for `dc.stability`.
            - `label`: known labels to compare the clusters with. This and `groups` are each the
              name of a column, or one value for each row of the input.
            - `seed` (or `random_state`): 0 by default.
            - Those of `dc.read`, and those of `dc.distances` but for `reference`.
            - `preset`, and the options of `dc.Preprocessor`, which change it.
            - `output`: a folder for the command's files and checkpoints, and `overwrite`.
            - `memory`, `threads`, `workers`, `cluster`, `scratch`, `quiet`, and `scheduler`: an
              address, a `Client`, or a name such as "sync". By default `dask.config` decides.

    Returns:
        The variables of `dc.pam`, of `dc.linkage` and `dc.cut`, or of `dc.choose_k`; `silhouette`;
        with a bootstrap, those of `dc.stability`; and with `label`, that variable and the
        attribute `ari`. `labels` covers every profile of the input. If preprocessing left any
        out, they have the label -1 and are flagged in `filtered`.

    Examples:
        >>> import daskcorr as dc
        >>> rows = [[1, 9], [2, 9], [0, 0], [9, 1], [9, 2]]
        >>> dc.analyse(rows, k=2, metric="euclidean", min_counts=1).labels.values
        array([ 0,  0, -1,  1,  1])
    """
    job, own = _job_of(data, options)
    result, matrix = job.run(cluster, **own)
    reports.remember(result, matrix)
    return result


def plan(data: Any, **options: Any) -> planning.Estimate:
    """Say how `dc.analyse` would run, as `daskcorr plan cluster` does. Nothing is written.

    Of a file, it reads the names, the columns in use and the first block. It makes the job's
    checks, and raises `BudgetError` if the job cannot fit.

    Args:
        data: As for `dc.analyse`.
        **options: As for `dc.analyse`.

    Returns:
        The plan, which prints as the command's text. Its `memory` is the peak beside the imports,
        and `disk` all that is written, both in bytes. `seconds` is the rough time on its `threads`.

    Examples:
        >>> import daskcorr as dc
        >>> planned = dc.plan(dc.datasets.cells(500), k=range(2, 9), memory="1GB")
        >>> planned.memory < planned.budget == 10**9
        True
    """
    job, own = _job_of(data, options)
    return job.plan(cluster, **own)


def _job_of(data: Any, keywords: Options) -> tuple[Job, Options]:
    """The job that the keywords describe, and the options that are `cluster`'s own."""
    groups, paths = _grouped(keywords), [located(path) for path in paths_in(data)]
    own, output = groups.pop("own") | {"resampling": groups.pop("resampling")}, groups.pop("output")
    if "criterion" in own and not isinstance(own.get("k"), Iterable):
        raise InputError("criterion chooses among several k; give a range, or leave it out")
    if "join" in groups["reading"] and not paths[1:]:
        raise InputError("join is for several files; give a list of them, or leave it out")
    if given(output).keys() == {"overwrite"}:
        raise InputError("overwrite is for the folder of results; give output too")
    sheet = groups["reading"].get("samples")
    inputs = [*paths, located(sheet)] if is_path(sheet) else paths
    target = located(output["output"]) if "output" in output else None
    return Job(paths or data, Output(target, output.get("overwrite", False), inputs), **groups), own


def _grouped(keywords: Options) -> dict[str, Options]:
    """The keywords by group. None is the same as leaving one out, or turns a preset's step off."""
    metrics = [*map(get_metric, metric_names()), keywords.get("metric")]
    homes = {name: "distance" for metric in metrics for name in getattr(metric, "options", ())}
    homes |= {name: group for group, names in _KEYWORDS.items() for name in names}
    groups: dict[str, Options] = {group: {} for group in _KEYWORDS}
    for word, value in keywords.items():
        if (name := _SYNONYMS.get(word, word)) != word and name in keywords:
            raise InputError(f"{word} and {name} are the same option; give only one")
        if name not in homes:
            close = difflib.get_close_matches(name, [*homes, *_SYNONYMS], 1)
            way_out = f"did you mean {close[0]}?" if close else "see help(dc.analyse)"
            raise InputError(f"analyse has no option {name!r}; {way_out}")
        if value is not None or name in OPTIONS:
            groups[homes[name]][name] = value
    return groups


def _settled(k: Any, method: Any, criterion: str, n_boot: int) -> Options:
    """How to cluster. Every default that could depend on the data belongs here."""
    is_several = isinstance(k, Iterable) and not isinstance(k, str)
    # With no k, the method finds its own number or refuses.
    ks = partitions.ascending(k if is_several else [] if k is None else [k])
    if is_several and not ks:
        raise InputError("k is empty; give at least one number of clusters")
    one_of("criterion", criterion, CRITERIA)
    n_boot = whole_number("bootstrap", n_boot, least=0)
    return {"ks": ks, "method": method, "criterion": criterion, "n_boot": n_boot}


def cluster(
    job: Job,
    *,
    resampling: Options,
    k: Any = None,
    method: Any = "pam",
    criterion: str = "calinski_harabasz",
    n_boot: int = 0,
    label: Any = None,
    random_state: int | None = None,
) -> Stages:
    """After the plan, yield the result and its distances."""
    one_of("axis", job.axis, AXES)
    columns = given({"label": label, "groups": resampling.get("groups")})
    data = job.read_any(**{role: x for role, x in columns.items() if isinstance(x, str)})
    if isinstance(data, Table):
        data, titles = labelled(data, columns, job.axis, job.preprocessor())
        columns = {role: column_of(data, title, job.axis) for role, title in titles.items()}
    else:
        require_distances(data, "analyse")
        columns = {role: in_order(x, data.names) for role, x in columns.items()}
    how, resampling = _settled(k, method, criterion, n_boot), given(resampling)
    random_state, out = seed(random_state), job.out
    is_returned = not out.command  # a command is spared the memory of a result for every row
    task = planning.Clustering(
        **how, resampling=resampling, has_label=label is not None, is_widened=is_returned
    )
    yield planning.planned(job.to_compare(data, None, *columns.values()), task)

    data, how["ks"] = staged(data) if isinstance(data, Table) else data, list(how["ks"])
    known = columns.pop("label", None)
    if out.path:
        draws = (part for pair in (resampling | columns).items() for part in pair)
        out.open(FILES, *_identity(job, data), known, how, random_state, *draws)
    matrix, everyone = job.compared(data), None
    if isinstance(data, Table) and matrix.recipe and len(matrix) < data.shape[job.axis == "var"]:
        columns = {role: column_of(matrix.recipe.table, x, job.axis) for role, x in titles.items()}
        known, everyone = columns.pop("label", None), data
    how |= resampling | columns | {"random_state": random_state}
    checkpoints = out.checkpoint(), out.checkpoint("bootstrap")
    result, cached = scored_clustering(matrix, known=known, checkpoints=checkpoints, **how)
    if everyone:
        result.attrs["n_filtered"] = everyone.shape[job.axis == "var"] - len(matrix)
    if out.path:
        rows = everyone.notes if everyone and job.axis == "obs" else None
        out.write("result.zarr", result)
        out.write("labels.csv", profile_rows.by_profile(result, rows))
        title = f"Clusters of {job.name}"
        out.finish_with_report(title, reports.summary_of(result, cached), result.attrs)
    if everyone and is_returned:
        del cached
        memory.release()
        result = profile_rows.widened(result, everyone.names(job.axis))
    yield result, matrix


def _identity(job: Job, data: Table | Distances) -> tuple[Any, ...]:
    """All that the distances depend on."""
    if isinstance(data, Distances):
        return data.source.facts.fingerprint, data.names, None
    return identity(data, job.axis), job.recorded_metric | {"axis": job.axis}, job.recorded_steps
