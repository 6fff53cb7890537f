"""PAM for atlases: every profile may become a medoid, but swaps are judged on a large sample.

A small sample is solved to the end, which settles where the medoids go. Then each cluster's
members are screened on growing samples of the cluster, and the survivors are offered as swaps.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcorr.cluster.pam.shortlists import SHORTLIST, firsts, swap_optimal
from daskcorr.cluster.pam.swaps import Medoids, no_state
from daskcorr.kernels.groups import capped_sums
from daskcorr.kernels.medoids import nearest_two, weighted_sum
from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.matrix_caching import for_reuse, is_cheap
from daskcorr.pairwise.sources.base import Source, part, positions
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, Index

SOLVED = 12_000
JUDGES = 100_000
_SCREENS = (128, 1_024, 8_192)
_SURVIVORS = 4
_OFFERED = 256
_ROUNDS = 4
_SETTLED = 3e-4
_KICKS = 3
_PIECE = 8_192
_SCREENED_AT_ONCE = 2**17


def sample_size(k: int) -> int:
    """How many profiles are solved to the end."""
    return max(SOLVED, 40 * k)


def needed_bytes(n: int, k: int, itemsize: int) -> int:
    """The memory beside the profiles: the most of drawing, solving the sample, and judging."""
    judges, finer = min(n, max(JUDGES, sample_size(k))), _finer(k)
    offered = min(_SURVIVORS * (k + finer), _OFFERED)
    solving = sample_size(k) * (28 * finer + max(SHORTLIST, 3 * finer) * itemsize)
    judging = judges * (100 + itemsize * (k + offered))
    return 8 * n + max(20 * n, solving, judging)


def _finer(k: int) -> int:
    return k + k // 2 + 3


def _drawn(
    n: int, weights: Array | None, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A sample with weights that make its sums unbiased. Heavy profiles are always in it."""
    weights = np.broadcast_to(1.0, n) if weights is None else weights
    if size >= n:
        return np.arange(n), np.array(weights)
    lateness = rng.random(n)
    lateness -= 1
    np.divide(weights, lateness, out=lateness)
    order = np.argpartition(lateness, size)
    chosen = np.sort(order[:size])
    return chosen, np.maximum(weights[chosen], -lateness[order[size]])


def _in_spans(function: Any, source: Source, points: Array, step: int, *shared: Any) -> list[Any]:
    """`function` of each `step` points. Tasks name only their place, so graphs stay small."""
    everyone = slice(0, source.n) if len(points) == source.n else points
    shared = function, source, everyone, *shared
    spans = tiling.spans(len(points), step)
    return run(_of_span, spans, *shared, local=source.is_local, label="PAM")


def _of_span(function: Any, source: Source, everyone: Index, *rest: Any) -> Any:
    return function(source, positions(part(everyone, rest[-1])), *rest[:-1])


def _assigned(source: Source, points: Array, medoids: Array) -> tuple[Array, Array]:
    """For each of `points`, the first of the nearest `medoids`, and the distance to it."""
    seconds = len(points) * max(len(medoids), 32) * source.pair_seconds
    step = tiling.task_spans(len(points), seconds, multiple=1024, local=source.is_local)[0].stop
    slots, reach = zip(*_in_spans(_assign, source, points, step, medoids), strict=True)
    return np.concatenate(slots), np.concatenate(reach)


