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
# If the texture fills this share of the gaps, experts and tuning are skipped.
# They would serve only the rims, which the texture covers.
ALL_TEXTURE = 0.98


def has_experts(settings: Settings) -> bool:
    """Whether any prior but the smooth one may run, so that a pixel needs more memory."""
    return bool(EXPERTS[settings["quality"]] or settings["texture"] or settings["templates"])


def grain(source: Source, settings: Settings) -> Grain | None:
    """The grain for narrow holes. There is none if known pixels are denoised, or too few lie side by side."""
    shows_grain = not source.denoise and source.bands.density > 0.5
    return Grain(settings["seed"]) if settings["texture"] and shows_grain else None


def for_parts(source: Source, query: Query, sharp: bool, mapper: Mapper) -> list[Prior]:
    """The fewest priors with which parts are found."""
    from recon.priors.parts import Parts  # It needs SciPy, which is slow to import.

    return [Smooth(), Parts.proposed(source, query, sharp, mapper)]


def candidates(
    source: Source, settings: Settings, query: Query | None, terms: Sequence[Term], pixels: int, mapper: Mapper
) -> list[Prior]:
    """The priors in the order in which they are tried: plain ones, then experts. At most `pixels` fit in memory."""
    bands, smoothness = source.bands, settings["smoothness"]
    varies = bands.spreads.any()
    texture = [Texture.proposed(source, pixels, settings["seed"])] if settings["texture"] and varies else []
    only_texture = texture and not source.denoise and texture[0].pixels >= ALL_TEXTURE * bands.gaps().sum()
    tuned = Smooth(close=bool(terms or settings["symmetry"]) and not source.denoise)
    smooth = Smooth(smoothness, fixed=True) if smoothness else FOR_WIDE_HOLES if only_texture else tuned
    priors: list[Prior] = [smooth]
    if source.others and varies:
        name = "reference" if source.reference else "neighbours"
        priors.append(Others(smoothness or Smooth.weights, bool(smoothness), name=name))
    if source.reference and not smoothness:
        priors.append(Edges())
    if settings["symmetry"]:
        priors.append(Symmetry(settings["symmetry"], bands.shape))
    priors += [*stated(terms, bands), *(() if only_texture else EXPERTS[settings["quality"]])]
    if query and bands.observed and (varies or bands.channels[0] == 0):  # A constant alpha channel has no parts.
        priors += for_parts(source, query, bool(settings["texture"]), mapper)[1:]
    return priors + texture
