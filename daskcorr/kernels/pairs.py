"""How often two profiles were drawn together (n1), and clustered together (n2).

`labels` has a row for each replicate, with -1 where a profile was not drawn.
"""

from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

_RUN = 2048


@inlined
def _count(labels: Array, i: int, others: Array, start: int, n1: Array, n2: Array) -> None:
    """The counts of profile i with those from `start` on among the columns of `others`."""
    n1[:], n2[:] = 0, 0
    for r in range(len(labels)):
        own, line = labels[r, i], others[r, start : start + len(n1)]
        if own >= 0:
            for j in range(len(n1)):
                n1[j] += line[j] >= 0
                n2[j] += line[j] == own


@kernel
def tally(
    labels: Array, clusters: Array, rows: Array, histogram: Array, sums: Array, counts: Array
) -> None:
    """Add the pairs of each of `rows` with all later profiles to the `histogram` over (n1, n2).

    `clusters` ascend. A pair within one adds its consensus to both profiles' `sums[0]`, and 1 to
    `sums[1]`. `counts` is room for two runs.
    """
    n = labels.shape[1]
    for i in rows:
        for start in range(i + 1, n, counts.shape[1]):
            n1, n2 = counts[0, : n - start], counts[1, : n - start]
            _count(labels, i, labels, start, n1, n2)
            for j in range(len(n1)):
                histogram[n1[j], n2[j]] += 1
            for j in range(len(n1)):
                if clusters[start + j] != clusters[i]:
                    break
                if n1[j]:
                    sums[0, i] += n2[j] / n1[j]
                    sums[0, start + j] += n2[j] / n1[j]
                    sums[1, i] += 1
                    sums[1, start + j] += 1


@kernel
def against(labels: Array, rows: Array, others: Array, n1: Array, n2: Array) -> None:
    """Fill in the counts of each of `rows` with every column of `others`."""
    for t in range(len(rows)):
        for start in range(0, others.shape[1], _RUN):
            run = slice(start, start + _RUN)
            _count(labels, rows[t], others, start, n1[t, run], n2[t, run])
