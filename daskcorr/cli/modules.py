"""`daskcorr modules`."""

from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.options import flag

FILES = ("modules.csv", "eigengenes.csv", "result.zarr", "report.html")


@click.command()
@options.data
@options.group(
    "finding",
    flag("--min-size", type=int, default=20, help="The fewest genes in a module."),
    flag("--deep-split", type=int, default=1, help="0 to 4; higher gives smaller modules."),
    flag("--min-membership", type=float, help="The least correlation of a gene with its module."),
)
@options.gene_metric
@options.preprocessing
@options.output
@options.runtime
def modules(
    data: Any, finding: Any, metric: Any, preprocessing: Any, output: Any, runtime: Any
) -> None:
    """Find modules of co-expressed genes in DATA.

    It writes modules.csv (each gene's module, sign and membership), eigengenes.csv, result.zarr
    and report.html.
    """
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.cluster.modules import modules as find
    from daskcorr.data.table_caching import staged
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.persistence import save
    from daskcorr.report import modules as report

    with jobs.running(runtime) as stack:
        table = jobs.read(data, output)
        genes = {**metric, "axis": "var"}
        source = jobs.to_compare(table, None, preprocessing, genes, table.obs_names)
        jobs.follow(stack, source, planning.Modules())
        table = staged(table)
        out = jobs.folder(
            output,
            FILES,
            jobs.identity(table, "var"),
            table.obs_names,
            finding,
            metric,
            preprocessing,
        )
        if steps := jobs.preprocessor(preprocessing, of_genes=True):
            table = steps.fit_table(table, out.checkpoint_of("preprocessing"))
        result = find(table, checkpoint=out.checkpoint, **jobs.given(finding), **jobs.given(metric))
    save(result, out.draft("result.zarr"))
    for name, frame in zip(FILES, (report.by_gene(result), report.by_sample(result)), strict=False):
        write_csv(frame, out.draft(name))
    jobs.write_report(
        out, f"Modules of {jobs.name_of(data)}", report.summarise(result), result.attrs
    )
