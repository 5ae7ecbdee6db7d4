"""The frames of an animated PNG: their chunks, and how each is laid over those before it.

Pillow cuts such frames to 8 bits, and leaves an opaque picture partly transparent under a frame that is.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from recon.common import Array
from recon.io.raster import Animation

CONTROL = struct.Struct(">IIIIIHHBB")  # An fcTL chunk holds its number in the sequence, and then a `Frame`'s fields.
CLEAR, RESTORE = 1, 2  # After a frame, its region may be made transparent, or put back as it was before.


@dataclass(frozen=True)
class Frame:
    width: int
    height: int
    left: int
    top: int
    ticks: int  # It is shown for this long.
    rate: int  # A second has this many ticks, and 0 stands for 100.
    disposal: int
    blends: int  # Whether it is laid over what is there, rather than replacing it.
    data: list[bytes] = field(default_factory=list)  # These are its compressed pixels.


def frames(chunks: Sequence[tuple[bytes, bytes]]) -> list[Frame]:
    found = list[Frame]()
    for kind, data in chunks:
        if kind == b"fcTL":
            found.append(Frame(*CONTROL.unpack(data)[1:]))
        elif kind in (b"IDAT", b"fdAT") and found:
            found[-1].data.append(data[4:] if kind == b"fdAT" else data)
    stated = int.from_bytes(dict(chunks)[b"acTL"][:4])
    if len(found) < stated:
        raise ValueError(f"it is cut off after {len(found)} of its {stated} frames")
    return found


def has_still(chunks: Sequence[tuple[bytes, bytes]]) -> bool:
    """Whether the picture that a plain viewer shows is no frame of the animation."""
    return next(kind for kind, _ in chunks if kind in (b"IDAT", b"fcTL")) == b"IDAT"


def timing(control: bytes, shown: Sequence[Frame]) -> Animation:
    """Return the timing, given the data of the acTL chunk."""
    return Animation(tuple(1000 * each.ticks / (each.rate or 100) for each in shown), int.from_bytes(control[4:8]))


def _over(top: Array, below: Array) -> Array:
    """Porter and Duff's "over", for colours that are not premultiplied."""
    opaque = np.iinfo(top.dtype).max
    upper = top[..., -1:] / opaque
    lower = below[..., -1:] / opaque * (1 - upper)
    colours = (upper * top[..., :-1] + lower * below[..., :-1]) / np.maximum(upper + lower, 1 / opaque**2)
    return np.rint(np.dstack([colours, (upper + lower) * opaque])).astype(top.dtype)


def composed(shown: Sequence[Frame], pixels: Iterable[Array], height: int, width: int) -> Iterator[Array]:
    """Yield the whole picture as it is seen during each frame."""
    canvas = None
    for frame, own in zip(shown, pixels):
        canvas = np.zeros((height, width, own.shape[2]), own.dtype) if canvas is None else canvas
        region = np.s_[frame.top : frame.top + frame.height, frame.left : frame.left + frame.width]
        visible = canvas.copy()
        visible[region] = _over(own, canvas[region]) if frame.blends and own.shape[2] in (2, 4) else own
        yield visible
        if frame.disposal != RESTORE:
            canvas[region] = 0 if frame.disposal == CLEAR else visible[region]


def chunks_of(data: Sequence[Sequence[bytes]], size: bytes, animation: Animation) -> Iterator[tuple[bytes, bytes]]:
    """Yield the chunks of whole frames, given each one's compressed pixels, and the width and height as in IHDR."""
    yield b"acTL", struct.pack(">II", len(data), animation.plays)
    number = 0
    for index, (pieces, duration) in enumerate(zip(data, animation.durations)):
        seconds = min(duration / 1000, 65535)
        delay = Fraction(seconds).limit_denominator(int(65535 / max(seconds, 1)))  # Both numbers have 16 bits.
        yield b"fcTL", CONTROL.pack(number, *struct.unpack(">II", size), 0, 0, *delay.as_integer_ratio(), 0, 0)
        number += 1
        for piece in pieces:
            yield (b"fdAT", number.to_bytes(4) + piece) if index else (b"IDAT", piece)
            number += bool(index)
