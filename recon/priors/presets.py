"""The one list of the priors, in the order in which they are validated: the quadratic ones, and then the experts."""

from recon.model.prior import Preset
from recon.priors.examples.prior import Examples
from recon.priors.network.prior import Network
from recon.priors.others.prior import Others
from recon.priors.parts.prior import Parts
from recon.priors.similar.prior import Similar
from recon.priors.smooth import Smooth
from recon.priors.spectral.prior import Spectral
from recon.priors.stated import Stated
from recon.priors.symmetry import Symmetry
from recon.priors.texture.prior import Texture

PRIORS: list[type[Preset]] = [
    Smooth,
    Others,
    Symmetry,
    Stated,
    Spectral,
    Network,
    Similar,
    Examples,
    Parts,
    Texture,
]
