"""`dc.nn.IGTDClassifier`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data.labels import class_codes
from daskcorr.data.moments import gene_moments
from daskcorr.errors import InputError, seed, whole_number
from daskcorr.formats.channels import Channels, as_channels, with_rows
from daskcorr.igtd.transformer import IGTD
from daskcorr.metrics import Metric
from daskcorr.nn import saliency, splits
from daskcorr.nn.folds import fitted_on, preprocessed, without_poor_cells
from daskcorr.nn.images import Images, at_hand
from daskcorr.nn.network import CNN
from daskcorr.nn.training import Training, check_device, probabilities, serial_torch
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.types import Array


class IGTDClassifier(ClassifierMixin, BaseEstimator):
    """Preprocessing, an IGTD layout and the CNN, fitted and saved as one.

    The options from `metric` to `max_steps` are those of `dc.IGTD`. An atlas on disk is streamed,
    and new data is matched by feature name.

    Args:
        preprocessor: Steps to fit first.
        layer: A layer of an AnnData to use in place of `X`, when fitting and predicting alike.
        use_rep: An entry of `obsm`, likewise.
        max_epochs: The limit on training.
        device: Where torch runs, such as "cuda". A saved model loads with "cpu".
        random_state: Seeds the layout, the weights and the batches.

    Attributes:
        classes_: The sorted classes.
        preprocessor_: The fitted steps, or those that the training data had been through, or None.
        igtd_: The fitted layout.
        network_: The `dc.nn.CNN`, made afresh from `weights_`.
        losses_: The loss on the rows held back for early stopping, at each check.
    """

    def __init__(
        self,
        metric: str | Metric = "euclidean",
        *,
        shape: tuple[int, int] | str = "auto",
        error: str = "abs",
        pixel_distance: str = "euclidean",
        n_features: int | None = None,
        select_by: str = "variance",
        scale: bool = True,
        channel_weights: Sequence[float] | None = None,
        method: str = "fast",
        max_steps: int = 30_000,
        preprocessor: Preprocessor | None = None,
        layer: str | None = None,
        use_rep: str | None = None,
        max_epochs: int = 100,
        device: str = "cpu",
        random_state: int | None = 0,
    ) -> None:
        self.metric = metric
        self.shape = shape
        self.error = error
        self.pixel_distance = pixel_distance
        self.n_features = n_features
        self.select_by = select_by
        self.scale = scale
        self.channel_weights = channel_weights
        self.method = method
        self.max_steps = max_steps
        self.preprocessor = preprocessor
        self.layer = layer
        self.use_rep = use_rep
        self.max_epochs = max_epochs
        self.device = device
        self.random_state = random_state

    def layout(self) -> IGTD:
        """The `dc.IGTD` that the options describe, not yet fitted."""
        return IGTD(**{name: getattr(self, name) for name in IGTD().get_params()})

    def _tables(self, data: Any) -> Channels:
        return as_channels(data, layer=self.layer, use_rep=self.use_rep)

    def fit(self, data: Any, y: Any = None, *, label: Any = None, groups: Any = None) -> Self:
        """Fit every step. `y`, or `label`, and `groups` are a column's name or one value a row.

        With `groups`, the rows held back for early stopping are whole groups.
        """
        if (y is None) == (label is None):
            raise InputError("give the classes once, as y or as label")
        tables = self._tables(data)
        tables[0], classes, codes = class_codes(tables[0], label if y is None else y)
        if groups is not None:
            tables[0], _, groups = class_codes(tables[0], groups, "group")
        splits.check_classes(classes)
        igtd = self.layout()
        training, rng = (
            Training(self.max_epochs, self.device),
            np.random.default_rng(seed(self.random_state)),
        )
        igtd.check_after(self.preprocessor, tables)
        tables, codes, groups = without_poor_cells(tables, self.preprocessor, codes, groups)
        inherited = frozen.steps_of(tables[0]) if len(tables) == 1 else None
        steps, tables = fitted_on(at_hand(tables, load=True), self.preprocessor)
        painter = igtd.fit(tables).painter(tables)
        network = CNN.for_images(painter, len(classes), rng)
        with serial_torch():
            self.losses_ = training.fit(network, Images(tables, painter), codes, groups, rng)
        self.classes_, self.preprocessor_, self.igtd_ = classes, steps or inherited, igtd
        self.weights_, self.sizes_ = network.flat_weights(), network.sizes
        means = [
            gene_moments(table).mean[own]
            for table, own in zip(tables, painter.columns, strict=True)
        ]
        self.mean_pixels_ = (np.array(means) - painter.scaling[:, 0]) * painter.scaling[:, 1]
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of features in the data that was fitted."""
        return len(((self.preprocessor and self.preprocessor_) or self.igtd_).genes_)

    @property
    def network_(self) -> CNN:
        """The trained network, on `device`."""
        network = CNN(self.igtd_.shape_, len(self.classes_), **self.sizes_)
        network.load_flat_weights(self.weights_)
        check_device(self.device)
        return network.to(self.device).eval()

    def _last_step(self, tables: Channels) -> tuple[Channels, Preprocessor | None]:
        """The tables before the last of the steps that they still need, and that step."""
        check_is_fitted(self)
        needed = [self.preprocessor_] if self.preprocessor and self.preprocessor_ else []
        if tables[0].origin or tables[0].history:
            needed = frozen.still_needed(tables[0], self.preprocessor_)
        for step in needed[:-1]:
            tables = [step.transform_table(tables[0])]
        return tables, needed[-1] if needed else None

    def _images(self, tables: Channels, steps: Preprocessor | None) -> Images:
        tables = preprocessed(tables, steps, load=False)
        return Images(tables, self.igtd_.painter(tables))

    def predict_proba(self, data: Any) -> Array:
        """Each row's probability of each of `classes_`."""
        images = self._images(*self._last_step(self._tables(data)))
        with serial_torch():
            return probabilities(self.network_, images)

    def predict(self, data: Any) -> Array:
        """Each row's likeliest class."""
        best = self.predict_proba(data).argmax(axis=1)
        return self.classes_[best]

    def score(self, data: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. `y` is a column's name, or one label a row."""
        tables = self._tables(data)
        tables[0], classes, codes = class_codes(tables[0], y)
        return self.accuracy(self.predict(tables), classes[codes], sample_weight)

    @staticmethod
    def accuracy(guesses: Array, truth: Array, weights: Any = None) -> float:
        """The share of right guesses. A class is the same as a number and as text."""
        if (guesses.dtype.kind == "O") != (truth.dtype.kind == "O"):
            guesses, truth = guesses.astype(str), truth.astype(str)
        return float(np.average(guesses == truth, weights=weights))

    def saliency(self, data: Any, *, max_samples: int = 2_000) -> xr.Dataset:
        """How much each gene moves the network's answers, for the rows it puts in each class.

        A gene's effect in a row is the gradient of the predicted class's margin, times the gene's
        departure from its training mean. Up to `max_samples` random rows are used.

        Returns:
            Over `label` and `var`: `saliency`, the mean size of the effect, and `direction`, the
            mean gradient, which is positive where more of the gene favours the class. `image` is
            the saliency by pixel, and `n_samples` the rows in each class; with none, all are NaN.
        """
        check_is_fitted(self)
        tables, rng = (
            at_hand(self._tables(data), load=False),
            np.random.default_rng(seed(self.random_state)),
        )
        rows = np.sort(
            rng.permutation(tables[0].shape[0])[: whole_number("max_samples", max_samples)]
        )
        tables, steps = self._last_step([with_rows(table, rows).loaded() for table in tables])
        images = self._images(tables, steps)
        with serial_torch():
            found = saliency.by_class(
                self.network_,
                images,
                self.mean_pixels_,
                steps,
                tables[0],
                len(self.classes_),
            )
        genes = self.igtd_.features_
        if steps and steps.n_pcs:
            genes = steps.without_components().get_feature_names_out()
        return found.assign_coords(label=self.classes_, var=genes.to_numpy())
