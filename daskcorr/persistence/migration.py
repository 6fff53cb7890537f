"""Stores of format 1, which release 0.1.0 wrote, as the present format would hold them."""

import json
from typing import Any

import numpy as np
import xarray as xr

from daskcorr import results
from daskcorr.cluster import references
from daskcorr.store import states

_ATTACHED = "attached."


def from_format_1(stored: xr.Dataset, kind: str) -> xr.Dataset:
    """Only estimators, and what PAM keeps for `assign`, were held another way."""
    if kind not in ("dataset", "array"):
        return stored.assign_attrs(state=_estimator({"kind": kind, **stored.attrs}))
    names = [name for name in map(str, stored) if name.startswith(_ATTACHED)]
    result = stored.drop_vars(names)
    if not names or not results.MEDOIDS.is_in(result):
        return result
    old = states.joined({}, {name.removeprefix(_ATTACHED): stored[name].data for name in names})
    steps = link = old.pop("steps", {})
    while link:
        link["options"], link = json.loads(link["options"][0]), link.get("earlier")
    old |= {"steps": steps, "origin": old["origin"][0], "order": np.argsort(stored["medoids"].data)}
    return result.assign(references.as_variables(old, stored.attrs))


def _estimator(record: dict[str, Any]) -> dict[str, Any]:
    parts = {key: _estimator(part) for key, part in record.get("parts", {}).items()}
    return {"kind": record["kind"], "names": record["names"], **record["state"], **parts}
