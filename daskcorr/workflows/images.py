"""`daskcorr images`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from daskcorr import planning
from daskcorr.data.labels import with_labels
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.igtd import tensors
from daskcorr.igtd.options import check_after
from daskcorr.igtd.transformer import IGTD, painter_of
from daskcorr.persistence import load
from daskcorr.preprocessing.frozen import caught_up
from daskcorr.store import folders
from daskcorr.workflows.jobs import Job, Options, Stages, given, saved
from daskcorr.workflows.outputs import identity


def igtd_options(arranging: Options) -> Options:
    """The options of `IGTD` that the flags describe."""
    found = given(arranging | {"channel_weights": arranging["channel_weights"] or None})
    return {"scale": not found.pop("unscaled", False), **found}


def _saved_layout(path: Path) -> tuple[IGTD, Any]:
    """The layout that `daskcorr images` fitted, and the preprocessing beside it, if any."""
    beside = (path if (path / "igtd.zarr").exists() else path.parent) / "preprocessor.zarr"
    is_ours = beside.name in folders.listed_in(beside.parent)
    igtd = saved(path, "igtd.zarr", IGTD)
    return igtd, igtd.preprocessor_ or (load(beside) if is_ours else None)


def images(
    job: Job,
    *,
    channels: Sequence[Path],
    metric: str,
    arranging: Options,
    fitted: Path | None,
    label: str | None,
    png: bool,
    random_state: int,
) -> Stages:
    """Write the samples as images, on a new layout or a `fitted` one."""
    tables, steps, out = job.read_channels(channels), job.preprocessor(of_genes=True), job.out
    if label is not None:
        tables[0] = with_labels(tables[0], label)
    if png and (count := tables[0].shape[0] * len(tables)) > tensors.MOST_PICTURES:
        raise InputError(f"--png writes at most {tensors.MOST_PICTURES:,} files, not {count:,}")
    if fitted and steps:
        raise InputError("--igtd brings its own preprocessing; leave those flags out")
    if fitted:
        igtd, steps = _saved_layout(fitted)
        options = [igtd.pixels_, igtd.features_, igtd.low_, igtd.span_]
    else:
        igtd = IGTD(metric, random_state=random_state, **igtd_options(arranging))
        check_after(igtd, steps, tables)
        options = [igtd.get_params(), job.recorded_steps]
    source = planning.Read(tables, job.steps(of_genes=True))
    yield planning.planned(source, planning.Rows(0, "painting", 16e6))

    tables = [staged(steps.cells.applied(table) if steps else table) for table in tables]
    names = tensors.picture_names(tables[0].obs_names, len(tables)) if png else []
    pictures = [f"png/{name}" for name in names]
    files = ["pixels.csv", "images.zarr", "igtd.zarr", *["preprocessor.zarr"] * bool(steps)]
    data = [identity(table, axis) for table in tables for axis in ("obs", "var")]
    out.open(files + pictures, data, *options)
    if fitted:
        tables = [staged(caught_up(table, steps)) for table in tables]
    elif steps:
        tables = [staged(steps.fit_table(tables[0]))]
    painter = painter_of(igtd if fitted else igtd.fit(tables), tables)
    tensors.require_room((tables[0].shape[0], len(tables), *igtd.shape_), out.path)
    for table in tables:
        table.require_complete("an image")
    out.write("igtd.zarr", igtd)
    if steps:
        out.write("preprocessor.zarr", steps)
    rows, columns = igtd.pixels_.T
    out.write("pixels.csv", pd.DataFrame({"name": igtd.features_, "row": rows, "column": columns}))
    store = out.folder.draft("images.zarr")
    tensors.write(tables, painter, store, {"metric": igtd.metric, "error": igtd.error_})
    if png:
        stored = tensors.read(store)
        limits = (0, 1) if igtd.scale else (float(stored.min()), float(stored.max()))
        tensors.write_pictures(stored, list(map(out.folder.draft, pictures)), limits)
    out.finish(
        f"{len(igtd.features_):,} features on {igtd.shape_[0]} x {igtd.shape_[1]} pixels, with the "
        f"error {igtd.error_:.4g}; in their own order it is {igtd.errors_[0]:.4g}."
    )
