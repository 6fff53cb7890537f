"""What each replicate draws: profiles, whole groups of them, or features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.cluster.methods import Problem
from daskcorr.data.labels import column_of, in_order, titles_of
from daskcorr.errors import InputError, listed, number, one_of, whole_number
from daskcorr.pairwise.feature_subsets import Recipe
from daskcorr.pairwise.matrix import Distances, loaded_recipe
from daskcorr.pairwise.sources.base import Source
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array, Block

RESAMPLED = ("profiles", "features")
DUPLICATES = ("drop", "keep")


@dataclass(frozen=True)
class Draws:
    """`count` replicates of the profiles `points`. Each depends on its number alone.

    The units drawn are the features of a `recipe`, else the `groups` of the points, else the
    points. Replicate r takes `sizes[r % len(sizes)]` of them, unless they are `given`.
    """

    points: Array
    count: int
    seed: int
    sizes: tuple[int, ...]
    replace: bool = True
    keep: bool = False
    given: Array | None = None
    groups: Array | None = None
    recipe: Recipe | None = None
    profiles: "Block | None" = None

    @classmethod
    def checked(
        cls,
        distances: Distances,
        problem: Problem,
        *,
        n_boot: int = 100,
        resample: str = "profiles",
        duplicates: str = "drop",
        subsample: float | None = None,
        groups: Any = None,
        resamples: Any = None,
    ) -> "Draws":
        """The draws that the options of `dc.stability` describe."""
        one_of("resample", resample, RESAMPLED)
        one_of("duplicates", duplicates, DUPLICATES)
        if resamples is not None and (groups is not None or subsample is not None):
            raise InputError("resamples gives the draws; leave groups and subsample out")
        points = problem.points
        recipe, codes, units, least = None, None, len(points), 1
        if resample == "features":
            if groups is not None:
                raise InputError(
                    "groups are groups of profiles; they cannot be drawn with features"
                )
            recipe = loaded_recipe(distances, "resampling features")
            units, least = recipe.length, recipe.least
        elif groups is not None:
            codes = _group_codes(groups, distances, points)
            units = int(codes.max()) + 1
        size = units if subsample is None else round(number("subsample", subsample, 0, 1) * units)
        if subsample is not None and not least <= size < units:
            raise InputError(f"subsample={subsample} would draw {size:,} of {units:,}; change it")
        if resamples is not None:
            resamples = _checked_resamples(resamples, units if recipe else len(distances), least)
        count = whole_number("n_boot", n_boot) if resamples is None else len(resamples)
        how = subsample is None, duplicates == "keep", resamples, codes, recipe, problem.profiles
        return cls(points, count, problem.seed, (int(size),), *how)

    @property
    def fingerprint(self) -> str:
        """What the replicates depend on, but for their number."""
        how = self.replace, self.keep, self.given, self.groups, self.recipe is None
        return digest(self.points, self.seed, self.sizes, *how)

    def replicate(self, source: Source, number: int) -> Problem:
        """One replicate. A profile that its features make constant is left out."""
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        size, points = self.sizes[number % len(self.sizes)], self.points
        units = len(points) if self.groups is None else self.groups.max() + 1
        units = self.recipe.length if self.recipe else units
        drawn = rng.choice(units, size, self.replace) if self.given is None else self.given[number]
        if self.recipe:
            table = self.recipe.on(np.sort(drawn))
            source = self.recipe.build(table)
            points = points[~source.facts.undefined[points]]
            return Problem(source, points, self.seed, rng, profiles=table.values)
        if self.given is not None:
            counts = np.bincount(drawn, minlength=source.n)[points]
        else:
            counts = np.bincount(drawn, minlength=units)
            del drawn
            counts = counts if self.groups is None else counts[self.groups]
        weights = counts[counts > 0] if self.keep else None
        return Problem(source, points[counts > 0], self.seed, rng, weights, self.profiles)


def _group_codes(groups: Any, distances: Distances, points: Array) -> Array:
    if isinstance(groups, str):
        recipe, axis = distances.recipe, distances.axis
        if recipe is None or groups not in titles_of(recipe.table, axis):
            raise InputError(f"the data has no column {groups!r}; give one group for each profile")
        groups = column_of(recipe.table, groups, axis)
        groups = groups if recipe.chosen is None else groups[recipe.chosen]
    codes = pd.factorize(in_order(groups, distances.names)[points], size_hint=1)[0]
    if (codes < 0).any():
        raise InputError(f"the group is missing for {listed(distances.names[points[codes < 0]])}")
    if not codes.any():
        raise InputError("every profile is in one group, so every draw would be the same")
    return codes


def _checked_resamples(resamples: Any, n: int, least: int) -> Array:
    given = np.asarray(resamples)
    shaped = given.ndim == 2 and given.size and given.shape[1] >= least and given.dtype.kind in "iu"
    if not shaped or not 0 <= given.min() <= given.max() < n:
        raise InputError(f"resamples must be positions below {n:,}, of shape (replicates, draws)")
    return given.astype(np.intp)
