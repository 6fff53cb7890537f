"""What the commands do with their shared flags."""

import contextlib
import shlex
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import dask

from daskcorr import planning
from daskcorr.data.labels import column_of, with_labels
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.formats.channels import Channels, as_channels
from daskcorr.formats.inputs import as_table
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances
from daskcorr.persistence import load
from daskcorr.presets import PRESETS
from daskcorr.runtime import memory, starting
from daskcorr.runtime.locations import is_path, is_within
from daskcorr.store import drafts, folders, guard
from daskcorr.store.fingerprints import digest
from daskcorr.store.folders import OutputFolder
from daskcorr.store.stores import read_mark

Flags = dict[str, Any]


def given(flags: Flags) -> Flags:
    """The flags that were set."""
    unset = (None, False, ())
    return {name: x for name, x in flags.items() if not any(x is each for each in unset)}


def steps_of(preprocessing: Flags, *, of_genes: bool = False) -> Flags:
    """The options of `Preprocessor`. A preset stops before the PCA where genes must remain."""
    flags = given(preprocessing)
    preset = PRESETS.get(flags.pop("preset", ""), {})
    return {name: x for name, x in preset.items() if not (of_genes and name == "n_pcs")} | flags


def name_of(data: Flags) -> str:
    """The input, for a title."""
    first, *others = data["paths"]
    return f"{len(others) + 1} files" if others else str(first.name)


@contextlib.contextmanager
def running(runtime: Flags) -> Iterator[contextlib.ExitStack]:
    """Apply the budget, and use the threads or the cluster asked for. A plan joins the stack."""
    if runtime["workers"] and runtime["scheduler"]:
        raise InputError("--workers starts a cluster and --scheduler joins one; give only one")
    if runtime["cluster"] and not runtime["workers"]:
        raise InputError("--cluster needs the number of --workers")
    settings = given(
        {"daskcorr.memory": runtime["memory"], "temporary-directory": runtime["scratch"]}
    )
    if runtime["quiet"]:
        settings["daskcorr.progress"] = False
    if runtime["threads"] and not runtime["workers"]:
        settings["num_workers"] = runtime["threads"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(settings))
        memory.configured()  # refuses a budget that is not a size
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as at a wall time
            stack.callback(signal.signal, signal.SIGTERM, before)
        if runtime["cluster"]:
            stack.enter_context(starting.slurm_workers(runtime["workers"]))
        elif runtime["workers"]:
            stack.enter_context(starting.local_workers(runtime["workers"], runtime["threads"] or 1))
        elif runtime["scheduler"]:
            stack.enter_context(starting.connected(runtime["scheduler"]))
        yield stack


def read(data: Flags, output: Flags) -> Table:
    """The input, which the output must leave alone."""
    return as_table(data["paths"], **reading(data, output))


def reading(data: Flags, output: Flags) -> Flags:
    """The options for reading the input, which the output must leave alone."""
    target = output["target"]
    for path in data["paths"]:
        drafts.settle(path)
    guard.spare((path for path in data["paths"] if is_within(target, path)), [target])
    return {name: x for name, x in data.items() if name != "paths" and x not in (None, ())}


def inputs() -> list[Path]:
    """Every path on the command line but the output. A folder of results stands for its stores."""
    found: list[Path] = []
    for name, value in click.get_current_context().params.items():
        for path in value if isinstance(value, tuple) else [value]:
            if name != "target" and is_path(path) and not isinstance(path, str):
                stores = [path / own for own in folders.listed_in(path) if own.endswith(".zarr")]
                found += stores or [path]
    return found


def spare_inputs(output: Flags) -> None:
    """Refuse an output of one file or store that would touch any input."""
    guard.spare(inputs(), [output["target"]])


def read_channels(data: Flags, others: Sequence[Path], output: Flags) -> Channels:
    """The input and its further channels, each read in the same way."""
    each = data["paths"], *([path] for path in others)
    return as_channels([read({**data, "paths": paths}, output) for paths in each])


def igtd_options(flags: Flags) -> Flags:
    """The options of `IGTD` that the flags describe."""
    found = given({**flags, "channel_weights": flags["channel_weights"] or None})
    return {"scale": not found.pop("unscaled", False), **found}


def saved(path: Path, name: str, kind: type) -> Any:
    """What is in the store at `path`, or in the one called `name` within that folder."""
    thing = load(path / name if (path / name).exists() else path)
    if not isinstance(thing, kind):
        raise InputError(f"{path} holds no {kind.__name__}; give the path of a {name}")
    return thing


