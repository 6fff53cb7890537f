"""What Cell Ranger writes: a folder with a Matrix Market file, or an HDF5 file."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import sparse

from daskcorr.data import anndata_groups, compact_names, scratch_copies
from daskcorr.data.names import no_notes
from daskcorr.data.obs import stored_names
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed
from daskcorr.formats import anndata_matrices, grids
from daskcorr.formats.options import Reading, flag
from daskcorr.runtime import memory
from daskcorr.types import Sparse

_MATRIX = re.compile(r"(.*?)(matrix)?\.mtx(\.gz)?", re.I)
_EXPRESSION = "Gene Expression"
_PIECE = 2**25


def matrix_in(folder: Path, reading: Reading) -> Path | None:
    """The Matrix Market file in a folder, or in the subfolder of a genome or of filtered cells."""
    for pattern in ("*", "filtered_*/*", "*/*", "filtered_*/*/*"):
        found = sorted(path for path in folder.glob(pattern) if _MATRIX.fullmatch(path.name))
        found = [path for path in found if path.parent.name == reading.genome] or found
        if len(found) > 1:
            names = listed([path.relative_to(folder) for path in found])
            raise InputError(f"{folder} holds several matrices, {names}; name those to read")
        if found:
            return found[0]
    return None


def _beside(matrix: Path, *kinds: str) -> Iterator[list[str]]:
    prefix = _MATRIX.sub(r"\1", matrix.name)
    for name in (f"{prefix}{kind}.tsv{end}" for kind in kinds for end in (".gz", "")):
        if (path := matrix.with_name(name)).exists():
            return (line.rstrip("\n").split("\t") for line in grids.lines_of(path) if line.strip())
    raise InputError(f"there is no {prefix}{kinds[0]}.tsv(.gz) beside {matrix}")


def read_matrix_market(path: Path, reading: Reading) -> Table:
    """A matrix of genes by cells with its two lists. One past the budget goes to scratch files."""
    genes = pd.DataFrame(list(_beside(path, "features", "genes")), dtype=object)
    barcodes = (row[0] for row in _beside(path, "barcodes"))
    batches = iter(lambda: list(itertools.islice(barcodes, compact_names.BLOCK)), [])
    count = sum(1 for _ in _beside(path, "barcodes"))
    cells = no_notes(compact_names.gathered((np.array(batch, object) for batch in batches), count))
    shape = len(cells), len(genes)
    with grids.opened(path, "rb") as file:
        banner = file.readline()
        size = next((line for line in file if line.strip() and not line.startswith(b"%")), b"")
        if not re.fullmatch(rb"%%\w+ matrix coordinate (integer|real) general\s*", banner, re.I):
            raise InputError(f"{path} is not a general sparse Matrix Market file")
        if size.split()[:2] != [b"%d" % count for count in shape[::-1]] or len(size.split()) != 3:
            raise InputError(
                f"{path} has the size {size.decode().strip()!r}, but its lists have "
                f"{shape[1]:,} genes and {shape[0]:,} cells; are they whole?"
            )
        entries = int(size.split()[2])
        pieces = _pieces(path, file, banner, shape, entries)
        if memory.fits(40 * entries, local=True):
            table = Table(_gathered(list(pieces), shape), cells.copy, genes)
        else:
            table = scratch_copies.scattered(pieces, shape, 8 * entries, cells.copy)
    kinds = genes[2] if genes.shape[1] > 2 else None
    return _of_genes(table, genes.get(1, genes[0]), genes[0], kinds)


def _pieces(
    path: Path, file: Any, banner: bytes, shape: tuple[int, int], entries: int
) -> Iterator[Sparse]:
    seen, size = 0, max(memory.allowance(_PIECE, 1 / 16), min(_PIECE, 2**20))
    while text := (file.read(size) + file.readline()).strip():
        count = text.count(b"\n") + 1
        seen, header = seen + count, banner + b"%d %d %d\n" % (*shape[::-1], count)
        try:
            piece = scipy.io.mmread(io.BytesIO(header + text + b"\n")).T
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path} cannot be read ({error}); is it whole?") from error
        yield piece.astype(np.float32 if b"integer" in banner.lower() else np.float64)
    if seen != entries:
        raise InputError(f"{path} says it has {entries:,} entries but holds {seen:,}; is it whole?")


def _gathered(pieces: Sequence[Sparse], shape: tuple[int, int]) -> Sparse:
    if not pieces:
        return sparse.csr_matrix(shape, dtype=np.float32)
    parts = zip(*((piece.data, piece.row, piece.col) for piece in pieces), strict=True)
    data, *places = map(np.concatenate, parts)
    return sparse.csr_matrix((data, tuple(places)), shape)


def is_hdf5(root: Any) -> bool:
    """Whether an HDF5 file is Cell Ranger's."""
    return any(hasattr(group, "keys") and "barcodes" in group for group in root.values())


def read_hdf5(path: Path, reading: Reading) -> Table:
    """The matrix, read lazily. Several genomes side by side need `genome`."""
    with anndata_groups.opened(path) as root:
        keys = [key for key in root if hasattr(root[key], "keys") and "barcodes" in root[key]]
        key = "matrix" if "matrix" in keys else _genome(path, keys, reading.genome)
        group = root[key]

        def text(name: str) -> Any:
            return group[name].asstr("utf-8")[:] if name in group else None

        names, ids, kinds, genomes = (
            [text(f"features/{name}") for name in ("name", "id", "feature_type", "genome")]
            if key == "matrix"
            else (text("gene_names"), text("genes"), None, None)
        )
        cells = no_notes(stored_names(group["barcodes"]))
    values, nbytes = anndata_matrices.lazy_matrix(
        path, key, ("csr_matrix", (len(cells), len(names)))
    )
    table = _of_genes(Table(values, cells.copy, cells, stored_bytes=nbytes), names, ids, kinds)
    if genomes is None or reading.genome is None:
        return table
    own = genomes[
        slice(None) if kinds is None or _EXPRESSION not in kinds else kinds == _EXPRESSION
    ]
    chosen = _genome(path, list(pd.unique(own)), reading.genome)
    return table.with_columns(np.flatnonzero(own == chosen))


def _genome(path: Path, there: list[str], wanted: str | None) -> str:
    if wanted not in there and (wanted is not None or len(there) > 1):
        raise InputError(f"{path} holds the genomes {listed(there)}; choose with {flag('genome')}")
    return wanted or there[0]


def _of_genes(table: Table, names: Any, ids: Any, kinds: Any) -> Table:
    """The table named by symbols, without the antibodies and guides that may be in it."""
    from anndata.utils import make_index_unique

    # Every reference repeats a few symbols, always in the same order, so this needs no warning.
    symbols = make_index_unique(pd.Index(np.asarray(names), dtype=object))
    var = pd.DataFrame({"gene_ids": np.asarray(ids)}, index=symbols)
    table = Table(table.values, table.read_obs, var, stored_bytes=table.stored_bytes)
    is_gene = np.asarray(kinds) == _EXPRESSION
    if kinds is None or is_gene.all() or not is_gene.any():
        return table
    others = listed(pd.unique(np.asarray(kinds)[~is_gene]))
    warnings.warn(f"{(~is_gene).sum():,} features of {others} were left out", stacklevel=2)
    return table.with_columns(np.flatnonzero(is_gene))
