"""`daskcorr neighbors`."""

from typing import Any

import click

from daskcorr.cli import options

FILES = ("edges.csv", "result.zarr")


@click.command()
@options.data
@options.reference
@options.group(
    "search",
    options.flag("-k", type=int, help="The number of neighbours (15)."),
    options.flag("--radius", type=float, help="Give all pairs within this distance instead."),
)
@options.metric
@options.preprocessing
@options.output
@options.runtime
def neighbors(
    data: Any,
    reference: Any,
    search: Any,
    metric: Any,
    preprocessing: Any,
    output: Any,
    runtime: Any,
) -> None:
    """Find exact neighbours in DATA, with no matrix; write edges.csv and result.zarr.

    DATA is any file that `daskcorr convert` takes, several of them as one atlas, or a store
    written by `daskcorr distances`.
    """
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.pairwise.neighbors import results as searching
    from daskcorr.persistence import save

    search = jobs.given(search) or {"k": 15}
    matrix = jobs.stored_distances(data, output, metric, preprocessing, {"reference": reference})
    task = planning.Searching(**search)
    with jobs.running(runtime) as stack:
        if matrix is None:
            table, against = jobs.read(data, output), jobs.read_reference(reference, data, output)
            jobs.follow(stack, jobs.to_compare(table, against, preprocessing, metric), task)
            matrix = jobs.compared(table, preprocessing, metric, against)
        else:
            jobs.follow(stack, planning.Stored(matrix), task)
        out = jobs.folder(output, FILES, matrix.source.facts.fingerprint, *matrix.labels, search)
        result = searching.neighbors(matrix, checkpoint=out.checkpoint, **search)
    save(result, out.draft("result.zarr"))
    write_csv(searching.edge_tables(result), out.draft("edges.csv"))
    out.commit()
    click.echo(f"Wrote {result['distances'].size:,} edges to {', '.join(FILES)} in {out.path}")
