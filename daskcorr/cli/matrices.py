"""The commands that write a matrix: of data, of distances, or of neighbours."""

import json
from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.calling import job
from daskcorr.cli.options import COUNT, flag
from daskcorr.workflows import built_in

MODELS = ("euclidean", "correlation", "geodesic", "jensenshannon", "wasserstein", "tropical")
_REFERENCE = flag("--reference", type=options.PATH, help="Compare DATA with this data, not itself.")


@job("matrices:convert", preprocessing=options.PREPROCESSING)
def convert() -> None:
    """Write DATA as an AnnData zarr store, chunked by rows.

    DATA is an h5ad file, an AnnData zarr store, a 10x folder or .h5, a GCT file, a GEO series
    matrix, or a table in CSV, TSV, Excel or Parquet; text may be gzipped. Several make one atlas.
    With preprocessing, the store holds its output and the fitted steps.
    """


@click.command(
    params=[
        click.Argument(["model"], type=click.Choice(MODELS)),
        flag("--n-samples", "-n", type=COUNT, default=200, help="Rows."),
        flag("--n-signal", type=COUNT, default=100, help="Features that follow the model."),
        flag(
            "--n-noise", type=click.IntRange(min=0), default=2400, help="Standard normal features."
        ),
        flag(
            "--set",
            "settings",
            multiple=True,
            metavar="NAME=VALUE",
            help="A number of the model's, such as rho=0.5.",
        ),
        options.SEED,
        *options.OUTPUT,
    ]
)
def simulate(settings: tuple[str, ...], **flags: Any) -> None:
    """Write a two-class simulation that suits the distance MODEL, as h5ad, zarr or CSV.

    The classes are in the column `label`.
    """
    try:
        own = {name: json.loads(value.lower()) for name, value in (s.split("=") for s in settings)}
    except ValueError as error:
        raise click.UsageError("--set takes NAME=VALUE, with a number, true or false.") from error
    if clash := sorted(own.keys() & flags.keys()):
        raise click.UsageError(f"--set is for the model's own numbers, not {clash[0]}.")
    click.echo(built_in.simulate(**flags, **own))


@click.command()
def metrics() -> None:
    """List the metrics and their formulas."""
    for name, meaning in built_in.metrics().items():
        click.echo(f"{name:22} {meaning}")


@job(
    "matrices:distances",
    _REFERENCE,
    distance=(options.AXIS_FLAG, *options.METRIC),
    preprocessing=options.PREPROCESSING,
)
def distances() -> None:
    """Write the distance matrix of DATA to a zarr store.

    DATA is any file that `daskcorr convert` takes, or several as one atlas. An interrupted job
    resumes when it is run again.
    """


@job(
    "matrices:neighbors",
    _REFERENCE,
    search=(
        flag("-k", type=int, help="The number of neighbours (15)."),
        flag("--radius", type=float, help="Give all pairs within this distance instead."),
    ),
    distance=(options.AXIS_FLAG, *options.METRIC),
    preprocessing=options.PREPROCESSING,
)
def neighbors() -> None:
    """Find exact neighbours in DATA, with no matrix; write edges.csv and result.zarr.

    DATA is any file that `daskcorr convert` takes, several of them as one atlas, or a store
    written by `daskcorr distances`.
    """
