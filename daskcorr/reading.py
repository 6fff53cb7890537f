"""`dc.read`."""

import warnings
from typing import TYPE_CHECKING, Any

from daskcorr.errors import listed
from daskcorr.formats import anndata_parts, files
from daskcorr.formats.inputs import as_table, paths_in, to_anndata
from daskcorr.runtime.locations import is_path, located
from daskcorr.store import drafts, write_back

if TYPE_CHECKING:
    from anndata import AnnData


def read(
    path: Any,
    *,
    rows: str | None = None,
    samples: Any = None,
    join: str = "inner",
    **options: Any,
) -> "AnnData":
    """Read expression data as an `AnnData`.

    The matrices of an h5ad, zarr or 10x HDF5 file are Dask arrays that read the file when they
    are computed. The AnnData can be written back over its own file.

    Args:
        path: An h5ad file, an AnnData zarr store, a 10x folder or .h5, a GCT file, a GEO series
            matrix, or a table in CSV, TSV, Excel or Parquet. A list of them makes one atlas, with
            each sample's file in `obs["file"]`.
        rows: For a plain table, "obs" if its rows are samples and "var" if they are genes.
        samples: A sample sheet, as a file or a DataFrame, whose columns are added to `obs` by the
            samples' names. A CLS file or a single column goes by position, and gives `label`.
        join: For several files, "inner" keeps the genes that all have, and "outer" keeps every
            gene, with zeros where a file lacks it.
        **options: For what a file leaves open, which an error then asks for. `names`: the column
            of names, or "none". `header`: whether there is one. `metadata`: columns of numbers
            that are annotations. `decimal`: "." or ",". `sheet`: of a workbook. `genome`: of a
            10x file.

    Returns:
        Samples in rows and genes in columns. Columns of text in a table go to `obs` or `var`.

    Examples:
        >>> import pathlib, tempfile
        >>> import daskcorr as dc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "counts.csv")
        ...     _ = path.write_text("gene,liver,lung\\nALB,90,1\\nSFTPC,0,75\\nACTB,40,42\\n")
        ...     adata = dc.read(path, rows="var")
        >>> list(adata.obs_names), list(adata.var_names)
        (['liver', 'lung'], ['ALB', 'SFTPC', 'ACTB'])
        >>> adata.X.tolist()
        [[90.0, 0.0, 40.0], [1.0, 75.0, 42.0]]
    """
    for one in paths_in(path):
        drafts.settle(located(one))
    with write_back.guarding() as left_out:
        adata = to_anndata(as_table(path, rows=rows, samples=samples, join=join, **options))
        if is_path(path) and files.is_anndata(found := files.existing(path)):
            parts, unread = anndata_parts.other_parts(found)
            left_out += [*unread, *anndata_parts.add(adata, parts)]
    if left_out:
        warnings.warn(
            f"{listed(left_out)} in {found} cannot be read, and was left out", stacklevel=2
        )
    return adata
