"""The one list of the priors that a fill tries."""

from collections.abc import Sequence

from recon.concepts import Term
from recon.model.prior import Prior
from recon.model.source import Source
from recon.native.mapper import Mapper
from recon.options import Settings
from recon.parts.query import Query
from recon.priors.edges import Edges
from recon.priors.network.prior import Network
from recon.priors.others.between import Side as Side
from recon.priors.others.between import interpolate as interpolate
from recon.priors.others.between import nearest as nearest
from recon.priors.others.pictures import Page as Page
from recon.priors.others.pictures import Reference as Reference
from recon.priors.others.prior import Others
from recon.priors.similar.prior import Similar
from recon.priors.smooth import FOR_WIDE_HOLES, Smooth
from recon.priors.spectral.prior import Spectral
from recon.priors.stated import stated
from recon.priors.symmetry import Symmetry
from recon.priors.texture.grain import Grain
from recon.priors.texture.prior import Texture

EXPERTS: dict[str, tuple[Prior, ...]] = {
    "fast": (),
    "balanced": (Spectral(), Network(), Similar()),
    "best": (Spectral(), Network(steps=4, views=2), Similar(steps=10, radius=79, settled=0.01)),
}
ALL_TEXTURE = 0.98  # share of the gaps; experts and tuning would then serve only rims, which the texture covers


def has_experts(settings: Settings) -> bool:
    """They need more memory."""
    return bool(EXPERTS[settings["quality"]] or settings["texture"] or settings["templates"])


def grain(source: Source, settings: Settings) -> Grain | None:
    """Not where the grain is taken out of known pixels, or too few of them lie side by side to show it."""
    return (
        Grain(settings["seed"]) if settings["texture"] and not source.denoise and source.bands.density > 0.5 else None
    )


def for_parts(source: Source, query: Query, sharp: bool, mapper: Mapper) -> list[Prior]:
    """The fewest priors with which parts are found."""
    from recon.priors.parts import Parts  # slow to import, as it needs SciPy

    return [Smooth(), Parts.proposed(source, query, sharp, mapper)]


def candidates(
    source: Source, settings: Settings, query: Query | None, terms: Sequence[Term], pixels: int, mapper: Mapper
) -> list[Prior]:
    """In the order in which they are tried: plain priors, then experts. So many `pixels` fit in memory."""
    bands, smoothness = source.bands, settings["smoothness"]
    texture = (
        [Texture.proposed(source, pixels, settings["seed"])] if settings["texture"] and bands.spreads.any() else []
    )
    only_texture = texture and not source.denoise and texture[0].pixels >= ALL_TEXTURE * bands.gaps().sum()
    smooth = Smooth(smoothness, fixed=True) if smoothness else FOR_WIDE_HOLES if only_texture else Smooth()
    priors: list[Prior] = [smooth]
    if source.others and bands.spreads.any():
        name = "reference" if source.reference else "neighbours"
        priors.append(Others(smoothness or Smooth.weights, bool(smoothness), name=name))
    if source.reference and not smoothness:
        priors.append(Edges())
    if settings["symmetry"]:
        priors.append(Symmetry(settings["symmetry"], bands.shape))
    priors += [*stated(terms, bands), *(() if only_texture else EXPERTS[settings["quality"]])]
    if query and bands.observed and (bands.spreads.any() or bands.channels[0] == 0):  # not in a constant alpha channel
        priors += for_parts(source, query, bool(settings["texture"]), mapper)[1:]
    return priors + texture
