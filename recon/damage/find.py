"""Deciding for each pixel between "picture" and "dust" (Lemm, Remark 9), from a network's odds."""

import math

import numpy as np

from recon.common import Array, Grid, Window, strips
from recon.damage.layout import CELL, forward, inputs
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.filters import spread_in
from recon.model.labels import labelled
from recon.native import threads
from recon.native.progress import progress
from recon.priors.network.layers import Trained

PIECE, HALO = 2**19, 32  # pixels in one run of the network, and the rim in which it sees too little
SURE, LIKELY = 1.0, -0.7  # log odds: that some pixel of a speck must reach, and all of them
RANGE = 6.0  # nats between the least sensitivity and the most
NAT = 8  # the odds are kept as whole numbers, so many to a nat


def _range(image: MaskedImage) -> tuple[float, float]:
    """Black and white. White is a power of two, as twelve bits are often stored in sixteen."""
    low, high = 0.0, {"u": 255.0, "b": 1.0}.get(image.pixels.dtype.kind, 1e-30)
    for window in strips(image.pixels.shape):
        pixels, missing = (each[..., :3] for each in image.read(window))
        seen = pixels[~missing] if missing.any() else pixels
        low, high = min(low, float(seen.min(initial=0))), max(high, float(seen.max(initial=0)))
    return low, low + 2 ** math.ceil(math.log2(high - low))


def _piece_odds(image: MaskedImage, black: float, white: float, core: Window) -> Array:
    window = windows.widened(core, HALO, image.shape)
    pixels, missing = (each[..., : 3 if each.shape[2] > 2 else 1] for each in image.read(window))
    known = np.asarray(~missing.any(2))
    planes = np.where(known, (np.moveaxis(pixels, 2, 0).astype("f4") - black) / (white - black), 0)
    rims = [(0, 0), *((0, -length % CELL) for length in known.shape)]
    picture = np.pad(spread_in(planes, known), rims, "symmetric").repeat(3 // len(planes), 0)
    odds = forward(inputs(picture), Trained("recon.damage"))[windows.within(core, window)]
    return np.where(known[windows.within(core, window)][..., None], np.clip(NAT * odds, -127, 127), -127).astype("i1")


def log_odds(image: MaskedImage) -> Array:
    """(height, width, 2) in 1/NAT: that something light lies on a pixel, and that something dark does."""
    odds, (black, white) = np.empty((*image.shape, 2), "i1"), _range(image)
    cores = windows.cut(image.shape, PIECE, HALO)
    done = threads.several(lambda core: _piece_odds(image, black, white, core), cores, len(cores))
    for core, piece in zip(cores, progress(done, len(cores), "piece")):
        odds[core] = piece
    return odds


def _specks(odds: Array, lean: float) -> Array:
    """Of one tone: the likely pixels that are joined to a sure one."""
    labels = labelled(odds > NAT * (LIKELY - lean))[0]
    return np.asarray((np.bincount(labels[odds > NAT * (SURE - lean)], minlength=labels.max() + 1) > 0)[labels])


def find_damage(image: MaskedImage, area: Grid | None, sensitivity: float) -> tuple[Array, int]:
    """The damaged pixels within `area`, and the number of specks that they form."""
    odds, lean = log_odds(image), RANGE * (sensitivity - 0.5)
    damage = _specks(odds[..., 0], lean) | _specks(odds[..., 1], lean)
    if area is not None:
        damage &= area[windows.whole(image.shape)]
    return damage, len(labelled(damage)[1])
