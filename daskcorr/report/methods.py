"""Sentences for a paper's methods, from a result's record."""

from collections.abc import Mapping
from typing import Any

from daskcorr import __version__
from daskcorr.cluster import METHODS
from daskcorr.cluster.methods import get_method
from daskcorr.data.names import NOUNS
from daskcorr.metrics import get_metric, metric_names
from daskcorr.preprocessing.steps import steps_for
from daskcorr.validation.stability import DISSOLVED_ABOVE, DISSOLVES_BELOW

Record = Mapping[str, Any]
AGREEMENT = "Agreement with known labels is the adjusted Rand index."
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
    options = record.get("preprocessing") or {}
    steps = [clause for step in steps_for(options, {}) for clause in step.describe()]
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
    if method in METHODS:
        return get_method(method).words
    given = "the distances" if "precomputed" in method else "the values themselves"
    return f"{method}, on {given}"


def bootstrap(record: Record) -> str:
    """How stability was judged."""
    drawn = "groups of profiles" if record.get("grouped") else record.get("resample", "profiles")
    how = f"the {drawn} were drawn with replacement"
    if record.get("subsample"):
        how = f"{record['subsample']:.0%} of the {drawn} were drawn without replacement"
    elif drawn != "features" and record.get("duplicates") != "keep":
        how += ", repeats were dropped,"
    return (
        f"In each of {record['n_boot']:,} replicates, {how} and the clustering was repeated. A "
        "cluster's stability is its mean Jaccard similarity to its best match (Hennig 2007); it "
        f"counts as dissolved if that similarity was below {DISSOLVES_BELOW} in more than "
        f"{DISSOLVED_ABOVE:.0%} of the replicates."
    )
