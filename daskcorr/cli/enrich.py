"""`daskcorr enrich`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options

FILES = ("enrichment.csv", "report.html")


@click.command()
@click.argument("labels", type=options.PATH)
@click.option(
    "--annotations", type=options.PATH, required=True, help="A GAF, or gene sets in a .gmt file."
)
@click.option("--ontology", type=options.PATH, help="The OBO file that a GAF needs.")
@options.output
def enrich(labels: Path, annotations: Path, ontology: Path | None, output: Any) -> None:
    """Find the terms that each cluster of genes is rich in; write enrichment.csv and report.html.

    LABELS is the folder that `cluster --axis var` or `modules` wrote, its result.zarr, or a table
    of gene names with a column `cluster` or `module`.
    """
    from daskcorr.cli import jobs
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.formats.sheets import read_clusters
    from daskcorr.interpretation import enrich
    from daskcorr.persistence import load
    from daskcorr.report.enrichment import summarise

    store = labels / "result.zarr" if (labels / "result.zarr").exists() else labels
    if (output["target"] / "result.zarr").exists():
        raise click.UsageError(
            "The output folder holds a clustering, which it would replace; choose another folder."
        )
    found = load(store) if store.is_dir() else read_clusters(labels)
    terms = enrich.enrich(found, annotations=annotations, ontology=ontology)
    out = jobs.folder(output, FILES, *(terms[name] for name in ("cluster", "term", "p")))
    write_csv(terms, out.draft("enrichment.csv"))
    jobs.write_report(out, f"Terms of the clusters in {labels.name}", summarise(terms), terms.attrs)
