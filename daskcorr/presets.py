"""Named sets of preprocessing options, which the command offers without a slow import."""

from collections.abc import Mapping
from typing import Any

USUAL_COMPONENTS = 50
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


def widest(options: Mapping[str, Any], genes: int) -> int:
    """The most columns that steps with these options can make of this many genes."""
    components = USUAL_COMPONENTS if options.get("n_pcs") == "auto" else options.get("n_pcs")
    return int(min(genes, components or genes, options.get("n_top_genes") or genes))
