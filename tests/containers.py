"""One matrix in every container that the interface takes."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from scipy import sparse


def frame(values):
    rows, cols = values.shape
    return pd.DataFrame(values, [f"s{i}" for i in range(rows)], [f"g{j}" for j in range(cols)])


def annotated(values):
    table = frame(np.empty(values.shape))
    return ad.AnnData(values, obs=table[[]], var=table.T[[]])


def _written(method, name, convert=np.asarray):
    def write(values, folder):
        getattr(annotated(convert(values)), method)(folder / name)
        return folder / name

    return write


def _zarr_array(values, folder):
    return zarr.create_array(folder / "array.zarr", data=values, chunks=(5, 4))


def _text(name, separator, rows):
    def write(values, folder):
        import daskcorr as dc

        table = frame(values.astype(np.float64))
        (table if rows == "obs" else table.T).to_csv(folder / name, sep=separator)
        return dc.read(folder / name, rows=rows)

    return write


def _read_lazily(values, folder):
    import daskcorr as dc

    return dc.read(CONTAINERS["zarr_csr"](values, folder))


CONTAINERS = {
    "numpy": lambda values, _: values,
    "fortran": lambda values, _: np.asfortranarray(values, ">f8"),
    "csr": lambda values, _: sparse.csr_matrix(values),
    "csc": lambda values, _: sparse.csc_array(values),
    "coo": lambda values, _: sparse.coo_array(values),
    "frame": lambda values, _: frame(values),
    "xarray": lambda values, _: xr.DataArray(frame(values)),
    "dask": lambda values, _: da.from_array(values, chunks=(5, 4)),
    "dask_csr": lambda values, _: da.from_array(values, chunks=(5, -1)).map_blocks(
        sparse.csr_matrix
    ),
    "zarr_array": _zarr_array,
    "anndata": lambda values, _: annotated(values),
    "anndata_csr": lambda values, _: annotated(sparse.csr_matrix(values)),
    "backed": lambda values, at: ad.read_h5ad(CONTAINERS["h5ad_csr"](values, at), backed="r"),
    "h5ad": _written("write_h5ad", "x.h5ad"),
    "h5ad_csr": _written("write_h5ad", "x.h5ad", sparse.csr_matrix),
    "h5ad_csc": _written("write_h5ad", "x.h5ad", sparse.csc_matrix),
    "zarr": _written("write_zarr", "x.zarr"),
    "zarr_csr": _written("write_zarr", "x.zarr", sparse.csr_matrix),
    "read": _read_lazily,
    "csv": _text("x.csv", ",", "obs"),
    "tsv": _text("x.tsv", "\t", "var"),
}
