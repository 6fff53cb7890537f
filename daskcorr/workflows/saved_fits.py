"""`daskcorr assign` and `daskcorr annotate`, which apply a result that was saved."""

from pathlib import Path

import xarray as xr

from daskcorr import planning
from daskcorr.cluster import references
from daskcorr.workflows import assignment, profile_rows
from daskcorr.workflows.jobs import Job, Stages, saved


def assign(job: Job, *, fit: Path) -> Stages:
    """Write the clusters of new samples."""
    clusters, out = saved(fit, "result.zarr", xr.Dataset), job.out
    job.protect(job.data)
    table = assignment.read(job.data, references.state_of(clusters)["origin"], job.reading)
    yield planning.planned(planning.Read([table], {}), planning.Rows(40, "assigning"))

    result = assignment.assign(table, clusters)
    out.open(("labels.csv", "result.zarr"), *result.variables.values())
    out.write("result.zarr", result)
    out.write("labels.csv", profile_rows.by_profile(result))
    placed = int((result["labels"] >= 0).sum())
    out.finish(f"{placed:,} of {result.sizes['obs']:,} samples were assigned.")


def annotate(data: Path, result: Path, *, key: str | None, overwrite: bool) -> str:
    """Write a result into an AnnData file, and say what was written."""
    from daskcorr.workflows.annotation.annotate import annotate

    found = saved(result, "result.zarr", xr.Dataset)
    return f"Wrote {', '.join(annotate(data, found, key=key, overwrite=overwrite))} to {data}"
