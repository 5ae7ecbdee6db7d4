"""A hidden part's visible twin: its mirror part, another instance of it, or its own other half."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.model.filters import blur
from recon.pose.align import Picture, align
from recon.pose.pose import Pose, PosePrior, centres
from recon.pose.sampling import linear
from recon.priors.parts.find.instance import Instance, Twin

# These constants are empirical, unless their comment gives a source.

# The picture is looked at this far beyond a part's box, in widths of the part.
AROUND = 0.4
# A pixel's weight falls with its distance from the hole, as a Gaussian of this many part widths.
BOUNDARY_WIDTH = 0.15
# A part is aligned on this many cells across.
CELLS = 18
# The standard deviations of a part's place, in its widths, while it is hidden and once it is known.
SPREAD = 0.06
SETTLED_SPREAD = 0.02
# The standard deviation of its log size and of its tilt.
TURN_SPREAD = 0.04
# The standard deviation of its stretch and shear. It is larger if the parent's pixels were not matched,
# since the parent may then be turned aside.
SKEW_SPREAD = 0.01
TURNED_SKEW = 0.1
# Unrelated boundaries reach this similarity at most. The two eyes of a studio portrait have 0.8 to 0.95.
LIKE_A_TWIN = 0.66
# Up to this share of a part may be hidden while what is seen of it still rules. Its twin then needs this similarity.
MOSTLY_HIDDEN = 0.55
MATCHING = {False: 0.55, True: 0.45}  # Within a layout less will do, since it is known to be the right part.
# Between these two similarities, the weight of the aligned pose rises from 0 to 1.
POSE_SIMILARITY = (0.15, 0.5)
# A twin must show this fraction of what is hidden.
MIN_VISIBLE = 0.6
# This many of the nearest twins are tried.
MOST_TWINS = 6


@dataclass(frozen=True, eq=False)
class Scene:
    """The instances' poses are counted in the `picture`, which holds a guess where it is `hidden`."""

    instances: list[Instance]
    picture: Array  # (channels, height, width)
    hidden: Array

    def window(self, instance: Instance) -> Window:
        return instance.pose.window(complex(1, instance.model.aspect) + 2 * AROUND * (1 + 1j), self.hidden.shape)

    def hidden_share(self, instance: Instance, hidden: Array) -> float:
        window = instance.window(hidden.shape)
        inside = instance.model.inside(instance.pose.to_own(centres(window)))
        return float(hidden[window][inside].mean()) if inside.any() else 0.0

    def picture_of(self, frame: Pose, mirrored: bool) -> Picture:
        """Return the visible pixels about a part."""
        window = frame.window(4 + 4j, self.hidden.shape)
        return Picture(self.picture[:, *window], ~self.hidden[window], frame.seen_from(window), mirrored)

    def aligned(self, picture: Picture, instance: Instance, weight: Array, pose_prior: PosePrior) -> tuple[Pose, float]:
        """Fit the picture to the pixels of some `weight` in the instance's window. Return its pose and similarity."""
        window = self.window(instance)
        local = replace(pose_prior, centre=pose_prior.centre.seen_from(window))
        found = align(picture, self.picture[0, *window], weight, local, max(instance.pose.width / CELLS, 1), 1.0)
        return Pose(window[1].start, window[0].start, 0).carry(found.pose), found.similarity

    def boundary(self, instance: Instance) -> Array:
        """Return the weights by which a twin is compared with the picture. They lie near the hole, and never in it."""
        hidden = self.hidden[self.window(instance)]
        close = blur(hidden, BOUNDARY_WIDTH * instance.pose.width)
        return np.asarray(~hidden * np.minimum(4 * close / (close.max() + 1e-9), 1) * (close > 0.01 * close.max()))

    def _candidates(self, instance: Instance) -> Iterator[Twin]:
        """Yield the possible twins, the nearest first."""
        model, pose, mirror = instance.model, instance.pose, instance.model.part.mirror
        group = [each for each in self.instances if each.name in (instance.name, mirror)]
        if model.nested:  # An eye is copied from its own face, and never from a neighbour's.
            group = [
                each
                for each in group
                if each.group == instance.group or (each.orphan and instance.orphan and each.name != instance.name)
            ]
        for other in sorted(group, key=lambda each: abs(each.pose.centre - pose.centre)):
            itself = other.name == instance.name and other.box.overlap(instance.box) > instance.box.area / 2
            if (
                other.is_contested or instance.is_contested
            ) and not itself:  # A 5 that was taken for a 6 must not spread.
                continue
            frame = pose if itself else other.pose
            if other.name == instance.name and not itself and other.variant == instance.variant and not model.sites:
                yield Twin(other.name, frame, False, pose)
            may_turn_over = not mirror and (model.symmetric or model.few or bool(model.sites))
            if other.name == mirror or (model.symmetric if itself else may_turn_over):
                yield Twin(other.name, frame, True, _facing(frame, pose) or pose)

    def best_twin(self, instance: Instance, needed: Array, spread: float) -> Twin | None:
        """Return the twin that shows the `needed` pixels and fits the boundary best. It may move by `spread` widths."""
        window = self.window(instance)
        own = instance.pose.to_own(centres(window)[needed[window] > 0.5])
        own = own[instance.model.inside(own)]

        def shows(twin: Twin) -> bool:
            picture = self.picture_of(twin.frame, twin.mirrored)
            shown = linear(np.pad(picture.visible, 1), picture.places(own) + 1 + 1j).mean()
            return bool(shown >= MIN_VISIBLE)

        def fitted(twin: Twin) -> Twin:
            picture, boundary = self.picture_of(twin.frame, twin.mirrored), self.boundary(instance)
            skew = TURNED_SKEW if instance.orphan or instance.is_anchored else SKEW_SPREAD
            pose, similarity = self.aligned(picture, instance, boundary, near(twin.pose, spread, skew))
            # A reflection's tilt follows from its place.
            if picture.mirrored and (facing := _facing(twin.frame, pose)):
                again = near(twin.pose._replace(tilt=facing.tilt), spread, skew)
                pose, similarity = self.aligned(picture, instance, boundary, again)
            step = np.interp(similarity, POSE_SIMILARITY, (0, 1))
            return twin._replace(
                pose=Pose(*(twin.pose + step * np.subtract(pose, twin.pose)).tolist()), similarity=similarity
            )

        tried = itertools.islice(filter(shows, self._candidates(instance) if len(own) else ()), MOST_TWINS)
        return max(map(fitted, tried), key=lambda twin: twin.similarity, default=None)

    def lending_twin(self, instance: Instance, needed: Array, spread: float) -> Twin | None:
        """Return the best twin if it matches what is seen, or if nothing better is known of the part.

        Where a part has many examples and no layout, another instance is just one more of them.
        """
        twin, model = self.best_twin(instance, needed, spread), instance.model
        is_only_source = self.hidden_share(instance, self.hidden) > MOSTLY_HIDDEN and (
            model.nested or model.few or instance.is_anchored
        )
        return twin if twin and (is_only_source or twin.similarity > MATCHING[model.nested]) else None

    def with_twin(self, instance: Instance) -> Instance:
        """Move a hidden part to where a twin's boundary fits."""
        if instance.twin or instance.face or instance.well_seen or self.hidden_share(instance, self.hidden) < 0.5:
            return instance
        twin = self.lending_twin(instance, self.hidden, SPREAD)
        return replace(instance if instance.placed or twin is None else instance.at(twin.pose), twin=twin)


def near(pose: Pose, spread: float, skew: float = SKEW_SPREAD) -> PosePrior:
    """Return the prior of a pose whose place is known to `spread` of its width."""
    return PosePrior(
        pose, Pose(spread * pose.width, spread * pose.width, max(TURN_SPREAD, skew), TURN_SPREAD, skew, skew)
    )


def _facing(frame: Pose, pose: Pose) -> Pose | None:
    """A twin that lies beside a part is its reflection about the line half-way between the two."""
    offset = frame.centre - pose.centre
    turn = float(np.angle(offset**2 * np.exp(-2j * frame.tilt)))
    if abs(offset) < frame.width / 2 or abs(turn) > 1 or abs(frame.log_width - pose.log_width) > 0.6:
        return None
    return frame.mirrored()._replace(x=pose.x, y=pose.y, tilt=frame.tilt + turn)
