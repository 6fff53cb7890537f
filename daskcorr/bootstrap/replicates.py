"""Clustering bootstrap draws. A draw is a set of positions in the one matrix."""

from dataclasses import dataclass

import numpy as np

from daskcorr.cluster import cuts, linkage, pam
from daskcorr.cluster.partitions import UNASSIGNED
from daskcorr.pairwise.reuse import for_reuse
from daskcorr.pairwise.sources import InMemory, Source
from daskcorr.runtime import place, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

METHODS = ("pam", *pam.METHODS, *linkage.METHODS)


@dataclass(frozen=True)
class Clustering:
    """A way to get k flat clusters: "pam", a PAM method or a linkage."""

    method: str
    k: int

    def labels(self, source: Source, points: Array, rng: np.random.Generator) -> Array:
        """The labels of `points`. With no more points than k, each is a cluster."""
        if len(points) <= self.k:
            return np.arange(len(points))
        if self.method in linkage.METHODS:
            return cuts.labels_at(linkage.solve(source, points, self.method), self.k)
        return pam.solve(source, points, self.k, self.method, rng).labels


@dataclass(frozen=True)
class Draws:
    """Replicates of the profiles `points`: the rows of `given`, or else drawn from `seed`."""

    points: Array
    count: int
    seed: int
    given: Array = None

    def draw(self, replicate: int) -> tuple[Array, np.random.Generator]:
        """A replicate's distinct profiles, and its generator, whichever task asks."""
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(replicate,)))
        if self.given is not None:
            return np.intersect1d(self.given[replicate], self.points), rng
        return np.unique(rng.choice(self.points, len(self.points))), rng


def replicate_labels(source: Source, clustering: Clustering, draws: Draws) -> Array:
    """Each replicate's label for each profile, clustered from scratch; -1 where not drawn."""
    seconds = draws.count * (1e-3 + source.n**2 * min(source.pair_seconds, 2e-9))
    batches = tiling.task_spans(draws.count, seconds)
    if place.client():  # one batch a slot, so that each makes the matrix once, beside its work
        source = (isinstance(source, InMemory) and source.cheaper) or source
        batches = tiling.spans(draws.count, -(-draws.count // min(len(batches), place.slots())))
    return np.concatenate(
        run(_cluster_batch, batches, source, clustering, draws, label="bootstrap")
    )


def _cluster_batch(source: Source, clustering: Clustering, draws: Draws, batch: slice) -> Array:
    source, replicates = for_reuse(source), range(batch.start, batch.stop)
    labels = np.full((len(replicates), source.n), UNASSIGNED, np.min_scalar_type(-clustering.k))
    for row, replicate in zip(labels, replicates, strict=True):
        drawn, rng = draws.draw(replicate)
        row[drawn] = clustering.labels(source, drawn, rng)
    return labels
