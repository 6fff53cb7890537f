"""`daskcorr convert`."""

from typing import Any

import click

from daskcorr.cli import options


@click.command()
@options.data
@options.preprocessing
@options.output
@options.runtime
def convert(data: Any, preprocessing: Any, output: Any, runtime: Any) -> None:
    """Write DATA as an AnnData zarr store, chunked by rows.

    DATA is an h5ad file, an AnnData zarr store, a 10x folder or .h5, a GCT file, a GEO series
    matrix, or a table in CSV, TSV, Excel or Parquet; text may be gzipped. Several make one atlas.
    With preprocessing, the store holds its output and the fitted steps.
    """
    from daskcorr.cli import jobs
    from daskcorr.store import conversions

    target, paths = output["target"].absolute(), data["paths"]
    if target.suffix.lower() in (".h5ad", ".csv", ".zip"):
        raise click.UsageError("The output is a zarr folder; give it a name that ends in .zarr.")
    jobs.spare_inputs(output)
    reading, steps = jobs.reading(data, output), jobs.preprocessor(preprocessing)
    with (
        conversions.writer(target, overwrite=output["overwrite"]) as write,
        jobs.running(runtime),
    ):
        table = jobs.read(data, output)
        table = steps.fit_table(table) if steps else table
        is_part = steps or len(paths) > 1 or reading.keys() & {"layer", "use_rep", "mask_var"}
        write(table, conversions.parts_of(table, None if is_part else paths[0]))
    click.echo(
        f"Wrote {table.shape[0]:,} samples x {table.shape[1]:,} features to {output['target']}"
    )
