"""Pickles that outlast scratch folders, and take a user's own functions along."""

import io
import pickle
from typing import Any

import cloudpickle
import numpy as np

from daskcorr.runtime.scratch import Scratch


class Packed:
    """A stand-in for `value`, which plain `pickle` can write, and reads back as `value`."""

    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        packer = _Packer(file)
        packer.dump(value)
        self._skeleton, self._parts = file.getvalue(), [part for _, part in packer.parts.values()]

    @property
    def has_files(self) -> bool:
        """Whether its pickle would hold the contents of scratch files."""
        return any(isinstance(part, _Files) for part in self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._skeleton, self._parts)


class _Packer(cloudpickle.Pickler):
    """Sets aside scratch folders, and arrays, which would otherwise be copied twice."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.parts: dict[int, tuple[int, Any]] = {}

    def persistent_id(self, value: Any) -> int | None:
        if type(value) not in (np.ndarray, Scratch):
            return None
        part = _Files(value) if isinstance(value, Scratch) else value
        return self.parts.setdefault(id(value), (len(self.parts), part))[0]


class _Unpacker(pickle.Unpickler):
    def __init__(self, skeleton: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(skeleton))
        self.parts = parts

    def persistent_load(self, number: int) -> Any:
        return self.parts[number]


def _unpacked(skeleton: bytes, parts: list[Any]) -> Any:
    return _Unpacker(skeleton, parts).load()


class _Files:
    """A scratch folder that is read back as a new one, with the same files."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch

    def __reduce__(self) -> tuple[Any, ...]:
        return _refilled, ({path.name: path.read_bytes() for path in self.scratch.files()},)


def _refilled(contents: dict[str, bytes]) -> Scratch:
    scratch = Scratch(sum(map(len, contents.values())), "a copy of pickled scratch files")
    for name, content in contents.items():
        (scratch / name).write_bytes(content)
    return scratch
