"""`daskcorr distances`."""

from typing import Any

import click

from daskcorr.cli import options


@click.command()
@options.data
@options.reference
@options.metric
@options.preprocessing
@options.output
@options.runtime
def distances(
    data: Any, reference: Any, metric: Any, preprocessing: Any, output: Any, runtime: Any
) -> None:
    """Write the distance matrix of DATA to a zarr store.

    DATA is any file that `daskcorr convert` takes, or several as one atlas. An interrupted job
    resumes when it is run again.
    """
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.persistence import save

    jobs.spare_inputs(output)
    with jobs.running(runtime) as stack:
        table, against = jobs.read(data, output), jobs.read_reference(reference, data, output)
        source = jobs.to_compare(table, against, preprocessing, metric)
        jobs.follow(stack, source, planning.Storing(output["target"]))
        matrix = jobs.compared(table, preprocessing, metric, against)
        save(matrix, output["target"], overwrite=output["overwrite"])
    size = " x ".join(f"{side:,}" for side in matrix.shape)
    click.echo(f"Wrote {size} {matrix.metric} distances to {output['target']}")
