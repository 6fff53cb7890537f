"""All that an AnnData on disk holds beside X, obs and var."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from daskcorr.data.anndata_groups import FAULTS, has_encodings, opened, read_part
from daskcorr.formats.anndata_matrices import is_matrix, lazy_matrix, read_old

OF_MATRICES = ("layers", "obsm", "obsp", "varp")
GROUPS = (*OF_MATRICES, "varm", "uns")
PARTS = ("X", "obs", "var", "raw", *GROUPS)


def other_parts(path: Path, *, as_stored: bool = False) -> tuple[dict[str, Any], list[str]]:
    """The parts by their keys, with lazy matrices, and the keys of those that cannot be read."""
    with opened(path) as root:
        if hasattr(root, "shape"):
            return {}, []
        if not has_encodings(root):
            return _of_old_file(path), []
        is_lazy, lost = dict[str, bool](), list[str]()
        for group in GROUPS:
            try:
                for name in root.get(group, ()):
                    is_lazy[f"{group}/{name}"] = group in OF_MATRICES and is_matrix(
                        root[group][name]
                    )
            except FAULTS:
                lost.append(group)
        has_raw = "raw" in root and hasattr(root["raw"], "keys") and "X" in root["raw"]
        lost += [name for name in _top_names(root, path) if name not in PARTS]
    parts = dict[str, Any]()
    for key in [*is_lazy, *["raw"] * has_raw]:
        try:
            if key == "raw":
                parts |= _raw_parts(path, as_stored)
            elif is_lazy[key]:
                parts[key] = lazy_matrix(path, key, as_stored=as_stored)[0]
            else:
                parts[key] = read_part(path, key)
        except Exception:  # whatever a writer of some other version has put there
            lost.append(key)
    return parts, lost


def add(adata: Any, parts: Mapping[str, Any]) -> list[str]:
    """Give these parts to an AnnData. Return the keys of those that it does not take."""
    lost = []
    for key, value in parts.items():
        group, _, name = key.partition("/")
        try:
            if key == "raw/X":
                adata.raw = type(adata)(value, var=parts["raw/var"], varm=parts["raw/varm"])
            elif group != "raw":
                getattr(adata, group)[name] = value
        except (ValueError, TypeError):
            lost.append(key)
    return lost


def _of_old_file(path: Path) -> dict[str, Any]:
    whole = read_old(path)
    held = ((group, *pair) for group in GROUPS for pair in getattr(whole, group).items())
    parts = {f"{group}/{name}": value for group, name, value in held if name is not None}
    if (raw := whole.raw) is not None:
        parts |= {"raw/X": raw.X, "raw/var": raw.var, "raw/varm": dict(raw.varm)}
    return parts


def _top_names(root: Any, path: Path) -> list[str]:
    """zarr's own listing would parse each entry, and warn of files that are not its own."""
    if not path.is_dir():
        return list(root) if hasattr(root, "filename") else []
    marks = ("zarr.json", ".zgroup", ".zarray")
    return [e.name for e in path.iterdir() if e.is_dir() and any((e / m).exists() for m in marks)]


def _raw_parts(path: Path, as_stored: bool) -> dict[str, Any]:
    var = read_part(path, "raw/var")
    if isinstance(var, dict):  # as SeuratDisk writes it
        var = pd.DataFrame(var).set_index("_index").rename_axis(None)
    values = lazy_matrix(path, "raw/X", as_stored=as_stored)[0]
    return {"raw/X": values, "raw/var": var, "raw/varm": read_part(path, "raw/varm") or {}}
