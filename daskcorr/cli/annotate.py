"""`daskcorr annotate`."""

from pathlib import Path

import click

from daskcorr.cli import options


@click.command()
@click.argument("data", type=options.PATH)
@click.argument("result", type=options.PATH)
@click.option("--key", help="The column and the entry of uns; by default the method's name.")
@click.option("--overwrite", is_flag=True, help="Replace what is there under this key.")
def annotate(data: Path, result: Path, key: str | None, overwrite: bool) -> None:
    """Write RESULT into DATA, an h5ad file or AnnData zarr store, where scanpy looks for it.

    RESULT is the folder that cluster, assign, modules or neighbors wrote, or its result.zarr.
    """
    import xarray as xr

    from daskcorr.cli import jobs
    from daskcorr.workflows.annotation import annotate

    found = jobs.saved(result, "result.zarr", xr.Dataset)
    written = annotate.annotate(data, found, key=key, overwrite=overwrite)
    click.echo(f"Wrote {', '.join(written)} to {data}")
