"""What a network's answers hang on, by pixel and by gene."""

import numpy as np
import torch
import xarray as xr
from torch import nn

from daskcorr.data import blocks
from daskcorr.data.table import Table
from daskcorr.nn.images import Images
from daskcorr.nn.training import LARGEST_BATCH, for_each_class
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.types import Array


def by_class(
    network: nn.Module,
    images: Images,
    centre: Array,
    steps: Preprocessor | None,
    raw: Table,
    n_classes: int,
) -> xr.Dataset:
    """What `IGTDClassifier.saliency` returns, but for the names.

    `centre` is the mean of each channel's scaled features. If they are the components that `steps`
    make of `raw`, the gradient is taken back through the loadings to the genes.
    """
    painter, sums = images.painter, list[Array]()
    genes = steps.without_components().transform_table(raw) if steps and steps.n_pcs else None
    for batch, rows in images.batches(images.order(LARGEST_BATCH)):
        classes, slope = _gradient(network, batch)
        values, gradient = (x.flatten(2).numpy()[..., painter.pixels] for x in (batch, slope))
        of_pixels = effects = np.abs(gradient * (values - centre)).sum(axis=1)
        slopes = (gradient * (painter.span > 0)).sum(axis=1)
        if steps and genes:
            loadings = np.asarray(steps.components_)[painter.columns[0]]
            slopes = slopes * painter.scaling[0, 1] @ loadings
            effects = np.abs(slopes * (blocks.dense(genes.values[rows]) - steps.centre_))
        members = (classes == np.arange(n_classes)[:, None]).astype(float)
        parts = [members @ x for x in (effects, slopes, of_pixels, np.ones((len(rows), 1)))]
        sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else parts
    effects, slopes, of_pixels = (x / np.where(sums[3] > 0, sums[3], np.nan) for x in sums[:3])
    image = np.zeros((n_classes, *painter.shape))
    image.reshape(n_classes, -1)[:, painter.pixels] = of_pixels
    return xr.Dataset(
        {
            "saliency": (("label", "var"), effects),
            "direction": (("label", "var"), slopes),
            "image": (("label", "row", "column"), image),
            "n_samples": ("label", sums[3][:, 0].astype(np.int64)),
        }
    )


def _gradient(network: nn.Module, batch: torch.Tensor) -> tuple[Array, torch.Tensor]:
    """The predicted classes, and the gradient of each one's logit less the mean of the others."""
    with torch.enable_grad():
        inputs = batch.detach().to(next(network.parameters()).device).requires_grad_()
        logits = for_each_class(network(inputs))
        best, classes = logits.max(dim=1)
        margins = best - (logits.sum(dim=1) - best) / (logits.shape[1] - 1)
        (gradient,) = torch.autograd.grad(margins.sum(), inputs)
    return classes.cpu().numpy(), gradient.cpu()
