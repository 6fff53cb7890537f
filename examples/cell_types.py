"""From raw counts to cell types, their stability and their marker genes in an AnnData file.

Usage: python examples/cell_types.py COUNTS FOLDER
COUNTS is anything that `dc.read` takes, such as a 10x folder. Marker genes need scanpy.
"""

import sys
from pathlib import Path

import scanpy as sc

import daskcorr as dc

counts, folder = dc.read(sys.argv[1]), Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)

distances = dc.distances(dc.Preprocessor.preset("single-cell").fit_transform(counts))
types = dc.choose_k(distances, range(2, 13), criterion="stability", n_boot=20)
print(f"{int(types.k)} types, of which {int(types.dissolved.sum())} dissolved in the bootstrap")
dc.save(types, folder / "types.zarr", overwrite=True)  # for dc.assign
dc.plot.embedding(distances, types).figure.savefig(folder / "types.png")

logged = dc.Preprocessor(min_genes=1, target_sum=1e4, log1p=True).fit_transform(counts).to_memory()
dc.annotate(logged, types, key="type")
dc.annotate(logged, dc.neighbors(distances, 14))
sc.tl.rank_genes_groups(logged, "type")
print(sc.get.rank_genes_groups_df(logged, None).groupby("group", observed=True).head(3))
logged.write_h5ad(folder / "cells.h5ad")
