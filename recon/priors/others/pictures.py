"""References and neighbouring pages, brought to the image's grid and units a window at a time."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array, Shape, Window
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.filters import blur, local_mean, spread_in
from recon.model.inputs import Companion, Context, Frame, Planes, Role
from recon.model.measurement import Measurement
from recon.model.sample import Sample
from recon.model.thumbnails import standardised, thumbnail
from recon.pose.align import Picture, align
from recon.pose.pose import Pose, PosePrior

# These constants are empirical, unless their comment gives a source.
THUMBNAIL_PIXELS = 2**17  # A reference is aligned on copies of about this many pixels.
# A similarity compares two pictures' gradients. It is 1 if they are equal, and about 0 if they are unrelated.
MIN_SIMILARITY = 0.45  # Below this, quarter turns are tried too. If they do no better, the alignment fails.
SURE_SIMILARITY = 0.8  # From this on, the wide search is skipped.
NEAR_GAIN = 0.15  # The local search must lower 1 − similarity by this fraction, since any search improves it a little.
FAR_GAIN = 0.3  # The wide search must lower it by this fraction.
RIDGE = 0.02  # The tone curve's ridge penalty, as a fraction of the mean variance. It favours one factor for all tones.
# The tone curve is fitted to what is coarser than this many pixels, which hides a small misalignment.
TONE_BLUR = 4.0
LIGHTING = 48.0  # It ignores what is coarser than this many pixels, which removes offsets and uneven light.
OVERSAMPLING = 1.5  # A finer reference is first reduced, to at least this many of its pixels for one of the image.
MIN_MOVE = 0.15  # A reference that would move by fewer than this many of a thumbnail's pixels is left in place.


class Other(NamedTuple):
    """Another picture of the scene, in a measurement's frame and units."""

    name: str
    values: Array  # (channels, height, width) float32. It is NaN in holes, but filled between sparse samples.
    known: Array  # (height, width)
    sparse: bool
    moves: bool  # Whether its motion against the image is to be estimated.


@dataclass(frozen=True, eq=False)
class Lender:
    """Another picture of the scene, on the whole image's grid and in its normalised units."""

    name: str
    planes: Planes  # Its channels, and then a plane that is 1 where it is known.
    sparse: bool
    moves: bool

    @classmethod
    def of_page(cls, page: Companion, context: Context) -> "Lender":
        read = functools.partial(_page, page, context.meaning.coded(page.image), context.source.bands)
        return cls(page.name, Planes(read), page.sparse, page.role is Role.NEAR_PAGE)

    def cropped(self, frame: Frame) -> "Lender":
        return replace(self, planes=self.planes.cropped(frame))

    @property
    def local(self) -> Other:
        planes = self.planes.values
        return Other(self.name, planes[:-1], planes[-1] > 0.5, self.sparse, self.moves)


def _page(page: Companion, coded: MaskedImage, bands: Bands, window: Window) -> Array:
    """Return a window of a neighbouring page as a `Lender` holds it. `coded` is the page, coded like the image."""
    values = bands.like(coded, window)
    known = np.isfinite(values[0])
    if page.sparse and known.any():
        key = (str(window), tuple(bands.channels))
        # It is kept in the data's units, as each page that asks has its own normalisation.
        if key not in page.memo:
            page.memo.clear()
            page.memo[key] = bands.restore(_interpolate(values, known))
        values = np.moveaxis(bands.normalise(page.memo[key]), 2, 0)
    return np.concatenate([values, known[None]], dtype="f4")


def _interpolate(values: Array, known: Array) -> Array:
    """Fill smoothly between sparse samples, and leave NaN in wide holes."""
    measurement = Measurement(np.where(known, values, 0), known.astype("f4"), np.zeros(len(values)))
    filled = np.where(known, values, measurement.rough_fill())
    spacing = 1 / np.sqrt(known[measurement.nearness > 0].mean())  # The samples lie so far apart, outside wide holes.
    return np.where(measurement.distance <= 2 * spacing, filled, np.nan)


