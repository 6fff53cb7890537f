"""From a block of rows to images, given a layout."""

from dataclasses import dataclass

import numpy as np

from daskcorr.errors import InputError
from daskcorr.io import blocks
from daskcorr.types import Array


@dataclass(frozen=True)
class Painter:
    """Column `columns[f]`, less `low[f]` and over `span[f]`, goes to the pixel `pixels[f]`."""

    columns: Array
    low: Array
    span: Array
    pixels: Array
    shape: tuple[int, int]

    def scaled(self, block: Array) -> Array:
        """The kept features, dense and scaled. One that was constant is always 0."""
        values = blocks.dense(blocks.columns(self.columns, block))
        if not np.isfinite(values).all():
            raise InputError("the data holds missing or infinite values; an image needs them all")
        return (values - self.low) / np.where(self.span > 0, self.span, np.inf)

    def flat(self, block: Array) -> Array:
        """One image a row, in float32. Spare pixels are 0."""
        images = np.zeros((block.shape[0], self.shape[0] * self.shape[1]), np.float32)
        images[:, self.pixels] = self.scaled(block)
        return images

    def __call__(self, block: Array) -> Array:
        return self.flat(block).reshape(-1, 1, *self.shape)
