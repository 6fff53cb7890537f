"""The merges made so far, and their checkpoint."""

import numpy as np

from daskcorr.kernels import merging, trees
from daskcorr.pairwise.sources.base import Source
from daskcorr.pairwise.sources.grouped import Grouped
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, PathLike

# What building a tree holds for each profile, beside any distances.
PROFILE_BYTES = 200


class Merges:
    """Pairs of profiles that stand for the clusters merged, and the heights.

    With a `checkpoint`, they are stored there as they grow, and picked up from there.
    """

    def __init__(self, source: Source, method: int, checkpoint: PathLike | None = None) -> None:
        self.n, self.method = source.n, method
        self.journal = Journal(checkpoint, source.facts.fingerprint, method, what="tree")
        self.pairs = self.journal.arrays.get("pairs", np.empty((0, 2), np.uint32))
        self.heights = self.journal.arrays.get("heights", np.empty(0))

    @property
    def left(self) -> int:
        """The number of clusters."""
        return self.n - len(self.pairs)

    def add(self, pairs: Array, heights: Array, *, costly: bool = True) -> None:
        """Log more merges. Unless they were `costly`, the checkpoint waits until it is due."""
        self.pairs = np.concatenate([self.pairs, pairs.astype(np.uint32)])
        self.heights = np.concatenate([self.heights, heights])
        self.journal.note({"pairs": self.pairs, "heights": self.heights}, now=costly)

    def grouped(self, source: Source) -> Grouped:
        """The distances between the clusters, in the order of the profiles that stand for them."""
        cluster, weights, scatter = trees.membership(self.pairs, self.heights, self.n)
        is_name = cluster == np.arange(self.n)
        return Grouped(
            source,
            (np.cumsum(is_name) - 1)[cluster],
            greatest=self.method == merging.COMPLETE,
            weights=weights if self.method == merging.WEIGHTED else None,
            scatter=scatter[is_name] if self.method == merging.WARD else None,
        )

    def clusters(self, source: Source) -> tuple[Source, Array, Array]:
        """A source to sweep the clusters by, the profile that stands for each, and their sizes."""
        if not len(self.pairs):
            return source, np.arange(self.n), np.ones(self.n)
        between = self.grouped(source)
        between.arrange()
        return between, np.delete(np.arange(self.n), self.pairs[:, 0]), between.sizes.astype(float)

    def linkage(self) -> Array:
        """The finished tree in SciPy's format."""
        return trees.by_height(trees.number_nodes(self.pairs, self.heights))
