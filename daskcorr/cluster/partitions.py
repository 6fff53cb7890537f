"""What every clustering shares: who takes part, and how clusters are numbered."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise.matrix import Distances
from daskcorr.pairwise.sources.base import Source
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
    labels, order = pd.factorize(groups, size_hint=1)
    return labels, order


def narrowed(labels: Array) -> Array:
    """Labels in the smallest signed type that holds them. Widen them before any arithmetic."""
    return labels.astype(np.min_scalar_type(-int(labels.max(initial=0)) - 1), copy=False)


def ascending(ks: Iterable[Any], least: int = 1) -> Sequence[int]:
    """Numbers of clusters in order. A range stays one, so that a huge one can be refused."""
    if not isinstance(ks, range):
        return sorted({whole_number("k", k, least=least) for k in ks})
    ks = ks if ks.step > 0 else ks[::-1]
    for k in ks[:1]:
        whole_number("k", k, least=least)
    return ks


def spread(labels: Array, points: Array, n: int, dtype: Any = np.int64) -> Array:
    """The labels of `points` among n profiles, the others unassigned."""
    everyone = np.full(n, UNASSIGNED, dtype)
    everyone[points] = labels
    return everyone
