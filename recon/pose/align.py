"""Alignment (§3.4): a picture is moved until its gradients match those of the observed pixels.

Both are averaged over the same observed pixels in square cells, from large cells to small ones. So holes and sparse
samples need no fill, which would only match itself. Brightness drops out of the gradients, and contrast may be free.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.common import Array, Window
from recon.model.filters import blur, gradients, local_mean
from recon.pose.correlation import Search, peaks
from recon.pose.descent import Linearised, fit_pose
from recon.pose.pose import Pose, PosePrior, centres
from recon.pose.sampling import cubic, dither, linear

# These constants are empirical, unless their comment gives a source.
MIN_CELLS = 20  # The coarsest level has at least this many cells along the window.
CELL_BLUR = 0.8  # The cells' means are blurred by this many cells, or their edges would show.
MAX_POINTS = 40_000  # At most this many observed pixels are compared.
OUTLIER_GRADIENT = 5.0  # Gradients above this many times the median, such as another object's edges, are downweighted.
INDEPENDENT_GRADIENTS = 150  # Against the pose prior, a match counts as this many independent observations.
STARTS = 3  # This many of the best shifts are refined.
STEPS = 8  # Each level takes at most this many Gauss-Newton steps.
TOLERANCE = 0.02  # A level ends sooner if a step changes the energy by less than this many nats.
MIN_MISFIT = 1e-6  # This is added to the relative misfit, so that an exact match has a finite energy.
TURN_STEP = 0.16  # Shifts are searched at log sizes, and at tilts in radians, that lie this far apart.


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Array  # (channels, height, width); the first is matched
    visible: Array  # (height, width)
    frame: Pose  # This says where the picture's own coordinates lie among those pixels.
    mirrored: bool = False

    def places(self, own: Array) -> Array:
        return self.frame.to_image(-own.conj() if self.mirrored else own)

    def on(self, pose: Pose, window: Window) -> tuple[Array, Array]:
        """Return its pixels (channels, height, width) in an image's `window`, and how far each was visible."""
        places, shrinking = self.places(pose.to_own(centres(window))), self.frame.width / pose.width
        pixels = blur(self.pixels, np.sqrt((shrinking**2 - 1) / 10)) if shrinking > 1.2 else self.pixels
        inside = (abs(places.real / self.visible.shape[1] - 0.5) < 0.5) & (
            abs(places.imag / len(self.visible) - 0.5) < 0.5
        )
        return np.moveaxis(cubic(np.moveaxis(pixels, 0, 2), places), 2, 0), linear(self.visible, places) * inside


@dataclass(frozen=True, eq=False)
class Alignment:
    picture: Picture
    pose: Pose
    similarity: float  # It is 1 if the gradients are equal, and about 0 if they are unrelated.


def _gradient_weights(weight: Array) -> Array:
    """Return the weight of each of the cells' `gradients`, which is that of its weaker cell."""
    padded = np.pad(weight, ((0, 1), (0, 1)))
    return np.stack([np.minimum(weight, padded[1:, :-1]), np.minimum(weight, padded[:-1, 1:])])


