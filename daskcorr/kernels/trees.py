"""Trees in SciPy's linkage format. Nothing here recurses: a tree may be a chain."""

import numpy as np

from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def number_nodes(pairs: Array, heights: Array) -> Array:
    """Rows of two nodes, height and size, for merges whose cluster takes the second's place."""
    n = len(pairs) + 1
    node, rows = np.arange(n), np.empty((n - 1, 4))
    for t in range(n - 1):
        height, size = heights[t], 0.0
        for side in range(2):
            child = node[pairs[t, side]]
            rows[t, side] = child
            size += 1 if child < n else rows[child - n, 3]
            if child >= n:  # rounding must not put a parent below its child
                height = max(height, rows[child - n, 2])
        rows[t, 2], rows[t, 3], node[pairs[t, 1]] = height, size, n + t
    return rows


def by_height(rows: Array) -> Array:
    """The same tree with its merges in rising order, and the lower node of each first."""
    n, order = len(rows) + 1, rows[:, 2].argsort(kind="stable")
    node, rows = np.arange(2 * n - 1), rows.take(order, axis=0)
    node[n + order] = np.arange(n, 2 * n - 1)
    rows[:, :2] = np.sort(node[rows[:, :2].astype(np.intp)])
    return rows


@kernel
def roots(children: Array, merges: int) -> Array:
    """The node that each leaf lies under once the first `merges` have been made."""
    n = len(children) + 1
    root = np.arange(n + merges)
    for t in range(merges - 1, -1, -1):
        root[children[t, 0]] = root[children[t, 1]] = root[n + t]
    return root[:n]


@kernel
def membership(pairs: Array, heights: Array, n: int) -> tuple[Array, Array, Array]:
    """After these merges: each point's cluster, its weight 2^-depth, and each cluster's scatter.

    A cluster is named by the point whose place it has. The scatter is Ward's sum of squares.
    """
    cluster, weight, scatter = np.arange(n), np.ones(n), np.zeros(n)
    for t in range(len(pairs) - 1, -1, -1):
        gone, kept = pairs[t, 0], pairs[t, 1]
        weight[kept] /= 2
        cluster[gone], weight[gone] = cluster[kept], weight[kept]
        scatter[cluster[kept]] += heights[t] ** 2 / 2
    return cluster, weight, scatter
