"""The dynamic hybrid cut of Langfelder, Zhang and Horvath 2008.

Going up the tree, a branch that is too small, too loose or too close to its sibling is absorbed
by it; branches that hold out are the clusters. What is left over then joins the nearest cluster
on its own part of the tree.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.sources.base import Source
from daskcorr.pairwise.sources.grouped import Grouped
from daskcorr.runtime import memory, tiling
from daskcorr.types import Array

# For each `deep_split`, the widest core, as a share of the way from the low merges to the cut.
CORE_SCATTER = (0.64, 0.73, 0.82, 0.91, 0.95)


@dataclass(eq=False)
class _Branch:
    """A simple branch lists its `leaves`, tightest first. A composite one has simple `parts`."""

    leaves: list[int]
    size: int
    parts: list["_Branch"] = field(default_factory=list)
    joined_at: float | None = None
    absorbed: bool = False
    only_small: bool = False
    label: int = UNASSIGNED


class _Cutter:
    def __init__(
        self, rows: Array, source: Source, min_size: int, deep_split: int, height: float | None
    ) -> None:
        self.source, self.min_size, self.n = source, min_size, len(rows) + 1
        self.low, top = rows[max(round(0.05 * len(rows)), 1) - 1, 2], rows[-1, 2]
        self.height = self.low + 0.99 * (top - self.low) if height is None else min(height, top)
        span, scatter = self.height - self.low, CORE_SCATTER[deep_split]
        self.widest, self.least_gap = self.low + scatter * span, 0.75 * (1 - scatter) * span
        self.simple: list[_Branch] = []
        self.hangs_on: dict[int, _Branch] = {}
        branches: dict[int, _Branch] = {}
        below = rows[rows[:, 2] <= self.height, :3].tolist()
        for node, (left, right, height) in enumerate(below, self.n):
            left, right = int(left), int(right)
            if right < self.n:
                branches[node] = _Branch([left, right], 2)
                self.simple.append(branches[node])
            elif left < self.n:
                branches[node] = self._absorb(branches.pop(right), [left])
            else:
                branches[node] = self._join(branches.pop(left), branches.pop(right), height)

    def _scatter(self, branch: _Branch) -> float:
        """The mean distance within the branch's core."""
        base = self.min_size / 2 + 1
        size = int(base + math.sqrt(branch.size - base)) if base < branch.size else branch.size
        core = np.array(branch.leaves[:size])
        return self.source.tile(core, core).sum(dtype=float) / max(size * (size - 1), 1)

    def _absorb(self, branch: _Branch, leaves: list[int]) -> _Branch:
        branch.size += len(leaves)
        if branch.parts:
            self.hangs_on.update(dict.fromkeys(leaves, branch))
        else:
            branch.leaves += leaves
        return branch

    def _join(self, first: _Branch, second: _Branch, height: float) -> _Branch:
        small, large = (first, second) if first.size <= second.size else (second, first)
        for branch, other in ((small, large), (large, small)):
            if branch.parts:
                continue
            scatter = self._scatter(branch)
            indistinct = scatter > self.widest or height - scatter < self.least_gap
            if indistinct or branch.size < self.min_size or height < self.low:
                branch.absorbed, branch.only_small = True, not indistinct
                return self._absorb(other, branch.leaves)
        small.joined_at = large.joined_at = height
        return _Branch(
            [], small.size + large.size, (small.parts or [small]) + (large.parts or [large])
        )

    def labels(self) -> Array:
        labels, small, count = np.full(self.n, UNASSIGNED), np.full(self.n, UNASSIGNED), 0
        for number, branch in enumerate(self.simple):
            if branch.only_small:
                small[branch.leaves] = number
            elif not branch.absorbed and branch.size >= self.min_size:
                scatter = self._scatter(branch)
                gap = (self.height if branch.joined_at is None else branch.joined_at) - scatter
                if scatter < self.widest and gap > self.least_gap:
                    labels[branch.leaves] = branch.label = count
                    count += 1
        if count and self.hangs_on:
            self._adopt(labels, small, count)
        return labels

    def _adopt(self, labels: Array, small: Array, count: int) -> None:
        """Leaves, and tight groups that were only too small, join the nearest cluster."""
        strays = np.fromiter(self.hangs_on, np.intp)
        keys = np.where(small[strays] >= 0, self.n + small[strays], strays)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        groups, adopted = labels.copy(), np.full(len(first), UNASSIGNED)
        groups[strays] = count + which
        between, diameters = Grouped(self.source, groups), dict[int, float]()
        step = max(memory.allowance(8 * count * len(first)) // (8 * count), 1)
        for span in tiling.spans(len(first), step):
            means = dense_arrays.rectangle(
                between, slice(count + span.start, count + span.stop), slice(0, count)
            )
            for group, reach in enumerate(means, span.start):
                parts = self.hangs_on[strays[first[group]]].parts
                near = sorted(part.label for part in parts if part.label >= 0)
                if not near:
                    continue
                best = near[reach[near].argmin()]
                if reach[best] >= self.height and best not in diameters:
                    diameters[best] = self._diameter(np.flatnonzero(labels == best))
                if reach[best] < self.height or reach[best] < diameters[best]:
                    adopted[group] = best
        labels[strays] = adopted[which]

    def _diameter(self, members: Array) -> float:
        """The largest mean distance of a member to the others."""
        sums = (
            self.source.tile(members[span], members).sum(axis=1, dtype=float)
            for span in tiling.spans(len(members), 64)
        )
        return max(map(np.max, sums)) / (len(members) - 1)


def dynamic_labels(
    rows: Array, source: Source, min_size: int, deep_split: int, height: float | None
) -> Array:
    """A label or -1 for each leaf of the linkage matrix `rows`; `source` has their distances."""
    cutter = _Cutter(rows, source, min_size, deep_split, height)
    too_low = (rows[:, 2] <= cutter.height).sum() < min_size
    return np.full(cutter.n, UNASSIGNED) if too_low else cutter.labels()
