"""Fingerprints, by which a job knows its own output."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A fingerprint of arrays, names and plain values."""
    state = hashlib.sha256()
    for part in parts:
        values = np.asarray(part) if hasattr(part, "shape") else None
        if values is not None and values.dtype.kind in "biuf":
            state.update(f"{values.dtype}{values.shape}".encode())
            state.update(np.ascontiguousarray(values).data)
        else:
            plain = part if values is None else values.tolist()
            state.update(json.dumps(plain, sort_keys=True, default=repr).encode())
    return state.hexdigest()
