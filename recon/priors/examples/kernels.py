"""The kernels that compare a patch's observed pixels with the windows of the examples.

With a window's centred values b and the patch's centred values v, the misfit |v − g b|² + λ (g − 1)² is least at the
gain g = (b·v + λ) / (b·b + λ). A window's cost is that least misfit, less the constant v·v + λ. λ is the `stiffness`.
"""

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel
from recon.native.simd import LANES, fma, load, maximum, minimum, splat, spread, store

SPAN = 2 * LANES  # This many windows are compared at once. Their three sums each fill the registers of AVX2.
CHUNK = 16 * SPAN  # The costs of this many windows are computed before the best of them are picked out.


@helper
def _costs(bank: Array, start: int, offsets: Array, values: Array, count: int, stiffness: float, out: Array) -> None:
    """Write the costs of `CHUNK` windows from the flat index `start`, and then each lane's least cost."""
    zero, ridge, share, least = splat(0), splat(stiffness), splat(1 / count), splat(np.inf)
    for first in range(0, CHUNK, SPAN):
        sum_a = sum_b = squares_a = squares_b = products_a = products_b = zero
        for point in range(count):
            at, value = start + first + offsets[np.uintp(point)], spread(values, point)
            a, b = load(bank, at), load(bank, at + LANES)
            sum_a, squares_a, products_a = sum_a + a, fma(a, a, squares_a), fma(a, value, products_a)
            sum_b, squares_b, products_b = sum_b + b, fma(b, b, squares_b), fma(b, value, products_b)
        agreement_a, agreement_b = maximum(products_a + ridge, zero), maximum(products_b + ridge, zero)
        cost_a = agreement_a * agreement_a / (sum_a * sum_a * share - squares_a - ridge)
        cost_b = agreement_b * agreement_b / (sum_b * sum_b * share - squares_b - ridge)
        store(out, first, cost_a)
        store(out, first + LANES, cost_b)
        least = minimum(least, minimum(cost_a, cost_b))
    store(out, CHUNK, least)


@helper
def _replace_worst(costs: Array, places: Array, cost: float, place: int) -> None:
    """Put a window in the place of the worst one, which is the root of a binary heap."""
    node = 0
    while 2 * node + 1 < len(costs):
        left, right = 2 * node + 1, min(2 * node + 2, len(costs) - 1)
        child = right if costs[right] > costs[left] else left
        if costs[child] <= cost:
            break
        costs[node], places[node], node = costs[child], places[child], child
    costs[node], places[node] = cost, place


@kernel
def scan(
    bank: Array, windows: int, offsets: Array, values: Array, counts: Array, stiffness: Array, places: Array,
    costs: Array, scratch: Array,
) -> None:  # fmt: skip
    """For each patch, write the flat indices and the costs of the best of the first `windows`, in no order.

    `offsets` and `values` are (patches, points), of which each patch uses its first `counts`. `costs` starts as
    infinity. `bank` has room for `CHUNK` windows more, and `scratch` for `CHUNK + LANES` numbers.
    """
    for patch in range(len(counts)):
        best = costs[patch]
        for start in range(0, windows, CHUNK):
            _costs(bank, start, offsets[patch], values[patch], counts[patch], stiffness[patch], scratch)
            for lane in range(LANES):
                if scratch[CHUNK + lane] < best[0]:
                    for index in range(lane, min(CHUNK, windows - start), LANES):
                        if scratch[index] < best[0]:
                            _replace_worst(best, places[patch], scratch[index], start + index)


@kernel
def compare_rows(
    bank: Array, starts: Array, offsets: Array, values: Array, counts: Array, stiffness: Array, costs: Array,
) -> None:  # fmt: skip
    """Write the costs (patches, starts, LANES) of the windows at the flat indices `starts` and just right of them."""
    zero = splat(0)
    for patch in range(len(counts)):
        own, ridge, share = offsets[patch], splat(stiffness[patch]), splat(1 / counts[patch])
        for index in range(starts.shape[1]):
            total = squares = products = zero
            for point in range(counts[patch]):
                b = load(bank, starts[patch, index] + own[np.uintp(point)])
                total, squares, products = total + b, fma(b, b, squares), fma(b, spread(values[patch], point), products)
            agreement = maximum(products + ridge, zero)
            store(costs[patch], index * LANES, agreement * agreement / (total * total * share - squares - ridge))
