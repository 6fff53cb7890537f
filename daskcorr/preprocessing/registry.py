"""The steps in their order, each with its options, and the named sets of those.

This imports nothing heavy, so that the commands can make their flags from it and keep help quick.
"""

from typing import Any, NamedTuple


class Option(NamedTuple):
    """A keyword of `Preprocessor`, and the commands' flag of that name. It is off by default.

    An int is at `least` that, and a float is positive. `also` is a word that the keyword takes in
    place of a number, and `needs` is the option without which this one means nothing.
    """

    name: str
    kind: type
    help: str
    least: int = 1
    also: str | None = None
    needs: str | None = None


# A key names a `Step` in this package. The step runs if any of its options is on.
STEPS = {
    "filters.Filters": (
        Option("min_genes", int, "Drop samples with fewer genes.", least=0),
        Option("max_genes", int, "Drop samples with more genes."),
        Option("min_counts", float, "Drop samples with a lower total."),
        Option("min_cells", int, "Drop genes seen in fewer samples.", least=0),
        Option("min_mean", float, "Drop genes with a lower mean."),
        Option("min_variance", float, "Drop genes with a lower variance."),
    ),
    "scaling.Depth": (Option("target_sum", float, "Scale each sample to this total."),),
    "scaling.Logarithm": (Option("log1p", bool, "Take log(1 + x)."),),
    "variable.VariableGenes": (Option("n_top_genes", int, "Keep this many variable genes."),),
    "imputation.Imputation": (
        Option("impute", bool, "Fill likely dropouts by scImpute."),
        Option("impute_groups", int, "The groups of cells to impute within (5).", needs="impute"),
    ),
    "scaling.Standardising": (
        Option("scale", bool, "Standardise each gene."),
        Option("max_value", float, "Clip standardised values to this size.", needs="scale"),
    ),
    "components.Components": (
        Option("n_pcs", int, "Keep this many principal components.", also="auto"),
    ),
}
OPTIONS = {option.name: option for options in STEPS.values() for option in options}
PRESETS: dict[str, dict[str, Any]] = {
    "single-cell": {
        "min_genes": 1,
        "min_cells": 3,
        "target_sum": 1e4,
        "log1p": True,
        "n_top_genes": 2_000,
        "scale": True,
        "max_value": 10.0,
        "n_pcs": "auto",
    }
}
