"""`dc.annotate`."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from daskcorr.annotation import elements
from daskcorr.errors import InputError, StoreError, listed
from daskcorr.io import annotated, objects
from daskcorr.io.formats import files
from daskcorr.io.names import AXES, unique_names
from daskcorr.io.obs import read_index
from daskcorr.runtime.locations import is_path
from daskcorr.store import anndata_editor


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
        overwrite: Replace what is there under this key.

    Returns:
        What was written, such as "obs/pam".
    """
    if not isinstance(result, xr.Dataset) or not {"labels", "linkage", "indices"} & set(result):
        raise InputError("annotate takes clusters, a tree, or the k nearest from dc.neighbors")
    key = elements.default_key(result) if key is None else key
    if not isinstance(key, str) or not key or key.startswith(("_", ".")) or {*key} & {*"/\\"}:
        raise InputError(f"key must be a name with no slash and no leading _ or dot, not {key!r}")
    if key == objects.HISTORY_KEY:
        raise InputError(f"the key {key!r} holds the fitted preprocessing; choose another")
    if objects.is_a(adata, "anndata", "AnnData"):
        names = {axis: unique_names(getattr(adata, axis).index, axis) for axis in AXES}
        found = elements.of(result, key, names)
        _check(found, lambda group, name: name in getattr(adata, group), overwrite)
        for place, value in found.items():
            group, _, name = place.partition("/")
            getattr(adata, group)[name] = value
        return list(found)
    if not is_path(adata):
        raise InputError(f"annotate writes into an AnnData or its file, not {type(adata).__name__}")
    path = files.existing(adata).resolve()
    anndata_editor.require_amendable(path)
    names = {axis: unique_names(read_index(path, axis), axis) for axis in AXES}
    found = elements.of(result, key, names)
    with annotated.opened(path) as root:
        _check(found, lambda group, name: anndata_editor.holds(root, group, name), overwrite)
    anndata_editor.amend(path, found)
    return list(found)


def _check(found: dict[str, Any], holds: Callable[[str, str], bool], overwrite: bool) -> None:
    if not overwrite and (taken := [place for place in found if holds(*place.split("/"))]):
        raise StoreError(
            f"the data has {listed(taken)} already; choose another key (--key), or replace "
            "that with overwrite=True (--overwrite)"
        )
