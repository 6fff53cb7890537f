"""All that an AnnData on disk holds beside X, obs and var."""

from pathlib import Path
from typing import Any

import pandas as pd

from daskcorr.io.annotated import FAULTS, has_encodings, opened, read_part
from daskcorr.io.elements import is_matrix, lazy_matrix, read_old

OF_MATRICES = ("layers", "obsm", "obsp", "varp")
GROUPS = (*OF_MATRICES, "varm", "uns")
PARTS = ("X", "obs", "var", "raw", *GROUPS)


def add_the_rest(adata: Any, path: Path, *, as_stored: bool = False) -> list[str]:
    """Give `adata` the file's other parts, with lazy matrices. Return those that cannot be read."""
    with opened(path) as root:
        if hasattr(root, "shape"):
            return []
        if not has_encodings(root):
            whole = read_old(path)
            for group in GROUPS:
                setattr(adata, group, dict(getattr(whole, group).items()))
            adata.raw = whole.raw and whole.raw.to_adata()
            return []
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
    for key in [*is_lazy, *["raw"] * has_raw]:
        group, _, name = key.partition("/")
        try:
            if key == "raw":
                adata.raw = raw_of(path, as_stored=as_stored)
            elif is_lazy[key]:
                getattr(adata, group)[name] = lazy_matrix(path, key, as_stored=as_stored)[0]
            else:
                getattr(adata, group)[name] = read_part(path, key)
        except Exception:  # whatever a writer of some other version has put there
            lost.append(key)
    return lost


def _top_names(root: Any, path: Path) -> list[str]:
    """zarr's own listing would parse each entry, and warn of files that are not its own."""
    if not path.is_dir():
        return list(root) if hasattr(root, "filename") else []
    marks = ("zarr.json", ".zgroup", ".zarray")
    return [e.name for e in path.iterdir() if e.is_dir() and any((e / m).exists() for m in marks)]


def raw_of(path: Path, *, as_stored: bool = False) -> Any:
    """The `raw` of a file, as an AnnData with a lazy matrix."""
    from anndata import AnnData

    var = read_part(path, "raw/var")
    if isinstance(var, dict):  # as SeuratDisk writes it
        var = pd.DataFrame(var).set_index("_index").rename_axis(None)
    values = lazy_matrix(path, "raw/X", as_stored=as_stored)[0]
    return AnnData(values, var=var, varm=read_part(path, "raw/varm"))
