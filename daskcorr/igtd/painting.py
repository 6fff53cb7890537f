"""From blocks of rows to images, given a layout."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskcorr.data import blocks
from daskcorr.data.moments import Moments
from daskcorr.errors import InputError
from daskcorr.kernels import painting
from daskcorr.types import Array


@dataclass(frozen=True)
class Painter:
    """Feature f goes to the pixel `pixels[f]` of every channel. Spare pixels are 0.

    In channel c, whose table has `widths[c]` columns, it is column `columns[c, f]`, less
    `low[c, f]` and over `span[c, f]`. With a span of 0 it is always 0.
    """

    widths: Sequence[int]
    columns: Array
    low: Array
    span: Array
    pixels: Array
    shape: tuple[int, int]

    def rescaled(self, moments: Sequence[Moments]) -> "Painter":
        """The painter that maps the range of each channel's features to 0..1."""
        kept = [found[columns] for found, columns in zip(moments, self.columns, strict=True)]
        low, high = np.array([[found.low, found.high] for found in kept], float).swapaxes(0, 1)
        return replace(self, low=low, span=high - low)

    @functools.cached_property
    def scaling(self) -> Array:
        """For each channel, what is taken off each feature, and what it is then multiplied by."""
        return np.stack([self.low, 1 / np.where(self.span > 0, self.span, np.inf)], axis=1)

    @functools.cached_property
    def _by_column(self) -> list[tuple[Array, Array, Array]]:
        found = []
        for width, columns, own in zip(self.widths, self.columns, self.scaling, strict=True):
            targets, scaling = np.full(width, -1, np.int32), np.zeros((2, width))
            blank = np.zeros(math.prod(self.shape), np.float32)
            targets[columns], scaling[:, columns] = self.pixels, own
            blank[self.pixels] = (0 - own[0]) * own[1]
            found.append((targets, scaling, blank))
        return found

    def scaled(self, channel: int, block: Array) -> Array:
        """The features of a block from the data that was scaled for, sparse if zero stays zero."""
        block, (low, factor) = blocks.columns(self.columns[channel], block), self.scaling[channel]
        if not sparse.issparse(block) or (low < 0).any():
            return ((blocks.dense(block) - low) * factor).astype(block.dtype)
        data, genes, offsets = blocks.parts(block)
        data = (data - low[genes]) * factor[genes]
        return sparse.csr_matrix((data, genes, offsets), block.shape, block.dtype)

    def empty(self, n: int) -> Array:
        """Room for n images."""
        return np.empty((n, len(self.widths), *self.shape), np.float32)

    def paint(self, channel: int, block: Array, rows: Array, out: Array, slots: Array) -> None:
        """Paint the `rows` of a block as one channel of the images `out[slots]`."""
        flat, layer = out.reshape(*out.shape[:2], -1), channel % out.shape[1]
        if sparse.issparse(block):
            parts = blocks.parts(block)
            finite = painting.sparse(parts, *self._by_column[channel], rows, slots, flat, layer)
        else:
            own = self.columns[channel], self.scaling[channel], self.pixels
            finite = painting.dense(block, *own, rows, slots, flat, layer)
        if not finite:
            raise InputError("the data holds missing or infinite values; an image needs them all")

    def flat(self, channel: int, block: Array) -> Array:
        """One channel of a block's images, one a row."""
        rows = np.arange(block.shape[0])
        out = np.empty((len(rows), 1, math.prod(self.shape)), np.float32)
        self.paint(channel, block, rows, out, rows)
        return out[:, 0]
