"""The network's layers, run with the weights that ship."""

import functools
from collections.abc import Callable
from importlib import resources

import numpy as np

from recon.common import Array
from recon.native import threads
from recon.native.simd import LANES
from recon.priors.network.kernels import CELLS, convolve, gate

BAND_FLOATS = 2**16  # One thread's job makes about this many floats, so that they stay in the cache.

# Winograd's F(4, 3) (Lavin and Gray, 2016) makes four rows of a convolution from six products instead of twelve.
_POINTS = np.array([0, 1, -1, 2, -2])
_AFTER = np.column_stack([np.vander(_POINTS, 4, increasing=True).T, [0, 0, 0, 1]])
_TAPS = np.vstack([np.vander(_POINTS, 3, increasing=True), [0, 0, 1]])
_BEFORE = np.linalg.inv(np.vstack([np.vander(_POINTS, 6, increasing=True), np.eye(6)[5]])).T.round(12)


class Convolution:
    """A convolution with zeros beyond the borders. Its output channels are padded to whole vectors."""

    def __init__(self, kernel: Array, bias: Array) -> None:
        """`kernel` is (side, side, input channels, output channels), and its side 1 or 3."""
        self.side, _, self.channels, outputs = kernel.shape
        before, taps, after = (_BEFORE, _TAPS, _AFTER) if self.side == 3 else np.ones((3, 1, 1))
        mixed = np.pad(np.tensordot(taps, kernel, 1), [(0, 0)] * 3 + [(0, -outputs % LANES)])
        panels = mixed.reshape(len(taps), self.side * self.channels, -1, LANES).swapaxes(1, 2)
        self.bias = np.pad(bias.astype("f4"), (0, -outputs % LANES))
        self.before, self.panels, self.after = [np.ascontiguousarray(each, "f4") for each in (before, panels, after)]

    def __call__(self, x: Array, rows: slice, out: Array) -> None:
        """Write those `rows` of the result to `out`. `x` and `out` are (rows, columns, channels)."""
        cells = x.shape[1] + self.side + CELLS
        line, sums = np.zeros(cells * self.channels, "f4"), np.empty((len(_TAPS), cells * len(self.bias)), "f4")
        source, target = (each.reshape(len(each), -1) for each in (x, out))
        convolve(source, rows.start, self.channels, self.before, self.panels, self.after, self.bias, line, sums, target)


@functools.cache
def _convolutions(package: str) -> list[Convolution]:
    """Load a package's convolutions. Its file holds the kernel and then the bias of each."""
    with resources.files(package).joinpath("weights.npz").open("rb") as file:
        arrays = list(np.load(file).values())
    return [Convolution(*each) for each in zip(arrays[::2], arrays[1::2])]


def _in_bands(job: Callable[[slice], None], x: Array) -> None:
    rows = 4 * max(BAND_FLOATS // (4 * x[0].size), 1)
    list(threads.each(job, [slice(top, top + rows) for top in range(0, len(x), rows)]))


class Trained:
    """The `Layers` of one run on one image, with the weights that ship in `package`."""

    def __init__(self, package: str = "recon.priors.network") -> None:
        self.convolutions = iter(_convolutions(package))

    def linear(self, x: Array, side: int, channels: int, bias: bool) -> Array:
        x, convolution = np.ascontiguousarray(x), next(self.convolutions)
        out = np.empty((*x.shape[:2], len(convolution.bias)), "f4")
        _in_bands(lambda rows: convolution(x, rows, out[rows]), out)
        return out[..., :channels]

    def gated(self, signal: Array, context: Array) -> tuple[Array, Array]:
        """Apply `Layers.gated` in place, with the names of its formula."""
        a, b, c = next(self.convolutions), next(self.convolutions), next(self.convolutions)
        u, gate_input = np.empty_like(signal), np.empty_like(signal)

        def respond(rows: slice) -> None:
            a(signal, rows, u[rows])
            np.add(np.abs(u[rows], out=gate_input[rows]), context[rows], out=gate_input[rows])

        def update(rows: slice) -> None:
            g = np.empty_like(u[rows])
            b(gate_input, rows, g)
            gate(g.reshape(-1), u[rows].reshape(-1), context[rows].reshape(-1))
            c(u, rows, g)
            signal[rows] += g

        _in_bands(respond, signal)
        _in_bands(update, signal)
        return signal, context
