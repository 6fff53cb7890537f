"""What a clustering keeps so that new samples can be assigned to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.data import histories
from daskcorr.data.table_caching import chosen_rows
from daskcorr.errors import InputError
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix import Distances
from daskcorr.store import states
from daskcorr.types import Array

_CHECKED = 8
_RECORDED = ("metric", "metric_options", "dtype", "preprocessing")


def of_centres(distances: Distances, centres: Array, **more: Array) -> dict[str, Any]:
    """The variables that `assign` needs, or none unless `distances` were made from samples' data.

    Row c of `centres` is the profile of cluster c. `more` may give the `order` in which clusters
    win ties, and the distances `between` the first few centres as the clustering saw them.
    """
    if not distances.recipe or distances.axis != "obs":
        return {}
    table = distances.recipe.table
    state = {
        "profiles": np.asarray(centres),
        "order": np.arange(len(centres)),
        "features": table.var_names.to_numpy(),
        "origin": table.origin or "X",
        "steps": histories.checked(table),
    }
    return as_variables(state | more, distances.describe())


def of_medoids(distances: Distances, medoids: Array) -> dict[str, Any]:
    """`of_centres` for centres that are samples, at these positions."""
    if not (recipe := distances.recipe) or distances.axis != "obs":
        return {}
    centres = chosen_rows(
        recipe.table, medoids if recipe.chosen is None else recipe.chosen[medoids]
    )
    between = dense_arrays.block(distances.source, medoids[:_CHECKED], medoids[:_CHECKED])
    return of_centres(distances, centres, order=np.argsort(medoids), between=between)


def as_variables(state: Mapping[str, Any], attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """The state as variables, with the `attrs` that it needs, since a merge may drop those."""
    recorded = {key: attrs[key] for key in _RECORDED if key in attrs}
    return results.CENTRES.variables("obs", fitted_state=states.as_text({**state, **recorded}))


def state_of(fit: xr.Dataset) -> dict[str, Any]:
    """The state that a result keeps."""
    if results.CENTRES.is_in(fit):
        return states.of_text(fit["fitted_state"])
    if not results.MEDOIDS.is_in(fit):
        raise InputError("assign needs medoids; give the result of PAM, not of a tree")
    raise InputError(
        "this result does not hold its medoids' profiles; cluster the samples again from the "
        "data itself, not from stored or precomputed distances"
    )
