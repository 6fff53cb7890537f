"""`daskcorr modules` and `daskcorr enrich`."""

from pathlib import Path

from daskcorr import planning
from daskcorr.cluster.modules import modules as find_modules
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.formats.sheets import read_clusters
from daskcorr.interpretation.enrich import enrich as find_terms
from daskcorr.persistence import load
from daskcorr.report.modules import by_gene, by_sample
from daskcorr.workflows.jobs import Job, Options, Stages, given
from daskcorr.workflows.outputs import identity
from daskcorr.workflows.reports import summary_of


def modules(job: Job, *, finding: Options) -> Stages:
    """Write the modules of co-expressed genes, and their eigengenes."""
    table, out = job.read(), job.out
    source = job.to_compare(table, None, table.obs_names, axis="var")
    yield planning.planned(source, planning.Modules())

    table, files = staged(table), ("modules.csv", "eigengenes.csv", "result.zarr", "report.html")
    options = finding, job.recorded_metric, job.recorded_steps
    out.open(files, identity(table, "var"), table.obs_names, *options)
    if steps := job.preprocessor(of_genes=True):
        table = steps.fit_table(table, out.checkpoint("preprocessing"))
    result = find_modules(table, checkpoint=out.checkpoint(), **given(finding), **job.distance)
    out.write("result.zarr", result)
    out.write("modules.csv", by_gene(result))
    out.write("eigengenes.csv", by_sample(result))
    out.finish_with_report(f"Modules of {job.name}", summary_of(result), result.attrs)


def enrich(job: Job, *, labels: Path, annotations: Path, ontology: Path | None) -> None:
    """Write the terms of the clusters in a folder of results, a store or a table."""
    store, out = labels / "result.zarr" if (labels / "result.zarr").exists() else labels, job.out
    if (out.path / "result.zarr").exists():
        raise InputError(
            "the output folder holds a clustering, which it would replace; choose another folder"
        )
    found = load(store) if store.is_dir() else read_clusters(labels)
    terms = find_terms(found, annotations=annotations, ontology=ontology)
    out.open(("enrichment.csv", "report.html"), terms["cluster"], terms["term"], terms["p"])
    out.write("enrichment.csv", terms)
    title = f"Terms of the clusters in {labels.name}"
    out.finish_with_report(title, summary_of(terms), terms.attrs)
