"""All parts of one measurement on their way through the annealing, and their answer at each step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.concepts import And
from recon.grids import windows
from recon.model.detail import Details
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.model.prior import Answer, LocalVariance
from recon.priors.parts.find.hidden import HIDDEN
from recon.priors.parts.find.propose import Proposal
from recon.priors.parts.find.twins import Scene
from recon.priors.parts.paint import overlay
from recon.priors.parts.paint.borrow import borrowed
from recon.priors.parts.paint.family import Family

# These constants are empirical, unless their comment gives a source.
MOVING_STEP = 5.0  # Parts move again once β has risen by this factor. In between, only their weights change.
DETAIL_WEIGHT = 1e6  # With this weight, borrowed detail overrules all other priors, the picture's own texture too.
COVERED = 0.3  # A hole counts as filled by parts if this fraction of it lies under them.


@dataclass(frozen=True, eq=False)
class Canvas:
    measurement: Measurement
    colours: Array  # (the image's own channels, its decorrelated ones)
    black: Array  # (channels,): where the data's 0 lies
    baseline: Array  # This is the image that the other priors give without parts.
    error: Array  # This is the baseline's expected squared error, summed over the channels.
    step: float  # See `ProposedParts.step`.
    families: dict[int, Family]  # The keys are their proposals' numbers.
    moved_at: float = 0.0  # The parts last moved at this β.

    @classmethod
    def of(
        cls,
        proposals: Sequence[Proposal],
        measurement: Measurement,
        colours: Array,
        black: Array,
        h: Array,
        error: float,
        step: float,
    ) -> "Canvas":
        """Start with the proposals that lie whole in the measurement. `error` is in units of `overlay.usual_error`."""
        families = {
            number: Family.of(
                each.root,
                measurement.crop(each.region),
                h[:, *windows.within(each.region, measurement.window)],
                each.is_painted,
            )
            for number, each in enumerate(proposals)
            if windows.holds(measurement.window, each.region)
        }
        return cls(measurement, colours, black, h, error * overlay.usual_error(h, measurement), step, families)

    def _scene(self, h: Array) -> Scene:
        present = [each for family in self.families.values() for each in family.present(self.measurement.origin)]
        return Scene(present, self.measurement.picture(h), self.measurement.gaps(HIDDEN))

    def cooled(self, h: Array, beta: float) -> "Canvas":
        """Refit the parts to the pixels under them, and at β = 1 hidden ones to their boundaries. Then paint them."""
        if beta < min(MOVING_STEP * self.moved_at, 1):
            return self
        families = {number: each.refitted(beta, self.colours) for number, each in self.families.items()}
        if beta == 1 and (scene := replace(self, families=families)._scene(h)).hidden.any():
            origin = self.measurement.origin
            families = {number: each.changed(scene.with_twin, origin) for number, each in families.items()}
        painted = {number: each.repainted(beta, self.colours) for number, each in families.items()}
        return replace(self, families=painted, moved_at=beta)

    def _blended(self, beta: float) -> tuple[Array, Array, list[LocalVariance]]:
        """Return the families' image, its weight against the baseline, and their variances."""
        image, share, local_variances = self.baseline.copy(), np.zeros(self.measurement.shape), []
        for family in self.families.values():
            at = windows.within(family.measurement.window, self.measurement.window)
            own = overlay.blend(
                family.painted(), family.measurement.distance, self.baseline[:, *at], self.error[at], beta, self.step
            )
            image[:, *at] += own.share / (share[at] + own.share + 1e-30) * (own.mean - image[:, *at])
            share[at] = np.maximum(share[at], own.share)
            local_variances.append(LocalVariance(at, own.share, own.variance))
        return image, share, local_variances

    def answer(self, h: Array, beta: float, sharp: bool, density: float) -> Answer:
        """If it is `sharp`, hidden parts get one example's detail. `density` is the share of the image observed."""
        if beta < 1 and not any(each.painted() for each in self.families.values()):
            return Answer(state=self)
        measurement = self.measurement
        image, share, local_variances = self._blended(beta)
        mean, answer, gradient_terms = self.baseline + share * (image - self.baseline), Answer(), []
        sources = dict[tuple[int, str], str]()
        if beta == 1 and (hidden := measurement.gaps(HIDDEN)).any():
            scene = self._scene(np.where(hidden, mean, h))
            pieces, sources = borrowed(scene, self.colours, self.black, sharp, measurement.origin)
            details = Details.of(pieces, scene.picture, hidden)
            gradient_terms, share = details.concepts(hidden, DETAIL_WEIGHT), share * (1 - details.share)
            marks = {"under_parts": _covered(measurement.holes, scene), "textured": (details.share > 0) & sharp}
            answer = replace(answer, marks=marks, mean=details.mean)
        if beta == 1:
            found = {number: each.found(density, sources) for number, each in self.families.items()}
            answer = replace(answer, findings={"families": found})
        term = And([*overlay.in_holes(mean, share, measurement), *gradient_terms])
        return replace(
            answer,
            term=term,
            image=image,
            weight=overlay.odds(share, measurement),
            state=self,
            local_variances=local_variances,
        )


def _covered(holes: Array, scene: Scene) -> Array:
    """Return the pixels of those holes that parts fill."""
    boxed = np.zeros(holes.shape)
    for each in scene.instances:
        boxed[each.window(holes.shape)] = 1
    labels = labelled(holes)[0]
    shares = np.bincount(labels.ravel(), boxed.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
    return np.asarray(holes & (shares > COVERED)[labels])
