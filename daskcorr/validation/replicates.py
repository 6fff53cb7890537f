"""Clustering each replicate from scratch, and keeping only a short row of what came of it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from daskcorr.cluster.pam import fitting
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.cluster.trees import agglomeration, cuts, linkage
from daskcorr.kernels import nodes
from daskcorr.pairwise.matrix_caching import for_reuse
from daskcorr.pairwise.sources.base import InMemory, Source
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.progress import progress
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, PathLike
from daskcorr.validation.draws import Draws, Replicate

METHODS = ("pam", *fitting.METHODS, *linkage.METHODS)
_LONGEST_BATCH_SECONDS = 20
# With less work in a replicate, threads lose more in passing the interpreter's lock than they gain.
_WORTH_THREADS = 3e-4
_DRAW_BYTES = 8
_WITH_TILES = 1.2
_BATCH_BYTES = 2**22


class Outcome(Protocol):
    """What is kept of a replicate."""

    @property
    def method(self) -> str:
        """A PAM method, "pam", or a linkage."""

    def blank(self, n: int) -> Array:
        """The row of a replicate with no profiles, of n."""

    def fill(self, row: Array, replicate: Replicate) -> None:
        """Cluster the replicate, and write into a `blank`."""


def tree_of(replicate: Replicate, method: str) -> tuple[Array, Array]:
    """The replicate's linkage matrix, and each of its points' leaf. Repeats are leaves too."""
    points, counts = replicate.points, replicate.counts
    if len(points) < 2:
        return np.empty((0, 4)), np.arange(len(points))
    if counts is None:
        return linkage.solve(replicate.source, points, method), np.arange(len(points))
    repeated = replicate.source.take(np.repeat(points, counts))
    return linkage.solve(repeated, np.arange(repeated.n), method), np.cumsum(counts) - counts


@dataclass(frozen=True)
class Labels:
    """For each of `ks`, each profile's cluster, or -1. With no more points than k, each is one."""

    method: str
    ks: Sequence[int]

    def blank(self, n: int) -> Array:
        return np.full((len(self.ks), n), UNASSIGNED, np.min_scalar_type(-max(self.ks)))

    def fill(self, row: Array, replicate: Replicate) -> None:
        source, points, counts = replicate.source, replicate.points, replicate.counts
        if self.method in linkage.METHODS:
            rows, leaves = tree_of(replicate, self.method)
        state = replicate.rng.bit_generator.state
        for labels, k in zip(row, self.ks, strict=True):
            if len(points) <= k:
                labels[points] = np.arange(len(points))
            elif self.method in linkage.METHODS:
                labels[points] = cuts.labels_at(rows, k)[leaves]
            else:
                replicate.rng.bit_generator.state = state  # so no k depends on the others
                weights = None if counts is None else counts.astype(float)
                labels[points] = fitting.solve(
                    source, points, k, self.method, replicate.rng, weights
                ).labels


@dataclass(frozen=True)
class Nodes:
    """For each merge of a tree over `points`, its best Jaccard similarity to a replicate's node.

    If `exact`, only whether that is 1. The last merge holds everything, so its entry counts the
    profiles left out.
    """

    method: str
    children: Array
    points: Array
    exact: bool = False

    def blank(self, n: int) -> Array:
        row = np.zeros(len(self.children), np.min_scalar_type(n) if self.exact else np.float64)
        row[-1] = len(self.points)
        return row

    def fill(self, row: Array, replicate: Replicate) -> None:
        if len(replicate.points):
            rows, leaves = tree_of(replicate, self.method)
            places = np.full(len(self.points), -1)
            places[np.searchsorted(self.points, replicate.points)] = leaves
            compare = nodes.recurring if self.exact else nodes.best_jaccard
            row[:] = compare(self.children, np.ascontiguousarray(rows[:, :2], np.intp), places)
            row[-1] = len(self.points) - len(leaves)


def require_room(count: int, row_bytes: int) -> None:
    """Refuse replicates whose rows cannot be kept. Resuming holds them twice for a moment."""
    memory.require(2 * count * row_bytes, f"keeping {count:,} replicates", "use fewer")


