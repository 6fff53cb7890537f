"""3 x 3 convolution, batch normalisation and pooling, forward and backward, for few channels.

Sixteen images lie across the lanes, so every step is elementwise. A stack of them has the shape
(groups, height + 2, width + 2, channels * 16), in float32, and a border of zeros that nothing
writes to. A vector of constants has one entry for each channel and lane.
"""

import numpy as np

from daskcorr.kernels import lanes
from daskcorr.kernels.compiling import inlined, kernel
from daskcorr.types import Array

IMAGES = 16
# Output channels are computed this many at a time.
CHANNELS = 4
_OFF = np.float32(-1)


@kernel
def stack_up(images: Array, out: Array) -> None:
    """Put images of shape (n, channels, height, width) into a stack. Spare lanes get zeros."""
    n, channels, height, width = images.shape
    if n % IMAGES:
        out[-1] = 0
    for g in range(len(out)):
        some = images[g * IMAGES : (g + 1) * IMAGES]
        flat = some.reshape(len(some), -1)
        for channel in range(channels):
            for r in range(height):
                start = (channel * height + r) * width
                for c in range(width):
                    target = out[g, r + 1, c + 1, channel * IMAGES :]
                    for i in range(len(flat)):
                        target[i] = flat[i, np.uintp(start + c)]


