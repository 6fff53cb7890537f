"""A small job, where overhead is everything."""

import daskcorr as dc
from benchmarks.timing import Row, race


def small_job():
    values = dc.datasets.cells(100, n_dims=2_000).X
    yield Row("Distances and PAM, 100 × 2,000", *race(lambda: dc.pam(dc.distances(values), 4)))


BENCHMARKS = {"small": small_job}