def saved_layout(path: Path, steps: Any) -> tuple[Any, Any]:
    """The layout that `daskcorr images` fitted, and the preprocessing beside it, if any."""
    from daskcorr.igtd.transformer import IGTD

    if steps:
        raise InputError("--igtd brings its own preprocessing; leave those flags out")
    beside = (path if (path / "igtd.zarr").exists() else path.parent) / "preprocessor.zarr"
    is_ours = beside.name in folders.listed_in(beside.parent)
    igtd = saved(path, "igtd.zarr", IGTD)
    return igtd, igtd.preprocessor_ or (load(beside) if is_ours else None)


def stored_distances(data: Flags, output: Flags, *others: Flags) -> Distances | None:
    """The matrix, if the input is one that `daskcorr distances` wrote."""
    path, *more = data["paths"]
    if more or (read_mark(path) or {}).get("kind") != "distances":
        return None
    reading(data, output)
    if unused := [
        name for flags in (data, *others) for name in given(flags).keys() - {"paths", "axis"}
    ]:
        flag = "--" + min(unused).replace("_", "-")
        raise InputError(f"{path} holds distances already, so {flag} does not apply")
    return load(path)


def preprocessor(preprocessing: Flags, *, of_genes: bool = False) -> Any:
    """The `Preprocessor` that the flags describe, or None if they are all off."""
    if not (options := steps_of(preprocessing, of_genes=of_genes)):
        return None
    from daskcorr.preprocessing.preprocessor import Preprocessor

    return Preprocessor(**options)


def compared(
    table: Table,
    preprocessing: Flags,
    metric: Flags,
    reference: Table | None = None,
    checkpoint: Path | None = None,
) -> Distances:
    """The distances of the table after preprocessing, which is fitted on the reference if any."""
    if steps := preprocessor(preprocessing, of_genes=metric["axis"] == "var"):
        if reference is None:
            table = steps.fit_table(table, checkpoint)
        else:
            reference = steps.fit_table(reference, checkpoint)
            table = steps.transform_table(steps.cells.applied(staged(table)))
    return distances(table, reference=reference, **given(metric))


def to_compare(
    table: Table, reference: Table | None, preprocessing: Flags, metric: Flags, *columns: Any
) -> planning.Compared:
    """What `compared` will be given, for a plan. The job keeps these `columns` of annotations."""
    of_genes = metric["axis"] == "var"
    if steps := preprocessor(preprocessing, of_genes=of_genes):
        steps.check_options()
    options = steps_of(preprocessing, of_genes=of_genes)
    return planning.Compared(table, reference, options, columns, **given(metric))


def to_cluster(
    data: Flags, output: Flags, preprocessing: Flags, metric: Flags, *labels: str | None
) -> tuple[Table, list[Any], planning.Compared]:
    """The input, its columns of these `labels` or None for each, and all that for a plan."""
    table, axis = read(data, output), metric["axis"]
    if (steps := preprocessor(preprocessing)) and steps.cells:
        table = table.with_named_rows()
    for label in labels:
        table = table if label is None else with_labels(table, label, axis)
    columns = [None if label is None else column_of(table, label, axis) for label in labels]
    held = (column for column in columns if column is not None)
    return table, columns, to_compare(table, None, preprocessing, metric, *held)


def follow(stack: contextlib.ExitStack, data: Any, task: Any) -> None:
    """Refuse the job if it cannot fit, or else run the rest of it as it is planned."""
    stack.enter_context(planning.planned(data, task).followed())


def read_reference(path: Path | None, data: Flags, output: Flags) -> Table | None:
    """The reference, read as the data is."""
    return read({**data, "paths": [path], "samples": None}, output) if path else None


def folder(output: Flags, names: Sequence[str], *job: Any) -> OutputFolder:
    """The output folder, checked and held until the command ends.

    `job` is the data and all that changes the results.
    """
    taken = folders.taken(
        output["target"], names, digest(*job), inputs(), overwrite=output["overwrite"]
    )
    return click.get_current_context().with_resource(taken)


def identity(table: Table, axis: str) -> str:
    """A fingerprint of the values and the names that results carry."""
    return digest(table.survey.digest, table.names(axis))


def write_report(out: OutputFolder, title: str, summary: Any, facts: Flags) -> None:
    """Write `report.html`, put the results in place, and say what was found and where it is."""
    from daskcorr.report.page import render

    command = shlex.join(["daskcorr", *click.get_current_context().meta["arguments"]])
    memory.release()
    page = render(title, summary, {"command": command, **facts})
    out.draft("report.html").write_text(page, encoding="utf-8")
    out.commit()
    click.echo("\n".join([*summary.findings, wrote(out)]))


def wrote(out: OutputFolder) -> str:
    """Where the results are."""
    return (
        f"Wrote {', '.join(dict.fromkeys(Path(name).parts[0] for name in out.names))} to {out.path}"
    )
