"""Cutting pictures into pieces of bounded size, and taking a bounded number of pixels of those."""

from collections.abc import Iterable, Iterator

import numpy as np

from recon.common import Array

PIECE_SIDE = 256  # Pieces are about this many pixels wide, which is far more than a patch, so few windows are cut.
BORDER = 3  # A piece's edge is repeated for this many pixels, so that a window may reach a little past a tight crop.


def cut_up(picture: Array, side: float = PIECE_SIDE) -> list[Array]:
    """Cut a picture (height, width, channels) into equal pieces, of at most 1.5 times `side` in each direction."""
    down, across = (max(round(length / side), 1) for length in picture.shape[:2])
    if down == across == 1:
        return [picture]
    return [piece for strip in np.array_split(picture, down) for piece in np.array_split(strip, across, 1)]


def mixed(pieces: Iterable[Array], colours: Array) -> Iterator[Array]:
    """Yield grey or colour pieces in other channels, as float32. `colours` is (3, channels)."""
    return (each.astype("f4") @ (colours if each.shape[2] == 3 else colours.sum(0, keepdims=True)) for each in pieces)


def within_budget(pieces: Iterable[Array], pixels: float) -> Iterator[Array]:
    """Yield pieces until they have so many `pixels` together, with their borders."""
    for piece in pieces:
        yield piece
        pixels -= (piece.shape[0] + 2 * BORDER) * (piece.shape[1] + 2 * BORDER)
        if pixels <= 0:
            return
