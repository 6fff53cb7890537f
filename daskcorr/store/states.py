"""Fitted state as data: a nested dict of arrays and plain values, in forms that run no code."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from daskcorr.store import columns
from daskcorr.types import Array


def split(state: Mapping[str, Any], prefix: str = "") -> tuple[dict[str, Any], dict[str, Array]]:
    """The state as JSON's own types without its arrays, and those by their dotted paths."""
    plain, arrays = dict[str, Any](), dict[str, Array]()
    for key, value in state.items():
        if isinstance(value, Mapping):
            plain[key], inner = split(value, f"{prefix}{key}.")
            arrays |= inner
        elif isinstance(value, np.ndarray):
            arrays[prefix + key] = value
        else:
            plain[key] = columns.plain(value, f"{key}, unless it is registered and given by name")
    return plain, arrays


def joined(plain: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The state that was `split`. It is `plain`, with the arrays put back."""
    for path, values in arrays.items():
        *owners, key = path.split(".")
        node = plain
        for owner in owners:
            node = node.setdefault(owner, {})
        node[key] = values
    return plain


def as_text(state: Mapping[str, Any]) -> Array:
    """The state as one scalar of JSON, which no selection, alignment or merge can take apart."""
    plain, arrays = split(state)
    packed = {path: _packed(values) for path, values in arrays.items()}
    return np.array(json.dumps([plain, packed]), object)


def of_text(text: Any) -> dict[str, Any]:
    """The state that `as_text` gave."""
    plain, packed = json.loads(np.asarray(text).item())
    return joined(plain, {path: _unpacked(*parts) for path, parts in packed.items()})


def _packed(values: Array) -> tuple[str, tuple[int, ...], Any]:
    if values.dtype.kind in "OUT":
        return "O", values.shape, values.tolist()
    return values.dtype.str, values.shape, base64.b64encode(values.tobytes()).decode()


def _unpacked(dtype: str, shape: list[int], content: Any) -> Array:
    if dtype == "O":
        return np.array(content, object)
    return np.frombuffer(base64.b64decode(content), dtype).reshape(shape).copy()
