"""Skipping tiles that the triangle inequality shows to be too far apart to hold a neighbour.

This pays on profiles of few dimensions. In many, every ball of profiles is nearly as wide as the
data, so a small trial decides whether it is used. The neighbours are the same either way.
"""

from dataclasses import dataclass

import numpy as np

from daskcorr.pairwise import dense_arrays
from daskcorr.pairwise.sources.base import Source
from daskcorr.runtime import tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

BALL = 384
FROM_PROFILES = 30 * BALL
_WORTH_SKIPPING = 0.3
_TRIAL, _TRIAL_ENTRIES = 24, 2**22
_ROUNDING = 2e-4


@dataclass(frozen=True)
class Balls:
    """An `order` in which each run of `BALL` profiles lies within a radius of its centre."""

    order: Array
    centres: Array
    radii: Array

    def gaps(self, source: Source, rows: slice, cols: slice) -> Array:
        """A lower bound on the distance from each of `rows` to each of the balls in `cols`."""
        balls = slice(cols.start // BALL, -(-cols.stop // BALL))
        reach = dense_arrays.block(source, self.order[rows], self.centres[balls])
        return (
            reach * (1 - _ROUNDING) - self.radii[balls] * (1 + _ROUNDING) - _ROUNDING * (reach <= 2)
        )


def _arranged(source: Source, members: Array, levels: int) -> list[Array]:
    """Halve `members` again and again, by which of two far-apart profiles is nearer."""
    if len(members) <= BALL or not levels:
        return [members]
    reach = [dense_arrays.block(source, members[:1], members)[0]]
    for _ in range(2):
        reach.append(dense_arrays.block(source, members[[reach[-1].argmax()]], members)[0])
    leaning = reach[1].astype(np.float64) ** 2 - reach[2].astype(np.float64) ** 2
    members = members[np.argsort(leaning, kind="stable")]
    middle = -(-len(members) // (2 * BALL)) * BALL
    return [
        run for half in np.split(members, [middle]) for run in _arranged(source, half, levels - 1)
    ]


def _ball(source: Source, members: Array) -> tuple[int, float]:
    reach = source.tile(members, members).max(axis=1)
    return int(members[reach.argmin()]), float(reach.min())


def _balls_of(source: Source, members: Array) -> list[tuple[Array, int, float]]:
    return [(run, *_ball(source, run)) for run in _arranged(source, members, -1)]


def _worth_it(source: Source, k: int) -> bool:
    """Try it on a few profiles, each with the ball of its own nearest as the best that can be."""
    trial = np.linspace(0, source.n - 1, _TRIAL).astype(np.intp)
    skipped = 0
    for some in tiling.spans(_TRIAL, max(_TRIAL_ENTRIES // source.n, 1)):
        reach = dense_arrays.rectangle(source, trial[some], slice(0, source.n))
        reach.partition([k, 4 * BALL], axis=1)
        skipped += int((reach > (2 * reach[:, 4 * BALL] + reach[:, k])[:, None]).sum())
    return skipped > _WORTH_SKIPPING * _TRIAL * source.n


def balls_for(source: Source, k: int) -> Balls | None:
    """Balls for a search of the k nearest, if they are likely to pay."""
    suits = source.is_square and source.is_computed and source.facts.is_metric
    if not suits or source.n < max(FROM_PROFILES, 8 * k) or not _worth_it(source, k):
        return None
    levels = tiling.task_count(source.n * 5e-6).bit_length()
    parts = run(_balls_of, _arranged(source, np.arange(source.n), levels), source)
    runs, centres, radii = zip(*(ball for some in parts for ball in some), strict=True)
    return Balls(np.concatenate(runs), np.array(centres), np.array(radii))
