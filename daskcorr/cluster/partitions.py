"""What every clustering shares: who takes part, and how clusters are numbered."""

from typing import Any

import numpy as np
import pandas as pd

from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.sources import Source
from daskcorr.types import Array

UNASSIGNED = -1


def defined_profiles(distances: Distances) -> Array:
    """The positions of the profiles that can be clustered."""
    points = np.flatnonzero(~distances.undefined)
    if not len(points):
        raise InputError(f"every profile is constant, so {distances.metric} cannot compare them")
    return points


def checked_k(k: Any, available: int) -> int:
    """`k`, if that many clusters can be made."""
    if whole_number("k", k) > available:
        raise InputError(f"k is {k}, but there are only {available:,} profiles to cluster")
    return int(k)


def among(source: Source, points: Array) -> Source:
    """The source of the profiles at the ascending `points`."""
    return source if len(points) == source.n else source.take(points)


def by_first_appearance(groups: Array) -> tuple[Array, Array]:
    """Labels from 0 in the order that the groups appear, and the group that each stands for."""
    labels, order = pd.factorize(groups)
    return labels, order


def spread(labels: Array, points: Array, n: int) -> Array:
    """The labels of `points` among n profiles, the others unassigned."""
    everyone = np.full(n, UNASSIGNED, np.int64)
    everyone[points] = labels
    return everyone
