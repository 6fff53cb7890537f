"""`daskcorr convert`."""

from daskcorr.errors import InputError
from daskcorr.store import conversions
from daskcorr.workflows.jobs import Job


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
