"""Asking every prior in the list: to check its options, to prepare for an image, and to describe a report."""

from collections.abc import Iterator

from recon.common import Message
from recon.model.inputs import Context
from recon.model.prior import Expert, Prior
from recon.model.report import Report
from recon.options import Settings
from recon.priors import presets
from recon.priors.smooth import Smooth

# If one prior fills this share of the gaps by itself, the short-range experts are skipped, and so is tuning.
# They would serve only the holes' boundaries, which that prior covers.
NEARLY_ALL = 0.98


def check(settings: Settings) -> None:
    """Refuse faulty inputs of any prior, before an image is read."""
    for kind in presets.PRIORS:
        kind.check(settings)


def prepared(context: Context) -> list[Prior]:
    """Return the priors that apply to an image, in the order in which they are validated."""
    source, priors = context.source, [prior for kind in presets.PRIORS for prior in kind.prepared(context)]
    covered = max(prior.covered for prior in priors)
    if source.denoise or not covered or covered < NEARLY_ALL * source.bands.gaps().sum():
        return priors
    kept = (each for each in priors if not (isinstance(each, Expert) and each.is_short_range))
    return [each.for_wide_holes() if type(each) is Smooth else each for each in kept]


def described(report: Report, settings: Settings) -> Iterator[Message]:
    """Put each prior's findings into words."""
    for kind in presets.PRIORS:
        yield from kind.described(report, settings)
