"""The CNN's two blocks as one step of autograd, on our own kernels.

On a processor, torch spends most of a step normalising and pooling these few channels.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from daskcorr.kernels import convolution, squares
from daskcorr.kernels.convolution import CHANNELS, IMAGES
from daskcorr.types import Array

# Each first layer's stacks from its last pass. Fresh pages would cost as much as the arithmetic.
_spare: "weakref.WeakKeyDictionary[Any, dict[Any, Array]]" = weakref.WeakKeyDictionary()


def serves(images: torch.Tensor, layers: Sequence[Any]) -> bool:
    """Whether `features` can stand in for `layers`. Hooks and tracing need torch's own."""
    return (
        type(images) is torch.Tensor
        and images.is_cpu
        and images.dtype == layers[0].weight.dtype == torch.float32
        and images.ndim == 4
        and images.shape[1] == layers[0].in_channels
        and images.numel() > 0
        and not (images.requires_grad or torch.compiler.is_compiling())
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and all(type(norm) is torch.nn.BatchNorm2d for norm in layers[1::4])
        and all(conv.out_channels % CHANNELS == 0 for conv in layers[::4])
        and not any(layer._forward_hooks or layer._backward_hooks for layer in layers)
    )


def features(images: torch.Tensor, layers: Sequence[Any]) -> torch.Tensor:
    """What `layers` give: runs of convolution, batch normalisation, max pooling and ReLU."""
    pairs = list(zip(layers[::4], layers[1::4], strict=True))
    weights = [one for conv, norm in pairs for one in (conv.weight, norm.weight, norm.bias)]
    return _Blocks.apply(images, pairs, *weights)  # type: ignore[no-untyped-call]


class _Stacks:
    """The working memory of one pass, which the next takes over when this one is forgotten."""

    def __init__(self, owner: Any, n: int) -> None:
        self.n, self.groups, self._held = n, -(-n // IMAGES), _spare.pop(owner, {})
        weakref.finalize(self, _spare.__setitem__, owner, self._held)

    def get(self, role: Any, channels: int, height: int, width: int) -> Array:
        shape = height + 2, width + 2, channels * IMAGES
        held = self._held.get(role)
        if held is None or held.shape[1:] != shape or len(held) < self.groups:
            held = self._held[role] = squares.aligned(
                (self.groups, math.prod(shape)), np.dtype(np.float32)
            ).reshape(-1, *shape)
            held[...] = 0
        return held[: self.groups]


class _Block:
    """One block's forward pass, which keeps what the backward pass needs."""

    def __init__(self, inputs: Array, conv: Any, norm: Any, stacks: _Stacks, depth: int) -> None:
        self.inputs, self.weights = inputs, conv.weight.detach().numpy()
        height, width = inputs.shape[1] - 2, inputs.shape[2] - 2
        self.summed = stacks.get((depth, "summed"), conv.out_channels, height, width)
        self.outputs, self.picked, self.which, self.gradient = (
            stacks.get((depth, role), conv.out_channels, -(-height // 2), -(-width // 2))
            for role in range(4)
        )
        convolution.convolve(inputs, _by_taps(self.weights), self.summed)
        self.is_image = (np.arange(len(inputs) * IMAGES) < stacks.n).reshape(-1, 1, IMAGES)
        self.count, self.training, self.is_spent = stacks.n * height * width, norm.training, False
        self.mean, variance = running = norm.running_mean.numpy(), norm.running_var.numpy()
        if self.training:
            self.mean, squares = convolution.moments(self.summed) / self.count
            variance = np.maximum(squares - self.mean**2, 0)
            unbiased = variance * self.count / max(self.count - 1, 1)
            for held, new in zip(running, (self.mean, unbiased), strict=True):
                held += norm.momentum * (new - held)
            norm.num_batches_tracked.numpy()[...] += 1
        self.inverse = (variance + norm.eps) ** -0.5
        self.scale = norm.weight.detach().numpy() * self.inverse
        shift = norm.bias.detach().numpy() - self.mean * self.scale
        scales, shifts = self._in_lanes(self.scale, shift)
        convolution.pool(self.summed, scales, shifts, self.outputs, self.picked, self.which)

    def _in_lanes(self, *constants: Array) -> Array:
        """Each channel's constant in the lanes that hold an image, and zero in the others."""
        spread = np.array(constants, np.float32)[:, None, :, None] * self.is_image
        return spread.reshape(len(constants), len(self.is_image), -1)

    def backward(self, of_inputs: Array) -> list[Array]:
        """From `self.gradient`, those of the three weights; and fill `of_inputs`, if given."""
        if self.is_spent:  # an earlier backward pass wrote over the sums
            convolution.convolve(self.inputs, _by_taps(self.weights), self.summed)
        mean, self.is_spent = self._in_lanes(self.mean)[0, 0], True
        sums = convolution.pooled_sums(self.gradient, self.picked, self.which, mean)
        of_bias, centred = sums.reshape(2, -1, IMAGES).sum(axis=2)
        # While training, the mean and variance depend on every value too.
        share = -self.scale * self.training / self.count
        slope = share * centred * self.inverse**2
        terms = self._in_lanes(self.scale, slope, share * of_bias - slope * self.mean)
        convolution.unpool(self.summed, self.gradient, self.which, *terms)
        if of_inputs is not None:
            flipped = self.weights[:, :, ::-1, ::-1].swapaxes(0, 1)
            convolution.convolve(self.summed, _by_taps(flipped), of_inputs)
        of_weights = convolution.weight_gradient(self.inputs, self.summed)
        of_weights = of_weights.reshape(3, 3, -1, len(of_bias)).transpose(3, 2, 0, 1)
        return [of_weights, centred * self.inverse, of_bias]


def _by_taps(weights: Array) -> Array:
    return np.ascontiguousarray(weights.transpose(2, 3, 1, 0)).reshape(-1, len(weights))


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: torch.Tensor, pairs: Any, *_: torch.Tensor) -> torch.Tensor:
        context.stacks, context.blocks = _Stacks(pairs[0][0], len(images)), []
        stack = context.stacks.get("images", *images.shape[1:])
        convolution.stack_up(images.contiguous().numpy(), stack)
        for depth, (conv, norm) in enumerate(pairs):
            context.blocks.append(_Block(stack, conv, norm, context.stacks, depth))
            stack = context.blocks[-1].outputs
        return torch.from_numpy(convolution.unstacked(stack, len(images)))

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_features: torch.Tensor) -> Any:
        blocks, found = context.blocks, list[Array]()
        convolution.stack_up(of_features.contiguous().numpy(), blocks[-1].gradient)
        for depth in reversed(range(len(blocks))):
            found[:0] = blocks[depth].backward(blocks[depth - 1].gradient if depth else None)
        return None, None, *(torch.from_numpy(one.astype(np.float32, order="C")) for one in found)
