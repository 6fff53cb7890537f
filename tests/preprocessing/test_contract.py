"""Every step, in every container and on every scheduler, against a slow oracle in float64."""

from pathlib import Path

import anndata as ad
import dask
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.stats import gamma, norm
from sklearn.base import clone

import daskcorr as dc
from daskcorr.formats.inputs import as_table
from daskcorr.preprocessing.operations import applied
from daskcorr.preprocessing.registry import OPTIONS, STEPS
from daskcorr.preprocessing.steps import Step, Training, steps_for
from tests.containers import CONTAINERS, frame


def filtered(old, new, _):
    def cells(x):
        return x[np.isin((x > 0).sum(axis=1), range(7, 12)) & (x.sum(axis=1) >= 25)]

    old = cells(old)
    genes = ((old > 0).sum(axis=0) >= 12) & (old.mean(axis=0) >= 1) & (old.var(0, ddof=1) >= 2)
    return cells(new)[:, genes]


def most_dispersed(old, new, _):
    mean = np.expm1(old).mean(axis=0)
    dispersion, scores = np.log(np.expm1(old).var(axis=0, ddof=1) / mean), []
    bins = pd.cut(np.log1p(mean), 20, labels=False)
    for own, home in zip(dispersion, bins, strict=True):
        alike = dispersion[bins == home]
        scores.append((own - alike.mean()) / alike.std(ddof=1) if len(alike) > 1 else 1)
    return new[:, np.sort(np.argsort(-np.array(scores), kind="stable")[:6])]


def imputed(old, new, steps):
    """It takes the fitted mixtures on trust: `test_preprocessing` judges those by the truth."""
    share, shape, rate, mean, sd = steps.impute_mixtures_[0]
    found = new.copy()
    for cell in found:
        x = np.log(np.exp(cell) + 0.01)
        lost = share * gamma.pdf(x, shape, scale=1 / rate) > (1 - share) * norm.pdf(x, mean, sd)
        lost &= x < mean
        weights = nnls(old[:, ~lost].T, cell[~lost])[0]
        guess = np.minimum(weights @ old, old[weights > 0].max(axis=0, initial=0))
        cell[lost] = np.maximum(guess, cell)[lost]
    return found


def components(old, new, _):
    axes = np.linalg.svd(old - old.mean(axis=0))[2][:3]
    signs = [np.sign(axis[np.abs(axis).argmax()]) for axis in axes]
    return (new - old.mean(axis=0)) @ axes.T * signs


LIMITS = {"min_genes": 7, "max_genes": 11, "min_counts": 25, "min_cells": 12, "min_mean": 1}
# For each step, options and what they make of `new` once they are fitted on `old`.
ORACLES = {
    "filters.Filters": (LIMITS | {"min_variance": 2}, filtered),
    "scaling.Depth": ({"target_sum": 7}, lambda old, new, _: 7 * new / new.sum(axis=1)[:, None]),
    "scaling.Logarithm": ({"log1p": True}, lambda old, new, _: np.log(1 + new)),
    "variable.VariableGenes": ({"n_top_genes": 6}, most_dispersed),
    "imputation.Imputation": ({"impute": True, "impute_groups": 1}, imputed),
    "scaling.Standardising": (
        {"scale": True, "max_value": 1.5},
        lambda old, new, _: np.clip((new - old.mean(axis=0)) / old.std(axis=0, ddof=1), -1.5, 1.5),
    ),
    "components.Components": ({"n_pcs": 3}, components),
}
USUAL = ("numpy", "csc", "dask", "zarr_csr")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    values = rng.gamma(6, np.linspace(0.2, 1, 12), (60, 12)) * (rng.random((60, 12)) < 0.75)
    return np.split(values.astype(np.float32).astype(np.float64), [40])


def dense(adata):
    (values,) = dask.compute(adata.X)
    return values.toarray() if hasattr(values, "toarray") else values


