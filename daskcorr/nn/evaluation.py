"""`dc.nn.cross_validate`: networks on IGTD images, beside two controls on the same folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from daskcorr import __version__
from daskcorr.errors import InputError, listed, one_of, seed, whole_number
from daskcorr.formats.channels import as_channels, unnamed_rows
from daskcorr.igtd.transformer import IGTD
from daskcorr.metrics import Metric, get_metric
from daskcorr.nn import demands, splits
from daskcorr.nn.fold_checkpoints import Ledger
from daskcorr.nn.folds import Study, Trial, fitted_on, labelled
from daskcorr.nn.images import at_hand
from daskcorr.nn.scores import CONTROLS, LINEAR, SHUFFLED
from daskcorr.nn.training import Training, serial_torch
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime import memory, task_context
from daskcorr.runtime.scheduling import run
from daskcorr.store.fingerprints import digest
from daskcorr.types import Array

LAYOUTS = ("fold", "once")


def cross_validate(
    data: Any,
    *,
    label: Any,
    metrics: Sequence[str | Metric] = ("euclidean",),
    groups: Any = None,
    n_splits: int = 10,
    n_repeats: int = 10,
    max_folds: int | None = None,
    layout: str = "fold",
    preprocessor: Preprocessor | None = None,
    positive: Any = None,
    max_epochs: int = 100,
    device: str = "cpu",
    checkpoint: Any = None,
    finished: pd.DataFrame | None = None,
    random_state: int | None = 0,
    **igtd_options: Any,
) -> pd.DataFrame:
    """Repeated stratified cross-validation of the CNN, with one layout for each metric.

    Two controls run on the same folds and features: "linear", a standardised logistic regression,
    and "shuffled", the CNN on a random layout. Preprocessing, selection, scaling, layout and
    early stopping see only the training fold.

    Args:
        data: Anything `dc.IGTD` takes. An atlas on disk is streamed.
        label: A column's name, or one label a row.
        metrics: The feature distances to lay images out by.
        groups: A column's name, or one value a row. Rows that share one, such as a donor's cells,
            stay in one fold.
        n_splits: Folds. Every class needs at least this many samples; or, with `groups`, to be
            in two groups.
        n_repeats: How often the samples are split afresh.
        max_folds: Run only the first few folds of each repeat. With 1, it is a held-out test.
        layout: "fold", or "once" to fit the preprocessing, selection and layout on all rows,
            without their labels, which is cheaper. Scaling is still fitted in each fold.
        preprocessor: Steps to fit in each training fold.
        positive: The class whose precision, recall, F1 and AUC are given, in place of the mean
            over classes.
        max_epochs: The limit on training.
        device: Where torch trains, such as "cuda".
        checkpoint: A path that keeps finished folds. The same call goes on from there, also with
            more metrics or repeats.
        finished: Scores from an earlier call with the same data and options, which are taken on
            trust and not run again.
        random_state: Seeds the folds, layouts and networks.
        **igtd_options: Those of `dc.IGTD`, such as `n_features`.

    Returns:
        One row for each model, repeat and fold, with `accuracy`, `precision`, `recall`, `f1`
        and `auc`. `dc.nn.compare_models` tests the differences.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(60, n_dims=9, n_types=2)
        >>> quick = {"n_splits": 2, "n_repeats": 1, "max_epochs": 2}
        >>> scores = dc.nn.cross_validate(cells, label="label", **quick)
        >>> scores["model"].tolist()
        ['euclidean', 'euclidean', 'shuffled', 'shuffled', 'linear', 'linear']
    """
    n_splits = whole_number("n_splits", n_splits, least=2)
    n_repeats = whole_number("n_repeats", n_repeats)
    n_folds = n_splits if max_folds is None else min(whole_number("max_folds", max_folds), n_splits)
    one_of("layout", layout, LAYOUTS)
    for option in igtd_options:
        one_of("an option of IGTD", option, sorted(IGTD().get_params().keys() - {"metric"}))
    igtd, records, random_state = IGTD(**igtd_options), _by_name(metrics), seed(random_state)
    training = Training(max_epochs, device)
    tables, classes, codes, groups = labelled(as_channels(data), label, groups, igtd, preprocessor)
    folds = splits.fold_numbers(classes, codes, groups, n_splits, n_repeats, random_state)
    scored = _position(classes, positive)
    tables = at_hand(tables, load=True)
    for table in tables:
        table.require_complete("training")

    options = igtd.get_params(), preprocessor and preprocessor.options(), layout, max_epochs
    sums = [(table.survey.digest, list(table.var_names)) for table in tables]
    job = digest(sums, codes, groups, n_splits, scored, options, random_state)
    versions = {name: digest(metric.name, dict(metric.options)) for name, metric in records.items()}
    ledger = Ledger(checkpoint, job, versions, finished)
    trials = [
        Trial(model, repeat, fold)
        for model in (*records, SHUFFLED, LINEAR)
        for repeat in range(n_repeats)
        for fold in range(n_folds)
    ]
    if waiting := [trial for trial in trials if trial not in ledger]:
        tables = [unnamed_rows(replace(table, history={})) for table in tables]
        study = Study(
            tables,
            codes,
            groups,
            folds,
            scored,
            records,
            igtd,
            preprocessor,
            training,
            random_state,
        )
        if layout == "once":
            study = _laid_out_once(study, list(dict.fromkeys(trial.model for trial in waiting)))
        stays = not memory.workers_hold(demands.IMPORTS, "cross-validation")
        with serial_torch(), ledger.journal, task_context.staying(stays):
            how: Any = {"label": "cross-validation", "imports": demands.IMPORTS}
            run(Study.run, waiting, study, consume=ledger.add, **how)
    scores = ledger.table(trials)
    scores.attrs = {
        "classes": list(map(str, classes)),
        "positive": None if positive is None else str(positive),
        "n_groups": None if groups is None else int(groups.max() + 1),
        "n_splits": n_splits,
        "n_repeats": n_repeats,
        "layout": layout,
        "random_state": random_state,
        "version": __version__,
    }
    return scores


def _laid_out_once(study: Study, models: list[str]) -> Study:
    tables = fitted_on(study.tables, study.preprocessor)[1]
    layouts = {model: study.layout(model, tables, study.seed) for model in models}
    return replace(study, tables=tables, preprocessor=None, layouts=layouts)


def _by_name(metrics: Sequence[str | Metric]) -> dict[str, Metric]:
    found: dict[str, Metric] = {}
    for metric in [metrics] if isinstance(metrics, str | Metric) else metrics:
        name, record = getattr(metric, "name", str(metric)), get_metric(metric)
        if name in CONTROLS or (name in found and found[name].options != record.options):
            raise InputError(f"two models would be called {name!r}; give the metric another name")
        found[name] = record
    return found


def _position(classes: Array, positive: Any) -> int | None:
    if positive is None:
        return None
    found = [i for i, name in enumerate(classes) if name == positive or str(name) == str(positive)]
    if not found:
        raise InputError(f"positive is {positive!r}, but the classes are {listed(classes)}")
    return found[0]
