"""A top-level part and its descendants on their way through the annealing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.model.report import FoundPart, Stage
from recon.native import threads
from recon.priors.parts.find.instance import Instance, cooled
from recon.priors.parts.find.search import in_grey
from recon.priors.parts.paint.overlay import variant_weights
from recon.priors.parts.paint.painting import Painting, paint

# These constants are empirical, unless their comment gives a source.

HOT_POINTS = 300  # While β < 1, a part is estimated from at most this many observed points.
COLD_POINTS = 2400  # At β = 1, this is the limit among sparse pixels.
DENSE_POINTS = 800  # This is the limit if most pixels are observed, since those beside the holes are then enough.
# A part's core is its box scaled by 0.8. The part is reported as invented if any of these three tests holds.
INVENTED_BELOW = 0.15  # The core has less than this fraction of the density of observed pixels around it.
MIN_OBSERVED = 4  # The core has fewer observed pixels than this.
MOSTLY_HIDDEN = 0.6  # More than this fraction of the core lies in wide holes.


@dataclass(frozen=True, eq=False)
class Family:
    """The annealing state of a top-level part, such as a face, and of the parts within it.

    `paintings` and `histories` have an entry for each member, in the order of `root.family()`.
    """

    root: Instance
    measurement: Measurement  # This is the region in which the family lies.
    baseline: Array  # This is the other priors' image of that region.
    paintings: tuple[Painting | None, ...]
    histories: tuple[tuple[Stage, ...], ...]
    is_painted: bool  # If not, it stays as the search found it.

    @classmethod
    def of(cls, root: Instance, measurement: Measurement, baseline: Array, is_painted: bool) -> "Family":
        count = len(list(root.family()))
        return cls(root, measurement, baseline, (None,) * count, ((),) * count, is_painted)

    def present(self, origin: tuple[int, int]) -> list[Instance]:
        """Return the members that are more likely present than absent.

        Their poses are relative to the pixel `origin`, and their variants are weighed by how well each one paints.
        """
        root = self.root.shifted(*np.subtract(self.measurement.origin, origin).tolist())
        return [
            replace(each, fit=replace(each.fit, variants=np.log(variant_weights(each, painting, 1.0) + 1e-300)))
            for each, painting in zip(root.family(), self.paintings)
            if each.log_odds > 0
        ]

    def painted(self) -> list[tuple[Instance, Painting]]:
        return [(instance, each) for instance, each in zip(self.root.family(), self.paintings) if each]

    def refitted(self, beta: float, colours: Array) -> "Family":
        """Refit the members' poses to the observed pixels, in one E-step at β."""
        if not self.is_painted:
            return self
        return replace(self, root=cooled(self.root, in_grey(self.measurement, colours), beta))

    def changed(self, change: Callable[[Instance], Instance], origin: tuple[int, int]) -> "Family":
        """Apply `change` to each member. It receives and returns poses relative to the pixel `origin`."""
        down, across = np.subtract(self.measurement.origin, origin).tolist()
        return replace(self, root=self.root.shifted(down, across).each_changed(change).shifted(-down, -across))

    def repainted(self, beta: float, colours: Array) -> "Family":
        """Update each member's painting, and add this β to its history."""
        root = self.root
        pairs = zip(root.family(), self.paintings)
        paintings = tuple(threads.each(lambda pair: self._painting(*pair, colours, beta), pairs))
        stages = (self._stage(instance, painting, beta) for instance, painting in zip(root.family(), paintings))
        histories = tuple((*history, stage) for history, stage in zip(self.histories, stages))
        return replace(self, paintings=paintings, histories=histories)

    def _painting(self, instance: Instance, last: Painting | None, colours: Array, beta: float) -> Painting | None:
        # Before the last step, a painting only guides the other priors. One is enough, and dense data need none.
        is_dense = self.measurement.known.mean() > 0.5
        if not self.is_painted or (beta < 1 and (last or is_dense)):
            return last
        window = instance.window(self.measurement.shape)
        measurement = replace(self.measurement, origin=(0, 0)).crop(window)
        if not windows.area(window) or (measurement.wanted is not None and not measurement.wanted.any()):
            return None
        if not instance.well_seen and not instance.model.part.relation:
            # A hidden top-level part has too few pixels to fix its brightness.
            # So the other priors' fill along its window's border counts as observed.
            border = ~measurement.known
            border[2:-2, 2:-2] = False
            measurement = replace(
                measurement,
                values=np.where(border, self.baseline[:, *window], measurement.values),
                weight=measurement.weight + border,
            )
        most = HOT_POINTS if beta < 1 else DENSE_POINTS if is_dense else COLD_POINTS
        return paint(measurement, window, instance, colours, most)

    def _stage(self, instance: Instance, painting: Painting | None, beta: float) -> Stage:
        box = Box(*(round(float(each), 2) for each in instance.shifted(*self.measurement.origin).box))
        weights = zip(instance.model.variants, variant_weights(instance, painting, beta).tolist())
        variants = {name: round(weight, 4) for name, weight in weights if name is not None}
        return Stage(beta, round(instance.presence(beta), 4), box, round(math.degrees(instance.pose.tilt), 1), variants)

    def found(self, density: float, sources: dict[tuple[int, str], str]) -> list[FoundPart]:
        """Describe the parts that ended as present. `density` is the share of the image that is observed."""
        found = []
        for instance, painting, history in zip(self.root.family(), self.paintings, self.histories):
            if instance.log_odds > 0:
                inner, boxed, outer = (
                    self._boxed(self.measurement.known, instance, scale) for scale in (0.8, 1.0, 2.0)
                )
                invented = inner.sum() < max(INVENTED_BELOW * max(outer.mean(), density) * inner.size, MIN_OBSERVED)
                invented |= self._boxed(self.measurement.holes, instance, 0.8).mean() > MOSTLY_HIDDEN
                variant = instance.model.variants[int(variant_weights(instance, painting, 1.0).argmax())]
                box, tilt, probability = history[-1].box, history[-1].tilt, history[-1].probability
                observed = round(float(boxed.mean()), 4)
                own = (instance.name, box, tilt, variant, probability, observed, bool(invented), history)
                found.append(FoundPart(*own, sources.get((instance.group, instance.name))))
        return found

    def _boxed(self, mask: Array, instance: Instance, scale: float) -> Array:
        """Return the mask in an upright box about the part, or one false pixel if none of the box is in the image."""
        # One pixel is taken off, because a window is rounded outwards.
        extent = scale * complex(1, instance.model.aspect) - (1 + 1j) / instance.pose.width
        boxed = mask[instance.pose._replace(tilt=0.0).window(extent, self.measurement.shape)]
        return boxed if boxed.size else np.zeros(1, bool)
