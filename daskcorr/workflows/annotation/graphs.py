"""Neighbours as the two matrices that scanpy keeps."""

import numpy as np
from scipy import sparse

from daskcorr.runtime import tiling
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_MOST_STEPS = 32
_LEAST_SCALE = 1e-3


def as_matrix(values: Array, indices: Array, rows: Array, n: int) -> sparse.csr_matrix:
    """An n x n CSR matrix in which the ascending `rows` have these entries, zeros included."""
    counts = np.zeros(n + 1, np.int64)
    counts[rows + 1] = indices.shape[1]
    return sparse.csr_matrix((values.ravel(), indices.ravel(), np.cumsum(counts)), (n, n))


def connectivities(distances: Array, indices: Array, rows: Array, n: int) -> sparse.csr_matrix:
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
    steepest = 1 / np.maximum(_LEAST_SCALE * distances.sum(1) / (k + 1), 1e-150)
    rate, weights = np.zeros(len(beyond)), np.ones(beyond.shape)
    for _ in range(_MOST_STEPS):  # the log of the sum is convex, so Newton's steps never overshoot
        total, slope = np.einsum("ij->i", weights), np.einsum("ij,ij->i", weights, beyond)
        step = np.log(total / np.log2(k + 1)) * total / np.maximum(slope, 1e-150)
        rate, before = np.minimum(rate + step.clip(0), steepest), rate
        np.exp(-rate[:, None] * beyond, out=weights)
        if (rate <= before * (1 + 1e-4)).all():
            break
    return weights
