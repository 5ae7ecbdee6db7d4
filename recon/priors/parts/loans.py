"""Choosing a donor for each hidden part: its visible twin if it has one, and else the example that fits best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.grids.morphology import dilate
from recon.model.filters import blur
from recon.priors.lending import Loan
from recon.priors.parts import grain
from recon.priors.parts.donors import Donor, aligned, centres, rim_weight
from recon.priors.parts.instance import Instance
from recon.priors.parts.library import Example
from recon.priors.parts.paint import shading
from recon.priors.parts.pose import Pose, lattice
from recon.priors.parts.sampling import linear, resized

AROUND = 0.4  # of a part's width: how far beyond its box the picture is looked at
TWIN_BEYOND, EXAMPLE_BEYOND = 0.25, 0.04  # and how far either donor may lend, past what the examples show
FEATHER = 0.06  # of its width
TWIN_REACH = 2.0  # of its width: a twin keeps its own colour and coarse shape
EXAMPLE_REACH, COLOURED_REACH = 0.045, 0.2  # an example's are the mean's, unless only the example has colour
LEAST_HIDDEN = 0.03  # share of a part that is worth a loan
LEAST_VISIBLE = 0.6  # share of what is hidden that a twin must show
TWIN_TRUST, TWIN_BLUR = 0.6, 0.02  # in the posterior mean: a twin's share, and its blur in widths
FOREIGN = 2.5  # times a twin's contrast: a larger difference on the rim is another thing's
UNLIKELY_MIRROR = 0.1  # of likeness, by which a mirror image must win unless the examples show both ways round
MOST_TWINS = 3  # the nearest are tried
LIVELIER = 1.15  # times the posterior mean's contrast, since averaging lowers it
ENLARGING = 2.0  # times; an example that needs more gives way to larger ones
THUMBNAIL = 24  # cells across an example while it is compared
SPREAD, SETTLED_SPREAD = 0.08, 0.02  # of its width: the doubt over a part's place, before its rim is asked and after
LIKE_A_TWIN = 0.45  # unrelated rims reach a likeness of about 0.4
SNUG = 2.0  # times a part's area


@dataclass(frozen=True, eq=False)
class Lender:
    """The instances' poses are counted in the `picture`, which holds the posterior mean where it is `hidden`."""

    instances: list[Instance]
    picture: Array  # (channels, height, width)
    hidden: Array
    colours: Array  # (the image's own channels, its decorrelated ones)

    def loans(self, sharp: bool) -> list[Loan]:
        """The small and well hidden parts claim their pixels first. Unless it is `sharp`, only twins lend."""
        loans, left, lent = list[Loan](), self.hidden.astype("f4"), list[tuple[Instance, Donor]]()
        for instance in sorted(self.instances, key=lambda each: (bool(each.children), -self._hidden(each, left))):
            window, least = self._window(instance), LEAST_HIDDEN / (1 + 10 * bool(instance.children))
            if self._hidden(instance, left) >= least and (twin := self.best_twin(instance, left)):
                loans.append(self._from_twin(instance, twin[0], sharp))
                left[window] *= 1 - loans[-1].share
            if sharp and self._hidden(instance, left) >= least:
                lent.append((instance, _shared(instance, lent) or self._best_example(instance)))
                loans.append(self._from_example(*lent[-1]))
                left[window] *= 1 - loans[-1].share
        return loans

    def placed(self, instance: Instance) -> Instance:
        """A hidden part, moved to where a twin's rim fits. It is tried from the middle of a snug hole too."""
        if instance.well_seen or instance.placed or self._hidden(instance, self.hidden) < 0.5:
            return instance
        window, pose = self._window(instance), instance.pose
        middle = centres(window)[self.hidden[window]].mean()
        snug = self.hidden[window].sum() < SNUG * instance.box.area and abs(middle - complex(pose.x, pose.y)) > 1
        starts = [instance, *[instance.at(pose._replace(x=middle.real, y=middle.imag))] * bool(snug)]
        twins = [twin for each in starts if (twin := self.best_twin(each, spread=SPREAD))]
        donor, likeness = max(twins, key=lambda twin: twin[1], default=(None, 0.0))
        if donor is None or likeness < LIKE_A_TWIN:
            return instance
        return instance.at(donor.receiver)

    def _window(self, instance: Instance) -> Window:
        return instance.pose.window(complex(1, instance.model.aspect) + 2 * AROUND * (1 + 1j), self.hidden.shape)

    def _hidden(self, instance: Instance, hidden: Array) -> float:
        boxed = hidden[instance.pose.window(complex(1, instance.model.aspect), hidden.shape)]
        return float(boxed.mean()) if boxed.size else 0.0

    def _share(self, instance: Instance, beyond: float) -> Array:
        model, places = instance.model, instance.pose.to_part(centres(self._window(instance)))
        depth = np.minimum(model.extent.real / 2 - abs(places.real), model.extent.imag / 2 - abs(places.imag))
        inside = np.clip(2 * model.sample(model.outline, places) - 0.5, 0, 1)
        return np.asarray(np.clip((depth + min(beyond, AROUND - model.part.margin)) / FEATHER, 0, 1) * inside, "f4")

    def _twins(self, instance: Instance) -> Iterator[Donor]:
        pixels, pose, mirror = np.moveaxis(self.picture, 0, 2), instance.pose, instance.model.part.mirror
        visible = np.pad(~self.hidden[1:-1, 1:-1], 1)
        kin = [each for each in self.instances if each.name in (instance.name, mirror)]
        for other in sorted(kin, key=lambda each: abs(complex(each.pose.x - pose.x, each.pose.y - pose.y))):
            itself = other.name == instance.name and other.box.overlap(instance.box) > instance.box.area / 2
            other = instance if itself else other
            if other.name == instance.name and not itself and other.variant == instance.variant:
                yield Donor.twin(pixels, visible, other.pose, pose, False)
            if other.name == mirror or (instance.model.symmetric if itself else not mirror):
                yield Donor.twin(pixels, visible, other.pose, pose, True)

    def best_twin(
        self, instance: Instance, left: "Array | None" = None, spread: float = SETTLED_SPREAD
    ) -> tuple[Donor, float] | None:
        """Of those that show what is hidden or `left` of it, the one whose rim is most alike, and its likeness.

        Its place is known to `spread` of its width.
        """
        window, width, found = self._window(instance), instance.pose.width, list[tuple[Donor, float]]()
        needed = centres(window)[(self.hidden if left is None else left)[window] * self._share(instance, 0.0) > 0.5]
        for donor in self._twins(instance) if len(needed) else ():
            if linear(donor.visible, donor.places(needed[:: 1 + len(needed) // 500])).mean() >= LEAST_VISIBLE:
                target, weight = self.picture[0, *window], rim_weight(self.hidden[window], width)
                found.append(aligned(donor, target, weight, window, width, spread * width))
            if len(found) == 2 * MOST_TWINS:
                break
        unlikely = UNLIKELY_MIRROR * (not instance.model.symmetric and not instance.model.part.mirror)
        return max(found, key=lambda each: each[1] - unlikely * each[0].mirrored, default=None)

    def _from_twin(self, instance: Instance, donor: Donor, sharp: bool) -> Loan:
        window, width = self._window(instance), instance.pose.width
        template, visible = donor.on(window)
        picture, hidden = self.picture[:, *window], self.hidden[window]
        template = _reconciled(template, picture, hidden, self._share(instance, -instance.model.part.margin) > 0, width)
        if not sharp:
            template = TWIN_TRUST * blur(template, TWIN_BLUR * width) + (1 - TWIN_TRUST) * picture
        unseen = blur(dilate((visible < 0.9) & hidden, 2 * round(FEATHER * width) + 1), FEATHER * width / 3)
        share = self._share(instance, TWIN_BEYOND * sharp) * (1 - unseen).clip(0, 1)
        return Loan(window, template, share, TWIN_REACH * width)

    def _in_colour(self, example: Example, window: Window) -> Array:
        """In the measurement's channels. A grey example takes the colours that go with light and dark nearby."""
        if example.pixels.shape[2] == len(self.colours) == 3:
            return np.asarray(example.pixels @ self.colours, "f4")
        seen = self.picture[:, *window].reshape(len(self.picture), -1)
        return np.asarray(example.pixels.mean(2, keepdims=True) * shading(seen, self.colours), "f4")

    def _best_example(self, instance: Instance) -> Donor:
        """The one nearest to the posterior mean, at that mean's contrast."""
        model, pose, window = instance.model, instance.pose, self._window(instance)
        shape = (max(round(THUMBNAIL * model.extent.imag / model.extent.real), 2), THUMBNAIL)
        softened = blur(self.picture[:, *window], pose.width / THUMBNAIL / 2)
        mean = linear(np.moveaxis(softened, 0, 2), pose.seen_from(window).to_image(lattice(shape, model.extent)))
        examples = _richest(model.examples[instance.variant], pose.width * model.extent.real, len(self.colours))
        small = (replace(each, pixels=resized(each.pixels, shape)) for each in examples)
        own, others = _detail(mean), np.array([_detail(self._in_colour(each, window)) for each in small])
        sizes = np.linalg.norm(others, axis=1) + 1e-9
        best = int(np.argmax(others @ own / sizes))
        pixels = self._in_colour(examples[best], window) * float(LIVELIER * np.linalg.norm(own) / sizes[best])
        width = pixels.shape[1]
        height = max(round(width * model.extent.imag / model.extent.real), 2)
        pixels = resized(pixels, (height, width))
        centred = Pose(width / 2, height / 2, float(np.log(width / model.extent.real)))
        donor = Donor.posed(pixels, np.pad(np.ones((height - 2, width - 2), bool), 1), centred, pose, False)
        weight = self._share(instance, 0.0) * np.where(self.hidden[window], 0.3, 1)
        return aligned(donor, self.picture[0, *window], weight, window, pose.width, SETTLED_SPREAD * pose.width)[0]

    def _from_example(self, instance: Instance, donor: Donor) -> Loan:
        window, share = self._window(instance), self._share(instance, EXAMPLE_BEYOND + FEATHER)
        hidden = self.hidden[window]
        template = grain.matched(donor.on(window)[0], hidden & (share > 0.5), self.picture[:, *window], ~hidden)
        reach = EXAMPLE_REACH if instance.model.planes.shape[2] >= len(self.colours) else COLOURED_REACH
        return Loan(window, template, share, reach * instance.pose.width)


def _reconciled(template: Array, picture: Array, hidden: Array, core: Array, width: float) -> Array:
    """On its rim a twin may lie beside something else, such as the background. There the picture's mean holds."""
    rim = dilate(hidden, 5) & ~hidden
    if not rim.any() or not core.any():
        return template
    level = np.median((template - picture)[:, rim], axis=1)[:, None, None]
    apart = blur(template[0] - picture[0] - level[0], FEATHER * width / 4)
    foreign = rim & (np.abs(apart) > FOREIGN * np.std(template[0, core]))
    near = blur(foreign, FEATHER * width) / blur(rim, FEATHER * width).max()
    return np.asarray(template + np.minimum(3 * near, 1) * (picture + level - template))


def _richest(examples: list[Example], width: float, channels: int) -> list[Example]:
    """Those in colour if the picture is, and then those large enough for `width` pixels, if there are any."""
    examples = [each for each in examples if each.pixels.shape[2] == channels == 3] or examples
    enough = min(width, max(each.pixels.shape[1] for each in examples)) / ENLARGING
    return [each for each in examples if each.pixels.shape[1] >= enough]


def _detail(cells: Array) -> Array:
    """Without the shading, which the picture sets."""
    planes = np.moveaxis(cells, 2, 0)
    return np.asarray((planes - blur(planes, THUMBNAIL / 5)).ravel())


def _shared(instance: Instance, lent: list[tuple[Instance, Donor]]) -> Donor | None:
    """If its twin is hidden too, the two share one example."""
    pose = instance.pose
    for other, donor in lent:
        paired = other.name == (instance.model.part.mirror or instance.name)
        if paired and abs(complex(other.pose.x - pose.x, other.pose.y - pose.y)) < 3 * pose.width:
            mirrored = other.name != instance.name or instance.model.symmetric
            return Donor.posed(donor.pixels, donor.visible, donor.own, pose, donor.mirrored != mirrored)
    return None
