"""Two blocks of prepared profiles to a tile of distances. `Metric.on_device` names one of these.

A matrix product does most of a tile. Entries that it has cancelled are redone in float64, and
those that cancel even there from the differences themselves.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from daskcorr.kernels.tensors.devices import multiplies_in_full

Core = Callable[[Tensor, Tensor], Tensor]
# Features in one product, and the most that are added up in float32.
_RUN, _SHORT = 256, 2_048
_AT_ONCE = 2**24
_CANCELLED_IN_FLOAT64 = 1e-5


def _rounding(a: Tensor) -> float:
    """A bound on the error of a product of unit rows."""
    return (min(a.shape[1], _RUN) + 12) * 3e-8 * (a.dtype == torch.float32)


def _products(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == torch.float32 and not multiplies_in_full(a.device):
        a, b = a.double(), b.double()
    if a.dtype == torch.float64:
        return a @ b.T
    if a.shape[1] > _SHORT:
        return _summed(_products, a, b, _SHORT)
    sums = a[:, :_RUN] @ b[:, :_RUN].T
    for start in range(_RUN, a.shape[1], _RUN):
        sums.addmm_(a[:, start : start + _RUN], b[:, start : start + _RUN].T)
    return sums


def _summed(core: Core, a: Tensor, b: Tensor, step: int) -> Tensor:
    sums = a.new_zeros((len(a), len(b)), dtype=torch.float64)
    for x, y in zip(a.split(step, dim=1), b.split(step, dim=1), strict=True):
        sums += core(x, y)
    return sums


def _mended(tile: Tensor, doubtful: Tensor, a: Tensor, b: Tensor, exact: Core) -> Tensor:
    """The tile with its doubtful entries from `exact`, run on only their rows and columns."""
    if len(rows := doubtful.any(dim=1).nonzero()[:, 0]):
        cols = doubtful[rows].any(dim=0).nonzero()[:, 0]
        at, again = (rows[:, None], cols), exact(a[rows].double(), b[cols].double())
        tile[at] = torch.where(doubtful[at], again.to(tile.dtype), tile[at])
    return tile


def _pair_by_pair(tile: Tensor, doubtful: Tensor, a: Tensor, b: Tensor, term: Core) -> Tensor:
    for pairs in doubtful.nonzero().split(max(_AT_ONCE // a.shape[1], 1)):
        tile[pairs[:, 0], pairs[:, 1]] = term(a[pairs[:, 0]], b[pairs[:, 1]])
    return tile


def _half_square(x: Tensor, y: Tensor) -> Tensor:
    return (x - y * (x * y).sum(dim=1, keepdim=True).sign()).square_().sum(dim=1) / 2


def _gaps(a: Tensor, b: Tensor, signed: bool, *, is_mending: bool = False) -> Tensor:
    dots = _products(a, b)
    gaps = (dots if signed else dots.abs_()).neg_()
    if is_mending:  # rows that were rounded to float32 are not quite of length 1
        gaps.add_(a.square().sum(dim=1)[:, None] / 2).add_(b.square().sum(dim=1) / 2)
    else:
        gaps.add_(1)
    if a.dtype == torch.float64:
        return _pair_by_pair(gaps, gaps < _CANCELLED_IN_FLOAT64, a, b, _half_square)
    close = max((_rounding(a) / 2.8e-5) ** 2, _CANCELLED_IN_FLOAT64)
    return _mended(gaps, gaps < close, a, b, lambda x, y: _gaps(x, y, signed, is_mending=True))


def _formed(gaps: Tensor, form: tuple[float, float, bool], alpha: float) -> Tensor:
    linear, square, root = form
    if alpha != 1:
        gaps = gaps.masked_fill_(gaps > 1 - 1e-14, 1)
        return gaps.neg_().log1p_().mul_(alpha).expm1_().abs_().sqrt_()
    if square:
        gaps = gaps.clamp_(max=1).mul_(gaps * square + linear)
    elif linear != 1:
        gaps.mul_(linear)
    return gaps.sqrt_() if root else gaps


def correlation(
    a: Tensor, b: Tensor, *, signed: bool, form: tuple[float, float, bool], alpha: float = 1
) -> Tensor:
    """Of unit rows."""
    return _formed(_gaps(a, b, signed), form, alpha)


def kendall(
    a: Tensor, b: Tensor, *, signed: bool, form: tuple[float, float, bool], alpha: float = 1
) -> Tensor:
    """Of ranks: tau-b is the cosine of the signs of the differences between features."""
    sums = a.new_zeros((len(a), len(b)), dtype=torch.float64)
    of_a, of_b = sums[:, 0].clone(), sums[0].clone()
    for feature in range(1, a.shape[1]):
        x, y = ((one[:, :feature] - one[:, feature, None]).sign().float() for one in (a, b))
        sums += _products(x, y)
        of_a += x.abs().sum(dim=1)
        of_b += y.abs().sum(dim=1)
    tau = sums.div_(torch.outer(of_a, of_b).clamp_(min=1).sqrt_()).clamp_(-1, 1)
    return _formed(1 - (tau if signed else tau.abs_()), form, alpha)


def _middle(a: Tensor) -> Tensor:
    """The medians of a few rows. Unlike a mean, they leave whole numbers whole, and ties tied."""
    few = a[:: len(a) // 128 + 1]
    return few.sort(dim=0).values[len(few) // 2]


def _squares(a: Tensor, b: Tensor) -> Tensor:
    centre = _middle(a)
    x, y = a - centre, b - centre
    both = x.square().sum(dim=1)[:, None] + y.square().sum(dim=1)
    squares = _products(x, y).mul_(-2).add_(both)
    if a.dtype == torch.float64:
        doubtful = squares <= both.mul_(_CANCELLED_IN_FLOAT64)
        return _pair_by_pair(squares, doubtful, a, b, lambda x, y: (x - y).square_().sum(dim=1))
    return _mended(squares, squares <= both.mul_(_rounding(a) / 1e-4), a, b, _squares)


def euclidean(a: Tensor, b: Tensor, *, mean: bool = False) -> Tensor:
    """The root of the sum, or of the `mean`, of the squared differences."""
    return (_squares(a, b).div_(a.shape[1]) if mean else _squares(a, b)).sqrt_()


def manhattan(a: Tensor, b: Tensor, *, mean: bool = False) -> Tensor:
    """The sum, or the `mean`, of the differences' sizes."""
    sums = _by_rows(lambda x, y: _summed(lambda u, v: torch.cdist(u, v, p=1), x, y, 1_024), a, b, 1)
    return sums.div_(a.shape[1]) if mean else sums


