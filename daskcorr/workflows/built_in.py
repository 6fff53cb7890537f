"""`daskcorr simulate` and `daskcorr metrics`, which read no data. Neither pays for the other."""

from pathlib import Path
from typing import Any


def simulate(model: str, *, path: Path, overwrite: bool, **options: Any) -> str:
    """Write a simulation, and say what was written."""
    from daskcorr.datasets import simulations
    from daskcorr.store.simulation_writer import write_simulation

    write_simulation(data := simulations.simulate(model, **options), path, overwrite=overwrite)
    return f"Wrote {data.n_obs:,} samples by {data.n_vars:,} features to {path}"


def metrics() -> dict[str, str]:
    """What each name of a metric means."""
    from daskcorr.metrics.registry import ALIASES, PRECOMPUTED, get_metric, metric_names

    meanings = {name: get_metric(name).formula for name in metric_names()}
    meanings |= {alias: f"the same as {name}" for alias, name in ALIASES.items()}
    return meanings | {PRECOMPUTED: "the data is a square matrix of distances"}
