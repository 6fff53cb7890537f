"""Modules of co-expressed genes, and the terms that each is rich in.

Usage: python examples/gene_modules.py DATA FOLDER SETS.gmt
       python examples/gene_modules.py DATA FOLDER ANNOTATIONS.gaf ONTOLOGY.obo
DATA holds logged expression.
"""

import sys
from pathlib import Path

import daskcorr as dc

data, folder, terms = sys.argv[1], Path(sys.argv[2]), dc.gene_sets(*sys.argv[3:])
folder.mkdir(parents=True, exist_ok=True)

modules = dc.modules(data, min_size=20)
enriched = dc.enrich(modules, annotations=terms)
print(enriched.query("q < 0.05").groupby("cluster").head(2)[["cluster", "name", "q"]])
dc.plot.modules(modules).figure.savefig(folder / "modules.png")
dc.plot.terms(enriched).figure.savefig(folder / "terms.png")
