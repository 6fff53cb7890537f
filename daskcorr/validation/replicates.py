"""Clustering each replicate from scratch, and keeping only a short row of what came of it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcorr.cluster.methods import Method, Problem
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.data import blocks
from daskcorr.kernels import nodes
from daskcorr.pairwise.sources.base import InMemory, Source
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.progress import progress
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, DType, PathLike
from daskcorr.validation.draws import Draws

_LONGEST_BATCH_SECONDS = 20
# With less work in a replicate, threads lose more in passing the interpreter's lock than they gain.
_WORTH_THREADS = 3e-4
_DRAW_BYTES = 8
_WITH_TILES = 1.2
_BATCH_BYTES = 2**22


@dataclass(frozen=True)
class Labels:
    """For each of the ascending `ks`, each profile's cluster, or -1 if it was not drawn.

    A profile that the method leaves out is a cluster of its own. So is each, if they are no more
    than k.
    """

    method: Method
    ks: Sequence[int | None]

    def label_type(self, n: int) -> DType:
        """The smallest that holds any label."""
        k = self.ks[-1]
        return np.min_scalar_type(-k if k and self.method.is_exact else -n)

    def blank(self, n: int) -> Array:
        """The row of a replicate with no profiles, of n."""
        return np.full((len(self.ks), n), UNASSIGNED, self.label_type(n))

    def fill(self, row: Array, replicate: Problem) -> None:
        """Cluster the replicate, and write into a `blank`."""
        points = replicate.points
        ks = [k for k in self.ks if (k or 1) < len(points)]
        for labels in row[len(ks) :]:
            labels[points] = np.arange(len(points))
        for at, fit in enumerate(self.method.fit_each(replicate, ks) if ks else ()):
            row[at, points] = fit.labels
            alone = points[fit.labels < 0]
            row[at, alone] = int(fit.labels.max()) + 1 + np.arange(len(alone))


@dataclass(frozen=True)
class Nodes:
    """For each merge of a tree over `points`, its best Jaccard similarity to a replicate's node.

    If `exact`, only whether that is 1. The last merge holds everything, so its entry counts the
    profiles left out.
    """

    method: Method
    children: Array
    points: Array
    exact: bool = False

    def blank(self, n: int) -> Array:
        """As for `Labels`."""
        row = np.zeros(len(self.children), np.min_scalar_type(n) if self.exact else np.float64)
        row[-1] = len(self.points)
        return row

    def fill(self, row: Array, replicate: Problem) -> None:
        """As for `Labels`."""
        if len(replicate.points):
            rows, leaves = self.method.tree(replicate)
            places = np.full(len(self.points), -1)
            places[np.searchsorted(self.points, replicate.points)] = leaves
            compare = nodes.recurring if self.exact else nodes.best_jaccard
            row[:] = compare(self.children, np.ascontiguousarray(rows[:, :2], np.intp), places)
            row[-1] = len(self.points) - len(leaves)


# What is kept of a replicate.
Outcome = Labels | Nodes


def replicate_bytes(method: Method, n: int, k: int, dtype: DType, features: int = 0) -> int:
    """What drawing from n profiles and clustering the draw takes, beside the distances.

    Each replicate copies and prepares the `features` bytes of data that it draws from, if any.
    """
    return method.most_bytes(n, k, dtype) + _DRAW_BYTES * n + 2 * features


def room(method: Method, each: int, resident: float) -> tuple[int, int] | None:
    """`memory.room_for` replicates of `each` bytes. A command may have set one's aside."""
    is_paid_for = not method.is_adaptable and memory.is_set_aside(each)
    return memory.room_for(int(_WITH_TILES * each), resident - each * is_paid_for)


def outcomes(source: Source, outcome: Outcome, draws: Draws, checkpoint: PathLike | None) -> Array:
    """One row for each replicate. A `checkpoint` keeps those that are done."""
    blank = outcome.blank(source.n)
    # Resuming holds the rows twice for a moment.
    what = f"keeping {draws.count:,} replicates"
    memory.require(2 * draws.count * blank.nbytes, what, "use fewer")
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
    left, method = draws.count - first, outcome.method
    k = (outcome.ks[-1] or 1) if isinstance(outcome, Labels) else 1
    most = method.most_bytes(source.n, k, source.dtype)
    if method.is_adaptable and not memory.fits(most, local=True):
        for number in range(first, draws.count):  # each needs the whole budget, and every slot
            keep(_batch(source, outcome, draws, slice(number, number + 1)))
        return
    pairs = method.pairs(source.n)
    pair = source.pair_seconds if draws.recipe else min(source.pair_seconds, 2e-9)
    each = 1e-3 + pairs * pair
    step = -(-left // tiling.task_count(left * each))
    if task_context.client():  # long batches, since each makes the matrix beside its work
        source = (isinstance(source, InMemory) and source.cheaper) or source
        step = max(step, min(-(-left // task_context.slots()), int(_LONGEST_BATCH_SECONDS / each)))
    step = min(step, _BATCH_BYTES // outcome.blank(source.n).nbytes)
    batches = tiling.spans(draws.count, max(step, 1), first)
    drawn = draws.recipe.table.values if draws.recipe else draws.profiles
    features = 0 if drawn is None else blocks.nbytes(drawn)
    needed = replicate_bytes(method, source.n, k, source.dtype, features)
    resident = source.nbytes if isinstance(source, InMemory) else source.resident_bytes
    is_serial = pairs * max(pair, 2e-9) < _WORTH_THREADS and task_context.is_on_plain_threads()
    turns = None if is_serial else room(method, needed, resident)
    with task_context.as_task(memory.configured()) if is_serial else contextlib.nullcontext():
        run(_batch_in_turn, batches, turns, source, outcome, draws, consume=keep)


def _batch_in_turn(turns: tuple[int, int] | None, *batch: Any) -> Array:
    with memory.in_turn(turns):
        return _batch(*batch)


def _batch(source: Source, outcome: Outcome, draws: Draws, batch: slice) -> Array:
    source = source if draws.recipe else outcome.method.ready(source)
    rows = np.stack([outcome.blank(source.n)] * tiling.size(batch))
    for number, row in enumerate(rows, batch.start):
        outcome.fill(row, draws.replicate(source, number))
    return rows
