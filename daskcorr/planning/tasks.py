"""What the commands that make one pass or one sweep take."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from daskcorr.errors import InputError
from daskcorr.pairwise.neighbors import nearest
from daskcorr.pairwise.neighbors.results import checked_k, checked_radius
from daskcorr.pairwise.sources import stored
from daskcorr.planning.plan import FEWER_SAMPLES, Need, Plan

_WRITING = 15e6


@dataclass(frozen=True)
class Storing:
    """Writing the matrix to a store at `path`."""

    path: Path

    def needs(self, data: Any) -> list[Need]:
        side = stored.require_room(data.shape, data.dtype, self.path.absolute())
        nbytes = stored.writing_bytes(data.shape, data.dtype, min(side, 64))
        return [Need(nbytes, "writing the chunks", FEWER_SAMPLES, data.workspace)]

    def add_to(self, plan: Plan, data: Any) -> None:
        side = stored.require_room(data.shape, data.dtype, self.path.absolute())
        plan.steps.append(f"The matrix is written to {self.path} by chunks, and can be resumed.")
        plan.stage(
            stored.writing_bytes(data.shape, data.dtype, side) + plan.threads * data.workspace
        )
        plan.disk += math.prod(data.shape) * data.dtype.itemsize
        plan.sweeps(1, stored.WRITE_SECONDS)


@dataclass(frozen=True)
class Searching:
    """A search for the k nearest, or for all within a radius."""

    k: int | None = None
    radius: float | None = None

    def needs(self, data: Any) -> list[Need]:
        n, k = data.shape[0], self.k
        if k is not None and self.radius is not None:
            raise InputError("give either k or radius")
        if k is None:
            checked_radius(self.radius)
            return [Need(0, "searching", FEWER_SAMPLES, data.workspace)]
        checked_k(k, data.shape[1] - data.is_square)
        return [Need(*nearest.demand(n, k, data.dtype), data.workspace)]

    def add_to(self, plan: Plan, data: Any) -> None:
        plan.steps.append("One sweep finds the neighbours; no matrix is held.")
        (need,) = self.needs(data)
        plan.stage(need.nbytes + max(plan.threads * need.workspace, _WRITING))
        plan.sweeps(1)


@dataclass(frozen=True)
class Rows:
    """A pass that keeps `each` bytes for a sample. `workspace` is what a thread takes for it."""

    each: float
    what: str
    workspace: float = 0
    way_out: str = "split the samples among several files, and give one at a time"

    def needs(self, data: Any) -> list[Need]:
        n = data.shape[0]
        return [Need(self.each * n, f"{self.what} {n:,} samples", self.way_out, self.workspace)]

    def add_to(self, plan: Plan, data: Any) -> None:
        plan.is_whole = False
