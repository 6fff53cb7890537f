"""Chen et al. 2023 again: d_r = sqrt(1 - |rho|) against d_a = 1 - |rho| and d_s = sqrt(1 - rho^2).

Usage: python examples/correlation_paper.py [PART ...] [--repeats 20] [--data FOLDER] [-o FOLDER]

Each part prints its summary and writes its tables. FOLDER holds data/cancer_clustering,
data/yeast and data/single_cell, and is DASKCORR_TEST_DATA unless given.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import daskcorr as dc

CORRELATIONS = ("pearson", "spearman", "cosine")
METHODS = ("average", "pam")
ALPHAS = (0.25, 0.5, 1.5, 2, 3, 4)
SCALED = {"label": "label", "preprocessor": dc.Preprocessor(scale=True), "dtype": "float64"}


def files(given, folder):
    return sorted((given.data / "data" / folder).glob("*.h5ad"))[: given.sets]


def each_correlation(sets, forms, **options):
    """One table for each correlation, with the first of `forms` as the metric to beat."""
    return [
        dc.compare(sets, metrics=[f"{form}_{rho}" for form in forms], **options)
        for rho in CORRELATIONS
    ]


def show(given, name, tables, summary):
    pd.concat(tables).to_csv(given.output / f"{name}.csv", index=False)
    print(f"\n{name}\n{summary.to_string(float_format='{:.3g}'.format)}", flush=True)


def samples(given):
    """ARI on the cancer sets. Wins are those of each metric over d_r."""
    forms = "sqrt_abs", "abs", "sqrt_sq", "sqrt_signed"
    sets = files(given, "cancer_clustering")
    tables = each_correlation(sets, forms, methods=METHODS, n_boot=0, **SCALED)
    columns = ["ari", "ari_wins", "ari_losses", "ari_p"]
    show(given, "samples", tables, pd.concat(tables).groupby(["method", "metric"])[columns].mean())


def alpha(given):
    """sqrt(1 - |rho|^alpha), from d_r at 1 through d_s at 2."""
    metrics = ["sqrt_abs_pearson", *(f"sqrt_abs_pearson:alpha={power}" for power in ALPHAS)]
    sets = files(given, "cancer_clustering")
    table = dc.compare(sets, metrics=metrics, methods=METHODS, duplicates="keep", **SCALED)
    columns = ["ari", "ari_wins", "ari_losses", "ari_p", "jaccard", "upsilon"]
    show(given, "alpha", [table], table.groupby(["method", "metric"])[columns].mean())


def stability(given):
    """d_r against d_a on the same draws: pairs and classes under PAM, and the nodes of trees."""
    sets, forms = files(given, "cancer_clustering"), ("abs", "sqrt_abs")
    for duplicates in ("keep", "drop"):
        options = {"n_repeats": given.repeats, "duplicates": duplicates, **SCALED}
        tables = each_correlation(sets, forms, **options)
        pearson = [f"{form}_pearson" for form in forms]
        tables.append(dc.compare(sets, metrics=pearson, methods="average", nodes=True, **options))
        counts = pd.concat(map(dc.win_counts, tables)).set_index(["method", "metric", "score"])
        chosen = counts.query("score in ('upsilon', 'dissolved', 'nodes_dissolved')")
        show(given, f"stability_{duplicates}", tables, chosen.drop(columns="against"))


def genes(given):
    """Gene Ontology terms of the yeast series. Wins are those of each metric over d_r."""
    go = given.data / "data/yeast/go"
    terms = dc.gene_sets(go / "gene_association.sgd.gz", go / "go.obo.gz")
    options = {"axis": "var", "methods": METHODS, "annotations": terms, "n_boot": 0}
    tables = each_correlation(files(given, "yeast"), ("sqrt_abs", "abs", "sqrt_sq"), **options)
    columns = ["k", "go_wins", "go_losses", "go_p"]
    show(given, "genes", tables, pd.concat(tables).groupby(["method", "metric"])[columns].mean())


def cells(given):
    """ARI on single cells in three forms. Wins are those of each metric over d_r."""
    sets = {path.stem: dc.read(path) for path in files(given, "single_cell")}
    for name, data in sets.items():  # three rows of this one count reads that fit no gene
        sets[name] = data[:, ~data.var["htseq_summary"]] if "htseq_summary" in data.var else data
    normalised = {"scale": False, "max_value": None, "n_pcs": None}
    forms = {"normalised": normalised, "imputed": normalised | {"impute": True}, "50 PCs": {}}
    tables = []
    for form, options in forms.items():
        steps = dc.Preprocessor.preset("single-cell", **options)
        ready = {name: steps.fit_transform(data) for name, data in sets.items()}
        how = {"label": "label", "methods": METHODS, "n_boot": 0}
        found = each_correlation(ready, ("sqrt_abs", "abs", "sqrt_sq", "sqrt_signed"), **how)
        tables += [table.assign(form=form) for table in found]
    ari = pd.concat(tables).pivot_table(
        "ari", ["method", "metric"], ["dataset", "form"], sort=False
    )
    show(given, "cells", tables, ari)


def first_difference(first, second):
    """The step, from 1, at which two trees first merge different clusters; NaN if they never do."""
    differ = (first.linkage.to_numpy()[:, :2] != second.linkage.to_numpy()[:, :2]).any(axis=1)
    return differ.argmax() + 1 if differ.any() else np.nan


def merges(given):
    """Where the trees of d_a and d_r part. Only average linkage makes new distances."""
    rows = {}
    for path in files(given, "cancer_clustering"):
        data = dc.Preprocessor(scale=True).fit_transform(path)
        pair = [dc.distances(data, metric=f"{f}_pearson", dtype=float) for f in ("abs", "sqrt_abs")]
        rows[path.stem] = {"merges": len(data) - 1} | {
            method: first_difference(*(dc.linkage(matrix, method=method) for matrix in pair))
            for method in ("average", "complete", "single")
        }
    table = pd.DataFrame(rows).T.rename_axis("dataset")
    show(given, "merges", [table.reset_index()], table)


PARTS = {part.__name__: part for part in (samples, alpha, stability, genes, cells, merges)}


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--repeats", type=int, default=20, help="bootstraps of 100 draws (20)")
    parser.add_argument("--sets", type=int, help="take only the first few data sets of each kind")
    parser.add_argument("--data", type=Path, default=os.environ.get("DASKCORR_TEST_DATA"))
    parser.add_argument("-o", "--output", type=Path, default=Path("correlation_paper"))
    given = parser.parse_args()
    if not (given.data and (given.data / "data/cancer_clustering").is_dir()):
        parser.error("--data must name the folder that holds data/cancer_clustering")
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    return given


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*(largest tried|singleton)")  # the tables give each k
    given = arguments()
    given.output.mkdir(parents=True, exist_ok=True)
    for name in given.parts or PARTS:
        PARTS[name](given)
