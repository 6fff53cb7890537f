"""How a data set's distances will be computed, decided before anything large is read."""

from dataclasses import dataclass

import numpy as np

from daskcorr.data.table import Table
from daskcorr.errors import InputError
from daskcorr.metrics import Metric
from daskcorr.runtime import cluster, memory, task_context
from daskcorr.runtime.scratch import is_shared, require_scratch
from daskcorr.types import DType

IN_MEMORY, ON_DISK, STREAMED, SUMMARISED = "in memory", "on disk", "streamed", "summarised"
# Genes over this many cells are streamed, whatever the budget: it must not change the answer.
STREAM_FROM = 4_096
# Above this share of non-zero entries the dense kernels are faster.
SPARSE_UP_TO = 0.2
# Two blocks of profiles and the working copies that a core makes of them.
COPIES_IN_A_TILE = 8
_SENT_FREELY, _MOST_SENT = 2**25, 2**30
_SPARSE_TERM_SECONDS = 2e-9
_READ_SECONDS_A_BYTE = 2e-9


@dataclass(frozen=True)
class Route:
    """`n` profiles of `length` values. Prepared, each has `width` values of `dtype`."""

    kind: str
    n: int
    length: int
    width: int
    dtype: DType
    pair_seconds: float
    scratch_bytes: int

    @property
    def row_bytes(self) -> int:
        """The size of one prepared profile."""
        return int(self.width * self.dtype.itemsize)


def check_length(table: Table, axis: str, metric: Metric) -> None:
    """Refuse profiles that are too short for `metric`."""
    length = table.shape[axis == "obs"]
    if length < metric.min_length:
        raise InputError(
            f"{metric.name} needs profiles of at least {metric.min_length} values, and these have "
            f"{length}; use euclidean, or check the axis"
        )


def reading_seconds(table: Table) -> float:
    """Rough time for one pass over the data."""
    return table.nbytes * _READ_SECONDS_A_BYTE


def _too_many_copies(nbytes: int) -> bool:
    """Whether workers should read their profiles from shared files, and not each be sent all."""
    client = task_context.client() if nbytes > _SENT_FREELY else None
    if client is None or nbytes * (1 + len(cluster.workers(client))) < _MOST_SENT:
        return False
    return is_shared()


def choose(table: Table, axis: str, metric: Metric, dtype: DType) -> Route:
    """The route of a metric that has been adapted to the data. One that cannot fit is refused."""
    n, length = table.shape if axis == "obs" else table.shape[::-1]
    working, stream = np.dtype(np.float64 if metric.needs_float64 else dtype), metric.stream
    seconds = 5e-10 + metric.term_seconds * length
    if axis == "var" and length >= STREAM_FROM and metric.of_moments:
        return Route(SUMMARISED, n, length, 2, working, seconds, 0)
    if axis == "var" and length >= STREAM_FROM and stream:
        ranked = stream.values == "ranks"
        if table.is_sparse:
            density = table.nbytes / (8 * n * length)
            if stream.of_products and density <= SPARSE_UP_TO:
                seconds = 1e-8 + _SPARSE_TERM_SECONDS * density**2 * length
            scratch = table.nbytes if ranked and table.is_lazy else 0
            require_scratch(scratch, "ranking the genes")
            return Route(STREAMED, n, length, length, working, seconds, scratch)
        if not ranked:
            return Route(STREAMED, n, length, length, working, seconds, 0)
    sample = np.asarray(metric.prepare(np.arange(1.0, length + 1)[None]))
    kind = working if sample.dtype.kind == "f" else sample.dtype
    row_bytes = sample.shape[1] * kind.itemsize
    least = COPIES_IN_A_TILE * max(row_bytes, 8 * length) * task_context.threads()
    memory.require(least, f"comparing profiles of {length:,} values", "use fewer threads")
    if memory.fits(2 * n * row_bytes) and not _too_many_copies(n * row_bytes):
        return Route(IN_MEMORY, n, length, sample.shape[1], kind, seconds, 0)
    require_scratch(n * row_bytes, "holding the profiles")
    return Route(ON_DISK, n, length, sample.shape[1], kind, seconds, n * row_bytes)
