"""The Lance-Williams rule: a merged cluster's distance from another, given its parts'."""

import numpy as np

from daskcorr.kernels.compiling import inlined
from daskcorr.types import Array

SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD = range(5)


@inlined
def set_rule(method: int, rule: Array, t: int, first: float, second: float, height: float) -> None:
    """Fill `rule[t]` for the merge of clusters of these sizes. Ward's height is a square."""
    total = 1.0 if method == WARD else np.float64(first) + second
    rule[t, 0] = 0.5 if method == WEIGHTED else first / total
    rule[t, 1] = 0.5 if method == WEIGHTED else second / total
    rule[t, 2] = height


@inlined
def merged(method: int, x: float, y: float, size: float, rule: Array, t: int) -> float:
    """The distance to merge t of a cluster of `size`, at x and y from its parts; squares for Ward.

    It never falls as x or y rises, so lower bounds give a lower bound. Single linkage has no use
    for it, since that is a spanning tree.
    """
    low = min(x, y)
    if method == COMPLETE:
        return max(x, y)
    a, b = rule[t, 0], rule[t, 1]
    if method == WARD:
        return max(low, ((a + size) * x + (b + size) * y - size * rule[t, 2]) / (a + b + size))
    return max(low, a * x + b * y)  # rounding must not bring a merged cluster nearer