def _found_pose(picture: Picture, target: Array, known: Array, starts: list[Pose]) -> Pose | None:
    """Search near the first start, then from each start at other sizes and tilts, then turned by quarters."""
    reach = max(known.shape)
    # These are standard deviations of x, y, log size, tilt, stretch and shear about a start.
    near = Pose(reach / 24, reach / 24, 0.05, 0.05, 0.01, 0.01)
    far = Pose(reach / 5, reach / 5, 0.33, 0.2, 0.02, 0.02)
    turned = [
        PosePrior(starts[0]._replace(tilt=quarter * np.pi / 2), far._replace(tilt=0.05)) for quarter in (1, -1, 2)
    ]
    best = align(picture, target, 1.0 * known, PosePrior(starts[0]))  # With no spread, this only scores the start.
    for pose_prior, enough, gain in [
        (PosePrior(starts[0], near), 1, NEAR_GAIN),
        *((PosePrior(start, far), SURE_SIMILARITY, FAR_GAIN) for start in starts),
        *((each, MIN_SIMILARITY, FAR_GAIN) for each in turned),
    ]:
        if best.similarity < enough:
            found = align(picture, target, 1.0 * known, pose_prior)
            best = found if found.similarity > best.similarity + gain * (1 - best.similarity) else best
    return best.pose if best.similarity > MIN_SIMILARITY else None


@dataclass(frozen=True, eq=False)
class Moved:
    """A reference, warped onto the grid of an image of shape `size`.

    `pose` is the affine map from the reference's pixels to the image's, both measured from the top-left corner.
    So `Pose(0, 0, 0)` is the identity, and `pose.width` is the scale factor.
    """

    reference: MaskedImage
    pose: Pose
    size: Shape

    @classmethod
    def aligned(cls, reference: MaskedImage, bands: Bands) -> "Moved":
        """Align the reference with the image, on thumbnails.

        If no match is reliable, as between a photograph and a depth map, assume that both show the same field of view.
        """
        (height, width), (rows, columns) = bands.shape, reference.shape
        stretch = (width / columns - height / rows) / (width / columns + height / rows)
        covering = Pose(0, 0, np.log((width / columns + height / rows) / 2), 0, stretch)
        own, known, factor = thumbnail(bands.image, bands.channels, THUMBNAIL_PIXELS)
        theirs, visible, their_factor = thumbnail(reference, slice(None), THUMBNAIL_PIXELS)
        if not (visible.any() and known.any()):
            return cls(reference, covering, bands.shape)
        frame = Pose(columns / 2 / their_factor, rows / 2 / their_factor, -np.log(their_factor))
        grey, nearby = standardised(theirs.mean(0), visible), blur(visible, 1.0)
        picture = Picture(spread_in(grey[None], visible), nearby > 0.6 * nearby[visible].mean(), frame)
        sizes = [covering.log_width, 0.0] if abs(covering.log_width) > 0.2 else [covering.log_width]
        starts = [Pose(width / 2 / factor, height / 2 / factor, size - np.log(factor)) for size in sizes]
        found = _found_pose(picture, standardised(own.mean(0), known), known, starts)
        if found is None:
            return cls(reference, covering, bands.shape)
        pose = Pose(0, 0, np.log(factor)).carry(found).carry(Pose(-columns / 2, -rows / 2, 0))
        corners = np.array([0, columns, 1j * rows, columns + 1j * rows])
        in_place = np.abs(pose.to_image(corners) - covering.to_image(corners)).max() < MIN_MOVE * factor
        return cls(reference, covering if in_place else pose, bands.shape)

    def read(self, window: Window) -> Array:
        """Return a window (height, width, channels) on the image's grid, with NaN where the reference shows nothing."""
        window = windows.shared(window, windows.whole(self.size)) or window
        if self.pose == Pose(0, 0, 0) and self.reference.shape == self.size:
            return np.moveaxis(self.reference.floats(window), 0, 2)
        (rows, columns), back = window, self.pose.inverse()
        middle = back.carry(Pose((columns.start + columns.stop) / 2, (rows.start + rows.stop) / 2, 0))
        # Sizes are width + i·height. The interpolation needs 4 more pixels of each picture on every side.
        margin = (8 + 8j) * (1 + 1 / back.width)
        source = middle.window(complex(*windows.size(window)[::-1]) + margin, self.reference.shape)
        if not windows.area(source):
            return np.full((*windows.size(window), self.reference.pixels.shape[2]), np.nan)
        factor = max(int(back.width / OVERSAMPLING), 1)
        planes, counts = self.reference.reduced(factor, source)
        visible, frame = counts > 0, Pose(0, 0, -np.log(factor)).carry(back.seen_from(source))
        level = planes[:, visible].mean(1)[:, None, None] if visible.any() else 0.0
        whole = spread_in(np.where(visible, planes - level, 0), visible)
        moved, shown = Picture(whole, visible, frame).on(Pose(0, 0, 0), window)
        return np.moveaxis(np.where(shown > 0.6, moved + level, np.nan), 0, 2)