def _by_rows(core: Core, a: Tensor, b: Tensor, each: int) -> Tensor:
    """`core` in pieces, where it takes `each` values for a pair."""
    step = max(math.isqrt(_AT_ONCE // each), 1)
    return torch.cat([torch.cat([core(x, y) for y in b.split(step)], 1) for x in a.split(step)])


def tropical(a: Tensor, b: Tensor) -> Tensor:
    """The range of the differences."""

    def ranges(x: Tensor, y: Tensor) -> Tensor:
        low, high = (x[:, None].double() - y).aminmax(dim=2)
        return high - low

    return _by_rows(ranges, a, b, a.shape[1])


def jensenshannon(a: Tensor, b: Tensor) -> Tensor:
    """Of shares, in the form that `kernels.entropy` takes."""

    def divergences(x: Tensor, y: Tensor) -> Tensor:
        x, y = x[:, None].double(), y.double()
        lean = (x - y) / (x + y).clamp_(min=1e-300)
        return (torch.special.xlog1py(x, lean) + torch.special.xlog1py(y, -lean)).mean(dim=2)

    return _by_rows(divergences, a, b, a.shape[1]).div_(math.log(2)).clamp_(0, 1).sqrt_()


def jaccard(a: Tensor, b: Tensor) -> Tensor:
    """Of flags packed into bytes."""
    shifts = torch.arange(8, dtype=torch.uint8, device=a.device)
    x, y = (((one[..., None] >> shifts) & 1).flatten(1).float() for one in (a, b))
    shared = _products(x, y).double()
    either = x.sum(dim=1)[:, None] + y.sum(dim=1) - shared
    return (either - shared) / either.clamp_(min=1)
