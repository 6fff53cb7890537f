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
    from daskcorr.io import containers
    from daskcorr.store import anndata_writer

    target, paths = output["target"].absolute(), data["paths"]
    if target.suffix.lower() in (".h5ad", ".csv", ".zip"):
        raise click.UsageError("The output is a zarr folder; give it a name that ends in .zarr.")
    jobs.spare_inputs(output)
    reading, steps = jobs.reading(data, output), jobs.preprocessor(preprocessing)
    with (
        anndata_writer.writer(target, overwrite=output["overwrite"]) as write,
        jobs.running(runtime),
    ):
        if steps or len(paths) > 1 or reading.keys() & {"layer", "use_rep", "mask_var"}:
            table = jobs.read(data, output)
            adata = containers.to_anndata(steps.fit_table(table) if steps else table)
        else:
            adata = anndata_writer.as_stored(paths[0], **reading)
        write(adata)
    click.echo(f"Wrote {adata.n_obs:,} samples x {adata.n_vars:,} features to {output['target']}")
