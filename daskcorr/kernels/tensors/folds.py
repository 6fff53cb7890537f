"""Reducing a tile where it lies, so that only a small result leaves the device."""

import numpy as np
import torch
from torch import Tensor

from daskcorr.kernels.groups import GREATEST, SUM_OF_SQUARES
from daskcorr.kernels.tensors.devices import beside
from daskcorr.types import Array

_ROWS = 1_024


def zero_where_same(tile: Tensor, rows: Array, cols: Array) -> Tensor:
    """Set the distance of each profile from itself to zero."""
    if rows.min() <= cols.max() and cols.min() <= rows.max():
        tile.masked_fill_(beside(tile, rows)[:, None] == beside(tile, cols), 0)
    return tile


def hide_within(tile: Tensor, row_groups: Array, col_groups: Array) -> Tensor:
    """Make the distances within a group infinite."""
    return tile.masked_fill_(beside(tile, row_groups)[:, None] == beside(tile, col_groups), np.inf)


def nearest(tile: Tensor, k: int, bounds: Array, top: int, left: int) -> tuple[Array, Array, Array]:
    """The rows, distances and columns of each row's k least entries within its bound.

    Ties go to the lower column. Once the bounds are tight, few rows need more than one look.
    """
    limits = beside(tile, bounds).clamp(max=torch.finfo(tile.dtype).max)
    rows = (tile.amin(dim=1) <= limits).nonzero()[:, 0]
    values, limits = tile[rows], limits[rows, None]
    wanted = values <= limits
    if len(crowded := (wanted.sum(dim=1) > k).nonzero()[:, 0]):
        own = values[crowded]
        last = own.topk(k, dim=1, largest=False).values[:, -1:]
        below, tied = own < last, own == last
        room = k - below.sum(dim=1, keepdim=True)
        wanted[crowded] = below | (tied & (tied.cumsum(dim=1, dtype=torch.int32) <= room))
    i, j = wanted.nonzero(as_tuple=True)
    found = (rows[i] + top).int(), values[i, j], (j + left).int()
    return found[0].cpu().numpy(), found[1].cpu().numpy(), found[2].cpu().numpy()


def keep_smallest(kept: Tensor, tile: Tensor) -> None:
    """Keep each column's smallest values, in rising order down the rows of `kept`."""
    kept[:] = torch.cat([kept, tile]).topk(len(kept), dim=0, largest=False).values


def _add_by_group(out: Tensor, values: Tensor, groups: Array, weights: Array) -> None:
    """A product, since torch's scattered sums on a GPU come in no fixed order."""
    kinds, places = np.unique(groups, return_inverse=True)
    adder = np.zeros((len(kinds), len(groups)))
    adder[places, np.arange(len(groups))] = weights
    out[beside(out, kinds)] += beside(out, adder) @ values


def reduce_rows(how: int, out: Tensor, tile: Tensor, groups: Array, weights: Array) -> None:
    """Fold each row of a tile into its group's row of the float64 `out`."""
    for top in range(0, len(tile), _ROWS):
        band, values = slice(top, top + _ROWS), tile[top : top + _ROWS].double()
        if how == GREATEST:
            places = beside(out, groups[band].astype(np.int64))[:, None].expand_as(values)
            out.scatter_reduce_(0, places, values, "amax")
        else:
            values = values.square() if how == SUM_OF_SQUARES else values
            _add_by_group(out, values, groups[band], weights[band])


def zeros(shape: tuple[int, int], like: Tensor) -> Tensor:
    """Sums to fold into."""
    return like.new_zeros(shape, dtype=torch.float64)


def apply_changes(table: Tensor, tile: Tensor, slots: Array, terms: Array) -> None:
    """`kernels.medoids.apply_changes`."""
    for top in range(0, len(tile), _ROWS):
        band, values = slice(top, top + _ROWS), tile[top : top + _ROWS].double()
        for side in np.flatnonzero((slots[band] >= 0).any(axis=0)):
            own, reach = slots[band, side], beside(table, terms[band, side, :2])
            weights = np.where(own >= 0, terms[band, side, 2], 0) * (2 * side - 1)
            kept, lost = (torch.minimum(values, reach[:, at, None]) for at in range(2))
            table[-1] += beside(table, weights) @ kept
            _add_by_group(table, lost - kept, own.clip(0), weights)
