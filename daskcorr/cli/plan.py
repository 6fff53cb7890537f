"""`daskcorr plan`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options

JOBS = ("distances", "neighbors", "cluster")


class _WithJob(click.Command):
    """Takes the job as a first word, so that `plan` can be put before a whole command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, ["--job", *args] if args and args[0] in JOBS else args)


@click.command(cls=_WithJob, options_metavar="[JOB] [OPTIONS]")
@options.data
@click.option("--job", type=click.Choice(JOBS), help="distances, or cluster if -k is given.")
@options.reference
@options.group(
    "task",
    options.flag("-k", help="The number of clusters or neighbours."),
    options.flag("--radius", type=float, help="As for neighbors."),
    options.flag("--method", type=click.Choice(options.METHODS), default="pam"),
    options.flag("--bootstrap", "--n-boot", "n_boot", type=click.IntRange(min=0), default=0),
    options.flag(
        "-o",
        "--output",
        "target",
        type=options.PATH,
        help="Where the job would write.",
    ),
    options.flag("--label", hidden=True),
    options.flag("--criterion", hidden=True),
    options.flag("--random-state", "--seed", hidden=True),
    options.flag("--overwrite", is_flag=True, hidden=True),
)
@options.metric
@options.preprocessing
@options.runtime
def plan(
    data: Any,
    job: str | None,
    reference: Any,
    task: Any,
    metric: Any,
    preprocessing: Any,
    runtime: Any,
) -> None:
    """Say how a job would run, with its memory, disk and rough time. Nothing is written.

    JOB is distances, neighbors or cluster, with that command's flags. A job that cannot fit is
    refused, as it would be when run.
    """
    from daskcorr.cli import jobs
    from daskcorr.planning import Plan

    job, ks = job or ("cluster" if task["k"] else "distances"), options.parse_ks(task["k"] or "15")
    output = {"target": task["target"] or Path("planned.zarr")}
    stored = jobs.stored_distances(data, output, metric, preprocessing, {"reference": reference})
    with jobs.running(runtime):
        if stored is None:
            table, against = jobs.read(data, output), jobs.read_reference(reference, data, output)
            found = jobs.planned(table, against, preprocessing, metric)
        else:
            found = Plan.of_source(stored.source, stored.metric)
        if job == "distances":
            found.storing(output["target"])
        elif job == "neighbors":
            found.searching(None if task["radius"] is not None else ks[-1])
        else:
            found.clustering(ks, task["method"], task["n_boot"])
        click.echo(found.describe())
