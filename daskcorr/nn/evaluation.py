"""`dc.nn.cross_validate`: networks on IGTD images, beside two controls on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.metrics
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from daskcorr import __version__
from daskcorr.errors import InputError, listed, one_of, seed, whole_number
from daskcorr.igtd.transformer import IGTD
from daskcorr.io import blocks
from daskcorr.io.containers import as_table
from daskcorr.io.labels import class_codes, split_labels
from daskcorr.io.table import Table
from daskcorr.metrics import Metric, get_metric
from daskcorr.nn.training import Training, probabilities
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime import memory, place
from daskcorr.runtime.blas import serial_blas
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

LINEAR, SHUFFLED = "linear", "shuffled"
SCORES = ("accuracy", "precision", "recall", "f1", "auc")


def cross_validate(
    data: Any,
    *,
    label: Any,
    metrics: Sequence[str | Metric] = ("euclidean",),
    n_splits: int = 10,
    n_repeats: int = 10,
    preprocessor: Preprocessor | None = None,
    positive: Any = None,
    max_epochs: int = 100,
    device: str = "cpu",
    random_state: int | None = 0,
    **igtd_options: Any,
) -> pd.DataFrame:
    """Repeated stratified cross-validation of the CNN, with one layout for each metric.

    Two controls run on the same folds and features: "linear", a standardised logistic regression,
    and "shuffled", the CNN on a random layout. Preprocessing, selection, scaling, layout and
    early stopping see only the training fold.

    Args:
        data: Anything `dc.distances` takes.
        label: A column's name, or one label a row.
        metrics: The feature distances to lay images out by.
        n_splits: Folds. Every class needs at least this many samples.
        n_repeats: How often the samples are split afresh.
        preprocessor: Steps to fit in each training fold.
        positive: The class whose precision, recall, F1 and AUC are given, in place of the mean
            over classes.
        max_epochs: The limit on training.
        device: Where torch trains, such as "cuda".
        random_state: Seeds the folds, layouts and networks.
        **igtd_options: Those of `dc.IGTD`, such as `n_features`.

    Returns:
        One row for each model, repeat and fold, with `accuracy`, `precision`, `recall`, `f1`
        and `auc`.
    """
    table, labels = split_labels(as_table(data), label)
    classes, codes = class_codes(labels)
    _check_classes(classes, codes, whole_number("n_splits", n_splits, least=2))
    for option in igtd_options:
        one_of("an option of IGTD", option, sorted(IGTD().get_params().keys() - {"metric"}))
    chosen = [metrics] if isinstance(metrics, str | Metric) else metrics
    records = {getattr(metric, "name", str(metric)): get_metric(metric) for metric in chosen}
    random_state, training = seed(random_state), Training(max_epochs=max_epochs, device=device)
    training.check()
    table = table.loaded()
    table.require_complete("training")
    igtd = IGTD(**igtd_options)
    steps = preprocessor or Preprocessor()
    p, _ = igtd.check(min(table.shape[1], steps.n_pcs or steps.n_top_genes or table.shape[1]))
    memory.require(20 * len(codes) * p * place.threads(), "the folds", "keep fewer features")
    study = _Study(
        replace(table, read_obs=pd.DataFrame(index=pd.RangeIndex(len(codes))).copy),
        codes,
        _position(classes, positive),
        records,
        igtd,
        preprocessor,
        training,
        random_state,
    )
    splitter = RepeatedStratifiedKFold(
        n_splits=n_splits, n_repeats=whole_number("n_repeats", n_repeats), random_state=random_state
    )
    tests = [test for _, test in splitter.split(codes, codes)]
    trials = [
        _Trial(model, *divmod(i, n_splits), test)
        for model in (*records, SHUFFLED, LINEAR)
        for i, test in enumerate(tests)
    ]
    threads = torch.get_num_threads()
    try:
        rows = run(_run_trial, trials, study, label="cross-validation")
    finally:
        torch.set_num_threads(threads)
    scores = pd.DataFrame(rows, columns=["model", "repeat", "fold", *SCORES])
    scores.attrs = {
        "classes": list(map(str, classes)),
        "positive": None if positive is None else str(positive),
        "n_splits": n_splits,
        "n_repeats": n_repeats,
        "random_state": random_state,
        "version": __version__,
    }
    return scores


def _check_classes(classes: Array, codes: Array, n_splits: int) -> None:
    if len(classes) < 2:
        raise InputError(f"every sample has the label {listed(classes)}; two classes are needed")
    if (small := np.bincount(codes) < n_splits).any():
        raise InputError(
            f"each of {n_splits} folds needs every class, but there are fewer samples of "
            f"{listed(classes[small])}; lower n_splits (--n-splits), or drop those classes"
        )


def _position(classes: Array, positive: Any) -> int | None:
    if positive is None:
        return None
    found = [i for i, name in enumerate(classes) if name == positive or str(name) == str(positive)]
    if not found:
        raise InputError(f"positive is {positive!r}, but the classes are {listed(classes)}")
    return found[0]


class _Trial(NamedTuple):
    model: str
    repeat: int
    fold: int
    test: Array


@dataclass(frozen=True)
class _Study:
    table: Table
    codes: Array
    positive: int | None
    metrics: dict[str, Metric]
    igtd: IGTD
    preprocessor: Preprocessor | None
    training: Training
    seed: int

    def rows(self, chosen: Array) -> Table:
        obs = pd.DataFrame(index=pd.RangeIndex(len(chosen)))
        values = blocks.as_block(self.table.values[chosen])
        return replace(self.table, values=values, read_obs=obs.copy)


def _run_trial(study: _Study, trial: _Trial) -> tuple[Any, ...]:
    torch.set_num_threads(1)
    rows = np.setdiff1d(np.arange(len(study.codes)), trial.test)
    train, test, codes = study.rows(rows), study.rows(trial.test), study.codes[rows]
    # Every model of a fold starts from the same weights and watches the same samples.
    layout_rng, network_rng = np.random.default_rng([study.seed, trial.repeat, trial.fold]).spawn(2)
    with serial_blas():
        if study.preprocessor is not None:
            steps = clone(study.preprocessor).fit(train)
            train, test = steps.transform_table(train), steps.transform_table(test)
        if trial.model in study.metrics:
            options = {
                "metric": study.metrics[trial.model],
                "random_state": layout_rng.integers(2**63),
            }
            painter = clone(study.igtd).set_params(**options).fit(train).painter(train)
        else:
            painter = study.igtd.unarranged(train)
            painter = replace(painter, pixels=layout_rng.permutation(painter.pixels))
        if trial.model == LINEAR:
            linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            linear.fit(painter.scaled(train.values), codes)
            predicted = linear.predict_proba(painter.scaled(test.values))
        else:
            n_classes = study.codes.max() + 1
            network = study.training.fit(painter(train.values), codes, n_classes, network_rng)
            predicted = probabilities(network, painter(test.values))
    return *trial[:3], *_scores(study.codes[trial.test], predicted, study.positive)


def _scores(truth: Array, predicted: Array, positive: int | None) -> tuple[float, ...]:
    guess = predicted.argmax(axis=1)
    scored = range(predicted.shape[1]) if positive is None else [positive]
    precision, recall, f1, _ = sklearn.metrics.precision_recall_fscore_support(
        truth, guess, labels=scored, average="macro", zero_division=0
    )
    auc = np.mean([sklearn.metrics.roc_auc_score(truth == c, predicted[:, c]) for c in scored])
    return float(np.mean(guess == truth)), precision, recall, f1, float(auc)
