"""Fingerprints, by which a job knows its own output."""

import hashlib
import json
from typing import Any

import numpy as np

_BLOCK = 2**15


def digest(*parts: Any) -> str:
    """A fingerprint of arrays, names and plain values."""
    state = hashlib.sha256()
    for part in parts:
        if _is_long(part):
            _add_by_blocks(state, part)
            continue
        values = np.asarray(part) if hasattr(part, "shape") else None
        if values is not None and values.dtype.kind in "biuf":
            state.update(f"{values.dtype}{values.shape}".encode())
            state.update(np.ascontiguousarray(values).data)
        else:
            state.update(_as_json(part if values is None else values.tolist()))
    return state.hexdigest()


def _is_long(part: Any) -> bool:
    """Whether it is long text, or long and lazy. Neither should be made an array all at once."""
    shape = getattr(part, "shape", ())
    if not shape or shape[0] <= _BLOCK:
        return False
    kind = np.asarray(part[:1]).dtype.kind
    return len(shape) == 1 if kind in "OUT" else kind in "biuf" and bool(getattr(part, "chunks", 0))


def _add_by_blocks(state: Any, part: Any) -> None:
    """Add the same bytes that the whole would."""
    for at in range(0, part.shape[0], _BLOCK):
        block = np.asarray(part[at : at + _BLOCK])
        if block.dtype.kind in "OUT":
            state.update((b", " if at else b"[") + _as_json(block.tolist())[1:-1])
            state.update(b"]" * (at + _BLOCK >= part.shape[0]))
        else:
            state.update(b"" if at else f"{block.dtype}{tuple(part.shape)}".encode())
            state.update(np.ascontiguousarray(block).data)


def _as_json(plain: Any) -> bytes:
    return json.dumps(plain, sort_keys=True, default=repr).encode()
