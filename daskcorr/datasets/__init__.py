"""Simulated data with known classes, for demos, tests and benchmarks."""

from daskcorr.datasets.simulations import simulate
from daskcorr.datasets.single_cell import cells, counts

__all__ = ["cells", "counts", "simulate"]
