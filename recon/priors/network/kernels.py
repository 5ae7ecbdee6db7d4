"""The network's convolution and its gates."""

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel
from recon.native.simd import LANES, fma, load, maximum, splat, store

CELLS = 6  # This many neighbouring cells are summed at once, which is as many as the registers of AVX2 hold.


@helper
def _mix(shares: Array, rows: Array, first: int, bias: Array, out: Array, start: int, length: int) -> None:
    """Store Σₖ shares[k] rows[first + k] + bias from `start` on. Rows that do not exist are zero; the bias repeats."""
    low, high, at = max(-first, 0), min(len(shares), len(rows) - first), 0
    for j in range(0, length, LANES):
        total, at = load(bias, at), at + LANES if at + LANES < len(bias) else 0
        for k in range(low, high):
            total = fma(splat(shares[np.uintp(k)]), load(rows, (first + k) * rows.shape[1] + j), total)
        store(out, start + j, total)


@helper
def _along(line: Array, channels: int, width: int, panels: Array, sums: Array) -> None:
    """Convolve a row that is already padded. `panels` is (groups of outputs, columns × channels, LANES)."""
    groups, run, _ = panels.shape
    for group in range(groups):
        for j in range(0, width, CELLS):
            a = b = c = d = e = f = splat(0)
            for n in range(run):
                panel, cell = load(panels, (group * run + n) * LANES), j * channels + n
                a = fma(splat(line[np.uintp(cell)]), panel, a)
                b = fma(splat(line[np.uintp(cell + channels)]), panel, b)
                c = fma(splat(line[np.uintp(cell + 2 * channels)]), panel, c)
                d = fma(splat(line[np.uintp(cell + 3 * channels)]), panel, d)
                e = fma(splat(line[np.uintp(cell + 4 * channels)]), panel, e)
                f = fma(splat(line[np.uintp(cell + 5 * channels)]), panel, f)
            at = (j * groups + group) * LANES
            for total in (a, b, c, d, e, f):
                store(sums, at, total)
                at += groups * LANES


@kernel
def convolve(
    x: Array, top: int, channels: int, before: Array, panels: Array, after: Array, bias: Array,
    line: Array, sums: Array, out: Array,
) -> None:  # fmt: skip
    """Write the result's rows from `top` on. `x` and `out` are (rows, columns × channels), in whole vectors.

    Rows are mixed by `before`, each mixture is convolved along the row with its own `panels`, and `after` mixes those.
    `line` and `sums` are scratch, with room for `CELLS` more cells; `line` comes as zeros.
    """
    length, padding, no_bias = x.shape[1], (len(before) - len(after)) // 2, line[-LANES:]
    for i in range(0, len(out), len(after)):
        for k in range(len(before)):
            _mix(before[k], x, top + i - padding, no_bias, line, padding * channels, length)
            _along(line, channels, length // channels, panels[k], sums[k])
        for k in range(min(len(after), len(out) - i)):
            _mix(after[k], sums, 0, bias, out, (i + k) * out.shape[1], out.shape[1])


@kernel
def gate(g: Array, u: Array, context: Array) -> None:
    """u ← u σ(2g) and context ← context + max(g, 0) / 2, on flat arrays. A Padé approximant gives σ to 0.001."""
    zero, half, limit = splat(0), splat(0.5), splat(-3.6)
    for at in range(0, len(g), LANES):
        x = load(g, at)
        store(context, at, fma(half, maximum(x, zero), load(context, at)))
        x = maximum(zero - maximum(zero - x, limit), limit)
        square = x * x
        numerator = fma(square + splat(105), square, splat(945))
        denominator = fma(fma(splat(15), square, splat(420)), square, splat(945))
        store(u, at, load(u, at) * fma(half, x * numerator / denominator, half))
