"""Named sets of preprocessing options, which the command offers without a slow import."""

from typing import Any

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
