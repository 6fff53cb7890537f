"""`daskcorr simulate`."""

import json
from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.options import COUNT, flag

MODELS = ("euclidean", "correlation", "geodesic", "jensenshannon", "wasserstein", "tropical")


@click.command()
@click.argument("model", type=click.Choice(MODELS))
@options.group(
    "sizes",
    flag("--n-samples", "-n", type=COUNT, default=200, help="Rows."),
    flag("--n-signal", type=COUNT, default=100, help="Features that follow the model."),
    flag("--n-noise", type=click.IntRange(min=0), default=2400, help="Standard normal features."),
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A number of the model's, such as rho=0.5.",
)
@options.random_state
@options.output
def simulate(model: str, sizes: Any, settings: Any, random_state: int, output: Any) -> None:
    """Write a two-class simulation that suits the distance MODEL, as h5ad, zarr or CSV.

    The classes are in the column `label`.
    """
    from daskcorr.datasets import simulations
    from daskcorr.store.simulation_writer import write_simulation

    try:
        own = {name: json.loads(value.lower()) for name, value in (s.split("=") for s in settings)}
    except ValueError as error:
        raise click.UsageError("--set takes NAME=VALUE, with a number, true or false.") from error
    if clash := sorted(own.keys() & {*sizes, "model", "random_state"}):
        raise click.UsageError(f"--set is for the model's own numbers, not {clash[0]}.")
    data = simulations.simulate(model, random_state=random_state, **sizes, **own)
    write_simulation(data, output["target"], overwrite=output["overwrite"])
    click.echo(f"Wrote {data.n_obs:,} samples by {data.n_vars:,} features to {output['target']}")
