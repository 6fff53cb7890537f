"""Which features an image keeps: those that vary most."""

from collections.abc import Sequence

import numpy as np

from daskcorr.data import blocks
from daskcorr.data.moments import Moments
from daskcorr.data.table import Table
from daskcorr.data.table_caching import gene_panels
from daskcorr.runtime import tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

SELECTIONS = ("variance", "sd", "mad")


def places(table: Table, moments: Moments, columns: Array, by: str) -> Array:
    """Where each of `columns` stands among them, from 0 for the one that varies most."""
    variance = moments.variance[columns]
    spread = _median_deviations(table)[columns] if by == "mad" else variance
    return np.argsort(np.lexsort((-variance, -spread)))


def most_varied(places: Sequence[Array], weights: Array, p: int) -> Array:
    """The ascending positions of the p features with the best mean place over the channels."""
    return np.sort(np.argsort(weights @ np.array(places), kind="stable")[:p])


def _median_deviations(table: Table) -> Array:
    found, step = [], max(2**20 // table.shape[0], 1)
    for _, genes in gene_panels(table):
        found += run(_of_genes, tiling.spans(genes.shape[0], step), genes, local=True)
    return np.concatenate(found)


def _of_genes(genes: Array, span: slice) -> Array:
    values = blocks.dense(blocks.as_block(blocks.row_range(genes, span)))
    return np.median(np.abs(values - np.median(values, axis=1, keepdims=True)), axis=1)