@kernel
def unstacked(stack: Array, n: int) -> Array:
    """The first n images of a stack."""
    channels, height, width = stack.shape[3] // IMAGES, stack.shape[1] - 2, stack.shape[2] - 2
    out = np.empty((n, channels, height, width), np.float32)
    for r in range(height):
        for channel in range(channels):
            for i in range(n):
                source = stack[i // IMAGES, r + 1, 1:, channel * IMAGES + i % IMAGES]
                target = out[i, channel, r]
                for c in range(width):
                    target[c] = source[c]
    return out


@inlined
def _taps(padded: Array) -> Array:
    """How many lines past a patch's corner each of its values is, by row, column and channel."""
    run = 3 * padded.shape[3] // IMAGES
    taps = np.arange(3 * run)
    return taps // run * (padded.shape[2] * run // 3) + taps % run


@kernel
def convolve(padded: Array, weights: Array, out: Array) -> None:
    """Convolve a stack with `weights`, of shape (3 * 3 * inputs, outputs)."""
    groups, height, width = len(padded), padded.shape[1] - 2, padded.shape[2] - 2
    inputs, outputs, taps = padded.shape[3] // IMAGES, weights.shape[1], _taps(padded)
    source, target = padded.reshape(-1, IMAGES), out.reshape(-1, IMAGES)
    for row in range(groups * height):
        first = (row + row // height * 2) * (width + 2)
        for c in range(first, first + width):
            corner, at = c * inputs, (c + width + 3) * outputs
            for o in range(0, outputs, CHANNELS):
                t0 = t1 = t2 = t3 = lanes.zeros(source)
                for k in range(len(taps)):
                    x = lanes.load_line(source, corner + taps[k])
                    t0 = lanes.fma(x, weights[k, np.uintp(o)], t0)
                    t1 = lanes.fma(x, weights[k, np.uintp(o + 1)], t1)
                    t2 = lanes.fma(x, weights[k, np.uintp(o + 2)], t2)
                    t3 = lanes.fma(x, weights[k, np.uintp(o + 3)], t3)
                    lanes.fence()
                lanes.store(target, at + o, 0, lanes.stack((t0, t1, t2, t3)))


@kernel
def weight_gradient(padded: Array, gradient: Array) -> Array:
    """The gradient of `convolve`'s weights, given the `gradient` of its result."""
    height, width, taps = padded.shape[1] - 2, padded.shape[2] - 2, _taps(padded)
    inputs, outputs = padded.shape[3] // IMAGES, gradient.shape[3] // IMAGES
    source, errors = padded.reshape(-1, IMAGES), gradient.reshape(-1, IMAGES)
    sums = np.zeros((len(taps) * outputs, IMAGES), np.float32)
    for row in range(len(padded) * height):
        corner = (row + row // height * 2) * (width + 2)
        for left in range(0, width, 24):  # what a run reads stays in the first cache
            for o in range(0, outputs, CHANNELS):
                for k in range(len(taps)):
                    t0 = t1 = t2 = t3 = lanes.zeros(source)
                    for c in range(corner + left, corner + min(left + 24, width)):
                        x, at = (
                            lanes.load_line(source, c * inputs + taps[k]),
                            (c + width + 3) * outputs + o,
                        )
                        t0 = lanes.fma(x, lanes.load_line(errors, at), t0)
                        t1 = lanes.fma(x, lanes.load_line(errors, at + 1), t1)
                        t2 = lanes.fma(x, lanes.load_line(errors, at + 2), t2)
                        t3 = lanes.fma(x, lanes.load_line(errors, at + 3), t3)
                        lanes.fence()
                    lanes.add_to(sums, k * outputs + o, 0, lanes.stack((t0, t1, t2, t3)))
    result = np.empty(len(sums), np.float32)
    for i in range(len(sums)):
        result[i] = lanes.total(lanes.load_line(sums, i))
    return result.reshape(-1, outputs)


@kernel
def moments(stack: Array) -> Array:
    """Each channel's sum, and its sum of squares."""
    lines, channels = stack.reshape(-1, IMAGES), stack.shape[3] // IMAGES
    sums = np.zeros((2, channels))
    for start in range(0, len(lines), 256):
        for channel in range(channels):
            total = squares = lanes.as_float64(lanes.zeros(lines))
            first = start + (channel - start) % channels
            for i in range(first, min(start + 256, len(lines)), channels):
                x = lanes.as_float64(lanes.load_line(lines, i))
                total, squares = total + x, lanes.fma(x, x, squares)
            sums[0, channel] += lanes.total(total)
            sums[1, channel] += lanes.total(squares)
    return sums


@kernel
def pool(stack: Array, scale: Array, shift: Array, out: Array, picked: Array, which: Array) -> None:
    """Scale and shift, keep the first greatest of each 2 x 2, and cut off below zero.

    `picked` gets the values as they were, and `which` their place among the four, or -1 if cut
    off. `scale` and `shift` have a vector for each group.
    """
    height, width = stack.shape[1] - 2, stack.shape[2] - 2
    for g in range(len(stack)):
        a, b = scale[g], shift[g]
        for r in range(1, out.shape[1] - 1):
            upper, lower = stack[g, 2 * r - 1], stack[g, min(2 * r, height)]
            for c in range(1, out.shape[2] - 1):
                left, right = 2 * c - 1, min(2 * c, width)
                four = upper[left], upper[right], lower[left], lower[right]
                _pick(four, a, b, out[g, r, c], picked[g, r, c], which[g, r, c])


@inlined
def _pick(four: Array, scale: Array, shift: Array, out: Array, picked: Array, which: Array) -> None:
    for j in range(len(out)):
        best, value, place = np.float32(0), np.float32(0), _OFF
        for i, z in enumerate((four[0][j], four[1][j], four[2][j], four[3][j])):
            y = z * scale[j] + shift[j]
            value, place = (z if y > best else value), (np.float32(i) if y > best else place)
            best = y if y > best else best
        out[j], picked[j], which[j] = best, value, place


@kernel
def pooled_sums(gradient: Array, picked: Array, which: Array, mean: Array) -> Array:
    """Where `pool` let a value through: the sum of the gradient, and of it times value - mean."""
    depth = gradient.shape[3]
    sums, run = np.zeros((2, depth)), np.empty((2, depth), np.float32)
    for g in range(len(gradient)):
        for r in range(1, gradient.shape[1] - 1):
            run[:] = 0
            for c in range(1, gradient.shape[2] - 1):
                errors, values, places = gradient[g, r, c], picked[g, r, c], which[g, r, c]
                for j in range(depth):
                    error = errors[j] * np.float32(places[j] != _OFF)
                    run[0, j] += error
                    run[1, j] += error * (values[j] - mean[j])
            sums += run
    return sums


@kernel
def unpool(
    stack: Array, gradient: Array, which: Array, scale: Array, slope: Array, base: Array
) -> None:
    """Replace `stack` by its gradient: base + slope * stack, plus scale * gradient where picked."""
    for g in range(len(stack)):
        a, b, d = scale[g], slope[g], base[g]
        for r in range(stack.shape[1] - 2):
            errors, places = gradient[g, r // 2 + 1], which[g, r // 2 + 1]
            for c in range(stack.shape[2] - 2):
                values, own, at = (
                    stack[g, r + 1, c + 1],
                    np.float32(r % 2 * 2 + c % 2),
                    np.uintp(c // 2 + 1),
                )
                for j in range(len(values)):
                    error = errors[at, j] if places[at, j] == own else np.float32(0)
                    values[j] = d[j] + b[j] * values[j] + a[j] * error
