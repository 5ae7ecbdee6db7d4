"""Finding parts in a whole layer before it is cut into tiles, and having each one painted."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, InputError, Window
from recon.native import threads
from recon.pipeline import tiles
from recon.pipeline.mapper import Mapper, here
from recon.pipeline.noise import Texture
from recon.pipeline.scene import Layer
from recon.pipeline.survey import judge_outliers
from recon.priors import outliers
from recon.priors.observations import Observations
from recon.priors.parts import family, search
from recon.priors.parts.expert import Painting
from recon.priors.parts.fit import LEAST_POINTS
from recon.priors.parts.paint import paint
from recon.priors.parts.pose import Pose
from recon.priors.parts.query import FoundPart, Query
from recon.priors.parts.search import Instance
from recon.priors.smooth import rough_fill

SEARCH_PIXELS, SEARCH_OVERLAP = 4_500_000, 360  # of the windows searched at once; any part lies whole in one
INVENTED_BELOW = 0.15  # of the share of pixels observed around a part or in the image, whichever is larger
LEAST_SEEN = 4  # pixels; a part with fewer is invented in any case


def _search(observations: Observations, query: Query) -> list[Instance]:
    with threads.using(None):
        return search.search(observations, query)


@dataclass(frozen=True, eq=False)
class Locator:
    layer: Layer
    query: Query
    texture: Texture
    robust: bool

    def _observations(self, window: Window) -> Observations:
        seen = replace(self.layer.observations(window), noise=self.texture.noise)
        wild = judge_outliers(seen, self.texture, self.robust)
        return outliers.discounted(seen, self.texture.gains[0], wild)

    def _grey(self, window: Window) -> Observations:
        """The mean of the image's own channels."""
        seen, mixture = self._observations(window), self.layer.basis.mean(0).astype("f4")
        return Observations(np.tensordot(mixture, seen.values, 1)[None], seen.weight, seen.noise[:1])

    def _around(self, name: str, pose: Pose, scale: float = 1.0) -> Window:
        return pose.window(scale * self.query.models[name].extent, self.layer.scene.shape)

    def _fixed(self, name: str, box: Box, certain: bool) -> Instance:
        model = self.query.models[name]
        pose = Pose.of(box, model.aspect)
        window = self._around(name, pose)
        if certain and not box.overlap(Box(0, 0, *self.layer.scene.shape[::-1])):
            raise InputError(f"Cannot place {name!r}: its box lies outside the image.")
        return search.fixed(self._grey(window), name, model, pose.seen_from(window), certain).placed_in(window)

    def _top_level(self, mapper: Mapper) -> list[Instance]:
        query, found = self.query, list[Instance]()
        if query.adapt == "none":
            found = [self._fixed(name, box, False) for name in query.searched if (box := query.models[name].part.box)]
        elif query.searched:
            windows = [tile.window for tile in tiles.cut(self.layer.scene.shape, SEARCH_PIXELS, SEARCH_OVERLAP)]
            results = mapper(functools.partial(_search, query=query), map(self._grey, windows), len(windows), 1)
            found = [each.placed_in(window) for window, result in zip(windows, results) for each in result]
        return found

    def find_and_paint(self, mapper: Mapper) -> tuple[tuple[FoundPart, ...], list[Painting]]:
        instances = self.instances(mapper)
        paintings = list(threads.each(self._painting, instances))
        found = (self.describe(i, p.variant_weights(1.0) if p else None) for i, p in zip(instances, paintings))
        return tuple(found), [each for each in paintings if each]

    def instances(self, mapper: Mapper = here) -> list[Instance]:
        """All parts judged present, each parent before its children."""
        query = self.query
        placed = [self._fixed(name, box, True) for name, box in query.place]
        roots = [each for each in placed if each.model.part.relation is None]
        found = [each for each in self._top_level(mapper) if not any(search.are_rivals(each, root) for root in roots)]
        instances = []
        for root in roots + search.compete(found, math.inf if query.count == "any" else query.count):
            instances += self._family(root, placed)
        for each in placed:
            if each not in instances:
                instances += self._family(each, placed)
        return instances

    def _family(self, parent: Instance, placed: list[Instance]) -> list[Instance]:
        """The instance and its descendants."""
        children = self._children(parent, placed)
        if children and self.query.adapt == "scale" and parent not in placed:
            parent = family.follow(parent, children)
            children = self._children(parent, placed)
        return [parent, *(member for child in children for member in self._family(child, placed))]

    def _children(self, parent: Instance, placed: list[Instance]) -> list[Instance]:
        """A child that the user placed stands in for the one that would be found."""
        children = []
        for name, model in self.query.models.items():
            if model.part.relation and model.part.relation.parent == parent.name:
                given = [each for each in placed if each.name == name and each.box.overlap(parent.box)]
                window = self._around(name, parent.fit.pose.carry(model.part.relation.place), 1.5)
                if given:
                    children.append(given[0])
                elif all(span.start < span.stop for span in window):
                    children.append(family.child(self._grey(window), window, parent, name, model))
        return children

    def _painting(self, instance: Instance) -> Painting | None:
        window, channels = self._around(instance.name, instance.fit.pose), len(self.layer.channels)
        local = replace(instance, fit=replace(instance.fit, pose=instance.fit.pose.seen_from(window)))
        seen = self._observations(window)
        if instance.fit.points < LEAST_POINTS and instance.model.part.relation is None:
            seen = self._with_rim(seen, window)
        painting = paint(seen, local, self.layer.basis, instance.fit.gain or 1 / np.sqrt(channels))
        return painting and replace(painting, window=window)

    def _with_rim(self, seen: Observations, window: Window) -> Observations:
        """A part placed inside a hole takes its brightness from a smooth fill along the rim of its window."""
        wider = tiles.widen(window, max(seen.shape), self.layer.scene.shape)
        around, rim = self._observations(wider), ~seen.known
        rim[1:-1, 1:-1] = False
        level = rough_fill(around)[:, *tiles.Tile(window, wider).inner] if around.known.any() else 0.0
        return replace(seen, values=np.where(rim, level, seen.values).astype("f4"), weight=seen.weight + rim)

    def describe(self, instance: Instance, variants: "Array | None" = None) -> FoundPart:
        """`variants` scores them better than the search did, if the instance was painted."""
        pose, model = instance.fit.pose, instance.model
        inner, outer = (self._seen(pose, scale * complex(1, model.aspect)) for scale in (0.8, 2.0))
        usual = max(outer.mean(), self.layer.observed / math.prod(self.layer.scene.shape))
        boxed = self._seen(pose, complex(1, model.aspect))
        return FoundPart(
            instance.name,
            Box(*(round(float(each), 2) for each in instance.box)),
            round(math.degrees(pose.tilt), 1),
            model.variants[int(np.argmax(instance.fit.variants if variants is None else variants))],
            round(instance.probability, 4),
            round(float(boxed.mean()), 4),
            bool(inner.sum() < max(INVENTED_BELOW * usual * inner.size, LEAST_SEEN)),
        )

    def _seen(self, pose: Pose, extent: complex) -> Array:
        """Which pixels of an upright box about the pose were observed; one that was not, if none is in the image."""
        window = pose._replace(tilt=0.0).window(extent - (1 + 1j) / pose.width, self.layer.scene.shape)
        seen = ~self.layer.scene.read(window)[1][..., self.layer.channels[0]]
        return seen if seen.size else np.zeros(1, bool)
