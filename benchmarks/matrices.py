"""Whole matrices, from data in memory to an array."""

import numpy as np

import daskcorr as dc
from benchmarks.timing import Row, race


def ours(values, metric="sqrt_abs_pearson"):
    return dc.distances(values, metric=metric).to_numpy()


def formula(rho):
    """sqrt(1 - |rho|) in place, which is NumPy's fastest way."""
    np.abs(rho, out=rho)
    np.subtract(1, rho, out=rho)
    np.maximum(rho, 0, out=rho)
    np.sqrt(rho, out=rho)
    np.fill_diagonal(rho, 0)
    return rho


def by_hand(values):
    unit = values - values.mean(axis=1, keepdims=True)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    return formula(unit @ unit.T.copy())  # the copy avoids the slower symmetric product


def check(found, expected, tolerance=2e-5):
    error = np.abs(found - expected).max()
    assert error <= tolerance, error


def long_profiles():
    values = dc.datasets.cells(10_000, n_dims=1_000).X
    check(ours(values), formula(np.corrcoef(values)))
    other, out = values.T.copy(), np.empty((10_000, 10_000), np.float32)
    time, corrcoef, single, blas = race(
        lambda: ours(values),
        lambda: formula(np.corrcoef(values)),
        lambda: formula(np.corrcoef(values, dtype=np.float32)),
        lambda: np.matmul(values, other, out=out),
    )
    rate = values.size * len(values) / time / 1e9
    notes = (
        f"{rate:.0f} GFLOP/s over the upper triangle, {blas / 2 / time:.0%} of sgemm's rate; "
        f"{single / time:.1f}× `np.corrcoef` in float32"
    )
    yield Row("Full matrix, 10,000 × 1,000", time, "`np.corrcoef`", corrcoef, notes)


def short_profiles():
    values = dc.datasets.cells(10_000).X
    check(ours(values), formula(np.corrcoef(values)))
    time, peer = race(lambda: ours(values), lambda: by_hand(values), repeats=15)
    yield Row("Full matrix, 10,000 × 50", time, "float32 NumPy, in place", peer)


BENCHMARKS = {"S1": long_profiles, "S2": short_profiles}
