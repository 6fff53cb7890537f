"""`daskcorr distances`."""

from typing import Any

import click

from daskcorr.cli import options


@click.command()
@options.data
@options.metric
@options.preprocessing
@options.output
@options.runtime
def distances(data: Any, metric: Any, preprocessing: Any, output: Any, runtime: Any) -> None:
    """Write the distance matrix of DATA to a zarr store.

    DATA is an h5ad file, an AnnData zarr store, or a CSV or TSV table. An interrupted job
    resumes when it is run again.
    """
    from daskcorr.cli import jobs
    from daskcorr.persistence import save

    table = jobs.read(data, output)
    with jobs.running(runtime):
        matrix = jobs.compared(table.loaded_if_small(), preprocessing, metric)
        save(matrix, output["target"], overwrite=output["overwrite"])
    click.echo(
        f"Wrote {len(matrix):,} x {len(matrix):,} {matrix.metric} distances to {output['target']}"
    )
