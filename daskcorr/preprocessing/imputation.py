"""scImpute (Li and Li 2018), fitted once so that it treats each cell alone."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import expit, gammaln

from daskcorr.data import blocks
from daskcorr.data.table_caching import chosen_rows
from daskcorr.errors import InputError
from daskcorr.preprocessing.demands import FEWER_GENES
from daskcorr.preprocessing.operations import Notes, pieces
from daskcorr.preprocessing.steps import Step, Training
from daskcorr.runtime import memory, task_context
from daskcorr.runtime.blas import serial_blas
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array, Block

_GROUPS, _SAMPLE, _DONORS, _DIMENSIONS = 5, 5_000, 256, 20
_ROUNDS, _SHARPEST = 30, 20.0
# A gene seen in fewer of a group's cells is off there, and its zeros are true.
_LEAST_SEEN = 0.05
_OFFSET = 0.01  # the method's log(count + 1.01), which a gamma can hold


class Imputation(Step):
    """Fills the likely dropouts of logged data. The names of its fitted arrays begin `impute_`.

    A cell's group is the highest of `cell @ directions + offsets`. `mixtures[group]` has rows of
    each gene's dropout rate, the gamma's shape and rate, and the normal's mean and standard
    deviation; the rate is NaN for a gene that is left alone. `donors` are cells of the groups
    `homes`.
    """

    impute_groups: int | None
    words = {"impute": "dropouts were imputed by the scImpute method (Li and Li 2018)"}
    fills_zeros = is_costly = True

    def fit(self, data: Training) -> dict[str, Any]:
        """Learn from up to 5,000 random cells."""
        from sklearn.cluster import KMeans
        from sklearn.utils.extmath import randomized_svd

        if data.has_negatives or not data.is_logged:
            raise InputError("imputing needs logged counts; add log1p=True (--log1p)")
        table, groups = data.settled(), self.impute_groups or _GROUPS
        (n, genes), rng = table.shape, np.random.default_rng(0)
        if groups > n / 3:
            raise InputError(f"{n:,} samples are too few for {groups} groups; lower impute_groups")
        memory.require(_needed_bytes(n, genes), "imputing", FEWER_GENES)
        cells = chosen_rows(table, rng.permutation(n)[:_SAMPLE]).astype(np.float64)
        centre = cells.mean(axis=0)
        with serial_blas():
            axes = randomized_svd(cells - centre, min(_DIMENSIONS, *cells.shape), random_state=0)[2]
            means = KMeans(groups, n_init=5, random_state=0).fit((cells - centre) @ axes.T)
            directions = (means.cluster_centers_ @ axes).T
            offsets = -centre @ directions - (means.cluster_centers_**2).sum(axis=1) / 2
        members = [np.flatnonzero(means.labels_ == group) for group in range(groups)]
        donors = np.concatenate([own[:_DONORS] for own in members])
        return {
            "impute_directions": directions,
            "impute_offsets": offsets,
            "impute_mixtures": np.array(run(lambda x: _mixtures(cells[x]), members, local=True)),
            "impute_donors": cells[donors].astype(np.float32),
            "impute_homes": means.labels_[donors],
        }

    def _doubtful(self, cells: Array) -> tuple[Array, Array]:
        """Each cell's group, and which of its entries are more likely dropouts than not."""
        fitted = self.fitted
        groups = (cells @ fitted["impute_directions"] + fitted["impute_offsets"]).argmax(axis=1)
        flags = np.zeros(cells.shape, bool)
        for group in np.unique(groups):
            values, mixture = _shifted(cells[groups == group]), fitted["impute_mixtures"][group]
            flags[groups == group] = (_dropout(values, *mixture) > 0.5) & (values < mixture[3])
        return groups, flags

    def apply(self, block: Block, obs: Notes) -> Block:
        result, fitted = np.array(blocks.dense(block)), self.fitted
        with serial_blas():
            for rows in pieces(block):
                groups, flags = self._doubtful(result[rows].astype(np.float64))
                for group in np.unique(groups):
                    donors = fitted["impute_donors"][fitted["impute_homes"] == group].astype(float)
                    is_on = ~np.isnan(fitted["impute_mixtures"][group, 0])
                    for i in np.flatnonzero(groups == group):
                        _fill(result[rows][i], flags[i], is_on & ~flags[i], donors)
        return sparse.csr_matrix(result) if sparse.issparse(block) else result

    def demand(self, n: int, genes: int, *, least: bool) -> tuple[str, int, int]:
        return "imputing", _needed_bytes(n, genes), task_context.threads()

    def seconds(self, n: int, genes: int) -> float:
        return 3e-3 * n


def _needed_bytes(n: int, genes: int) -> int:
    return 80 * min(n, _SAMPLE) * genes


def _fill(cell: Array, doubtful: Array, reliable: Array, donors: Array) -> None:
    if not (doubtful.any() and reliable.any()):
        return
    known = donors[:, reliable]
    others = np.abs(known - cell[reliable]).max(axis=1) > 1e-5  # a cell may be a donor itself
    if others.any():
        weights = nnls(known[others].T, cell[reliable], maxiter=100 * len(donors))[0]
        used = donors[np.flatnonzero(others)[weights > 0]][:, doubtful]
        guess = np.minimum(weights[weights > 0] @ used, used.max(axis=0, initial=0))
        cell[doubtful] = np.maximum(guess, cell[doubtful])


def _shifted(logged: Array) -> Array:
    return np.logaddexp(logged, np.log(_OFFSET))


def _dropout(x: Array, share: Array, shape: Array, rate: Array, mean: Array, sd: Array) -> Array:
    gamma = shape * np.log(rate) - gammaln(shape) + (shape - 1) * np.log(x) - rate * x
    normal = -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
    return expit(gamma - normal + np.log(share) - np.log1p(-share))


def _mixtures(cells: Array) -> Array:
    """Expectation-maximisation for every gene at once. A gene's zeros count as one value."""
    found, seen = np.full((5, cells.shape[1]), np.nan), np.count_nonzero(cells, axis=0)
    on = np.flatnonzero(seen >= max(_LEAST_SEEN * len(cells), 2))
    genes, rows = np.nonzero(cells.T[on])
    x = _shifted(np.r_[cells[rows, on[genes]], np.zeros(len(on))])
    weights, genes = np.r_[np.ones(len(rows)), len(cells) - seen[on]], np.r_[genes, range(len(on))]
    genes, logs = genes.astype(np.intp), np.log(x)

    def mean(values: Array, shares: Array) -> Array:
        return np.bincount(genes, shares * values) / np.bincount(genes, shares)

    dropout = np.r_[np.zeros(len(rows)), np.ones(len(on))]
    floor = 1e-9 * dropout  # a gene with no zeros still has a gamma, of almost no weight
    for _ in range(_ROUNDS if len(on) else 0):
        lost, real = weights * dropout + floor, weights * (1 - dropout) + floor
        low, centre = mean(x, lost), mean(x, real)
        gap = np.maximum(np.log(low) - mean(logs, lost), 1e-9)
        shape = np.minimum((3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap), _SHARPEST)
        sd = np.sqrt(mean((x - centre[genes]) ** 2, real) + 1e-4)
        share = np.clip(np.bincount(genes, lost) / len(cells), 1e-12, 1 - 1e-12)
        found[:, on] = share, shape, shape / low, centre, sd
        dropout = _dropout(x, *found[:, on[genes]])
    return found
