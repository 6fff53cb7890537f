"""`daskcorr compare`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.options import flag

FILES = ("comparison.csv", "report.html")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="DATA...")
@options.reading
@options.group(
    "study",
    flag(
        "--metric",
        "metrics",
        multiple=True,
        required=True,
        help="Repeat it; each is set against the first. Options follow a colon: NAME:alpha=2.",
    ),
    flag(
        "--method",
        "methods",
        multiple=True,
        type=click.Choice(options.METHODS),
        default=["pam"],
        help="PAM or a linkage; may be repeated.",
    ),
    flag("--label", help="A column of known labels, for the adjusted Rand index."),
    flag("-k", help="A number or a range. By default the number of labels, or else 2:20."),
    options.CRITERION,
    options.AXIS_FLAG,
    options.bootstrap(100),
    flag("--n-repeats", type=options.COUNT, default=1, help="How many bootstraps."),
    flag("--nodes", is_flag=True, help="Also count the nodes of each tree that dissolve."),
    flag("--annotations", type=options.PATH, help="A GAF or GMT file, for clusters of genes."),
    flag("--ontology", type=options.PATH, help="The OBO file that a GAF needs."),
    options.DTYPE,
)
@options.resampling
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def compare(
    paths: tuple[Path, ...],
    reading: Any,
    study: Any,
    resampling: Any,
    preprocessing: Any,
    random_state: int,
    output: Any,
    runtime: Any,
) -> None:
    """Cluster each DATA under each metric and method; write comparison.csv and report.html.

    Finished data sets are kept if it is interrupted.
    """
    from daskcorr.cli import jobs
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.report.comparison import summarise
    from daskcorr.workflows import compare as comparing

    study |= jobs.given(resampling) | {"k": study["k"] and options.parse_ks(study["k"])}
    with jobs.running(runtime) as stack:
        tables = {
            name: jobs.read({**reading, "paths": [path]}, output)
            for name, path in comparing.named(list(paths)).items()
        }
        study["k"] = study["k"] and comparing.checked_ks(study["k"], tables, study["axis"])
        stack.enter_context(_planned(tables, study, preprocessing).followed())
        data = {name: jobs.identity(table, study["axis"]) for name, table in tables.items()}
        out = jobs.folder(output, FILES, data, repr(study), preprocessing, random_state)
        table = comparing.compare(
            tables,
            preprocessor=jobs.preprocessor(preprocessing, of_genes=study["axis"] == "var"),
            checkpoint=out.checkpoint,
            random_state=random_state,
            **study,
        )
    write_csv(table, out.draft("comparison.csv"))
    title = f"Metrics compared on {paths[0].name if len(paths) == 1 else f'{len(paths)} data sets'}"
    jobs.write_report(out, title, summarise(table), table.attrs)


def _planned(tables: Any, study: Any, preprocessing: Any) -> Any:
    """The plan of the largest data set under its costliest method, beside the others' names."""
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.data.labels import column_of, titles_of
    from daskcorr.workflows.comparison_trials import default_ks

    axis = study["axis"]
    *others, table = sorted(tables.values(), key=lambda one: one.shape[axis == "var"])
    known, groups = (
        column_of(table, title, axis) if title in titles_of(table, axis) else None
        for title in (study["label"], study.get("groups"))
    )
    held = [x for x in (known, groups, *(other.names(axis) for other in others)) if x is not None]
    metric = {"axis": axis, "metric": "euclidean", "dtype": study["dtype"]}  # any method takes it
    data = jobs.to_compare(table, None, preprocessing, metric, *held)
    ks = study["k"] or [max(k, 1) for k in default_ks(data.shape[0], known)] or [1]
    count = study["n_boot"] * study["n_repeats"]
    drawing = {key: study[key] for key in ("resample", "groups") if count and key in study}
    tasks = (
        planning.Clustering(ks, m, study["criterion"], count, drawing) for m in study["methods"]
    )
    return max(
        (planning.planned(data, task) for task in tasks), key=lambda p: (-p.threads, p.aside)
    )
