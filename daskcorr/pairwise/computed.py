"""Tiles computed on demand from prepared profiles."""

import warnings
from functools import partial

import numpy as np
from scipy import sparse

from daskcorr.errors import InputError, listed
from daskcorr.io import blocks
from daskcorr.io.stores import digest
from daskcorr.io.table import NOUNS, Table
from daskcorr.metrics import Metric
from daskcorr.pairwise.sources import Facts, Selection, Source, zero_diagonal
from daskcorr.runtime import memory, tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_CACHED_VALUES = 2**16


class Computed(Source):
    """A metric and the profiles that it has prepared."""

    is_computed = True

    def __init__(self, metric: Metric, profiles: Array, facts: Facts, dtype: Array) -> None:
        super().__init__(facts, dtype)
        self.metric, self.profiles = metric, profiles
        self.pair_seconds = 5e-10 + metric.term_seconds * profiles.shape[1]

    def tile(self, rows: Selection, cols: Selection) -> Array:
        tile = self.metric.between(self.profiles[rows], self.profiles[cols])
        tile = np.ascontiguousarray(tile, self.dtype)
        zero_diagonal(tile, rows, cols)
        return tile


def computed(table: Table, axis: str, metric: Metric, dtype: Array) -> Source:
    """Check the data, and prepare its profiles along `axis`."""
    table = table.loaded_if_small()
    survey = table.survey
    if metric.adapt:
        metric = metric.adapt(metric, survey)
    if not metric.allows_missing:
        table.require_complete(metric.name)
    working = np.dtype(np.float64 if metric.needs_float64 else dtype)
    profiles, undefined = _prepare_all(table, axis, metric, working)
    if undefined.any():
        warnings.warn(
            f"{metric.name} is undefined for the constant {NOUNS[axis]}s "
            f"{listed(table.names(axis)[undefined])}; their correlations count as 0, "
            "and clustering labels them -1",
            stacklevel=2,
        )
    fingerprint = digest(survey.digest, axis, metric.name, dict(metric.options), str(dtype))
    facts = Facts(undefined, metric.is_metric, metric.is_euclidean, fingerprint)
    return Computed(metric, profiles, facts, dtype)


def check_length(table: Table, axis: str, metric: Metric) -> None:
    """Refuse profiles that are too short for `metric`."""
    length = table.shape[axis == "obs"]
    if length < metric.min_length:
        raise InputError(
            f"{metric.name} needs profiles of at least {metric.min_length} values, and these have "
            f"{length}; use euclidean, or check the axis"
        )


def _prepare(metric: Metric, working: Array, block: Array) -> tuple[Array, Array]:
    """A block's prepared profiles, and which are undefined. It goes by pieces that fit in cache."""
    prepared, undefined = None, np.zeros(block.shape[0], bool)
    for rows in tiling.spans(block.shape[0], max(1, _CACHED_VALUES // block.shape[1])):
        piece = blocks.as_block(blocks.dense(block[rows]))
        ready = np.asarray(metric.prepare(piece))
        if prepared is None:
            kind = working if ready.dtype.kind == "f" else ready.dtype
            prepared = np.empty((block.shape[0], ready.shape[1]), kind)
        prepared[rows] = ready
        if metric.undefined:
            undefined[rows] = metric.undefined(piece)
    return prepared, undefined


def _prepare_all(table: Table, axis: str, metric: Metric, working: Array) -> tuple[Array, Array]:
    n, length = table.shape if axis == "obs" else table.shape[::-1]
    sample, _ = _prepare(metric, working, np.arange(1.0, length + 1)[None])
    memory.require(n * sample.nbytes, "holding the profiles", "reduce the data first", local=False)
    profiles, undefined = np.empty((n, sample.shape[1]), sample.dtype), np.empty(n, bool)
    done = 0

    def keep(result: tuple[Array, Array]) -> None:
        nonlocal done
        rows = slice(done, done + len(result[1]))
        profiles[rows], undefined[rows] = result
        done = rows.stop

    prepare = partial(_prepare, metric, working)
    if axis == "obs":
        table.scan(prepare, consume=keep, label="preparing")
    else:
        genes = table.loaded().values.T
        genes = genes.tocsr() if sparse.issparse(genes) else genes
        spans = tiling.spans(n, blocks.block_rows(length, is_sparse=False))
        run(lambda rows: prepare(genes[rows]), spans, consume=keep, local=True, label="preparing")
    return profiles, undefined
