"""`dc.multiscale`: approximately unbiased support for a tree's nodes (Shimodaira 2004)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from daskcorr import results
from daskcorr.cluster.trees import linkage
from daskcorr.errors import InputError, number
from daskcorr.pairwise.matrix import Distances, require_distances
from daskcorr.types import Array, PathLike
from daskcorr.validation.draws import Draws
from daskcorr.validation.stability import node_outcomes, warn_of_constants

SCALES = tuple(tenths / 10 for tenths in range(5, 15))
# A share of replicates within this of 0 or 1 tells nothing about the curve.
_CERTAIN = 0.001


def multiscale(
    distances: Distances,
    *,
    method: str = "average",
    n_boot: int = 1_000,
    scales: Sequence[float] = SCALES,
    checkpoint: PathLike | None = None,
    random_state: int | None = 0,
) -> xr.Dataset:
    """Draw features at several sizes, and see how often each merge of the tree comes back whole.

    The shares are fitted as z = v sqrt(r) + c / sqrt(r) over the relative sizes r, as pvclust does.

    Args:
        distances: From `dc.distances`, made from data and not from a stored matrix.
        method: A linkage.
        n_boot: The replicates at each size.
        scales: The sizes of the draws, relative to the number of features.
        checkpoint: As for `dc.stability`.
        random_state: Seeds the draws.

    Returns:
        The tree, and for each `merge` the approximately unbiased probability `au`, the fitted
        bootstrap probability `bp`, their standard errors `au_error` and `bp_error`, `v` and `c`,
        and the `frequency` at each `scale`. `n_constant` is as in `dc.stability`.

    Examples:
        >>> import daskcorr as dc
        >>> found = dc.multiscale(dc.distances(dc.datasets.cells(12)), n_boot=10)
        >>> found.au.shape
        (11,)
    """
    require_distances(distances, "multiscale")
    record = linkage.Linkage(method)
    problem = record.problem(distances, random_state)
    draws = Draws.checked(distances, problem, n_boot=n_boot, resample="features")
    length, least = draws.sizes[0], draws.recipe.least if draws.recipe else 1
    sizes = sorted({int(number("a scale", scale, 0, 100) * length + 1e-9) for scale in scales})
    if len(sizes) < 3 or sizes[0] < least:
        raise InputError(
            f"the scales must give three different draws of at least {least} of the {length:,} "
            f"features, but give {sizes}"
        )
    draws = replace(draws, count=draws.count * len(sizes), sizes=tuple(sizes))
    tree, found = node_outcomes(distances, record, problem, draws, checkpoint, exact=True)
    warn_of_constants(tree)
    shares = found.reshape(n_boot, len(sizes), -1).mean(axis=0).T
    shares, ratios = np.vstack([shares, np.ones(len(sizes))]), np.array(sizes) / length
    fitted = results.SUPPORT.variables(
        distances.axis, **fit(shares, ratios, n_boot), frequency=shares
    )
    tree = tree.assign(fitted).assign_coords(scale=ratios)
    return tree.assign_attrs(n_boot=int(n_boot), random_state=draws.seed)


def fit(shares: Array, ratios: Array, n_boot: int) -> dict[str, Array]:
    """Weighted least squares for each row of `shares`. With under three telling ones, 0 or 1."""
    is_telling = (shares > _CERTAIN) & (shares < 1 - _CERTAIN)
    is_fitted, safe = is_telling.sum(axis=1) >= 3, np.where(is_telling, shares, 0.5)
    z, terms = -ndtri(safe), np.column_stack([ratios**0.5, ratios**-0.5])
    weights = np.where(
        is_telling | ~is_fitted[:, None], n_boot * _density(z) ** 2 / (safe * (1 - safe)), 0
    )
    covariance = np.linalg.inv(np.einsum("ns,si,sj->nij", weights, terms, terms))
    v, c = np.einsum("nij,ns,sj->in", covariance, weights * z, terms) * is_fitted
    found = {}
    for name, sign in (("au", -1), ("bp", 1)):
        spread = np.sqrt(np.einsum("i,nij,j->n", [1, sign], covariance, [1, sign]))
        found[name] = np.where(is_fitted, ndtr(-(v + sign * c)), shares.mean(axis=1) >= 0.5)
        found[f"{name}_error"] = _density(v + sign * c) * spread * is_fitted
    return {**found, "v": v, "c": c}


def _density(z: Array) -> Array:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
