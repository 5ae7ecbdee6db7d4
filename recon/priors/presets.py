"""The one list of the priors that a fill tries."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from recon.common import InputError
from recon.concepts import Term
from recon.model.prior import Prior
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.priors.edges import Edges
from recon.priors.network.prior import Network
from recon.priors.parts.query import Query
from recon.priors.reference import Reference
from recon.priors.similar import Similar
from recon.priors.smooth import FOR_WIDE_HOLES, Smooth, Weights
from recon.priors.spectral import Spectral
from recon.priors.stated import stated
from recon.priors.symmetry import Direction, Symmetry
from recon.priors.texture.prior import Texture

Quality = Literal["fast", "balanced", "best"]

EXPERTS: dict[str, tuple[Prior, ...]] = {
    "fast": (),
    "balanced": (Spectral(), Network(), Similar()),
    "best": (Spectral(), Network(steps=4, views=2), Similar(steps=10, radius=79, settled=0.01)),
}
ALL_TEXTURE = 0.98  # share of the gaps; experts and tuning would then serve only rims, which the texture covers


@dataclass(frozen=True)
class Presets:
    """What a user may say about the priors."""

    quality: Quality = "balanced"
    smoothness: Weights | None = None
    symmetry: Direction | None = None
    parts: Query | None = None
    terms: tuple[Term, ...] = ()
    texture: bool | None = None

    def __post_init__(self) -> None:
        if self.quality not in tuple(EXPERTS):
            raise InputError(f"The quality is one of {', '.join(EXPERTS)}, not {self.quality!r}.")
        if self.symmetry not in (None, *get_args(Direction)):
            raise InputError(f"The symmetry is {' or '.join(get_args(Direction))}, not {self.symmetry!r}.")
        weights = self.smoothness
        if weights is not None and not (len(weights) == 3 and all(0 <= w < math.inf for w in weights) and any(weights)):
            raise InputError(f"The smoothness is three weights of 0 or more, not all 0; got {weights}.")
        if wrong := [each for each in self.terms if not isinstance(each, Term)]:
            raise InputError(f"A prior is a recon.concepts.Term, not {type(wrong[0]).__name__}.")

    def texture_for(self, dtype: np.dtype[Any]) -> bool:
        """8-bit images are usually pictures, and others measurements."""
        return dtype == "u1" and self.quality != "fast" if self.texture is None else self.texture

    def candidates(self, source: Source, pixels: int, mapper: Mapper) -> list[Prior]:
        """In the order in which they are tried: plain priors, then experts. So many `pixels` fit in memory."""
        bands = source.bands
        texture = [Texture.proposed(source, pixels)] if self.texture and bands.spreads.any() else []
        only_texture = texture and not source.denoise and texture[0].pixels >= ALL_TEXTURE * bands.gaps().sum()
        smooth = (
            Smooth(self.smoothness, fixed=True) if self.smoothness else FOR_WIDE_HOLES if only_texture else Smooth()
        )
        priors: list[Prior] = [smooth]
        if source.reference:
            priors += [Reference(smooth.weights, smooth.fixed, scale=bands.scale), *[Edges()] * (not self.smoothness)]
        if self.symmetry:
            priors.append(Symmetry(self.symmetry, bands.shape))
        priors += [*stated(self.terms, bands), *(() if only_texture else EXPERTS[self.quality])]
        if self.parts and (bands.spreads.any() or bands.channels[0] == 0):  # not in a constant alpha channel
            from recon.priors.parts.prior import Parts  # slow to import, as it needs SciPy

            with threads.using(None):
                priors.append(Parts.proposed(source, self.parts, bool(self.texture), mapper))
        return priors + texture
