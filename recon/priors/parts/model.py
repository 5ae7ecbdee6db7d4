"""Learning a part: a mean for each variant, and modes of variation that all variants share (Eq. 19, 20)."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from recon.common import Array, InputError, Shape
from recon.priors.parts.library import Example, Library, Part, all_examples
from recon.priors.parts.pose import lattice

LARGEST_SIDE = 128  # of a model's grid; finer detail is left to the other priors
MOST_MODES = 140
MOST_LEARNT = 600  # examples, spread evenly over those there are; more change nothing but the time
SEARCH_MODES = 30  # enough to judge a pose
TAPER = 0.12  # in part sizes
SYMMETRIC = 0.8  # correlation of a mean with its mirror image, from which a part counts as symmetric
MIRRORED = 0.9  # the taper between a point of such a part and its mirror image
LEAST_CLUSTER, MOST_SPLITS = 8, 3
TWO_CLUMPS = 0.82  # share of a mode's variance that lies between two clumps; cutting one Gaussian in half gives 0.64


@dataclass(frozen=True, eq=False)
class PartModel:
    """Examples are learnt at zero mean and unit contrast: brightness and gain are free wherever a part is used."""

    part: Part
    width: float  # of the examples' box, in their pixels
    aspect: float  # the box's height over its width
    variants: list[str | None]
    members: list[Array]  # for each variant, the indices of the examples that it was learnt from
    log_prior: Array  # (variants,)
    planes: Array  # (rows, columns, 1 or 3, variants + modes): the means, then the modes times their deviations
    outline: Array  # (rows, columns)
    symmetric: bool  # left to right
    _blurred: dict[int, Array] = field(default_factory=dict, repr=False)

    @property
    def extent(self) -> complex:
        """Width + i height of the grid, in widths of the box."""
        return complex(1, self.aspect) + 2 * self.part.margin * (1 + 1j)

    @property
    def resolution(self) -> float:
        """Cells of the grid across the box."""
        return float(self.outline.shape[1] / self.extent.real)

    def blur(self, planes: Array, cells: float) -> Array:
        """As a picture with only so many `cells` across the box would show them."""
        sigma = np.sqrt(max((self.resolution / cells) ** 2 - 1, 0) / 12)
        if sigma <= 0.2:
            return planes
        return np.asarray(scipy.ndimage.gaussian_filter(planes, sigma, axes=(0, 1), mode="nearest"))

    def grey(self, cells: float) -> Array:
        """The means and the first modes in grey, at about that resolution: (rows, columns, variants + modes)."""
        level = max(round(2 * np.log2(self.resolution / cells)), 0)
        if level not in self._blurred:
            planes = self.planes[..., : len(self.variants) + SEARCH_MODES].mean(2)
            self._blurred[level] = self.blur(planes, self.resolution / 2 ** (level / 2))
        return self._blurred[level]

    def sample(self, planes: Array, points: Array) -> Array:
        """Planes (rows, columns, ...) at points in the part's coordinates, bilinearly; the rim goes on outside."""
        rows, columns = self.outline.shape
        y = np.clip((points.imag / self.extent.imag + 0.5) * rows - 0.5, 0, rows - 1.001)
        x = np.clip((points.real / self.extent.real + 0.5) * columns - 0.5, 0, columns - 1.001)
        at, flat = y.astype(int) * columns + x.astype(int), planes.reshape(rows * columns, -1)
        down, across = (np.asarray(each % 1, "f4")[..., None] for each in (y, x))
        upper, lower = (flat[i] + across * (flat[i + 1] - flat[i]) for i in (at, at + columns))
        return np.asarray((upper + down * (lower - upper)).reshape(*points.shape, *planes.shape[2:]))

    def taper(self, a: Array, b: Array) -> Array:
        """Between two sets of points: 1 where they, or in a symmetric part their mirror images, are close.

        Few examples show far pixels as correlated by chance, so the sample covariance is multiplied by this.
        """
        u, v = ((each / (TAPER * np.sqrt(2 * self.aspect))).astype("c8") for each in (a, b))
        down, left, right = -np.square(u.imag[:, None] - v.imag), u.real[:, None], v.real
        near = np.exp(np.maximum(down - np.square(left - right), -20))
        if self.symmetric:
            near += MIRRORED * np.exp(np.maximum(down - np.square(left + right), -20))
            for across in (left, right):  # on the axis, a point is its own mirror image
                near /= np.sqrt(1 + MIRRORED * np.exp(np.maximum(-4 * across**2, -20)))
        return np.asarray(near)

    def inside(self, points: Array) -> Array:
        """Whether points lie within the box and the outline."""
        boxed = (np.abs(points.real) < 0.5) & (np.abs(points.imag) < self.aspect / 2)
        return np.asarray(boxed if self.outline.min() > 0.5 else boxed & (self.sample(self.outline, points) > 0.5))


