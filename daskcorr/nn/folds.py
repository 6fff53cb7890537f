"""One model on one fold. Whatever is fitted here sees only the training rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone

from daskcorr.data.labels import class_codes
from daskcorr.data.moments import gene_moments
from daskcorr.formats.channels import Channels, with_rows
from daskcorr.igtd.options import check_after, unarranged
from daskcorr.igtd.painting import Painter
from daskcorr.igtd.transformer import IGTD, painter_of
from daskcorr.metrics import Metric
from daskcorr.nn import linear, scores, splits
from daskcorr.nn.images import Images, at_hand
from daskcorr.nn.network import network_for
from daskcorr.nn.training import Training, probabilities
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.runtime.blas import serial_blas
from daskcorr.types import Array


class Trial(NamedTuple):
    """A model, which is a metric's name or a control's, and a fold."""

    model: str
    repeat: int
    fold: int


def preprocessed(tables: Channels, steps: Preprocessor | None, *, load: bool = True) -> Channels:
    """The tables after the fitted `steps`, if any, without their history, and `at_hand`."""
    tables = [steps.transform_table(one) if steps else one for one in tables]
    return at_hand([replace(one, history={}) if one.history else one for one in tables], load=load)


def fitted_on(tables: Channels, steps: Preprocessor | None) -> tuple[Any, Channels]:
    """A copy of `steps` fitted on the tables, and the tables after it."""
    if steps is None:
        return None, preprocessed(tables, None)
    steps = clone(steps)
    return steps, preprocessed([steps.fit_table(tables[0])], None)


def labelled(
    tables: Channels, label: Any, groups: Any, igtd: IGTD, steps: Preprocessor | None
) -> tuple[Channels, Array, Array, Array | None]:
    """The tables, the classes, and each row's class and group, less the rows that `steps` drop.

    Labels or options that cannot work are refused before the values are read.
    """
    tables[0], classes, codes = class_codes(tables[0], label)
    if groups is not None:
        tables[0], _, groups = class_codes(tables[0], groups, "group")
    splits.check_classes(classes)
    check_after(igtd, steps, tables)
    if steps is not None and steps.cells:
        flags = steps.cells.flags(tables[0])
        tables, codes = [steps.cells.applied(tables[0], flags)], codes[flags]
        groups = None if groups is None else groups[flags]
    return tables, classes, codes, groups


@dataclass(frozen=True)
class Study:
    """All that the folds share. `layouts` holds each model's, if they are fitted once."""

    tables: Channels
    codes: Array
    groups: Array | None
    folds: Array
    positive: int | None
    metrics: dict[str, Metric]
    igtd: IGTD
    preprocessor: Preprocessor | None
    training: Training
    seed: int
    layouts: dict[str, Painter] = field(default_factory=dict)

    def layout(self, model: str, tables: Channels, seed: int) -> Painter:
        """The selection, scaling and pixels that `tables` give. A control's are not arranged."""
        if model in scores.CONTROLS:
            return unarranged(self.igtd, tables)
        igtd = clone(self.igtd).set_params(metric=self.metrics[model], random_state=seed)
        return painter_of(igtd.fit(tables), tables)

    def run(self, trial: Trial) -> tuple[Any, ...]:
        """The trial and its scores."""
        torch.set_num_threads(1)
        is_tested = self.folds[trial.repeat] == trial.fold
        # Every model of a fold starts from the same weights and watches the same samples.
        rngs = np.random.default_rng([self.seed, trial.repeat, trial.fold]).spawn(2)
        with serial_blas():
            train, test = self._images(trial.model, is_tested, rngs[0])
            codes, n_classes = self.codes[~is_tested], self.codes.max() + 1
            groups = None if self.groups is None else self.groups[~is_tested]
            values = len(self.codes) * train.painter.columns.size
            if trial.model == scores.LINEAR and values <= linear.SOLVED_UP_TO:
                found = linear.solved(train, test, codes, n_classes)
            elif trial.model == scores.LINEAR:
                control = linear.Standardised(train, n_classes)
                replace(self.training, swapped=0).fit(control, train, codes, groups, rngs[1])
                found = probabilities(control, test)
            else:
                network = network_for(train.painter, n_classes, rngs[1])
                self.training.fit(network, train, codes, groups, rngs[1])
                found = probabilities(network, test)
        return *trial, *scores.of_fold(self.codes[is_tested], found, self.positive)

    def _images(self, model: str, is_tested: Array, rng: np.random.Generator) -> list[Images]:
        train, test = (
            [with_rows(table, np.flatnonzero(chosen)) for table in self.tables]
            for chosen in (~is_tested, is_tested)
        )
        if self.preprocessor is not None:
            steps, train = fitted_on(train, self.preprocessor)
            test = preprocessed(test, steps)
        if model not in self.layouts:
            painter = self.layout(model, train, int(rng.integers(2**63)))
        elif self.igtd.scale:
            painter = self.layouts[model].rescaled([gene_moments(table) for table in train])
        else:
            painter = self.layouts[model]
        if model == scores.SHUFFLED:
            painter = replace(painter, pixels=rng.permutation(painter.pixels))
        return [Images(train, painter), Images(test, painter)]
