"""`dc.nn.IGTDClassifier`."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from daskcorr.data.labels import class_codes
from daskcorr.data.moments import gene_moments
from daskcorr.errors import InputError, seed, whole_number
from daskcorr.formats.channels import Channels, as_channels, with_rows
from daskcorr.igtd.options import LayoutOptions
from daskcorr.igtd.transformer import IGTD, painter_of
from daskcorr.nn import saliency, scores
from daskcorr.nn.folds import fitted_on, labelled, preprocessed
from daskcorr.nn.images import Images, at_hand
from daskcorr.nn.network import CNN, flat_weights, load_flat_weights, network_for
from daskcorr.nn.training import Training, check_device, probabilities, serial_torch
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.types import Array


@dataclass(eq=False, repr=False, kw_only=True)
class IGTDClassifier(ClassifierMixin, BaseEstimator, LayoutOptions):
    """Preprocessing, an IGTD layout and the CNN, fitted and saved as one.

    An atlas on disk is streamed, and new data is matched by feature name.

    Args:
        metric: The distance between features, by which they are laid out.
        shape: The images' (height, width), or "auto" for the smallest square.
        error: "abs" or "squared" differences between feature ranks and pixel ranks.
        pixel_distance: "euclidean" or "manhattan".
        n_features: Keep this many features, those that vary most.
        select_by: "variance", "sd" (the same order) or "mad".
        scale: Scale each feature to 0..1 before the distances, and in the images.
        channel_weights: How much each table of a list counts in the selection and the layout.
        method: The search for the layout: "fast" or "published".
        max_steps: The limit on the published search.
        random_state: Seeds the layout, the weights and the batches.
        preprocessor: Steps to fit first.
        layer: A layer of an AnnData to use in place of `X`, when fitting and predicting alike.
        use_rep: An entry of `obsm`, likewise.
        max_epochs: The limit on training.
        device: Where torch runs, such as "cuda". A saved model loads with "cpu".

    Attributes:
        classes_: The sorted classes.
        preprocessor_: The fitted steps, or those that the training data had been through, or None.
        igtd_: The fitted layout.
        network_: The `dc.nn.CNN`, made afresh from `weights_`.
        losses_: The loss on the rows held back for early stopping, at each check.
        n_features_in_: The number of features in the data that was fitted.

    Examples:
        >>> import daskcorr as dc
        >>> counts = dc.datasets.counts(40, 50, n_types=2)
        >>> steps = dc.Preprocessor(log1p=True)
        >>> model = dc.nn.IGTDClassifier(preprocessor=steps, n_features=16, max_epochs=2)
        >>> model.fit(counts, "label").igtd_.shape_
        (4, 4)
    """

    preprocessor: Preprocessor | None = None
    layer: str | None = None
    use_rep: str | None = None
    max_epochs: int = 100
    device: str = "cpu"

    def _tables(self, data: Any) -> Channels:
        return as_channels(data, layer=self.layer, use_rep=self.use_rep)

    def fit(self, data: Any, y: Any = None, *, label: Any = None, groups: Any = None) -> Self:
        """Fit the preprocessing, the layout and the network.

        Args:
            data: Anything `dc.IGTD` takes.
            y: A column's name, or one label a row.
            label: Another name for `y`.
            groups: A column's name, or one value a row. The rows held back for early stopping are
                then whole groups.

        Returns:
            The fitted model.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
            >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
            >>> model.classes_.tolist()
            ['type_00', 'type_01']
        """
        if (y is None) == (label is None):
            raise InputError("give the classes once, as y or as label")
        igtd = IGTD(**{option.name: getattr(self, option.name) for option in fields(LayoutOptions)})
        training = Training(self.max_epochs, self.device)
        rng = np.random.default_rng(seed(self.random_state))
        tables, classes, codes, groups = labelled(
            self._tables(data), label if y is None else y, groups, igtd, self.preprocessor
        )
        inherited = frozen.steps_of(tables[0]) if len(tables) == 1 else None
        steps, tables = fitted_on(at_hand(tables, load=True), self.preprocessor)
        painter = painter_of(igtd.fit(tables), tables)
        network = network_for(painter, len(classes), rng)
        with serial_torch():
            self.losses_ = training.fit(network, Images(tables, painter), codes, groups, rng)
        self.classes_, self.preprocessor_, self.igtd_ = classes, steps or inherited, igtd
        self.weights_, self.sizes_ = flat_weights(network), network.sizes
        means = [gene_moments(one).mean[painter.columns[i]] for i, one in enumerate(tables)]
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
        load_flat_weights(network, self.weights_)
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
        return Images(tables, painter_of(self.igtd_, tables))

    def predict_proba(self, data: Any) -> Array:
        """Each row's probability of each class.

        Args:
            data: Anything `dc.IGTD` takes, with the features that were fitted.

        Returns:
            A row for each sample, and a column for each of `classes_`.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
            >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
            >>> model.predict_proba(cells).shape
            (40, 2)
        """
        images = self._images(*self._last_step(self._tables(data)))
        with serial_torch():
            return probabilities(self.network_, images)

    def predict(self, data: Any) -> Array:
        """Each row's likeliest class.

        Args:
            data: Anything `dc.IGTD` takes, with the features that were fitted.

        Returns:
            One of `classes_` for each sample.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
            >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
            >>> model.predict(cells).shape
            (40,)
        """
        best = self.predict_proba(data).argmax(axis=1)
        return self.classes_[best]

    def score(self, data: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on labelled data.

        Args:
            data: Anything `dc.IGTD` takes, with the features that were fitted.
            y: A column's name, or one label a row.
            sample_weight: How much each row counts.

        Returns:
            The share of the rows whose class is predicted rightly.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
            >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
            >>> model.score(cells, model.predict(cells))
            1.0
        """
        tables = self._tables(data)
        tables[0], classes, codes = class_codes(tables[0], y)
        return scores.accuracy(self.predict(tables), classes[codes], sample_weight)

    def saliency(self, data: Any, *, max_samples: int = 2_000) -> xr.Dataset:
        """How much each gene moves the network's answers, for the rows it puts in each class.

        A gene's effect in a row is the gradient of the predicted class's margin, times the gene's
        departure from its training mean.

        Args:
            data: Anything `dc.IGTD` takes, with the features that were fitted.
            max_samples: Up to this many random rows are used.

        Returns:
            Over `label` and `var`: `saliency`, the mean size of the effect, and `direction`, the
            mean gradient, which is positive where more of the gene favours the class. `image` is
            the saliency by pixel, and `n_samples` the rows in each class; with none, all are NaN.

        Examples:
            >>> import daskcorr as dc
            >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
            >>> model = dc.nn.IGTDClassifier(max_epochs=2).fit(cells, "label")
            >>> model.saliency(cells)["saliency"].shape
            (2, 9)
        """
        check_is_fitted(self)
        tables = at_hand(self._tables(data), load=False)
        rng = np.random.default_rng(seed(self.random_state))
        rows = rng.permutation(tables[0].shape[0])[: whole_number("max_samples", max_samples)]
        rows.sort()
        tables, steps = self._last_step([with_rows(table, rows).loaded() for table in tables])
        images = self._images(tables, steps)
        with serial_torch():
            found = saliency.by_class(
                self.network_, images, self.mean_pixels_, steps, tables[0], len(self.classes_)
            )
        genes = self.igtd_.features_
        if steps and steps.n_pcs:
            genes = steps.without_components().get_feature_names_out()
        return found.assign_coords(label=self.classes_, var=genes.to_numpy())
