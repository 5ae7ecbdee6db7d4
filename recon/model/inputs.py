"""What a prior is prepared from, and how it reads pictures of its own a window at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from recon.common import Array, Grid, Shape, Window, strips
from recon.concepts import Term
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate, erode
from recon.grids.windows import block_means
from recon.model.meaning import Meaning
from recon.model.measurement import is_sparse
from recon.model.source import Source
from recon.native.mapper import Mapper
from recon.options import Settings

Reader = Callable[[Window], Array]  # It returns the planes (count, height, width) of a window of the image.

NARROW = 8  # A narrow gap is at most this many pixels wide.


class Role(Enum):
    """How another picture is related to the image."""

    REFERENCE = auto()  # The user gave it, in any framing.
    PLACED_REFERENCE = auto()  # The user gave it, and its georeference has put it on the image's grid.
    NEAR_PAGE = auto()  # It is a page of the same series, and near enough to follow a motion.
    FAR_PAGE = auto()  # It is a page of the same series that resembles the image.
    PREVIOUS_RESULT = auto()  # It is the page that was filled last, with its gaps filled.


@dataclass(frozen=True, eq=False)
class Companion:
    """Another picture of the scene, in the data's units."""

    name: str
    image: MaskedImage
    role: Role
    memo: dict[object, Array] = field(default_factory=dict)  # It keeps work that the next page will ask for again.

    @cached_property
    def sparse(self) -> bool:
        _, missing = self.image.read(next(strips(self.image.pixels.shape)))  # The first strip stands for the whole.
        return is_sparse(np.asarray(~missing.any(2)))

    def showing(self, image: MaskedImage) -> "Companion":
        """Return the companion with other pixels, such as its own in other units."""
        return self if image is self.image else Companion(self.name, image, self.role)


@dataclass(frozen=True, eq=False)
class Prediction:
    """The prior mean of channels that have too few data of their own, in the coded values of a `Meaning`."""

    channels: tuple[int, ...]
    mean: MaskedImage
    deviation: Grid  # (height, width, coded channels)


@dataclass(frozen=True, eq=False)
class Context:
    """All that is known when the priors of one group of channels are prepared."""

    source: Source
    settings: Settings  # The defaults that depend on the image have been decided.
    meaning: Meaning
    budget: int  # This many pixels fit in memory at once.
    mapper: Mapper
    companions: tuple[Companion, ...] = ()
    prediction: Prediction | None = None
    terms: tuple[Term, ...] = ()

    def in_role(self, *roles: Role) -> list[Companion]:
        return [each for each in self.companions if each.role in roles]

    @property
    def gets_grain(self) -> bool:
        """Whether narrow gaps get grain. It is copied, so most pixels must be known and kept."""
        return bool(self.settings["texture"]) and not self.source.denoise and self.source.bands.density_near_data > 0.5

    @cached_property
    def needs_little(self) -> bool:
        """Whether a cheap model will do, as the gaps are narrow and their grain hides what a costly one would add.

        Gaps count by the length of their boundaries, as the experts work only near the data.
        """
        if self.settings["quality"] == "best" or not self.gets_grain:
            return False
        bands, narrow, wider = self.source.bands, 0, 0
        for window in strips(bands.shape):
            known = bands.known(window)
            boundary = dilate(known, 3) & ~known
            by_wider_gap = dilate(erode(~known, NARROW + 1), 2 * NARROW + 1)[boundary]
            narrow += int(np.count_nonzero(~by_wider_gap))
            wider += int(np.count_nonzero(by_wider_gap))
        return bool(narrow > wider)


class Frame(Protocol):
    """The pixels that one solve sees: a tile, several windows side by side, or the whole image reduced."""

    def assembled(self, read: Reader) -> Array:
        """Read planes of the whole image, and return them on the frame's own grid."""


@dataclass(frozen=True)
class Reduction:
    """The frame of a whole image of `shape`, on a grid that is `factor` times coarser."""

    shape: Shape
    factor: int

    def assembled(self, read: Reader) -> Array:
        """Return block means. A block is NaN unless most of its pixels are numbers."""
        pieces = []
        for planes in map(read, strips(self.shape, self.factor)):
            known = np.isfinite(planes[0])
            means, counts = block_means(np.nan_to_num(planes), known, self.factor)
            sizes = block_means(known, np.ones_like(known), self.factor)[1]
            pieces.append(np.where(2 * counts > sizes, means, np.nan).astype("f4"))
        return np.concatenate(pieces, axis=-2)


@dataclass(frozen=True, eq=False)
class Planes:
    """An input that a prior keeps for the whole image, which may be too large for memory."""

    read: Reader | None
    local: "Array | None" = None  # The planes in the frame that they were last cropped to.

    def cropped(self, frame: Frame) -> "Planes":
        assert self.read, "A worker has only the planes of its own frame."
        return replace(self, local=frame.assembled(self.read))

    @property
    def values(self) -> Array:
        assert self.local is not None, "A prior is cropped to a frame before it is fitted or asked."
        return self.local

    def __reduce__(self) -> tuple[Any, ...]:
        """Send only the cropped planes to a worker process, and not the whole image."""
        return Planes, (None, self.local)
