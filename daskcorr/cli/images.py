"""`daskcorr images`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options

FILES = ("pixels.csv", "images.zarr", "igtd.zarr")


@click.command()
@options.data
@options.channels
@click.option(
    "--metric", default="euclidean", show_default=True, help="The distance between features."
)
@options.igtd
@click.option("--igtd", "fitted", type=options.PATH, help="Use this igtd.zarr, and fit nothing.")
@click.option("--label", help="A column of labels, which is kept out of the images.")
@click.option("--png", is_flag=True, help="Also write a PNG file for each sample.")
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def images(
    data: Any,
    channels: Any,
    metric: str,
    arranging: Any,
    fitted: Path | None,
    label: str | None,
    png: bool,
    preprocessing: Any,
    random_state: int,
    output: Any,
    runtime: Any,
) -> None:
    """Lay the features of DATA out on a grid; write pixels.csv, images.zarr and igtd.zarr."""
    import pandas as pd

    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.data.labels import with_labels
    from daskcorr.data.table_caching import staged
    from daskcorr.errors import InputError
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.igtd import tensors
    from daskcorr.igtd.options import check_after
    from daskcorr.igtd.transformer import IGTD, painter_of
    from daskcorr.persistence import save
    from daskcorr.preprocessing.frozen import caught_up

    with jobs.running(runtime) as stack:
        tables = jobs.read_channels(data, channels, output)
        if label is not None:
            tables[0] = with_labels(tables[0], label)
        if png and (count := tables[0].shape[0] * len(tables)) > tensors.MOST_PICTURES:
            raise InputError(f"--png writes at most {tensors.MOST_PICTURES:,} files, not {count:,}")
        steps, files = jobs.preprocessor(preprocessing, of_genes=True), list(FILES)
        if fitted:
            igtd, steps = jobs.saved_layout(fitted, steps)
            job: Any = igtd.pixels_, igtd.features_, igtd.low_, igtd.span_
        else:
            igtd = IGTD(metric, random_state=random_state, **jobs.igtd_options(arranging))
            check_after(igtd, steps, tables)
            job = igtd.get_params(), preprocessing
        source = planning.Read(tables, steps.options() if steps and not fitted else {})
        jobs.follow(stack, source, planning.Rows(0, "painting", 16e6))
        tables = [staged(steps.cells.applied(table) if steps else table) for table in tables]
        names = tensors.picture_names(tables[0].obs_names, len(tables)) if png else []
        files += ["preprocessor.zarr"] * bool(steps) + [f"png/{name}" for name in names]
        out = jobs.folder(
            output, files, [jobs.identity(t, axis) for t in tables for axis in ("obs", "var")], *job
        )
        if fitted:
            tables = [staged(caught_up(table, steps)) for table in tables]
        elif steps:
            tables = [staged(steps.fit_table(tables[0]))]
        painter = painter_of(igtd if fitted else igtd.fit(tables), tables)
        tensors.require_room((tables[0].shape[0], len(tables), *igtd.shape_), out.path)
        for table in tables:
            table.require_complete("an image")
        save(igtd, out.draft("igtd.zarr"))
        if steps:
            save(steps, out.draft("preprocessor.zarr"))
        places = dict(zip(("row", "column"), igtd.pixels_.T, strict=True))
        write_csv(pd.DataFrame({"name": igtd.features_, **places}), out.draft("pixels.csv"))
        store = out.draft("images.zarr")
        tensors.write(tables, painter, store, {"metric": igtd.metric, "error": igtd.error_})
        if png:
            stored = tensors.read(store)
            limits = (0, 1) if igtd.scale else (float(stored.min()), float(stored.max()))
            tensors.write_pictures(stored, [out.draft(f"png/{name}") for name in names], limits)
        out.commit()
    height, width = igtd.shape_
    click.echo(
        f"{len(igtd.features_):,} features on {height} x {width} pixels, with the error "
        f"{igtd.error_:.4g}; in their own order it is {igtd.errors_[0]:.4g}.\n{jobs.wrote(out)}"
    )
