"""A matrix in scratch files, from which any rows can be read quickly."""

import copy
import itertools
import os
from collections.abc import Sequence

import numpy as np

from daskcorr.runtime.scratch import Scratch
from daskcorr.types import Array, DType, Index

_WORTH_SKIPPING = 2**15
_LONGEST_READ = 2**22


class DiskRows:
    """One raw file for each of `spans`, so that each has one writer.

    The files are read, not mapped: mapped pages would count as the process's memory.
    """

    def __init__(self, spans: Sequence[slice], width: int, dtype: DType, what: str) -> None:
        self.starts = np.array([span.start for span in spans])
        self._heights = [span.stop - span.start for span in spans]
        self.shape, self.dtype = (spans[-1].stop, width), np.dtype(dtype)
        self._row_bytes = width * self.dtype.itemsize
        self._scratch = Scratch(self.shape[0] * self._row_bytes, what)
        self._held: list[tuple[Array, Array]] = []

    def holding(self, rows: Array) -> "DiskRows":
        """The same matrix, with the ascending `rows` kept in memory too."""
        twin, is_run = copy.copy(self), rows[-1] - rows[0] == len(rows) - 1
        twin._held = [(rows, self[slice(rows[0], rows[-1] + 1) if is_run else rows]), *self._held]
        return twin

    def write(self, top: int, values: Array, left: int = 0) -> None:
        """Write `values` at (top, left). They must lie within one span."""
        number = np.searchsorted(self.starts, top, "right") - 1
        (path := self._scratch / number).touch()
        values = np.ascontiguousarray(values, self.dtype)
        at = int(top - self.starts[number]) * self._row_bytes + left * self.dtype.itemsize
        with path.open("r+b") as file:
            if not file.seek(0, os.SEEK_END):  # what is never written then reads as zeros
                file.truncate(self._heights[number] * self._row_bytes)
            for i, line in enumerate([values] if values.shape[1] == self.shape[1] else values):
                file.seek(at + i * self._row_bytes)
                file.write(line.data)

    def __getitem__(self, rows: Index) -> Array:
        if isinstance(rows, slice):
            return self._read(rows)
        for held, values in self._held:
            is_run = held[-1] - held[0] == len(held) - 1
            places = (
                (rows - held[0]).clip(0, len(held) - 1) if is_run else held[:-1].searchsorted(rows)
            )
            if (held[places] == rows).all():
                return values.take(places, axis=0)
        return self._read(rows)

    def _read(self, rows: Index) -> Array:
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        out, order = np.empty((len(wanted), self.shape[1]), self.dtype), np.argsort(wanted)
        numbers = np.searchsorted(self.starts, wanted[order], "right") - 1
        offsets = (wanted[order] - self.starts[numbers]) * self._row_bytes
        breaks = np.diff(numbers) != 0
        if not isinstance(rows, slice):
            breaks |= np.diff(offsets) > self._row_bytes + _WORTH_SKIPPING
            breaks |= np.diff(offsets // _LONGEST_READ) != 0
        runs = itertools.pairwise([0, *np.flatnonzero(breaks) + 1, len(wanted)])
        for number, group in itertools.groupby(runs, lambda run: numbers[run[0]]):
            with (self._scratch / number).open("rb") as file:
                for start, stop in group:
                    file.seek(offsets[start])
                    if isinstance(rows, slice):
                        covering = out[start:stop]
                    else:
                        within = (offsets[start:stop] - offsets[start]) // self._row_bytes
                        covering = np.empty((within[-1] + 1, self.shape[1]), self.dtype)
                    if file.readinto(covering.data) != covering.nbytes:
                        raise OSError(f"the scratch file {file.name} has been cut short")
                    if not isinstance(rows, slice):
                        out[order[start:stop]] = covering[within]
        return out
