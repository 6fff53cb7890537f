"""Neighbours as the two matrices that scanpy keeps."""

import numpy as np
from scipy import sparse

from daskcorr.runtime import tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_HALVINGS = 32
_LEAST_SCALE = 1e-3


def as_matrix(values: Array, indices: Array, rows: Array, n: int) -> Array:
    """An n x n CSR matrix in which the ascending `rows` have these entries, zeros included."""
    counts = np.zeros(n + 1, np.int64)
    counts[rows + 1] = indices.shape[1]
    return sparse.csr_matrix((values.ravel(), indices.ravel(), np.cumsum(counts)), (n, n))


def connectivities(distances: Array, indices: Array, rows: Array, n: int) -> Array:
    """UMAP's fuzzy graph (McInnes et al. 2018): the chance that either end keeps an edge."""
    spans = tiling.spans(len(distances), 2**12)
    weights = np.concatenate(run(lambda span: _weights(distances[span]), spans, local=True))
    directed = as_matrix(weights.astype(np.float32), indices, rows, n).sorted_indices()
    return (directed + directed.T - directed.multiply(directed.T)).tocsr()


def _weights(distances: Array) -> Array:
    """exp(-(d - nearest) / scale), with each row's scale such that they add up to log2(k + 1)."""
    distances, k = distances.astype(np.float64), distances.shape[1]
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True)
    beyond = np.maximum(distances - nearest, 0)
    low = np.log(np.maximum(_LEAST_SCALE * distances.sum(1, keepdims=True) / (k + 1), 1e-300))
    high = low + 32
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_over = np.exp(-beyond * np.exp(-middle)).sum(axis=1, keepdims=True) > np.log2(k + 1)
        low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
    return np.exp(-beyond * np.exp(-high))
