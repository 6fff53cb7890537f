"""The linear control: a logistic regression on standardised features."""

import math

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from daskcorr.data import blocks
from daskcorr.data.moments import gene_moments
from daskcorr.nn.images import Images
from daskcorr.runtime import memory
from daskcorr.types import Array

# Past this many values, it is fitted from batches, as the networks are.
SOLVED_UP_TO = 2**26
VALUE_BYTES = 16


def solved(train: Images, test: Images, codes: Array, n_classes: int) -> Array:
    """The probabilities of the classes for `test`, from a fit on all of `train` at once."""
    values = (len(train) + len(test)) * train.painter.columns.size
    memory.require(VALUE_BYTES * values, "the linear control", "keep fewer features")
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression(max_iter=1000))
    found = np.zeros((len(test), n_classes))
    found[:, np.unique(codes)] = model.fit(_features(train), codes).predict_proba(_features(test))
    return found


def _features(images: Images) -> Array:
    def kept(channel: int, block: Array) -> Array:
        return blocks.dense(blocks.columns(images.painter.columns[channel], block))

    each = (np.concatenate(table.scan(kept, c)) for c, table in enumerate(images.tables))
    return np.concatenate(list(each), axis=1, dtype=np.float64)


class Standardised(nn.Module):
    """One dense layer, from zero, on pixels standardised by the moments of `images`."""

    def __init__(self, images: Images, n_classes: int) -> None:
        super().__init__()
        painter = images.painter
        centre, factor = np.zeros((2, len(images.tables), math.prod(painter.shape)), np.float32)
        for channel, table in enumerate(images.tables):
            moments = gene_moments(table)[painter.columns[channel]]
            low, scale = painter.scaling[channel]
            sd = np.sqrt(moments.variance) * scale
            centre[channel, painter.pixels] = (moments.mean - low) * scale
            factor[channel, painter.pixels] = 1 / np.where(sd > 0, sd, np.inf)
        self.centre = nn.Buffer(torch.from_numpy(centre.ravel()))
        self.factor = nn.Buffer(torch.from_numpy(factor.ravel()))
        outputs = 1 if n_classes == 2 else n_classes
        self.weight = nn.Parameter(torch.zeros(outputs, centre.size))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        values = (images.flatten(1) - self.centre) * self.factor
        return nn.functional.linear(values, self.weight, self.bias)
