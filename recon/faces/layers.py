"""A small convolutional network in plain NumPy. Tensors are float32 (batch, height, width, channels)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recon.common import Array


def _padded(x: Array, size: int, stride: int) -> Array:
    """Add zeros as TensorFlow's "same" padding does: an odd row or column goes at the end."""
    batch, height, width, channels = x.shape
    rows, columns = (max(size - (length % stride or stride), 0) for length in (height, width))
    padded = np.zeros((batch, height + rows, width + columns, channels), x.dtype)
    padded[:, rows // 2 : rows // 2 + height, columns // 2 : columns // 2 + width] = x
    return padded


def convolve(x: Array, kernel: Array, bias: Array, stride: int, same: bool) -> Array:
    """Correlate with a `kernel` (size, size, channels in, channels out)."""
    size = len(kernel)
    x = _padded(x, size, stride) if same and size > 1 else x
    patches = sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride].transpose(0, 1, 2, 4, 5, 3)
    matrix = kernel.reshape(-1, len(bias))
    result = (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], -1)
    result += bias
    return np.asarray(result)


def depthwise(x: Array, kernel: Array, bias: Array, stride: int, same: bool) -> Array:
    """Correlate each channel with its own plane of a `kernel` (size, size, channels)."""
    size = len(kernel)
    x = _padded(x, size, stride) if same else x
    patches = sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]
    # With the kernel repeated along a row, the innermost loop runs over the whole row, which is faster.
    result = np.einsum("byxcij,ijxc->byxc", patches, np.repeat(kernel[:, :, None], patches.shape[2], axis=2))
    result += bias
    return np.asarray(result)


def relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, np.zeros(x.shape[2:], x.dtype)))


def prelu(x: Array, slopes: Array) -> Array:
    """Scale the negative values by each channel's slope."""
    result = np.minimum(x, np.zeros(x.shape[2:], x.dtype))
    result *= np.tile(slopes - 1, (x.shape[2], 1))
    result += x
    return np.asarray(result)


def add(x: Array, y: Array) -> Array:
    return np.asarray(x + y)


def pad(x: Array, channels: int) -> Array:
    """Append channels of zeros."""
    return np.concatenate([x, np.zeros((*x.shape[:3], channels), x.dtype)], axis=3)


def max_pool(x: Array) -> Array:
    """The maximum of each block of 2 × 2."""
    rows = np.maximum(x[:, ::2], x[:, 1::2])
    return np.asarray(np.maximum(rows[:, :, ::2], rows[:, :, 1::2]))


KINDS: dict[str, Callable[..., Array]] = {
    "convolve": convolve,
    "depthwise": depthwise,
    "relu": relu,
    "prelu": prelu,
    "add": add,
    "pad": pad,
    "max_pool": max_pool,
}


@dataclass(frozen=True)
class Layer:
    kind: str  # A key of KINDS.
    inputs: list[str]  # The names of tensors and of weights, in the order of the function's arguments.
    output: str
    options: dict[str, int]


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in the order in which they run. The first one reads the tensor named "input"."""

    layers: list[Layer]
    outputs: list[str]
    weights: Mapping[str, Array]

    def __call__(self, batch: Array) -> list[Array]:
        tensors = {**self.weights, "input": batch.astype("f4")}
        last_reader = {name: layer for layer in self.layers for name in layer.inputs if name not in self.outputs}
        for layer in self.layers:
            tensors[layer.output] = KINDS[layer.kind](*(tensors[name] for name in layer.inputs), **layer.options)
            for name in layer.inputs:
                if last_reader.get(name) is layer:
                    tensors.pop(name, None)
        return [tensors[name] for name in self.outputs]
