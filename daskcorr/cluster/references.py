"""What a clustering keeps so that new samples can be assigned to it, as flat arrays by name."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskcorr.io.staging import chosen_rows
from daskcorr.pairwise import filling
from daskcorr.pairwise.matrix import Distances
from daskcorr.types import Array

CHECKED = 8


def of_medoids(distances: Distances, medoids: Array) -> dict[str, Array]:
    """The medoids' profiles, the features, the fitted steps, and a few distances to check by."""
    assert distances.recipe
    table, chosen = distances.recipe.table, distances.recipe.chosen
    few = medoids[:CHECKED]
    return {
        "profiles": chosen_rows(table, medoids if chosen is None else chosen[medoids]),
        "features": table.var_names.to_numpy(),
        "origin": np.array([table.origin or "X"], object),
        "between": filling.block(distances.source, few, few),
        **_flattened(table.history, "steps."),
    }


def _flattened(history: Mapping[str, Any], prefix: str) -> dict[str, Array]:
    if not history:
        return {}
    options = {key: np.asarray(value).item() for key, value in history["options"].items()}
    return {
        f"{prefix}options": np.array([json.dumps(options)], object),
        **{prefix + key: x for key, x in history.items() if isinstance(x, np.ndarray)},
        **_flattened(history.get("earlier", {}), f"{prefix}earlier."),
    }


def history_in(reference: Mapping[str, Array], prefix: str = "steps.") -> dict[str, Any]:
    """The history of the table that the medoids came from."""
    if f"{prefix}options" not in reference:
        return {}
    split = ((name.rpartition("."), values) for name, values in reference.items())
    history = {key: values for (owner, dot, key), values in split if owner + dot == prefix}
    earlier = history_in(reference, f"{prefix}earlier.")
    history["options"] = json.loads(history["options"][0])
    return history | ({"earlier": earlier} if earlier else {})
