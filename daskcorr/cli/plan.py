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
    options.flag("--label", help="As for cluster."),
    options.CRITERION,
    options.flag("--random-state", "--seed", hidden=True),
    options.flag("--overwrite", is_flag=True, hidden=True),
)
@options.resampling
@options.metric
@options.preprocessing
@options.runtime
def plan(
    data: Any,
    job: str | None,
    reference: Any,
    task: Any,
    resampling: Any,
    metric: Any,
    preprocessing: Any,
    runtime: Any,
) -> None:
    """Say how a job would run, with its memory, disk and rough time. Nothing is written.

    JOB is distances, neighbors or cluster, with that command's flags. A job that cannot fit is
    refused, as it would be when run. With --radius, the data is read to count a sample's edges.
    """
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.pairwise.neighbors import radius

    job, ks = job or ("cluster" if task["k"] else "distances"), options.parse_ks(task["k"] or "15")
    output, work = (
        {"target": task["target"] or Path("planned.zarr")},
        _work(job, ks, task, resampling),
    )
    others = {"reference": reference, "label": task["label"], "groups": resampling["groups"]}
    matrix = jobs.stored_distances(data, output, metric, preprocessing, others)
    with jobs.running(runtime):
        if matrix is not None:
            source: Any = planning.Stored(matrix)
        elif job == "cluster":
            labels = task["label"], resampling["groups"]
            source = jobs.to_cluster(data, output, preprocessing, metric, *labels)[2]
        else:
            table, against = jobs.read(data, output), jobs.read_reference(reference, data, output)
            source = jobs.to_compare(table, against, preprocessing, metric)
        found = planning.planned(source, work)
        if job == "neighbors" and task["radius"] is not None:
            with found.followed():
                if radius.could_overflow(source.shape):
                    matrix = matrix or jobs.compared(table, preprocessing, metric, against)
                    found.stage(radius.require_room(matrix.source, task["radius"]))
        click.echo(found.describe())


def _work(job: str, ks: range, task: Any, resampling: Any) -> Any:
    from daskcorr import planning
    from daskcorr.cli import jobs

    if job == "distances":
        return planning.Storing(task["target"] or Path("planned.zarr"))
    if job == "neighbors":
        return planning.Searching(
            ks[-1] if task["k"] or task["radius"] is None else None, task["radius"]
        )
    how = task["method"], task["criterion"], task["n_boot"], jobs.given(resampling)
    return planning.Clustering(ks, *how, has_label=task["label"] is not None)