@pytest.mark.parametrize(
    "container",
    [x if x in USUAL else pytest.param(x, marks=pytest.mark.exhaustive) for x in CONTAINERS],
)
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.diagonal
def test_a_step_agrees_with_its_oracle(step, container, scheduler, data, tmp_path_factory):
    (options, oracle), (old, new) = ORACLES[step], data
    given = [CONTAINERS[container](x, tmp_path_factory.mktemp("data")) for x in data]
    steps = dc.Preprocessor(**options)
    with dask.config.set({"daskcorr.memory": "20kB"} if step != "imputation.Imputation" else {}):
        at_once, again = dense(steps.fit_transform(given[0])), dense(steps.transform(given[0]))
        found = dense(steps.transform(given[1]))
    expected = oracle(old, new, steps)
    assert expected.shape != new.shape or not np.allclose(expected, new)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(at_once, again)


@pytest.mark.parametrize("step", STEPS)
def test_a_step_works_wherever_steps_do(step, data, command):
    options, table = ORACLES[step][0], frame(data[0])
    assert options.keys() == {option.name for option in STEPS[step]}
    steps = clone(dc.Preprocessor(**options))
    ready = steps.fit_transform(table)
    dc.save(steps, "steps.zarr")
    np.testing.assert_array_equal(dc.load("steps.zarr").transform(table).X, ready.X)
    chosen = dc.choose_k(dc.distances(ready), range(2, 9), criterion="stability", n_boot=2)
    assert dc.assign(table, chosen).labels.sel(obs=chosen.obs).equals(chosen.labels)

    table.to_csv("x.csv")
    words = (f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    flags = " ".join(words).replace(" True", "")
    planned = command(f"plan x.csv --rows obs {flags} -k 2").output
    assert f"each of {ready.n_vars if step != 'filters.Filters' else 12} values" in planned
    command(f"cluster x.csv --rows obs {flags} -k 2 --bootstrap 2 -o fit")
    command("assign x.csv --rows obs --fit fit -o new")
    before, after = (pd.read_csv(f"{folder}/labels.csv")["cluster"] for folder in ("fit", "new"))
    assert before.equals(after)
    (described,) = steps_for(options, {})
    assert described.describe()[0][1:] in Path("fit/report.html").read_text()


def test_the_options_are_those_of_an_estimator():
    steps = dc.Preprocessor(log1p=True).set_params(n_pcs=2)
    assert steps.get_params().keys() == OPTIONS.keys()
    assert repr(clone(steps)) == "Preprocessor(log1p=True, n_pcs=2)"
    with pytest.raises(TypeError, match="n_pc"):
        dc.Preprocessor(n_pc=2)


class Centring(Step):
    """Takes off the mean of each sample's batch."""

    fills_zeros = True

    def titles(self):
        return ["batch"]

    def fit(self, data):
        table = data.settled().loaded()
        return {"means": pd.DataFrame(table.values).groupby(table.obs["batch"].values).mean()}

    def apply(self, block, obs):
        return block - self.fitted["means"].loc[obs["batch"]].to_numpy()


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_step_gets_the_obs_of_each_block(is_lazy, scheduler, rng, tmp_path):
    values, batch = rng.random((300, 8_000)), rng.integers(3, size=300)
    given = ad.AnnData(values, pd.DataFrame({"batch": batch}).rename(index=str))
    given.write_zarr(tmp_path / "x.zarr")
    fitted, data = {}, Training(as_table(tmp_path / "x.zarr" if is_lazy else given))
    steps = [*steps_for({"max_genes": 8_000, "log1p": True}, fitted), Centring({}, fitted)]
    data.walk(steps, fitted)
    logged = pd.DataFrame(np.log1p(values))
    expected = logged - logged.groupby(batch).transform("mean")
    np.testing.assert_allclose(data.settled().loaded().values, expected, atol=1e-12)
    with pytest.raises(ValueError, match="no column 'batch'"):
        applied(steps[-1:], as_table(values), None)
