"""The pictures of a template directory, as a bounded number of pixels in common units."""

import functools
import itertools
import math
from pathlib import Path

import numpy as np

from recon.common import SEED, Array
from recon.io import cache, templates
from recon.native.progress import progress
from recon.priors.examples.pieces import PIECE_SIDE, cut_up, within_budget

MAX_PIXELS = 2**22  # At most about this many of a directory's pixels are kept, which bounds time and memory.
MAX_PICTURES = 2048  # At most this many pictures are read, since opening a tiny one takes longer than searching it.
TAIL = 0.01  # A picture's range leaves out this share of its values at either end.
MAX_VALUE = 1000  # Values are clipped at this many times the range, so that float16 holds even a hot pixel.


def _pieces(pixels: Array, quota: int) -> list[Array]:
    """Return a picture (height, width, 1 or 3) in units of its own range, or `quota` pixels of it in pieces.

    Pieces are drawn with a chance that grows with their contrast, since a blank margin teaches nothing.
    """
    step = math.isqrt(pixels[..., 0].size // PIECE_SIDE**2) + 1
    grey = pixels[::step, ::step].mean(2)
    low, high = np.quantile(grey, (TAIL, 1 - TAIL))
    if not (span := (high - low) or np.ptp(grey)):
        return []
    pieces = cut_up(pixels)
    if len(pieces) > 1:
        contrasts = np.array([each[::4, ::4].std() for each in pieces]) / span + 1e-6
        order = np.argsort(np.random.default_rng(SEED).exponential(size=len(pieces)) / contrasts)
        pieces = list(within_budget((pieces[each] for each in order), quota))
    return [np.clip((each - low) / span, -MAX_VALUE, MAX_VALUE).astype("f2") for each in pieces]


def _read(directory: Path) -> list[Array]:
    """Read the examples in a random order, until there are enough pixels.

    The pictures take turns in the list of pieces, so that its start is a fair sample of the directory.
    """
    paths = [path for _, _, path in templates.list_examples(directory)]
    quota, pictures, total = max(MAX_PIXELS // len(paths), PIECE_SIDE**2), list[list[Array]](), 0
    order = np.random.default_rng(SEED).permutation(len(paths))[:MAX_PICTURES]
    for number in progress(order, len(order), "example"):
        pictures.append(_pieces(templates.read_example(paths[number])[0], quota))
        total += sum(each[..., 0].size for each in pictures[-1])
        if total >= MAX_PIXELS:
            break
    return [piece for turn in itertools.zip_longest(*pictures) for piece in turn if piece is not None]


@functools.lru_cache(maxsize=2)
def _loaded(directory: Path, stamps: templates.Stamps) -> list[Array]:
    return cache.remembered(cache.key("windows", (path for path, _, _ in stamps)), functools.partial(_read, directory))


def load(name: str | Path) -> list[Array]:
    """Return the directory's pictures, or pieces of them, each as (height, width, 1 or 3) in about 0 to 1."""
    return _loaded(templates.find(name), templates.stamps(name))
