"""PAM for atlases: every profile may become a medoid, but swaps are judged on a large sample.

A small sample is solved to the end, which settles where the medoids go. Then each cluster's
members are screened on growing samples of the cluster, and the survivors are offered as swaps.
"""

from dataclasses import dataclass

import numpy as np

from daskcorr.cluster.shortlists import firsts, swap_optimal
from daskcorr.cluster.swaps import Medoids, no_state
from daskcorr.kernels.groups import capped_sums
from daskcorr.kernels.medoids import nearest_two
from daskcorr.pairwise import filling
from daskcorr.pairwise.reuse import for_reuse, is_cheap
from daskcorr.pairwise.sources import Held, Source
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

SOLVED = 12_000
JUDGES = 100_000
_SCREENS = (128, 1_024, 8_192)
_SURVIVORS = 4
_OFFERED = 256
_ROUNDS = 4
_SETTLED = 3e-4
_KICKS = 3
_PIECE = 16_384


def sample_size(k: int) -> int:
    """How many profiles are solved to the end."""
    return max(SOLVED, 40 * k)


def needed_bytes(n: int, k: int) -> int:
    """Roughly the memory beside the profiles."""
    return (
        60 * n + min(n, max(JUDGES, sample_size(k))) * 4 * (k + _OFFERED) + 50 * k * sample_size(k)
    )


def _drawn(weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A sample with weights that make its sums unbiased. Heavy profiles are always in it."""
    if size >= len(weights):
        return np.arange(len(weights)), weights
    priority = weights / (1 - rng.random(len(weights)))
    order = np.argpartition(-priority, size)
    chosen = np.sort(order[:size])
    return chosen, np.maximum(weights[chosen], priority[order[size]])


def assigned(source: Source, points: Array, medoids: Array) -> tuple[Array, Array]:
    """For each of `points`, the first of the nearest `medoids`, and the distance to it."""
    step = max(memory.allowance(8 * len(medoids) * _PIECE, 0.25) // (8 * len(medoids)), 16)
    seconds = len(points) * max(len(medoids), 32) * source.pair_seconds
    tasks = tiling.task_spans(len(points), seconds, multiple=1024, local=source.is_local)
    found = run(
        _assign, [points[span] for span in tasks], source, medoids, step, local=source.is_local
    )
    slots, reach = zip(*(piece for pieces in found for piece in pieces), strict=True)
    return np.concatenate(slots), np.concatenate(reach)


def _assign(source: Source, medoids: Array, step: int, points: Array) -> list[tuple[Array, Array]]:
    states = (
        nearest_two(source.tile(medoids, points[span])) for span in tiling.spans(len(points), step)
    )
    return [(slots[0].copy(), reach[0].astype(source.dtype)) for slots, reach in states]


@dataclass(frozen=True)
class _Panel:
    """Some judges of each cluster, in runs from `starts`, capped at their second medoid."""

    points: Array
    caps: Array
    weights: Array
    starts: Array


def _scores(source: Source, panel: _Panel, task: tuple[Array, Array]) -> Array:
    """What each candidate would cost the judges of its own cluster."""
    candidates, clusters = task
    view = (
        source.view(panel.points, candidates)
        if source.is_at_hand
        else Held(source, panel.points, candidates)
    )
    scores, order = np.zeros(len(candidates)), np.argsort(clusters, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        start, stop = panel.starts[clusters[members[0]] :][:2]
        for judges in tiling.spans(stop, 512, start):
            for some in tiling.spans(len(members), 1024):
                tile = view.tile(judges, members[some])
                scores[members[some]] += capped_sums(
                    tile, panel.caps[judges], panel.weights[judges]
                )
    return scores


def _screened(
    source: Source, points: Array, judges: Array, medoids: Medoids, rng: np.random.Generator
) -> Array:
    """The members of each cluster that would serve it best as its medoid."""
    k, (slots, reach) = len(medoids.chosen), medoids.state
    candidates, clusters = points, assigned(source, points, medoids.chosen)[0]
    shuffled = rng.permutation(len(judges))
    for size in _SCREENS:
        seated = firsts(slots[0], shuffled, np.full(k, size))
        starts = np.searchsorted(slots[0, seated], np.arange(k + 1))
        panel = _Panel(judges[seated], reach[1, seated], medoids.weights[seated], starts)
        step = min(_PIECE * _SCREENS[0] * 8 // size, _PIECE * 2, max(len(candidates) // 8, 1))
        if not source.is_at_hand:
            step = max(memory.allowance(8 * len(seated) * 1024, 0.5) // (8 * len(seated)), 1)
        tasks = [(candidates[span], clusters[span]) for span in tiling.spans(len(candidates), step)]
        scores = np.concatenate(
            run(_scores, tasks, source, panel, local=source.is_local, label="PAM")
        )
        share = (
            np.bincount(clusters, minlength=k) // 8 if size != _SCREENS[-1] else np.zeros(k, int)
        )
        kept = np.sort(firsts(clusters, np.argsort(scores), np.maximum(share, _SURVIVORS)))
        candidates, clusters = candidates[kept], clusters[kept]
    return candidates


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


def medoids_of(
    source: Source, points: Array, k: int, weights: Array, rng: np.random.Generator
) -> Array:
    """Positions in `source` of k medoids for `points`."""
    # A stream of its own: rows simulated or sampled with the same seed would bias the samples.
    rng = np.random.default_rng(rng.integers(2**63, size=4))
    few, few_weights = _drawn(weights, sample_size(k), rng)
    many, many_weights = _drawn(weights, max(JUDGES, sample_size(k)), rng)
    few, judges = points[few], points[many]
    source = source.holding(judges)
    sample = source.compact(few)
    sample = sample if is_cheap(sample) else for_reuse(sample)

    def judged(chosen: Array) -> Medoids:
        return Medoids(chosen, filling.rectangle(source, chosen, judges), many_weights)

    # A finer partition brings the best candidates from outside: a rare type gets its own cluster.
    more = min(k + k // 2 + 3, len(few))
    finer = swap_optimal(sample, np.arange(len(few)), more, few_weights, rng).chosen
    medoids = judged(few[_best_on_sample(sample, k, few_weights, rng)])
    del sample
    outsiders = _screened(source, points, judges, judged(few[finer]), rng)
    for _ in range(_ROUNDS):
        before = medoids.loss
        candidates = np.union1d(outsiders, _screened(source, points, judges, medoids, rng))
        batches = np.array_split(rng.permutation(candidates), -(-len(candidates) // _OFFERED))
        for batch in batches * min(len(batches), 2):
            block = filling.rectangle(source, judges, batch)
            medoids.descend(medoids.table(block), block, batch)
            del block
        if medoids.loss >= before * (1 - _SETTLED):
            break
    return np.sort(medoids.chosen)
