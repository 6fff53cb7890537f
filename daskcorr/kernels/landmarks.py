"""IGTD's costs on ranks rounded to one byte.

A round of the fast search fixes a few features where they are, as landmarks. A feature's cost at a
pixel is then the gap between two short rows of bytes: its ranks to the landmarks, and the pixel's
ranks to theirs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

# Rows of bytes are read this many at a time, and padded with zeros to a multiple of it.
RUN = 32


def _gap_sum(*, squared: bool) -> Any:
    """The sum of the gaps of two runs of bytes, in the form that LLVM makes one instruction of."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        *addresses, length = args
        narrow, wide = (ir.VectorType(ir.IntType(bits), RUN) for bits in (8, 32))
        total = cgutils.alloca_once(builder, wide)
        builder.store(wide(None), total)
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(RUN)) as (k, _):
            places = (builder.inttoptr(builder.add(at, k), narrow.as_pointer()) for at in addresses)
            gap = builder.sub(*(builder.zext(builder.load(at, align=1), wide) for at in places))
            if squared:
                gap = builder.mul(gap, gap)
            else:
                is_negative = builder.icmp_signed("<", gap, wide(None))
                gap = builder.select(is_negative, builder.neg(gap), gap)
            builder.store(builder.add(builder.load(total), gap), total)
        signature = ir.FunctionType(wide.element, [wide])
        name = f"llvm.vector.reduce.add.v{RUN}i32"
        reduce = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.zext(builder.call(reduce, [builder.load(total)]), length.type)

    return intrinsic(lambda _, a, b, length: (types.intp(*[types.intp] * 3), generate))


_absolute_gaps, _squared_gaps = _gap_sum(squared=False), _gap_sum(squared=True)


@inlined
def _gaps(a: int, b: int, length: int, squared: bool) -> int:
    return _squared_gaps(a, b, length) if squared else _absolute_gaps(a, b, length)


@inlined
def _cost(features: Array, f: int, pixels: Array, x: int, squared: bool) -> int:
    length = features.shape[1]
    a, b = np.intp(features.ctypes.data) + f * length, np.intp(pixels.ctypes.data) + x * length
    return _gaps(a, b, length, squared)


@kernel
def pixel_rows(offsets: Array, places: Array, out: Array) -> None:
    """Each pixel's ranks to the pixels `places`. `offsets` is as in `kernels.layout`."""
    width, length = offsets.shape
    flat, middle = offsets.ravel(), length // width // 2
    starts = (places % width * length + (middle - places // width) * width).astype(np.uint32)
    for x in range(len(out)):
        shifted, target = flat[x:], out[x]
        for k in range(len(starts)):
            target[k] = shifted[starts[k]]
        target[len(starts) :] = 0


@kernel
def total_cost(features: Array, pixels: Array, order: Array, squared: bool) -> int:
    """The cost of the feature `order[x]` at each pixel x, summed."""
    total = 0
    for x in range(len(order)):
        total += _cost(features, order[x], pixels, x, squared)
    return total


@kernel
def try_swaps(
    features: Array,
    pixels: Array,
    order: Array,
    width: int,
    steps: Array,
    starts: Array,
    tries: int,
    squared: bool,
) -> None:
    """Offer each pixel x swaps with those `tries` steps away that follow `steps[starts[x]]`."""
    p = len(order)
    costs = np.empty(p, np.intp)
    for x in range(p):
        costs[x] = _cost(features, order[x], pixels, x, squared)
    for x in range(p):
        col = x % width
        for t in range(starts[x], starts[x] + tries):
            y = x + steps[t, 0] * width + steps[t, 1]
            if 0 <= y < p and 0 <= col + steps[t, 1] < width:
                here = _cost(features, order[y], pixels, x, squared)
                there = _cost(features, order[x], pixels, y, squared)
                if here + there < costs[x] + costs[y]:
                    order[x], order[y], costs[x], costs[y] = order[y], order[x], here, there


@kernel
def rough_changes(ranks: Array, offsets: Array, i: int, squared: bool) -> Array:
    """Up to a constant, the change of error if pixel i swaps with each of the others.

    `ranks` is in the order of the pixels, with padded rows. What lies past a row's end in
    `offsets`, which must have a spare row, is added once and taken off once.
    """
    (p, length), width, pitch = ranks.shape, len(offsets) - 1, offsets.shape[1]
    features, pixels, changes = np.intp(ranks.ctypes.data), np.empty(p, np.intp), np.empty(p)
    for j in range(p):
        pixels[j] = j % width * pitch + (pitch // width // 2 - j // width) * width
    flat, base = offsets.ravel(), np.intp(offsets.ctypes.data)
    for col in range(width):  # by columns, which share their row of `offsets`
        for j in range(col, p, width):
            moved, there = features + j * length, base + pixels[j]
            change = _gaps(moved, base + pixels[i], length, squared)
            change -= _gaps(moved, there, length, squared)
            change += _gaps(features + i * length, there, length, squared)
            own, apart = np.intp(ranks[i, j]), np.intp(flat[pixels[i] + j])
            changes[j] = change - 4 * (own * apart if squared else min(own, apart))
    return changes


@kernel
def swap(ranks: Array, i: int, j: int) -> None:
    """Swap two rows, and the same two columns."""
    for k in range(len(ranks)):
        ranks[i, k], ranks[j, k] = ranks[j, k], ranks[i, k]
    for k in range(len(ranks)):
        ranks[k, i], ranks[k, j] = ranks[k, j], ranks[k, i]
