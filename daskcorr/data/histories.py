"""The record of a table's preprocessing as flat arrays by name, for stores."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskcorr.types import Array


def flattened(history: Mapping[str, Any], prefix: str = "steps.") -> dict[str, Array]:
    """The arrays, under names that start with `prefix`."""
    if not history:
        return {}
    options = {key: np.asarray(value).item() for key, value in history["options"].items()}
    return {
        f"{prefix}options": np.array([json.dumps(options)], object),
        **{prefix + key: x for key, x in history.items() if isinstance(x, np.ndarray)},
        **flattened(history.get("earlier", {}), f"{prefix}earlier."),
    }


def restored(arrays: Mapping[str, Array], prefix: str = "steps.") -> dict[str, Any]:
    """The history that was `flattened` into these arrays, if any."""
    if f"{prefix}options" not in arrays:
        return {}
    split = ((name.rpartition("."), values) for name, values in arrays.items())
    history = {key: values for (owner, dot, key), values in split if owner + dot == prefix}
    earlier = restored(arrays, f"{prefix}earlier.")
    history["options"] = json.loads(history["options"][0])
    return history | ({"earlier": earlier} if earlier else {})