def _assign(source: Source, points: Array, medoids: Array) -> tuple[Array, Array]:
    k, n = len(medoids), len(points)
    step = max(memory.allowance(8 * k * _PIECE, 0.25) // (8 * k), 16)
    slots, reach = np.empty(n, np.int32), np.empty(n, source.dtype)
    for span in tiling.spans(n, step):
        state = nearest_two(source.tile(medoids, points[span]))
        slots[span], reach[span] = state[0][0], state[1][0]
    return slots, reach


@dataclass(frozen=True)
class _Panel:
    """Some judges of each cluster, in runs from `starts`, capped at their second medoid."""

    points: Array
    caps: Array
    weights: Array
    starts: Array


def _scores(source: Source, panel: _Panel, candidates: Array, clusters: Array) -> Array:
    """What each candidate would cost the judges of its own cluster."""
    scores, order = np.zeros(len(candidates)), np.argsort(clusters, kind="stable")
    held = None if source.is_at_hand else source.held(panel.points, candidates)
    for members in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        start, stop = panel.starts[clusters[members[0]] :][:2]
        for judges in tiling.spans(stop, 512, start):
            for some in (members[span] for span in tiling.spans(len(members), 1024)):
                at = panel.points[judges], candidates[some]
                tile = held.tile(judges, some) if held else source.tile(*at)
                scores[some] += capped_sums(tile, panel.caps[judges], panel.weights[judges])
    return scores


def _survivors(
    source: Source, candidates: Array, medoids: Array, panels: list[_Panel]
) -> tuple[Array, Array, Array]:
    """The best few of each cluster among `candidates`, with their clusters and scores."""
    source, k = source.holding(candidates), len(medoids)
    clusters = _assign(source, candidates, medoids)[0].astype(np.min_scalar_type(k))
    for panel in panels:
        each, step = 8 * len(panel.points), len(candidates)
        step = step if source.is_at_hand else max(memory.allowance(1024 * each, 0.5) // each, 1)
        spans = tiling.spans(len(candidates), step)
        scores = np.concatenate([_scores(source, panel, candidates[s], clusters[s]) for s in spans])
        share = np.bincount(clusters, minlength=k) // 8 * (panel is not panels[-1])
        kept = np.sort(firsts(clusters, np.argsort(scores), np.maximum(share, _SURVIVORS)))
        candidates, clusters, scores = candidates[kept], clusters[kept], scores[kept]
    return candidates, clusters, scores


def _screened(
    source: Source, points: Array, judges: Array, medoids: Medoids, rng: np.random.Generator
) -> Array:
    """The members of each cluster that would serve it best as its medoid."""
    k, (slots, reach) = len(medoids.chosen), medoids.state
    shuffled, panels = rng.permutation(len(judges)), []
    for size in _SCREENS:
        seated = firsts(slots[0], shuffled, np.full(k, size))
        starts = np.searchsorted(slots[0, seated], np.arange(k + 1))
        panels.append(_Panel(judges[seated], reach[1, seated], medoids.weights[seated], starts))
    # The problem alone sets the spans, since each keeps its own best.
    step = -(-len(points) // (2 * -(-len(points) // (2 * _SCREENED_AT_ONCE))))
    found = _in_spans(_survivors, source, points, step, medoids.chosen, panels)
    candidates, clusters, scores = map(np.concatenate, zip(*found, strict=True))
    return candidates[np.sort(firsts(clusters, np.argsort(scores), np.full(k, _SURVIVORS)))]


def _best_on_sample(sample: Source, k: int, weights: Array, rng: np.random.Generator) -> Array:
    """Swap-optimal medoids, improved by moving one to another cluster and solving again.

    Where a type is split in two and a rare one has no medoid, no single swap gains: either half's
    medoid alone serves the whole type badly. It gains once that medoid has moved to the centre.
    """
    everyone = np.arange(sample.n)
    best = swap_optimal(sample, everyone, k, weights, rng)
    for _ in range(_KICKS):
        table = best.swept(sample, everyone, None, no_state(sample.n))
        losses = table[:-1] + table[-1]
        losses[best.state[0][0], everyone] = losses[:, best.chosen] = np.inf
        slot, candidate = np.unravel_index(losses.argmin(), losses.shape)
        if np.isinf(losses[slot, candidate]):
            break
        start = np.r_[np.delete(best.chosen, slot), candidate]
        moved = swap_optimal(sample, everyone, k, weights, rng, start)
        if moved.loss >= best.loss:
            break
        best = moved
    return best.chosen


def solve(
    source: Source,
    points: Array,
    k: int,
    weights: Array | None,
    rng: np.random.Generator,
    journal: Journal,
) -> tuple[Array, Array, float]:
    """The positions in `source` of k medoids for `points`, which of them each has, and the loss."""
    whole = for_reuse(source) if source.by_passes else source
    # A stream of its own: rows simulated or sampled with the same seed would bias the samples.
    rng = np.random.default_rng(rng.integers(2**63, size=4))
    few, few_weights = _drawn(len(points), weights, sample_size(k), rng)
    many, many_weights = _drawn(len(points), weights, max(JUDGES, sample_size(k)), rng)
    few, judges = points[few], points[many]
    source = whole.holding(judges)

    def judged(chosen: Array) -> Medoids:
        return Medoids(
            chosen, dense_arrays.rectangle(source, chosen, judges, local=True), many_weights
        )

    def on_the_sample() -> Array:
        # A finer partition brings the best candidates from outside: a rare type gets its own.
        sample = source.compact(few)
        sample = sample if is_cheap(sample) else for_reuse(sample)
        more = min(_finer(k), len(few))
        finer = swap_optimal(sample, np.arange(len(few)), more, few_weights, rng).chosen
        return few[np.r_[_best_on_sample(sample, k, few_weights, rng), finer]]

    def improved(chosen: Array) -> Array:
        """The medoids after a round of swaps, then whether those gained too little for another."""
        medoids = judged(chosen)
        before = medoids.loss
        candidates = np.union1d(outsiders, _screened(source, points, judges, medoids, rng))
        batches = np.array_split(rng.permutation(candidates), -(-len(candidates) // _OFFERED))
        for batch in batches * min(len(batches), 2):
            block = dense_arrays.rectangle(source, judges, batch)
            medoids.descend(medoids.table(block), block, batch)
            del block
        return np.r_[medoids.chosen, medoids.loss >= before * (1 - _SETTLED)]

    with task_context.staying(is_cheap(source) and sample_size(k) == SOLVED and not source.device):
        chosen, finer = np.split(journal.once("sample", on_the_sample, rng), [k])
    outsiders = journal.once(
        "outsiders", lambda: _screened(source, points, judges, judged(finer), rng), rng
    )
    for turn in range(_ROUNDS):
        found = journal.once(f"round-{turn}", functools.partial(improved, chosen), rng)
        chosen = found[:-1]
        if found[-1]:
            break
    slots, reach = _assigned(whole, points, chosen := np.sort(chosen))
    slots[np.searchsorted(points, chosen)] = np.arange(k)
    return chosen, slots, weighted_sum(reach, np.ones(len(reach)) if weights is None else weights)
