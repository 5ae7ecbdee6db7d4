"""The one list of the priors that a fill tries.

The names that are imported as themselves are passed on, so that `app` need not import any prior's module.
"""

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
    """Whether an expert may run, texture and parts included. Experts need more memory for each pixel."""
    return bool(EXPERTS[settings["quality"]] or settings["texture"] or settings["templates"])


def grain(source: Source, settings: Settings) -> Grain | None:
    """Return what adds grain to narrow holes. It copies from known pixels, so most must be known and kept."""
    shows_grain = not source.denoise and source.bands.density_near_data > 0.5
    return Grain(settings["seed"]) if settings["texture"] and shows_grain else None


def for_parts(source: Source, query: Query, sharp: bool, mapper: Mapper) -> list[Prior]:
    """The fewest priors with which parts are found."""
    from recon.priors.parts import Parts  # It needs SciPy, which is slow to import.

    return [Smooth(), Parts.proposed(source, query, sharp, mapper)]


def candidates(
    source: Source, settings: Settings, query: Query | None, terms: Sequence[Term], budget: int, mapper: Mapper
) -> list[Prior]:
    """Return the priors in the order in which they are tried: plain ones, then experts.

    `budget` is the number of pixels that fit in memory. It limits the surroundings that a hole copies from.
    """
    bands, smoothness = source.bands, settings["smoothness"]
    varies = bands.spreads.any()
    texture = [Texture.proposed(source, budget, settings["seed"])] if settings["texture"] and varies else []
    only_texture = texture and not source.denoise and texture[0].pixels >= ALL_TEXTURE * bands.gaps().sum()
    # Symmetry and the user's terms build on the fill at a hole's rim, so tuning may not smooth that away.
    to_tune = Smooth(close=bool(terms or settings["symmetry"]) and not source.denoise)
    smooth = Smooth(smoothness, fixed=True) if smoothness else FOR_WIDE_HOLES if only_texture else to_tune
    priors: list[Prior] = [smooth]
    if source.others and varies:
        name = "reference" if source.reference else "neighbours"
        priors.append(Others(smoothness or Smooth.weights, fixed=bool(smoothness), name=name))
    if source.reference and not smoothness:
        priors.append(Edges())
    if settings["symmetry"]:
        priors.append(Symmetry(settings["symmetry"], bands.shape))
    priors += [*stated(terms, bands), *(() if only_texture else EXPERTS[settings["quality"]])]
    if query and bands.observed and (varies or bands.channels[0] == 0):  # A constant alpha channel has no parts.
        priors += for_parts(source, query, bool(settings["texture"]), mapper)[1:]  # It has its smooth prior.
    return priors + texture
