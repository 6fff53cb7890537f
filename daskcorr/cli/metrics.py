"""`daskcorr metrics`."""

import click


@click.command()
def metrics() -> None:
    """List the metrics and their formulas."""
    from daskcorr.metrics.registry import ALIASES, PRECOMPUTED, get_metric, metric_names

    for metric in map(get_metric, metric_names()):
        click.echo(f"{metric.name:22} {metric.formula}")
    for alias, name in ALIASES.items():
        click.echo(f"{alias:22} the same as {name}")
    click.echo(f"{PRECOMPUTED:22} the data is a square matrix of distances")
