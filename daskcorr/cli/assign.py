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

    from daskcorr import analysis, assignment, planning
    from daskcorr.cli import jobs
    from daskcorr.io.text import write_csv
    from daskcorr.persistence import save

    if output["target"].resolve() in (fit.resolve(), fit.resolve().parent) and (
        (output["target"] / "result.zarr").exists()
    ):
        raise click.UsageError("The output would replace the fit; choose another folder.")
    clusters = jobs.saved(fit, "result.zarr", xr.Dataset)
    with jobs.running(runtime) as stack:
        table = assignment.read(data["paths"], clusters, **jobs.reading(data, output))
        jobs.follow(stack, planning.Read([table], {}), planning.Rows(40, "assigning"))
        result = assignment.assign(table, clusters)
    out = jobs.folder(output, FILES, *result.variables.values())
    out.open()
    save(result, out.path / "result.zarr", overwrite=True)
    with out.file("labels.csv") as path:
        write_csv(analysis.by_profile(result), path)
    placed = int((result["labels"] >= 0).sum())
    click.echo(f"{placed:,} of {result.sizes['obs']:,} samples were assigned.\n{jobs.wrote(out)}")
