"""The steps that only rescale: each sample to a total, by a logarithm, and each gene."""

from typing import Any

import numpy as np

from daskcorr.preprocessing.operations import Projection, Selection
from daskcorr.preprocessing.steps import Step, Training


class Depth(Step):
    """Gives every sample the same total."""

    target_sum: float
    words = {"target_sum": "each sample was scaled to a total of {:,g}"}
    lowest = 0
    is_logged = False

    def operation(self) -> Selection:
        return Selection(target_sum=self.target_sum)


class Logarithm(Step):
    """log(1 + x)."""

    words = {"log1p": "values were transformed by log(1 + x)"}
    lowest = np.nextafter(-1, 0)
    is_logged = True

    def operation(self) -> Selection:
        return Selection(log1p=True)


class Standardising(Step):
    """Gives every gene mean 0 and standard deviation 1. A constant gene becomes 0."""

    max_value: float | None
    words = {"scale": "each gene was standardised", "max_value": "values were clipped at ±{:g}"}
    fills_zeros = True

    def fit(self, data: Training) -> dict[str, Any]:
        genes = data.moments(data.settled())
        return {
            "mean": np.where(genes.is_constant, genes.low, genes.mean),
            "sd": np.where(genes.is_constant, 1, np.sqrt(genes.variance)),
        }

    def operation(self) -> Projection:
        return Projection(self.fitted["mean"], self.fitted["sd"], self.max_value)