def resized(planes: Array, shape: Shape) -> Array:
    """(height, width, channels) on a grid of `shape`."""
    from PIL import Image

    if planes.shape[:2] == shape:
        return planes.astype("f4")
    images = (Image.fromarray(np.ascontiguousarray(plane, "f4")) for plane in planes.transpose(2, 0, 1))
    return np.stack([np.asarray(image.resize(shape[::-1], Image.Resampling.BICUBIC)) for image in images], axis=-1)


def _normalised(example: Example, shape: Shape, channels: int, box: Array) -> tuple[Array, Array]:
    """The pixels at zero mean and unit contrast within box and outline, and the outline."""
    pixels = example.pixels.astype("f4")
    outline = np.ones(shape, "f4") if example.outline is None else resized(example.outline[..., None], shape)[..., 0]
    if example.outline is not None and 0 < np.count_nonzero(example.outline > 0.5) < example.outline.size:
        _, nearest = scipy.ndimage.distance_transform_edt(example.outline <= 0.5, return_indices=True)
        pixels = pixels[*nearest]  # what lies under transparent pixels is arbitrary
    pixels = resized(pixels if pixels.shape[2] == channels else pixels.mean(2, keepdims=True), shape)
    grey = (pixels @ np.full(channels, 1 / channels, "f4"))[box & (outline > 0.5)]
    if not grey.size or not grey.std() > 1e-5 * np.abs(grey).max():
        return np.zeros_like(pixels), outline
    return (pixels - grey.mean()) / grey.std(), outline


def principal_modes(deviations: Array, count: int) -> tuple[Array, Array]:
    """Modes (pixels, count) whose outer products sum to the sample covariance, and each example's score on them."""
    variances, scores = np.linalg.eigh((deviations @ deviations.T).astype("f8"))
    scores = scores[:, ::-1][:, : min(count, np.count_nonzero(variances > 1e-6 * variances[-1] + 1e-9))].astype("f4")
    return deviations.T @ scores / np.float32(np.sqrt(max(len(deviations) - 1, 1))), scores


def _clusters(examples: Array, members: Array, depth: int = MOST_SPLITS) -> list[Array]:
    """Split examples in two for as long as one of their first modes shows two clumps."""
    if not depth or len(members) < 3 * LEAST_CLUSTER:
        return [members]
    sizes = np.arange(LEAST_CLUSTER, len(members) - LEAST_CLUSTER + 1)
    for scores in principal_modes(examples[members] - examples[members].mean(0), 3)[1].T:
        order = np.argsort(scores)
        between = np.cumsum(scores[order])[sizes - 1] ** 2 * len(members) / (sizes * (len(members) - sizes))
        if between.max() > TWO_CLUMPS:
            halves = np.split(members[order], [sizes[between.argmax()]])
            return [cluster for half in halves for cluster in _clusters(examples, np.sort(half), depth - 1)]
    return [members]


def _is_symmetric(means: Array) -> bool:
    detail = means - scipy.ndimage.gaussian_filter(means, means.shape[1] / 12, axes=(0, 1))
    return bool(np.sum(detail * detail[:, ::-1]) > SYMMETRIC * np.sum(detail**2))


def learn(name: str, part: Part, examples: list[Example]) -> PartModel:
    every = -(-len(examples) // MOST_LEARNT)
    examples = examples[::every]
    height, width = np.median([np.multiply(each.pixels.shape[:2], each.shrunk) for each in examples], axis=0)
    shrink, box_width = min(LARGEST_SIDE / max(height, width), 1), width / (1 + 2 * part.margin)
    shape = (max(round(height * shrink), 2), max(round(width * shrink), 2))
    aspect = height / box_width - 2 * part.margin
    cells = lattice(shape, complex(width, height) / box_width)
    box, channels = (abs(cells.real) < 0.5) & (abs(cells.imag) < aspect / 2), min(e.pixels.shape[2] for e in examples)
    pixels, outlines = map(np.array, zip(*(_normalised(each, shape, channels, box) for each in examples)))
    if not pixels.any():
        raise InputError(f"The examples of the part {name!r} are blank, so nothing could be matched to them.")
    flat, labels = pixels.reshape(len(examples), -1), [each.variant for each in examples]
    groups = {label: np.flatnonzero([each == label for each in labels]) for label in dict.fromkeys(labels)}
    if list(groups) == [None] and len(found := _clusters(flat, groups[None])) > 1:
        groups = {f"cluster-{index + 1}": members for index, members in enumerate(found)}
    means = np.stack([flat[members].mean(0) for members in groups.values()], axis=-1)
    for mean, members in zip(means.T, groups.values()):
        flat[members] -= mean
    planes = np.hstack([means, principal_modes(flat, MOST_MODES)[0]]).reshape(*shape, channels, -1)
    log_prior = np.log([(len(members) / len(examples) + 1 / len(groups)) / 2 for members in groups.values()])
    symmetric = _is_symmetric(planes[..., : len(groups)].mean(2))
    sources = [every * members for members in groups.values()]
    return PartModel(
        part, float(box_width), float(aspect), list(groups), sources, log_prior, planes, outlines.mean(0), symmetric
    )


def learn_all(library: Library) -> dict[str, PartModel]:
    return {name: learn(name, part, all_examples(library, name)) for name, part in library.items()}
