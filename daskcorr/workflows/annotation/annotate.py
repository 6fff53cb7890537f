"""`dc.annotate`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import xarray as xr

from daskcorr import results
from daskcorr.data import anndata_groups
from daskcorr.data.names import AXES, unique_names
from daskcorr.data.obs import StoredObs
from daskcorr.errors import InputError, StoreError, listed
from daskcorr.formats import files, in_memory
from daskcorr.runtime.locations import is_path, located
from daskcorr.store import anndata_editor, drafts
from daskcorr.workflows.annotation import elements


def annotate(
    adata: Any, result: xr.Dataset, *, key: str | None = None, overwrite: bool = False
) -> list[str]:
    """Write a result into an AnnData, where scanpy looks for it. Rows are matched by name.

    Labels become a categorical column of text, with none for -1 and for rows that the result does
    not have. On disk, X is never touched and an interruption leaves the file whole.

    Args:
        adata: An `AnnData`, or the path of an h5ad file or a zarr store.
        result: Clusters, an assignment, stability, modules, a tree or k nearest neighbours.
        key: The column, and the entry of `uns`; by default the method's name. For neighbours it
            is "neighbors", which `sc.tl.umap` uses; any other is for its `neighbors_key`.
        overwrite: Replace what is there under this key, and remove what was written with it.

    Returns:
        What was written, such as "obs/pam".

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(60)
        >>> dc.annotate(cells, dc.pam(dc.distances(cells), 3), key="type")
        ['obs/type', 'uns/type']
        >>> cells.obs["type"].cat.categories.tolist()
        ['0', '1', '2']
    """
    if not any(kind.is_in(result) for kind in (results.LABELS, results.TREE, results.NEIGHBORS)):
        raise InputError("annotate takes clusters, a tree, or the k nearest from dc.neighbors")
    key = elements.default_key(result) if key is None else key
    if not isinstance(key, str) or not key or key.startswith(("_", ".")) or {*key} & {*"/\\"}:
        raise InputError(f"key must be a name with no slash and no leading _ or dot, not {key!r}")
    if key == in_memory.HISTORY_KEY:
        raise InputError(f"the key {key!r} holds the fitted preprocessing; choose another")
    if in_memory.is_a(adata, "anndata", "AnnData"):
        names = {axis: unique_names(getattr(adata, axis).index, axis) for axis in AXES}
        found = elements.of(result, key, names)
        outdated = _outdated(found, key, adata.uns.get(key), partial(_holds, adata), overwrite)
        for group, _, name in (place.partition("/") for place in outdated):
            del getattr(adata, group)[name]
        for place, value in found.items():
            group, _, name = place.partition("/")
            getattr(adata, group)[name] = value
        return list(found)
    if not is_path(adata):
        raise InputError(f"annotate writes into an AnnData or its file, not {type(adata).__name__}")
    drafts.settle(located(adata))
    with anndata_editor.editing(path := files.existing(adata)) as editor:
        names = {axis: unique_names(StoredObs(path, axis).index(), axis) for axis in AXES}
        found = elements.of(result, key, names)
        earlier = anndata_groups.read_part(path, f"uns/{key}") if overwrite else None
        editor.change(found, _outdated(found, key, earlier, editor.holds, overwrite))
    return list(found)


def _holds(adata: Any, place: str) -> bool:
    group, _, name = place.partition("/")
    return name in getattr(adata, group)


def _outdated(
    found: dict[str, Any], key: str, earlier: Any, holds: Callable[[str], bool], overwrite: bool
) -> list[str]:
    """What came with the `earlier` entry of `uns`, and must go with it. Only `overwrite` may."""
    if not (taken := [place for place in found if holds(place)]):
        return []
    if not overwrite:
        raise StoreError(
            f"the data has {listed(taken)} already; choose another key (--key), or replace "
            "that with overwrite=True (--overwrite)"
        )
    return [p for p in elements.companions(key, earlier) if p not in found and holds(p)]
