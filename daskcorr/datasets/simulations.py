"""The six simulations of Lin and Wu 2026, each of which suits one distance between features."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy
from anndata import AnnData

from daskcorr import __version__
from daskcorr.errors import InputError, number, one_of, seed, whole_number
from daskcorr.runtime import memory
from daskcorr.types import Array

Rng = np.random.Generator
Draw = tuple[Array, Array]


def _euclidean(rng: Rng, n: int, p: int, *, beta_sd: float = 1) -> Draw:
    values, beta = rng.standard_normal((n, p)), rng.normal(0, number("beta_sd", beta_sd, 0), p)
    return values, rng.random(n) < scipy.special.expit(values @ beta)


def _correlation(
    rng: Rng,
    n: int,
    p: int,
    *,
    rho: float = 0.9,
    beta_from: float = 0.1,
    beta_to: float = 1,
    predictor_sd: float = 3,
) -> Draw:
    shocks = rng.standard_normal((n, p))
    shocks[:, 1:] *= np.sqrt(1 - number("rho", rho, -1, 1) ** 2)
    values = scipy.signal.lfilter([1], [1, -rho], shocks)  # so the covariance is rho^|i - j|
    predictor = values @ np.linspace(number("beta_from", beta_from), number("beta_to", beta_to), p)
    predictor *= number("predictor_sd", predictor_sd, 0) / (predictor.std() or 1)
    return values, rng.random(n) < scipy.special.expit(predictor)


def _geodesic(rng: Rng, n: int, p: int) -> Draw:
    angle, height = rng.uniform(1.5 * np.pi, 4.5 * np.pi, n), rng.uniform(0, 21, n)
    roll = np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)])
    axes = np.linalg.qr(rng.standard_normal((whole_number("n_signal", p, least=3), 3)))[0]
    unrolled = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    along = np.hypot(unrolled - unrolled.min(), height - height[unrolled.argmin()])
    return roll @ axes.T, along > np.median(along)


def _jensenshannon(rng: Rng, n: int, p: int, *, alpha_0: float = 1, alpha_1: float = 5) -> Draw:
    y = rng.random(n) < 0.5
    alphas = np.where(y, number("alpha_1", alpha_1, 0.01), number("alpha_0", alpha_0, 0.01))
    values = rng.standard_gamma(alphas[:, None], (n, p))
    return values / values.sum(axis=1, keepdims=True), y


def _wasserstein(rng: Rng, n: int, p: int, *, shift: float = 0.5) -> Draw:
    shifted = rng.permutation(n) % 2
    values = np.sort(rng.standard_normal((n, p)), axis=1)
    values += number("shift", shift) * shifted[:, None]
    apart = np.abs(values - values[shifted == 0].mean(axis=0)).mean(axis=1)
    return values, apart > np.median(apart)


def _tropical(
    rng: Rng,
    n: int,
    p: int,
    *,
    n_segments: int = 5,
    level_sd: float = 1,
    delta: float = 1,
    noise_sd: float = 0.1,
    centre: bool = False,
) -> Draw:
    whole_number("n_signal", p, least=whole_number("n_segments", n_segments, least=2))
    y, segments = rng.random(n) < 0.5, rng.permutation(p) % n_segments
    levels = rng.normal(0, number("level_sd", level_sd, 0), (n, n_segments))
    levels[:, :2] += number("delta", delta) * np.outer(y, [1, -1])
    values = levels[:, segments] + rng.normal(0, number("noise_sd", noise_sd, 0), (n, p))
    return values - values.mean(axis=0) if centre else values, y


MODELS: dict[str, Callable[..., Draw]] = {
    draw.__name__[1:]: draw
    for draw in (_euclidean, _correlation, _geodesic, _jensenshannon, _wasserstein, _tropical)
}


def simulate(
    model: str,
    n_samples: int = 200,
    *,
    n_signal: int = 100,
    n_noise: int = 2_400,
    random_state: int | None = 0,
    **options: Any,
) -> Any:
    """Two classes, told apart by `n_signal` features, beside `n_noise` standard normal ones.

    Args:
        model: "euclidean", "correlation", "geodesic", "jensenshannon", "wasserstein" or "tropical".
        n_samples: Rows.
        n_signal: The features that follow the model. They come first.
        n_noise: The others.
        random_state: Seeds the draws.
        **options: The model's own numbers, which the manual lists.

    Returns:
        An `AnnData` of float32, with the class in `obs["label"]` and as 0 or 1 in `obs["y"]`, and
        `var["signal"]`.

    Examples:
        >>> import daskcorr as dc
        >>> dc.datasets.simulate("tropical", n_segments=4).shape
        (200, 2500)
    """
    one_of("model", model, MODELS)
    known = list(inspect.signature(MODELS[model]).parameters)[3:]
    if unknown := sorted(options.keys() - known):
        takes = ", ".join(known) or "no options"
        raise InputError(f"{model} has no option {unknown[0]!r}; it takes {takes}")
    n, p = whole_number("n_samples", n_samples, least=2), whole_number("n_signal", n_signal)
    width = p + whole_number("n_noise", n_noise, least=0)
    memory.require(n * (4 * width + 24 * p), "the simulation", "ask for fewer samples")
    rng = np.random.default_rng(seed(random_state))
    signals, y = MODELS[model](rng, n, p, **options)
    values = rng.standard_normal((n, width), np.float32)
    values[:, :p] = signals
    label = pd.Categorical.from_codes(y.astype(np.int8), ["class_0", "class_1"])
    obs = pd.DataFrame({"label": label, "y": y.astype(np.int64)}, [f"sample_{i}" for i in range(n)])
    var = pd.DataFrame({"signal": np.arange(width) < p}, [f"feature_{j}" for j in range(width)])
    record = {"model": model, **options, "random_state": seed(random_state), "version": __version__}
    return AnnData(values, obs=obs, var=var, uns={"simulation": record})
