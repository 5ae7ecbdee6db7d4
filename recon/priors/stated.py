"""The user's own terms, which are stated in the data's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, InputError, Window
from recon.concepts import And, Concept, Term
from recon.grids.windows import whole
from recon.model.bands import Bands
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior

PASSES = 6  # in which an Or's alternatives part
STEEPER = 5  # power of β: a whole image's energies are large, so its alternatives blend only when it is far hotter
LEAST_NOISE = 0.01  # in standard deviations of the image; β is relative to the noise variance, which may be 0


@dataclass(frozen=True, eq=False)
class Stated(Prior):
    """The term sees all channels of the image. Those that are filled apart from `bands` are shown to it as `others`."""

    term: Term
    name: str
    bands: Bands
    others: Array  # (channels, height, width), in the data's units

    @property
    def passes(self) -> int:
        return 0 if isinstance(self.term, Concept) else PASSES

    def regions(self) -> list[Window]:
        return [whole(self.bands.shape)]

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        image = self.others.copy()
        image[self.bands.channels] = np.moveaxis(self.bands.restore(h), 2, 0)
        variance = (max(measurement.noise[0], LEAST_NOISE) * self.bands.scale) ** 2
        try:
            concepts = self.term.concepts(image if len(image) > 1 else image[0], beta**STEEPER / variance)
            templates = [np.broadcast_to(each.template, image.shape)[self.bands.channels] for each in concepts]
            pulls = [each.operator.apply(template[0]) for each, template in zip(concepts, templates)]
        except ValueError as error:
            shape = image.shape if len(image) > 1 else image.shape[1:]
            raise InputError(f"The prior {self.name} does not fit an image of shape {shape}: {error}") from error
        if not all(np.isfinite(each).all() for each in (*templates, *pulls)):
            raise InputError(f"The prior {self.name} has a template or a weight that is not finite.")
        normalised = (np.moveaxis(self.bands.normalise(np.moveaxis(each, 0, 2)), 2, 0) for each in templates)
        return Answer(And([Concept(template, each.operator) for each, template in zip(concepts, normalised)]))


def stated(terms: Sequence[Term], bands: Bands) -> list[Stated]:
    if not terms:
        return []
    others = np.ma.masked_invalid(bands.image.floats(whole(bands.shape)))
    filled = np.stack([channel.filled(channel.mean()) for channel in others])
    return [Stated(term, f"priors[{index}]", bands, filled) for index, term in enumerate(terms)]
