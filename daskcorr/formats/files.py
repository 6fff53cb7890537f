"""From a path to a `Table`, by the kind of file."""

from dataclasses import replace
from pathlib import Path

from daskcorr.data import anndata_groups
from daskcorr.data.obs import StoredObs
from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.formats import anndata_matrices, gct_geo, grids, in_memory, tables, tenx
from daskcorr.formats.options import Reading
from daskcorr.runtime.locations import located
from daskcorr.types import PathLike

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat")
_PARQUET = (".parquet", ".pq")
_KNOWN = "h5ad, zarr, 10x, GCT, a GEO series matrix, CSV, TSV, Excel or Parquet"


def existing(path: PathLike) -> Path:
    """The absolute path, which must be there."""
    found = located(path)
    if not found.exists():
        raise InputError(f"{path} does not exist")
    return found


def is_anndata(path: Path) -> bool:
    """Whether a path is an h5ad file, or a zarr store, zipped or not."""
    if path.is_dir():
        return any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    if path.suffix.lower() in (".h5", ".hdf5"):
        with anndata_groups.opened(path) as root:
            return not tenx.is_hdf5(root)
    return path.suffix.lower() in (".h5ad", ".zip")


def table_of(path: Path, reading: Reading, key: str) -> Table:
    """The matrix `key` of an AnnData file, or the only one of any other."""
    if is_anndata(path):
        reading.require_rows(path, "obs")
        return _from_anndata(path, key)
    if key != "X":
        in_memory.absent(key, [])
    return replace(_from_other(path, reading), origin="X")


def _from_other(path: Path, reading: Reading) -> Table:
    ending = grids.ending(path)
    if path.is_dir() or ending == ".mtx":
        if matrix := tenx.matrix_in(path, reading) if path.is_dir() else path:
            return tenx.read_matrix_market(matrix, reading)
        raise InputError(f"the folder {path} is neither a zarr store nor one with a matrix.mtx")
    if path.suffix.lower() in (".h5", ".hdf5"):
        return tenx.read_hdf5(path, reading)
    if ending == ".gct":
        return gct_geo.read_gct(path, reading)
    if ending in _PARQUET:
        return tables.from_parquet(path, reading)
    if ending == ".h5ad":
        raise InputError(f"{path.name} is compressed, and must be read in pieces; unpack it first")
    if ending not in _TEXT + grids.SPREADSHEETS:
        raise InputError(f"{path.name} is not a known kind of file; use {_KNOWN}")
    if ending in _TEXT and gct_geo.is_series_matrix(path):
        return gct_geo.read_series_matrix(path, reading)
    reading.oriented(path)
    rows = grids.rows_of(path, reading.sheet)
    return tables.from_rows(path, rows, reading, rows)


def _from_anndata(path: Path, key: str) -> Table:
    with anndata_groups.opened(path) as root:
        if hasattr(root, "shape"):
            return in_memory.from_matrix(anndata_matrices.lazy_matrix(path, "")[0])
        if "daskcorr" in root.attrs:
            raise InputError(f"{path} holds a daskcorr result, not data; open it with dc.load")
        if anndata_groups.UNFINISHED in root.attrs:
            raise InputError(f"{path} is unfinished; run `daskcorr convert` again")
        if not anndata_groups.has_encodings(root):
            return in_memory.from_anndata(anndata_matrices.read_old(path), key)
        if key not in root:
            in_memory.absent(key, list(root.get(key.partition("/")[0], ())))
    values, nbytes = anndata_matrices.lazy_matrix(path, key)
    table = in_memory.with_notes(
        in_memory.checked(values),
        StoredObs(path),
        anndata_groups.read_part(path, "var"),
        anndata_groups.read_part(path, f"uns/{in_memory.HISTORY_KEY}"),
        key,
    )
    return replace(table, stored_bytes=nbytes)
