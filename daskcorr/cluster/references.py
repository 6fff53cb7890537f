"""What a clustering keeps so that new samples can be assigned to it, as flat arrays by name."""

import numpy as np

from daskcorr.data import histories
from daskcorr.data.table_caching import chosen_rows
from daskcorr.pairwise import dense_arrays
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
        "between": dense_arrays.block(distances.source, few, few),
        **histories.flattened(table.history),
    }