@dataclass(frozen=True, eq=False)
class _Level:
    """The observed pixels in cells of one `side`."""

    picture: Picture
    places: Array
    values: Array
    weight: Array
    shape: tuple[int, int]
    side: float
    scale: float  # So many of the picture's pixels span one of the image's.
    contrast: float | None

    @cached_property
    def _labels(self) -> Array:
        return np.asarray((self.places.imag // self.side * self.shape[1] + self.places.real // self.side).astype(int))

    def _means(self, columns: list[Array], weight: Array) -> tuple[Array, Array]:
        """Return each column's mean in each cell, and the cells' weights. A half empty cell counts as full."""
        total, *sums = (np.bincount(self._labels, weight * each, np.prod(self.shape)) for each in [1, *columns])
        count = np.bincount(self._labels, minlength=len(total))
        cell_weight = total / np.maximum(count, np.median(count[count > 0]) / 2)
        total, *sums = blur(np.reshape([total, *sums], (-1, *self.shape)), CELL_BLUR)
        return np.array(sums) / (total + 1e-30), cell_weight.reshape(self.shape)

    @cached_property
    def _planes(self) -> Array:
        """The picture, its visibility, a copy blurred to a cell's size, and its x and y gradients, channels last."""
        plane, visible = self.picture.pixels[0], self.picture.visible
        soft = local_mean(plane, visible, max(self.side * self.scale / 2, 0.5))
        down, across = np.gradient(np.pad(soft, 1, "edge"))
        inner = np.pad(visible[1:-1, 1:-1], 1)
        return np.dstack([soft if self.scale > 1.5 else plane, inner, soft, across[1:-1, 1:-1], down[1:-1, 1:-1]])

    def linearised(self, pose: Pose) -> Linearised:
        """Return the energy of the match at a pose, with its derivatives."""
        own = pose.to_own(self.places)
        moved, visible, _, across, down = linear(self._planes, self.picture.places(own)).T
        turn = np.exp(complex(self.picture.frame.log_width, self.picture.frame.tilt))
        gradient = (across - 1j * down) * turn
        gradient = -gradient.conj() if self.picture.mirrored else gradient
        columns = [self.values, moved, gradient.real, gradient.imag, own.real, own.imag]
        cells, cell_weight = self._means(columns, self.weight * (visible > 0.99))
        used = (weight := _gradient_weights(cell_weight)) > 0
        if used.sum() < 8:
            return Linearised(_energy(0.0), np.zeros(6), np.zeros((6, 6)))
        changes = pose.changes((cells[4] + 1j * cells[5]).ravel(), (cells[2] + 1j * cells[3]).ravel())
        differences = gradients(np.concatenate([cells[:2], changes.T.reshape(6, *self.shape)])).swapaxes(0, 1)[:, used]
        target, other, weight = differences[0], differences[1], weight[used]
        contrast = self.contrast or float((weight @ abs(target) + 1e-9) / (weight @ abs(other) + 1e-9))
        sizes, errors = target**2 + (contrast * other) ** 2, target - contrast * other
        robust = weight / (sizes + (OUTLIER_GRADIENT * np.median(abs(target))) ** 2 + 1e-12)
        misfit, design = robust @ errors**2 + 1e-9, contrast * differences[2:]
        similarity = (1 - misfit / (robust @ sizes + 1e-9)) * min(2 * cell_weight.sum() / self._whole, 1)
        weighted = INDEPENDENT_GRADIENTS / misfit * design * robust
        return Linearised(_energy(similarity), -weighted @ errors, weighted @ design.T)

    @cached_property
    def _whole(self) -> float:
        """The weight of all cells. A match on under half of it counts for less."""
        return float(self._means([self.values], self.weight)[1].sum())

    def refined(self, start: Pose, pose_prior: PosePrior) -> tuple[float, Alignment]:
        """Return the least energy near a pose, and the alignment there."""
        pose, (energy, _, _) = fit_pose(self.linearised, start, pose_prior, STEPS, TOLERANCE)
        similarity = 1 + MIN_MISFIT - np.exp(2 * (energy - pose_prior.energy(pose)) / INDEPENDENT_GRADIENTS)
        return float(energy), Alignment(self.picture, pose, float(similarity))

    def shifts(self, pose: Pose, pose_prior: PosePrior) -> list[tuple[float, Pose]]:
        """Return the best shifts by whole cells, with their energies. Fourier transforms compare all at once."""
        rows, columns = (min(round(2.5 * each / self.side), n) for each, n in zip(pose_prior.spread[1::-1], self.shape))
        grid = centres((slice(-rows, self.shape[0] + rows), slice(-columns, self.shape[1] + columns))) * self.side
        _, visible, soft, *_ = np.moveaxis(linear(self._planes, self.picture.places(pose.to_own(grid))), 2, 0)
        (cells,), cell_weight = self._means([self.values], self.weight)
        weight, visible_weight = _gradient_weights(cell_weight), _gradient_weights(1.0 * (visible > 0.99))
        target, other = _squashed(gradients(cells), weight), _squashed(gradients(soft), visible_weight)
        search = Search(other, visible_weight, self.shape)
        sizes = search.weighted(weight * target**2) + search.energy(weight)
        similarity = 2 * search.products(weight * target) / (sizes + 1e-6)
        similarity *= np.minimum(2 * search.weighted(weight) / (weight.sum() + 1e-9), 1)
        similarity = similarity[self.shape[0] // 2 :, self.shape[1] // 2 :][: 2 * rows + 1, : 2 * columns + 1]
        best = peaks(similarity, 3)
        moves = self.side * ((rows, columns) - best)
        poses = [pose._replace(x=pose.x + across, y=pose.y + down) for down, across in moves.tolist()]
        return [(_energy(score) + pose_prior.energy(each), each) for each, score in zip(poses, similarity[*best.T])]


def _energy(similarity: float) -> float:
    """Return the negative log likelihood of a match, with the variance of the misfit at its best."""
    return float(INDEPENDENT_GRADIENTS / 2 * np.log(1 - min(similarity, 1) + MIN_MISFIT))


def _squashed(differences: Array, weight: Array) -> Array:
    """Map the gradients to between −1 and 1, whatever their contrast."""
    steep = OUTLIER_GRADIENT * np.median(abs(differences[weight > 0])) if weight.any() else 0
    return np.asarray(differences / np.sqrt(differences**2 + steep**2 + 1e-12))


def _starting_poses(pose_prior: PosePrior) -> list[Pose]:
    """Return the starting pose at each of the sizes and tilts that are searched."""
    start, counts = pose_prior.centre, (int(2 * each / TURN_STEP) for each in pose_prior.spread[2:4])
    sizes, tilts = (TURN_STEP * np.arange(-each, each + 1) for each in counts)
    return [
        start._replace(log_width=start.log_width + a, tilt=start.tilt + b) for a, b in itertools.product(sizes, tilts)
    ]


def align(
    picture: Picture,
    target: Array,
    weight: Array,
    pose_prior: PosePrior,
    finest: float = 1.0,
    contrast: float | None = None,
) -> Alignment:
    """The most probable pose of `picture` in `target` (height, width), whose pixels count by their `weight`.

    Cells get no smaller than `finest` pixels, nor than the samples' spacing. The `contrast` is free unless it is given.
    """
    rows, columns = np.nonzero(weight)
    if len(rows) < 16 or min(picture.visible.shape) < 3:
        return Alignment(picture, pose_prior.centre, 0.0)
    if len(rows) > MAX_POINTS:
        kept = dither(columns, rows) < MAX_POINTS / len(rows)
        rows, columns = rows[kept], columns[kept]
    # The samples' spacing is estimated from their density in those blocks of 4 x 4 pixels that hold any.
    spacing = 4 * np.sqrt(len(np.unique(rows // 4 * weight.shape[1] + columns // 4)) / len(rows))
    sides = [max(finest, spacing if spacing < 1.2 else 1.5 * spacing)]
    while 2 * sides[0] * MIN_CELLS <= max(weight.shape) and sides[0] < max(pose_prior.spread[:2]):
        sides.insert(0, 2 * sides[0])
    points = (columns + 0.5 + 1j * (rows + 0.5), target[rows, columns], weight[rows, columns])

    def level(side: float) -> _Level:
        shape = (int(weight.shape[0] // side) + 1, int(weight.shape[1] // side) + 1)
        return _Level(picture, *points, shape, side, picture.frame.width / pose_prior.centre.width, contrast)

    levels = [level(side) for side in sides]
    found = sorted(each for turn in _starting_poses(pose_prior) for each in levels[0].shifts(turn, pose_prior))
    poses = [pose for _, pose in found[:STARTS]]
    for each in levels:
        best = sorted((each.refined(pose, pose_prior) for pose in poses), key=lambda end: end[0])
        poses = [alignment.pose for energy, alignment in best[: max(len(best) - 1, 1)]]
    return best[0][1]
