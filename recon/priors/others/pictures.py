"""References and neighbouring pages, brought to the image's grid and units a window at a time."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recon.common import Array, Shape, Window, strips
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.units import Units
from recon.model.bands import Bands
from recon.model.filters import blur, local_mean, spread_in
from recon.model.measurement import Measurement, Other, is_sparse
from recon.pose.align import Picture, align
from recon.pose.pose import Freedom, Pose

THUMBNAIL_PIXELS = 2**17  # A reference is aligned on copies of about this many pixels.
GIST_PIXELS = 2**12  # Pages are compared on copies of about this many pixels.
# A likeness compares two pictures' gradients. It is 1 if they are equal, and about 0 if they are unrelated.
MIN_LIKENESS = 0.45  # Below this, quarter turns are tried too. If they do no better, the alignment fails.
SURE_LIKENESS = 0.8  # From this on, the wide search is skipped.
NEAR_GAIN = 0.15  # The local search must lower 1 − likeness by this share, since any search improves it a little.
FAR_GAIN = 0.3  # The wide search must lower it by this share.
RIDGE = 0.02  # The tone curve's ridge penalty, as a share of the mean variance. It favours one factor for all tones.
# The tone curve is fitted to what is coarser than this many pixels, which hides a small misalignment,
TONE_BLUR = 4.0
LIGHTING = 48.0  # and finer than this many, which removes offsets and uneven light.
OVERSAMPLING = 1.5  # A finer reference is first reduced, to at least this many of its pixels for one of the image.
MIN_MOVE = 0.15  # A reference that would move by fewer than this many of a thumbnail's pixels is left in place.


@dataclass(frozen=True, eq=False)
class Page:
    """A neighbouring page. If it is sparse, its last interpolated window is kept, as the next page will ask for it."""

    name: str
    image: MaskedImage
    _interpolated: dict[object, Array] = field(default_factory=dict)

    @cached_property
    def sparse(self) -> bool:
        return _is_sparse(self.image)

    def converted(self, own: Units, target: Units) -> "Page":
        image = own.converted(self.image, target)
        return self if image is self.image else Page(self.name, image)

    def gist(self) -> Array:
        """Return the detail of a thumbnail, with NaN in its holes. That is enough to tell which pages are alike."""
        planes, known, _ = _thumbnail(self.image, slice(None), GIST_PIXELS)
        grey = _standard(planes.mean(0), known)
        return np.where(known, grey - local_mean(grey, known, 3.0), np.nan)

    def seen(self, coded: MaskedImage, bands: Bands, moves: bool, window: Window) -> Other:
        """Return a window of the page, in the normalised units of `bands`.

        `coded` is the page with its values coded like the image's. `moves` says whether to follow its motion.
        """
        values = bands.like(coded, window)
        known = np.isfinite(values[0])
        if self.sparse and known.any():
            key = (str(window), tuple(bands.channels))
            # It is kept in the data's units, as each page that asks has its own normalisation.
            if key not in self._interpolated:
                self._interpolated.clear()
                self._interpolated[key] = bands.restore(_interpolate(values, known))
            values = np.moveaxis(bands.normalise(self._interpolated[key]), 2, 0).astype("f4")
        return Other(self.name, values, known, self.sparse, moves)


def _is_sparse(image: MaskedImage) -> bool:
    _, missing = image.read(next(strips(image.pixels.shape)))  # The first strip stands for the whole.
    return is_sparse(np.asarray(~missing.any(2)))


def _interpolate(values: Array, known: Array) -> Array:
    """Fill smoothly between sparse samples, and leave NaN in wide holes."""
    seen = Measurement(np.where(known, values, 0), known.astype("f4"), np.zeros(len(values)))
    filled = np.where(known, values, seen.rough_fill())
    spacing = 1 / np.sqrt(known[seen.nearness > 0].mean())  # The samples lie so far apart, outside wide holes.
    return np.where(seen.distance <= 2 * spacing, filled, np.nan)


def _thumbnail(image: MaskedImage, channels: "list[int] | slice", pixels: int) -> tuple[Array, Array, int]:
    """Return a copy (channels, height, width) with 0 in its holes, its known pixels, and the factor of reduction."""
    factor = math.ceil(math.sqrt(math.prod(image.shape) / pixels))
    means, counts = image.reduced(factor, windows.whole(image.shape), channels)
    return means, counts > 0, factor


def _standard(plane: Array, known: Array) -> Array:
    seen = plane[known] if known.any() else plane
    return np.asarray((plane - seen.mean()) / (seen.std() or 1) * known, "f4")


def _found_pose(picture: Picture, target: Array, known: Array, starts: list[Pose]) -> Pose | None:
    """Search near the first start, then from each start at other sizes and tilts, then turned by quarters."""
    reach = max(known.shape)
    # These are standard deviations of x, y, log size, tilt, stretch and shear about a start.
    near = Pose(reach / 24, reach / 24, 0.05, 0.05, 0.01, 0.01)
    far = Pose(reach / 5, reach / 5, 0.33, 0.2, 0.02, 0.02)
    turned = [Freedom(starts[0]._replace(tilt=quarter * np.pi / 2), far._replace(tilt=0.05)) for quarter in (1, -1, 2)]
    best = align(picture, target, 1.0 * known, Freedom(starts[0]))  # With no freedom, this only scores the start.
    for freedom, enough, gain in [
        (Freedom(starts[0], near), 1, NEAR_GAIN),
        *((Freedom(start, far), SURE_LIKENESS, FAR_GAIN) for start in starts),
        *((each, MIN_LIKENESS, FAR_GAIN) for each in turned),
    ]:
        if best.likeness < enough:
            found = align(picture, target, 1.0 * known, freedom)
            best = found if found.likeness > best.likeness + gain * (1 - best.likeness) else best
    return best.pose if best.likeness > MIN_LIKENESS else None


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
        own, known, factor = _thumbnail(bands.image, bands.channels, THUMBNAIL_PIXELS)
        theirs, visible, their_factor = _thumbnail(reference, slice(None), THUMBNAIL_PIXELS)
        if not (visible.any() and known.any()):
            return cls(reference, covering, bands.shape)
        frame = Pose(columns / 2 / their_factor, rows / 2 / their_factor, -np.log(their_factor))
        grey, nearby = _standard(theirs.mean(0), visible), blur(visible, 1.0)
        picture = Picture(spread_in(grey[None], visible), nearby > 0.6 * nearby[visible].mean(), frame)
        sizes = [covering.log_width, 0.0] if abs(covering.log_width) > 0.2 else [covering.log_width]
        starts = [Pose(width / 2 / factor, height / 2 / factor, size - np.log(factor)) for size in sizes]
        found = _found_pose(picture, _standard(own.mean(0), known), known, starts)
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
    def of(cls, name: str, image: MaskedImage, placed: bool, bands: Bands, sample: tuple[Window, ...]) -> "Reference":
        """Align the reference, unless it is already `placed` on the image's grid, and fit its tones on `sample`."""
        moved = Moved(image, Pose(0, 0, 0), bands.shape) if placed else Moved.aligned(image, bands)
        pieces = [(bands.read(window), np.moveaxis(moved.read(window), 2, 0)) for window in sample]
        shared = [seen.known & np.isfinite(planes).all(0) for seen, planes in pieces]
        common = np.concatenate([planes[:, where] for (_, planes), where in zip(pieces, shared)], axis=1)
        ranges = np.quantile(common if common.size else np.tile([0.0, 1.0], (len(common), 1)), (0.005, 0.995), axis=1)
        details = []
        for (seen, planes), where in zip(pieces, shared):
            both = np.concatenate([seen.values, np.nan_to_num(cls._powers(planes, ranges))])
            soft, broad = (local_mean(both, where, each) for each in (TONE_BLUR, LIGHTING))
            details.append((soft - broad)[:, where])
        own, theirs = np.split(np.concatenate(details, axis=1).astype("f8"), [len(bands.channels)])
        plain = np.zeros((len(own), len(theirs)))
        # With as many channels on both sides, the ridge pulls towards one factor, so unseen colours keep their hue.
        if len(ranges[0]) == len(bands.channels):
            plain[:, : len(own)] = bands.basis.T * np.ptp(ranges, axis=0)
            plain *= np.sum(plain @ theirs * own) / (np.sum((plain @ theirs) ** 2) + 1e-300)
        among = theirs @ theirs.T
        ridge = np.eye(len(among)) * (RIDGE * np.trace(among) / len(among) + 1e-12)
        transfer = plain + np.linalg.solve(among + ridge, theirs @ (own - plain @ theirs).T).T
        return cls(name, moved, ranges, transfer, _is_sparse(image))

    @property
    def gain(self) -> float:
        """The size of one of the reference's units, in the image's normalised ones."""
        linear = 2 * self.transfer[:, : self.ranges.shape[1]] / (np.ptp(self.ranges, axis=0) + 1e-300)
        return float(np.linalg.norm(linear, 2))

    def seen(self, window: Window) -> Other:
        powers = self._powers(np.moveaxis(self.moved.read(window), 2, 0), self.ranges)
        values = np.tensordot(self.transfer, powers, 1).astype("f4")
        known = np.isfinite(values[0])
        values = _interpolate(values, known).astype("f4") if self.sparse and known.any() else values
        return Other(self.name, values, known, self.sparse, True)