@dataclass(frozen=True, eq=False)
class Reference:
    """An aligned reference, with a tone curve that matches its exposure and white balance to the image's.

    Each of the image's channels is a weighted sum of x, x² and x³ of all the reference's. An offset may remain.
    """

    name: str
    moved: Moved
    ranges: Array  # The 0.5% and 99.5% quantiles of each channel in the overlap, (2, channels).
    transfer: Array  # The tone curve's weights, (the image's channels, powers × its channels).
    sparse: bool

    @staticmethod
    def _powers(planes: Array, ranges: Array) -> Array:
        low, high = ranges[..., None, None]
        scaled = (2 * planes - low - high) / (high - low + 1e-300)
        inside = np.clip(scaled, -1, 1)
        return np.concatenate([scaled, inside**2, inside**3]).astype("f4")

    @classmethod
    def of(cls, name: str, given: Companion, bands: Bands) -> "Reference":
        """Align the reference, unless it is already placed on the image's grid, and fit its tones on a sample."""
        image, placed, sample = given.image, given.role is Role.PLACED_REFERENCE, Sample.of(bands).windows
        moved = Moved(image, Pose(0, 0, 0), bands.shape) if placed else Moved.aligned(image, bands)
        pieces = [(bands.read(window), np.moveaxis(moved.read(window), 2, 0)) for window in sample]
        shared = [measurement.known & np.isfinite(planes).all(0) for measurement, planes in pieces]
        common = np.concatenate([planes[:, where] for (_, planes), where in zip(pieces, shared)], axis=1)
        ranges = np.quantile(common if common.size else np.tile([0.0, 1.0], (len(common), 1)), (0.005, 0.995), axis=1)
        details = []
        for (measurement, planes), where in zip(pieces, shared):
            both = np.concatenate([measurement.values, np.nan_to_num(cls._powers(planes, ranges))])
            soft, broad = (local_mean(both, where, each) for each in (TONE_BLUR, LIGHTING))
            details.append((soft - broad)[:, where])
        own, theirs = np.split(np.concatenate(details, axis=1).astype("f8"), [len(bands.channels)])
        linear_fit = np.zeros((len(own), len(theirs)))
        # With as many channels on both sides, the ridge pulls towards one factor, so unseen colours keep their hue.
        if len(ranges[0]) == len(bands.channels):
            linear_fit[:, : len(own)] = bands.basis.T * np.ptp(ranges, axis=0)
            linear_fit *= np.sum(linear_fit @ theirs * own) / (np.sum((linear_fit @ theirs) ** 2) + 1e-300)
        normal = theirs @ theirs.T
        ridge = np.eye(len(normal)) * (RIDGE * np.trace(normal) / len(normal) + 1e-12)
        transfer = linear_fit + np.linalg.solve(normal + ridge, theirs @ (own - linear_fit @ theirs).T).T
        return cls(name, moved, ranges, transfer, given.sparse)

    @property
    def gain(self) -> float:
        """The size of one of the reference's units, in the image's normalised ones."""
        linear = 2 * self.transfer[:, : self.ranges.shape[1]] / (np.ptp(self.ranges, axis=0) + 1e-300)
        return float(np.linalg.norm(linear, 2))

    @property
    def lender(self) -> Lender:
        return Lender(self.name, Planes(self._read), self.sparse, moves=True)

    def _read(self, window: Window) -> Array:
        powers = self._powers(np.moveaxis(self.moved.read(window), 2, 0), self.ranges)
        values = np.tensordot(self.transfer, powers, 1).astype("f4")
        known = np.isfinite(values[0])
        values = _interpolate(values, known) if self.sparse and known.any() else values
        return np.concatenate([values, known[None]], dtype="f4")

    @property
    def placement(self) -> "Placement":
        """Where the reference's centre lies in the image, as the report gives it."""
        height, width = self.moved.reference.shape
        pose = self.moved.pose.carry(Pose(width / 2, height / 2, 0))
        place = {"x": pose.x, "y": pose.y, "scale": pose.width, "tilt": math.degrees(pose.tilt)}
        place |= {"stretch": pose.stretch, "shear": pose.shear}
        return Placement(self.name, {key: round(value, 4) for key, value in place.items()}, self.gain)


class Placement(NamedTuple):
    """What the report says of a reference."""

    name: str
    pose: dict[str, float]
    gain: float
