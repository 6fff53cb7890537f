"""`daskcorr assign`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options

FILES = ("labels.csv", "result.zarr")


@click.command()
@options.data
@click.option(
    "--fit",
    "--model",
    type=options.PATH,
    required=True,
    help="The folder that `daskcorr cluster` wrote with PAM, or its result.zarr.",
)
@options.output
@options.runtime
def assign(data: Any, fit: Path, output: Any, runtime: Any) -> None:
    """Give the samples of DATA the clusters of their nearest medoids; write labels.csv.

    Genes are matched by name, and the preprocessing of the fit is applied unchanged.
    """
    import xarray as xr

    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.persistence import save
    from daskcorr.workflows import analysis, assignment

    clusters = jobs.saved(fit, "result.zarr", xr.Dataset)
    with jobs.running(runtime) as stack:
        table = assignment.read(data["paths"], clusters, **jobs.reading(data, output))
        jobs.follow(stack, planning.Read([table], {}), planning.Rows(40, "assigning"))
        result = assignment.assign(table, clusters)
    out = jobs.folder(output, FILES, *result.variables.values())
    save(result, out.draft("result.zarr"))
    write_csv(analysis.by_profile(result), out.draft("labels.csv"))
    out.commit()
    placed = int((result["labels"] >= 0).sum())
    click.echo(f"{placed:,} of {result.sizes['obs']:,} samples were assigned.\n{jobs.wrote(out)}")