def replicate_bytes(method: str, n: int, k: int, dtype: Array, features: int = 0) -> int:
    """What drawing from n profiles and clustering the draw takes, beside the distances.

    If `features` of so many bytes are drawn, each replicate copies and prepares them.
    """
    if method in linkage.METHODS:
        return agglomeration.bytes_with_matrix(n, n, dtype.itemsize) + 2 * features
    return fitting.most_bytes(method, n, k, dtype) + _DRAW_BYTES * n + 2 * features


def room(method: str, each: int, resident: float) -> tuple[int, int] | None:
    """`memory.room_for` replicates of `each` bytes. A command has set the first of PAM's aside."""
    is_paid_for = method not in linkage.METHODS and memory.is_set_aside(each)
    return memory.room_for(int(_WITH_TILES * each), resident - each * is_paid_for)


def outcomes(source: Source, outcome: Outcome, draws: Draws, checkpoint: PathLike | None) -> Array:
    """One row for each replicate. A `checkpoint` keeps those that are done."""
    blank = outcome.blank(source.n)
    require_room(draws.count, blank.nbytes)
    found, done = np.empty((draws.count, *blank.shape), blank.dtype), 0
    job = source.facts.fingerprint, draws.fingerprint, *vars(outcome).values()
    journal = Journal(checkpoint, *job, what="bootstrap")
    if (earlier := journal.arrays.pop("rows", None)) is not None:
        done = min(len(earlier), draws.count)
        found[:done] = earlier[:done].reshape(-1, *blank.shape)
    del earlier

    def keep(rows: Array) -> None:
        nonlocal done
        found[done : done + len(rows)] = rows
        done += len(rows)
        count(len(rows))
        journal.note({"rows": found[:done].reshape(done, -1)})

    with progress("bootstrap", draws.count - done) as count, journal:
        _run(source, outcome, draws, done, keep)
    return found


def _run(
    source: Source, outcome: Outcome, draws: Draws, first: int, keep: Callable[[Array], None]
) -> None:
    left, is_tree = draws.count - first, outcome.method in linkage.METHODS
    if is_tree and not agglomeration.matrix_fits(source.n, source.n, source.dtype.itemsize):
        for number in range(first, draws.count):  # each needs the whole budget, and every slot
            keep(_batch(source, outcome, draws, slice(number, number + 1)))
        return
    size = source.n if is_tree else min(source.n, fitting.FAST_UP_TO)
    pair = source.pair_seconds if draws.recipe else min(source.pair_seconds, 2e-9)
    each = 1e-3 + size**2 * pair
    step = -(-left // tiling.task_count(left * each))
    if task_context.client():  # long batches, since each makes the matrix beside its work
        source = (isinstance(source, InMemory) and source.cheaper) or source
        step = max(step, min(-(-left // task_context.slots()), int(_LONGEST_BATCH_SECONDS / each)))
    step = min(step, _BATCH_BYTES // outcome.blank(source.n).nbytes)
    batches = tiling.spans(draws.count, max(step, 1), first)
    k = max(outcome.ks) if isinstance(outcome, Labels) else 1
    features = draws.recipe.table.nbytes if draws.recipe else 0
    needed = replicate_bytes(outcome.method, source.n, k, source.dtype, features)
    resident = source.nbytes if isinstance(source, InMemory) else source.resident_bytes
    is_serial = size**2 * max(pair, 2e-9) < _WORTH_THREADS and not task_context.client()
    turns = None if is_serial else room(outcome.method, needed, resident)
    with task_context.as_task(memory.configured()) if is_serial else contextlib.nullcontext():
        run(
            _batch_in_turn,
            batches,
            turns,
            source,
            outcome,
            draws,
            consume=keep,
        )


def _batch_in_turn(turns: tuple[int, int] | None, *batch: Any) -> Array:
    with memory.in_turn(turns):
        return _batch(*batch)


def _batch(source: Source, outcome: Outcome, draws: Draws, batch: slice) -> Array:
    source = source if draws.recipe else for_reuse(source)
    rows = np.stack([outcome.blank(source.n)] * tiling.size(batch))
    for number, row in enumerate(rows, batch.start):
        outcome.fill(row, draws.replicate(source, number))
    return rows
