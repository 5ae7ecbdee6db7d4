"""The user's own terms, which are stated in the data's units."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, InputError, Window
from recon.concepts import And, Concept, Term
from recon.grids.windows import whole
from recon.model.bands import Bands
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior

PASSES = 6  # The alternatives of an Or get this many steps of the annealing in which to separate.
BETA_POWER = 5  # β is raised to this power: a whole image's energies are so large that they blend only when far hotter.
MIN_NOISE = 0.01  # β is divided by the noise variance, so the noise is at least this many of the image's deviations.


@dataclass(frozen=True, eq=False)
class Stated(Prior):
    """A user's term. It sees all channels, of which those that are not in `bands` are taken from `others`."""

    term: Term
    name: str
    bands: Bands
    others: Array  # (channels, height, width), in the data's units

    @classmethod
    def prepared(cls, context: Context) -> list[Prior]:
        if not context.terms:  # The whole image is then not read.
            return []
        bands = context.source.bands
        others = np.ma.masked_invalid(bands.image.floats(whole(bands.shape)))
        filled = np.stack([channel.filled(channel.mean()) for channel in others])
        return [cls(term, f"priors[{index}]", bands, filled) for index, term in enumerate(context.terms)]

    @property
    def passes(self) -> int:
        return 0 if isinstance(self.term, Concept) else PASSES

    def regions(self) -> list[Window]:
        return [whole(self.bands.shape)]

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        image = self.others.copy()
        image[self.bands.channels] = np.moveaxis(self.bands.restore(h), 2, 0)
        variance = (max(measurement.noise[0], MIN_NOISE) * self.bands.scale) ** 2
        shown = image if len(image) > 1 else image[0]
        try:
            concepts = self.term.concepts(shown, beta**BETA_POWER / variance)
            templates = [np.broadcast_to(each.template, image.shape)[self.bands.channels] for each in concepts]
            pulls = [each.operator.apply(template[0]) for each, template in zip(concepts, templates)]
        except ValueError as error:
            raise InputError(f"The prior {self.name} does not fit an image of shape {shown.shape}: {error}") from error
        if not all(np.isfinite(each).all() for each in (*templates, *pulls)):
            raise InputError(f"The prior {self.name} has a template or a weight that is not finite.")
        normalised = (np.moveaxis(self.bands.normalise(np.moveaxis(each, 0, 2)), 2, 0) for each in templates)
        return Answer(And([Concept(template, each.operator) for each, template in zip(concepts, normalised)]))
