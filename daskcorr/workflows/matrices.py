"""`daskcorr convert`, `daskcorr distances` and `daskcorr neighbors`."""

from pathlib import Path

from daskcorr import planning
from daskcorr.errors import InputError
from daskcorr.pairwise.neighbors import radius, results
from daskcorr.persistence import save
from daskcorr.store import conversions
from daskcorr.workflows.jobs import Job, Options, Stages, given


def convert(job: Job) -> None:
    """Write the data, after any preprocessing, as an AnnData zarr store."""
    out, steps = job.out, job.preprocessor()
    if out.path.suffix.lower() in (".h5ad", ".csv", ".zip"):
        raise InputError("the output is a zarr folder; give it a name that ends in .zarr")
    out.spare_inputs()
    write = out.held.enter_context(conversions.writer(out.path.absolute(), overwrite=out.overwrite))
    table = steps.fit_table(job.read()) if steps else job.read()
    is_part = steps or len(job.data) > 1 or job.reading.keys() & {"layer", "use_rep", "mask_var"}
    write(table, conversions.parts_of(table, None if is_part else job.data[0]))
    out.said.append(f"Wrote {table.shape[0]:,} samples x {table.shape[1]:,} features to {out.path}")


def distances(job: Job, *, reference: Path | None) -> Stages:
    """Write the matrix to a store."""
    job.out.spare_inputs()
    tables = job.read(), job.read_reference(reference)
    yield planning.planned(job.to_compare(*tables), planning.Storing(job.out.path))

    save(matrix := job.compared(*tables), job.out.path, overwrite=job.out.overwrite)
    size = " x ".join(f"{side:,}" for side in matrix.shape)
    job.out.said.append(f"Wrote {size} {matrix.metric} distances to {job.out.path}")


def neighbors(job: Job, *, reference: Path | None, search: Options) -> Stages:
    """Write the k nearest of each profile, or all within a radius."""
    search, out = given(search) or {"k": 15}, job.out
    data, against = job.read_any(reference=reference), job.read_reference(reference)
    source = job.to_compare(data, against)
    plan = planning.planned(source, planning.Searching(**search))
    if job.is_only_planned and "radius" in search:  # the search itself begins with this count
        with plan.followed():
            if radius.could_overflow(source.shape):
                plan.stage(
                    radius.require_room(job.compared(data, against).source, search["radius"])
                )
    yield plan

    matrix, files = job.compared(data, against), ("edges.csv", "result.zarr")
    out.open(files, matrix.source.facts.fingerprint, *matrix.labels, search)
    result = results.neighbors(matrix, checkpoint=out.checkpoint(), **search)
    out.write("result.zarr", result)
    out.write("edges.csv", results.edge_tables(result))
    out.folder.commit()
    out.said.append(f"Wrote {result['distances'].size:,} edges to {', '.join(files)} in {out.path}")
