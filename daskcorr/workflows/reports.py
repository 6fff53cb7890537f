"""`dc.write_report`."""

import importlib
import weakref
from typing import Any

import pandas as pd
import xarray as xr

from daskcorr import results
from daskcorr.errors import InputError
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.runtime.locations import located
from daskcorr.store import drafts, guard
from daskcorr.types import PathLike
from daskcorr.workflows import profile_rows

# By the `id` of a living result. In the result itself they would be copied and pickled with it.
_DISTANCES: dict[int, Distances] = {}
# For a column that tells each kind of table: its module in `report`, and the function there.
_TABLES = {
    "dataset": ("comparison", "summarise"),
    "term": ("enrichment", "summarise"),
    "fold": ("training", "summarise_scores"),
}


def remember(result: xr.Dataset, distances: Distances) -> None:
    """Keep a result's distances for its report, for as long as the result lives."""
    _DISTANCES[id(result)] = distances
    weakref.finalize(result, _DISTANCES.pop, id(result))


def write_report(
    result: xr.Dataset | pd.DataFrame,
    path: PathLike,
    *,
    distances: Distances | None = None,
    title: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the commands' report on a result: one HTML page with findings, figures and methods.

    Args:
        result: Flat clusters, as from `dc.analyse`, `dc.pam`, `dc.cut`, `dc.choose_k` or
            `dc.stability`; or the result of `dc.modules`, `dc.compare`, `dc.enrich` or
            `dc.nn.cross_validate`. It may have been saved and loaded.
        path: The file to write.
        distances: Those that were clustered, for the heat map and the plane, which are otherwise
            left out. What `dc.analyse` returned has its own, but a copy of it has none.
        title: The heading.
        overwrite: Replace another report, or one that was edited. A file that daskcorr did not
            write is never replaced.

    Examples:
        >>> import pathlib, tempfile
        >>> import daskcorr as dc
        >>> fit = dc.pam(dc.distances(dc.datasets.cells(60)), 3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dc.write_report(fit, page := pathlib.Path(folder, "report.html"))
        ...     "60 samples were put in 3 clusters" in page.read_text("utf-8")
        True
    """
    from daskcorr.report import page

    summary = summary_of(result, _DISTANCES.get(id(result)) if distances is None else distances)
    with drafts.taken(path := located(path)) as draft:
        html = page.render(title or "daskcorr report", summary, result.attrs).encode()
        guard.permit(path, page.found_at(path, html), overwrite=overwrite)
        draft.room().write_bytes(html)
        draft.install()


def summary_of(result: Any, distances: Distances | None = None) -> Any:
    """What a report says of a result of any kind. Only now is matplotlib imported."""
    is_ours = "version" in getattr(result, "attrs", ())
    if is_ours and results.LABELS.is_in(result) and not results.ASSIGNMENT.is_in(result):
        if not results.MODULES.is_in(result):
            return _of_clusters(result, distances)
        module, function = "modules", "summarise"
    elif is_ours and (kinds := _TABLES.keys() & getattr(result, "columns", ())):
        module, function = _TABLES[min(kinds)]
    else:
        raise InputError(
            "a report takes flat clusters (cut a tree first), modules, or the table of compare, "
            "enrich or cross_validate, with the attributes that it came with"
        )
    if distances is not None:
        raise InputError("distances are for a report on clusters; leave them out")
    return getattr(importlib.import_module(f"daskcorr.report.{module}"), function)(result)


def _of_clusters(result: xr.Dataset, distances: Distances | None) -> Any:
    from daskcorr.report.clustering import summarise

    if results.FILTERED.is_in(result):
        result = profile_rows.narrowed(result)
    if results.CHOICE.is_in(result) and "mean_silhouette" not in result:  # as from `choose_k`
        result = result.rename(silhouette="mean_silhouette")
    if distances is not None:
        require_distances(distances, "write_report")
        distances = profile_rows.matched(distances, result)
    return summarise(result, distances)
