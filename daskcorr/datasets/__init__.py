"""Simulated data with known cell types, for demos, tests and benchmarks."""

from daskcorr.datasets.single_cell import cells, counts

__all__ = ["cells", "counts"]
