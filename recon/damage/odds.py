"""The network's odds that a pixel is damaged, on a scan or a reduced copy of it."""

import math

import numpy as np

from recon.common import Array, Window, strips
from recon.damage.layout import CELL, forward, inputs
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.filters import spread_in
from recon.native import threads
from recon.native.progress import progress
from recon.priors.network.layers import Trained

PIECE, HALO = 2**19, 32  # cells in one run of the network, and the rim in which it sees too little
NAT = 8  # the odds are kept as whole numbers, so many to a nat


def black_and_white(image: MaskedImage) -> tuple[float, float]:
    """White fills a whole number of bits, as twelve bits are often stored in sixteen."""
    low, high = 0.0, {"u": 255.0, "b": 1.0}.get(image.pixels.dtype.kind, 1e-30)
    for window in strips(image.pixels.shape):
        pixels, missing = (each[..., :3] for each in image.read(window))
        seen = pixels[~missing] if missing.any() else pixels
        low, high = min(low, float(seen.min(initial=0))), max(high, float(seen.max(initial=0)))
    whole = image.pixels.dtype.kind in "ui"
    return low, low + max(2 ** math.ceil(math.log2(high - low + whole)) - whole, whole)


def _cells(image: MaskedImage, window: Window, cell: int, black: float, white: float) -> tuple[Array, Array]:
    """The means of a window's cells in 0..1, (1 or 3, rows, columns), and which of them are known."""
    read = image.read(windows.scaled(window, cell, image.shape))
    pixels, missing = (each[..., : 3 if each.shape[2] > 2 else 1] for each in read)
    known = np.asarray(~missing.any(2))
    planes = np.where(known, (np.moveaxis(pixels, 2, 0).astype("f4") - black) / (white - black), 0)
    if cell == 1:
        return planes, known
    counts = windows.block_sums(known, cell)
    return windows.block_sums(planes, cell) / np.maximum(counts, 1), counts > 0


def log_odds(image: MaskedImage, cell: int, black: float, white: float) -> Array:
    """(rows, columns, 2) in 1/NAT, for squares of side `cell`: that something light lies there, and something dark."""
    shape = (-(-image.shape[0] // cell), -(-image.shape[1] // cell))

    def piece(core: Window) -> Array:
        window = windows.widened(core, HALO, shape)
        planes, known = _cells(image, window, cell, black, white)
        rims = [(0, 0), *((0, -length % CELL) for length in known.shape)]
        picture = np.pad(spread_in(planes, known), rims, "symmetric").repeat(3 // len(planes), 0)
        inner = windows.within(core, window)
        answer = forward(inputs(picture), Trained("recon.damage"))[inner]
        return np.where(known[inner][..., None], np.clip(NAT * answer, -127, 127), -127).astype("i1")

    odds, cores = np.empty((*shape, 2), "i1"), windows.cut(shape, PIECE // cell, HALO)
    for core, done in zip(cores, progress(threads.several(piece, cores, len(cores)), len(cores), "piece")):
        odds[core] = done
    return odds
