"""Sentences for a paper's methods, from a result's record."""

from collections.abc import Mapping
from typing import Any

from daskcorr import __version__
from daskcorr.cluster import METHODS
from daskcorr.cluster.methods import get_method
from daskcorr.data.names import NOUNS
from daskcorr.metrics import get_metric, metric_names
from daskcorr.validation.stability import DISSOLVED_ABOVE, DISSOLVES_BELOW

Record = Mapping[str, Any]
_STEPS = {
    "min_genes": "samples with fewer than {:,} detected genes were removed",
    "max_genes": "samples with more than {:,} detected genes were removed",
    "min_counts": "samples with a total below {:,g} were removed",
    "min_cells": "genes detected in fewer than {:,} samples were removed",
    "min_mean": "genes with a mean below {:g} were removed",
    "min_variance": "genes with a variance below {:g} were removed",
    "target_sum": "each sample was scaled to a total of {:,g}",
    "log1p": "values were transformed by log(1 + x)",
    "n_top_genes": "up to {:,} most variable genes were kept",
    "impute": "dropouts were imputed by the scImpute method (Li and Li 2018)",
    "scale": "each gene was standardised",
    "max_value": "values were clipped at ±{:g}",
    "n_pcs": "the first {} principal components were kept",
}
_CORRELATIONS = {
    "pearson": "Pearson's correlation",
    "spearman": "Spearman's correlation",
    "cosine": "the cosine similarity",
    "kendall": "Kendall's tau-b",
    "bicor": "the biweight midcorrelation",
}


def paragraph(*sentences: str, record: Record) -> str:
    """The preprocessing, these sentences, and the software."""
    seed = f", with seed {record['random_state']}" if "random_state" in record else ""
    parts = preprocessing(record), *sentences, f"The analysis used daskcorr {__version__}{seed}."
    return " ".join(filter(None, parts))


def preprocessing(record: Record) -> str:
    """The steps in their order."""
    given = dict(record.get("preprocessing") or {})
    given |= {"n_pcs": "50 (or all)"} if given.get("n_pcs") == "auto" else {}
    steps = [words.format(given[name]) for name, words in _STEPS.items() if given.get(name)]
    if given.get("min_genes") == 1:
        steps[0] = "empty samples were removed"
    if not steps:
        return ""
    joined = "; ".join(steps[:-1]) + "; and " * (len(steps) > 1) + steps[-1]
    return f"{joined[0].upper()}{joined[1:]}."


def distance(record: Record) -> str:
    """The metric, with its formula."""
    name, noun = record["metric"], NOUNS[record["axis"]]
    if name not in metric_names():
        return f"The distances between {noun}s were {name}."
    options = {key: x for key, x in record.get("metric_options", {}).items() if x}
    formula, rho = get_metric(name).formula, _CORRELATIONS.get(name.rpartition("_")[2])
    if options.get("alpha") == 1:
        formula, options = formula.replace("^alpha", ""), {}
    where = [f"rho is {rho}"] * bool(rho) + [f"{key} = {x}" for key, x in options.items()]
    details = ", where " * bool(where) + " and ".join(where)
    return f"The distance between {noun}s ({name}) was {formula or name}{details}."


def clustering(method: str) -> str:
    """A method's name in full."""
    return get_method(method).words if method in METHODS else method


def bootstrap(record: Record) -> str:
    """How stability was judged."""
    drawn = "groups of profiles" if record.get("grouped") else record.get("resample", "profiles")
    how = (
        f"{record['subsample']:.0%} of the {drawn} were drawn without replacement"
        if record.get("subsample")
        else f"the {drawn} were drawn with replacement"
        + (
            ", repeats were dropped,"
            if drawn != "features" and record.get("duplicates") != "keep"
            else ""
        )
    )
    return (
        f"In each of {record['n_boot']:,} replicates, {how} and the clustering was repeated. A "
        "cluster's stability is its mean Jaccard similarity to its best match (Hennig 2007); it "
        f"counts as dissolved if that similarity was below {DISSOLVES_BELOW} in more than "
        f"{DISSOLVED_ABOVE:.0%} of the replicates."
    )
