"""Scoring a test fold, and comparing models over many."""

from typing import Any

import numpy as np
import pandas as pd
import sklearn.metrics
from scipy import stats

from daskcorr.errors import InputError, one_of
from daskcorr.types import Array

LINEAR, SHUFFLED = CONTROLS = "linear", "shuffled"
KEYS = ("model", "repeat", "fold")
SCORES = ("accuracy", "precision", "recall", "f1", "auc")


def accuracy(guesses: Array, truth: Array, weights: Any = None) -> float:
    """The share of right guesses. A class is the same as a number and as text."""
    if (guesses.dtype.kind == "O") != (truth.dtype.kind == "O"):
        guesses, truth = guesses.astype(str), truth.astype(str)
    return float(np.average(guesses == truth, weights=weights))


def of_fold(truth: Array, predicted: Array, positive: int | None) -> tuple[float, ...]:
    """The `SCORES` of these probabilities. One that the fold's classes leave undefined is NaN."""
    guess, present = predicted.argmax(axis=1), np.unique(truth)
    scored = present if positive is None else present[present == positive]
    precision = recall = f1 = auc = np.nan
    if len(scored):
        precision, recall, f1, _ = sklearn.metrics.precision_recall_fscore_support(
            truth, guess, labels=scored, average="macro", zero_division=0
        )
    if len(scored) and len(present) > 1:
        auc = np.mean([sklearn.metrics.roc_auc_score(truth == c, predicted[:, c]) for c in scored])
    return accuracy(guess, truth), float(precision), float(recall), float(f1), float(auc)


def compare_models(
    scores: pd.DataFrame, *, score: str = "accuracy", n_splits: int | None = None
) -> pd.DataFrame:
    """Each model's mean score, and its paired difference from each control with a p-value.

    The test is the corrected resampled t-test of Nadeau and Bengio, two-sided. Folds share most
    of their training rows, so a plain paired test would find gaps that are not there.

    Args:
        scores: From `cross_validate`.
        score: The column to compare.
        n_splits: The number of folds, if `scores` has lost its `attrs` and lacks some.

    Returns:
        One row a model, with `mean`, `sd`, `gain_linear`, `p_linear`, `gain_shuffled` and
        `p_shuffled`. The p-values are not corrected for the number of models.

    Examples:
        >>> import pandas as pd
        >>> import daskcorr as dc
        >>> scores = pd.DataFrame({"model": ["euclidean"] * 3 + ["linear"] * 3, "repeat": 0})
        >>> scores["fold"] = [0, 1, 2, 0, 1, 2]
        >>> scores["accuracy"] = [0.9, 0.8, 1.0, 0.8, 0.8, 0.8]
        >>> dc.nn.compare_models(scores).round(2)
               model  mean   sd  gain_linear  p_linear
        0  euclidean   0.9  0.1          0.1      0.39
        1     linear   0.8  0.0          NaN       NaN
    """
    one_of("score", score, SCORES)
    if not {*KEYS, score} <= set(scores) or scores.duplicated(list(KEYS)).any():
        raise InputError("scores must be one table from cross_validate, with each fold once")
    n_splits = n_splits or scores.attrs.get("n_splits") or scores["fold"].max() + 1
    folds = scores.pivot(index=["repeat", "fold"], columns="model", values=score)
    folds = folds[scores["model"].unique()]
    found = {"mean": folds.mean(), "sd": folds.std()}
    for control in (name for name in CONTROLS if name in folds):
        gains = folds.sub(folds[control], axis=0)
        error = np.sqrt(gains.var() * (1 / gains.count() + 1 / max(n_splits - 1, 1)))
        t = (gains.mean().abs() / error).mask((error == 0) & (gains.mean() == 0), 0)
        found[f"gain_{control}"] = gains.mean().drop(control)
        found[f"p_{control}"] = (2 * t.combine(gains.count() - 1, stats.t.sf)).drop(control)
    return pd.DataFrame(found, index=folds.columns).reset_index()
