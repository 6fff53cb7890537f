"""Small jobs, where overhead is everything."""

import subprocess
import sys

import daskcorr as dc
from benchmarks.timing import Row, race


def small_jobs():
    values = dc.datasets.cells(100, n_dims=2_000).X
    command = [sys.executable, "-m", "daskcorr", "--help"]
    start, pam = race(
        lambda: subprocess.run(command, check=True, capture_output=True),
        lambda: dc.pam(dc.distances(values), 4),
    )
    yield Row("`daskcorr --help`", start)
    yield Row("Distances and PAM, 100 × 2,000", pam)


BENCHMARKS = {"small": small_jobs}
