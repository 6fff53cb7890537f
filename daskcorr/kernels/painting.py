"""Rows of a block, scaled and scattered into flat images.

`scaling[0]` is taken off each feature, and the rest multiplied by `scaling[1]`. Row `rows[t]` goes
to `out[slots[t], channel]`. `dense` and `sparse` say whether all that they wrote was finite.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import kernel
from daskcorr.types import Array


@kernel
def dense(
    block: Array,
    columns: Array,
    scaling: Array,
    pixels: Array,
    rows: Array,
    slots: Array,
    out: Array,
    channel: int,
) -> bool:
    """Feature f is column `columns[f]`, and goes to the pixel `pixels[f]`."""
    finite = True
    for t in range(len(rows)):
        values, image = block[rows[t]], out[slots[t], channel]
        image[:] = 0
        for f in range(len(columns)):
            value = np.float32((values[np.uintp(columns[f])] - scaling[0, f]) * scaling[1, f])
            image[np.uintp(pixels[f])] = value
            finite &= bool(abs(value) < np.inf)
    return finite


@kernel
def sparse(
    block: tuple[Array, Array, Array],
    targets: Array,
    scaling: Array,
    blank: Array,
    rows: Array,
    slots: Array,
    out: Array,
    channel: int,
) -> bool:
    """Column c of the CSR block goes to the pixel `targets[c]`, unless that is -1.

    Here `scaling` is by column, and `blank` is the image of a row of zeros.
    """
    (data, columns, offsets), faults = block, 0
    is_blank = not blank.any()
    for t in range(len(rows)):
        ahead = rows[min(t + 1, len(rows) - 1)]
        for at in range(offsets[ahead], min(offsets[ahead + 1], offsets[ahead] + 256), 16):
            lanes.prefetch(data, at)
            lanes.prefetch(columns, at)
        image = out[slots[t], channel]
        if is_blank:
            for x in range(len(image)):
                image[x] = 0
        else:
            for x in range(len(image)):
                image[x] = blank[x]
        for at in range(np.uintp(offsets[rows[t]]), np.uintp(offsets[rows[t] + 1])):
            c = np.uint32(columns[at])
            target = targets[c]
            if target >= 0:
                value = np.float32((data[at] - scaling[0, c]) * scaling[1, c])
                image[np.uint32(target)] = value
                if not abs(value) < np.float32(np.inf):
                    faults += 1
    return not faults


@kernel
def swap_pixels(images: Array, draws: Array, below: float) -> None:
    """Where its entry of `draws` is `below` this, a pixel takes its value from the next image."""
    first, limit, size = images[0].copy(), np.uint8(below), images.shape[1]
    for i in range(len(images)):
        image, other = images[i], images[i + 1] if i + 1 < len(images) else first
        own = draws[i * size : (i + 1) * size]
        for x in range(size):
            ours, theirs = image[x], other[x]
            image[x] = theirs if own[x] < limit else ours
