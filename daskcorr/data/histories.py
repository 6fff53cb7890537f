"""The fingerprint in a record of preprocessing, by which later edits of the output are noticed.

For each sample it has a weighted sum, which shows any edit while all the genes are there, and a few
single values, which serve once genes are dropped. Both are found by name, so order does not matter.
It covers all samples in memory, but only a few blocks of lazy ones, so that it costs no pass.
"""

import math
from typing import Any

import dask
import numpy as np
import pandas as pd

from daskcorr.data import blocks
from daskcorr.data.names import is_unnamed
from daskcorr.data.table import Table
from daskcorr.kernels import counts
from daskcorr.runtime import tiling
from daskcorr.runtime.lazy_values import computed
from daskcorr.types import Array, Block, Lazy

_FINGERPRINT = "fingerprint"
_LAZY_BLOCKS = 4
_SINGLE_VALUES = 4


def fingerprinted(table: Table) -> dict[str, Any]:
    """The table's history, for output that leaves the package and may be edited."""
    if not table.history or _FINGERPRINT in table.history:
        return dict(table.history)
    genes = _keys(table.var_names)
    samples, values = map(np.concatenate, zip(*_marks(table, genes), strict=True))
    return {**table.history, _FINGERPRINT: {"genes": genes, "samples": samples, "values": values}}


def checked(table: Table) -> dict[str, Any]:
    """The table's history, with `edited` in place of the fingerprint wherever that can tell."""
    history = dict(table.history)
    recorded = history.pop(_FINGERPRINT, {})
    # A concatenation keeps only those entries of `uns` that its parts share.
    if recorded.keys() < {"genes", "samples", "values"} or is_unnamed(table.obs_names):
        return history
    known, expected = pd.Index(recorded["samples"]), recorded["values"]
    slack = 1e-5 * np.abs(expected).max(axis=0)  # float32 is no edit of float64
    for samples, values in _marks(table, recorded["genes"], known):
        at = known.get_indexer(samples)
        is_compared = (at >= 0)[:, None] & ~np.isnan(values)
        if (is_compared & (np.abs(values - expected[at]) > slack)).any():
            return history | {"edited": True}
        if is_compared.any():
            history["edited"] = False
    return history


def _keys(names: pd.Index) -> Array:
    return pd.util.hash_array(np.asarray(names.astype(str), object), categorize=False)


def _marks(table: Table, genes: Array, known: pd.Index | None = None) -> list[tuple[Array, Array]]:
    """By blocks, the samples' keys, and their sums and single values: NaN for a lack of `genes`.

    Of lazy blocks, only a few are read, which are far apart and have `known` samples.
    """
    names, own = table.obs_names, pd.Index(_keys(table.var_names))
    places = own.get_indexer(genes)
    weights = np.where(own.isin(genes), 1 + own.to_numpy() % 1024 / 1024, 0)

    def of_block(rows: slice, block: Block) -> tuple[Array, Array]:
        samples = _keys(names[rows])
        draws = samples[:, None] >> np.arange(_SINGLE_VALUES, dtype=np.uint64) * 8
        columns = places[draws % len(genes)]
        if isinstance(block, np.ndarray):
            sums, singles = np.einsum("ij,j", block, weights), np.take_along_axis(block, columns, 1)
        else:
            sums = counts.totals(blocks.parts(block), weights.astype(np.float32))
            singles = counts.values_at(blocks.parts(block), columns)
        sums = np.where(places.min() < 0, np.nan, sums)
        return samples, np.column_stack([sums, np.where(columns < 0, np.nan, singles)])

    if not table.is_lazy:
        return table.scan(of_block, with_rows=True)
    lazy: Lazy = table.values
    spans = tiling.spans(len(names), min(table.row_spans()[0].stop, max(lazy.chunks[0])))
    if known is not None:
        spans = [span for span in spans if known.get_indexer(_keys(names[span])).max() >= 0]
    spans = spans[:: math.ceil(len(spans) / _LAZY_BLOCKS) or 1]
    found = computed(dask.delayed([lazy[span] for span in spans]))
    return list(map(of_block, spans, map(blocks.as_block, found)))
