"""Learning a part: a mean for each variant, and modes of variation that all variants share (Eq. 19, 20)."""

import math
from dataclasses import replace

import numpy as np
import scipy

from recon.common import Array, InputError, Shape
from recon.native import threads
from recon.pose.pose import lattice
from recon.pose.sampling import resized
from recon.priors.parts.library import Example, Library, Part
from recon.priors.parts.model import OPPONENT, PartModel

# These constants are empirical, unless their comment gives a source.
LARGEST_SIDE = 128  # A model's grid has at most this many cells a side. Finer detail is lent by single examples.
MAX_MODES = 140  # A model keeps at most this many modes of variation.
MAX_LEARNT = 600  # At most this many examples are learnt from, evenly spread. More change nothing but the time.
MAX_LOOKS = 100  # A place in the image is compared with at most this many of the examples,
LOOK_SIDE = 26  # each reduced to about this many pixels a side.
SYMMETRIC = 0.8  # A part counts as symmetric if its mean has this correlation with its mirror image.
BOTH_WAYS = 0.95  # Above this correlation the examples show the part both ways round, so their mirror images count too.
MIN_CLUSTER = 8  # A variant that is found by clustering has at least this many examples.
MAX_SPLITS = 3  # The examples are split in two at most this many times over.
TWO_CLUMPS = 0.82  # A split needs this fraction of a mode's variance between its halves. A Gaussian gives 2/π.


def _normalised(example: Example, shape: Shape, channels: int, box: Array) -> tuple[Array, Array, float]:
    """Return the pixels at zero mean and unit contrast within box and outline, the outline, and the former contrast."""
    pixels = example.pixels
    outline = np.ones(shape, "f4") if example.outline is None else resized(example.outline[..., None], shape)[..., 0]
    if example.outline is not None and 0 < np.count_nonzero(example.outline > 0.5) < example.outline.size:
        _, nearest = scipy.ndimage.distance_transform_edt(example.outline <= 0.5, return_indices=True)
        pixels = pixels[*nearest]  # Transparent pixels have arbitrary values, so they take the nearest opaque one's.
    pixels = resized(pixels if pixels.shape[2] == channels else pixels.mean(2, keepdims=True), shape)
    grey = (pixels @ np.full(channels, 1 / channels, "f4"))[box & (outline > 0.5)]
    contrast = grey.std() if grey.size else 0.0
    if not contrast > 1e-5 * np.abs(grey).max(initial=0):
        return np.zeros_like(pixels), outline, 0.0
    return (pixels - grey.mean()) / contrast, outline, float(contrast)


def _principal_modes(deviations: Array, count: int) -> tuple[Array, Array]:
    """Return modes (pixels, count) whose outer products sum to the sample covariance, and the examples' scores."""
    variances, scores = np.linalg.eigh((deviations @ deviations.T).astype("f8"))
    rank = np.count_nonzero(variances > 1e-6 * variances[-1] + 1e-9)
    scores = scores[:, ::-1][:, : min(count, rank)].astype("f4")
    return deviations.T @ scores / np.float32(np.sqrt(max(len(deviations) - 1, 1))), scores


def _clusters(examples: Array, members: Array, depth: int = MAX_SPLITS) -> list[Array]:
    """Split examples in two for as long as one of their first modes shows two clumps."""
    if not depth or len(members) < 3 * MIN_CLUSTER:
        return [members]
    sizes = np.arange(MIN_CLUSTER, len(members) - MIN_CLUSTER + 1)
    for scores in _principal_modes(examples[members] - examples[members].mean(0), 3)[1].T:
        order = np.argsort(scores)
        between = np.cumsum(scores[order])[sizes - 1] ** 2 * len(members) / (sizes * (len(members) - sizes))
        if between.max() > TWO_CLUMPS:
            halves = np.split(members[order], [sizes[between.argmax()]])
            return [cluster for half in halves for cluster in _clusters(examples, np.sort(half), depth - 1)]
    return [members]


def _symmetry(means: Array) -> float:
    """Return the correlation of the detail in `means` (rows, columns, planes) with its mirror image."""
    detail = means - scipy.ndimage.gaussian_filter(means, means.shape[1] / 12, axes=(0, 1))
    return float(np.sum(detail * detail[:, ::-1]) / (np.sum(detail**2) + 1e-30))


def _looks(pixels: Array, examples: list[Example]) -> tuple[Array, Array]:
    """Return small copies (rows, columns, channels, count) of the normalised examples, and a number for each file."""
    chosen = np.flatnonzero(pixels.any((1, 2, 3)))
    chosen = chosen[:: math.ceil(len(chosen) / MAX_LOOKS)]
    shrink = min(LOOK_SIDE / math.sqrt(math.prod(pixels.shape[1:3])), 1)
    shape = (max(round(shrink * pixels.shape[1]), 2), max(round(shrink * pixels.shape[2]), 2))
    looks = np.stack([resized(pixels[each], shape) for each in chosen])
    origins = np.unique([examples[each].file or str(each) for each in chosen], return_inverse=True)[1]
    return np.ascontiguousarray(np.moveaxis(looks @ OPPONENT if looks.shape[3] == 3 else looks, 0, 3)), origins


def learn(name: str, part: Part, examples: list[Example]) -> PartModel:
    examples = examples[:: math.ceil(len(examples) / MAX_LEARNT)]
    height, width = np.median([np.multiply(each.pixels.shape[:2], each.shrunk) for each in examples], axis=0)
    shrink, box_width = min(LARGEST_SIDE / max(height, width), 1), width / (1 + 2 * part.margin)
    shape = (max(round(height * shrink), 2), max(round(width * shrink), 2))
    aspect = height / box_width - 2 * part.margin
    cells = lattice(shape, complex(width, height) / box_width)
    box = (abs(cells.real) < 0.5) & (abs(cells.imag) < aspect / 2)
    channels = min(each.pixels.shape[2] for each in examples)
    pixels, outlines, contrasts = map(np.array, zip(*(_normalised(each, shape, channels, box) for each in examples)))
    if not pixels.any():
        raise InputError(f"The examples of the part {name!r} are blank, so nothing could be matched to them.")
    may_double = MIN_CLUSTER <= len(examples) <= MAX_LEARNT / 2 and not any(each.variant for each in examples)
    if may_double and not part.mirror and _symmetry(pixels.mean((0, 3))[..., None]) > BOTH_WAYS:
        examples = examples + [each.mirrored() for each in examples]
        pixels, outlines = (np.concatenate([each, each[:, :, ::-1]]) for each in (pixels, outlines))
    looks, origins = _looks(pixels, examples)
    flat, labels = pixels.reshape(len(examples), -1), [each.variant for each in examples]
    groups = {label: np.flatnonzero([each == label for each in labels]) for label in dict.fromkeys(labels)}
    clusters = _clusters(flat, groups[None]) if list(groups) == [None] else []
    if len(clusters) > 1:
        groups = {f"cluster-{index + 1}": members for index, members in enumerate(clusters)}
    means = np.stack([flat[members].mean(0) for members in groups.values()], axis=-1)
    for mean, members in zip(means.T, groups.values()):
        flat[members] -= mean
    planes = np.hstack([means, _principal_modes(flat, MAX_MODES)[0]]).reshape(*shape, channels, -1)
    return PartModel(
        part=part,
        width=float(box_width),
        aspect=float(aspect),
        contrast=float(np.median(contrasts[contrasts > 0])),
        brightness=float(np.median([each.pixels[::4, ::4].mean() for each in examples])),
        variants=list(groups),
        examples=[[examples[member] for member in members] for members in groups.values()],
        log_prior=np.log([(len(members) / len(examples) + 1 / len(groups)) / 2 for members in groups.values()]),
        planes=planes,
        looks=looks,
        origins=origins,
        outline=outlines.mean(0),
        symmetric=_symmetry(planes[..., : len(groups)].mean(2)) > SYMMETRIC,
    )


def _mirrored(model: PartModel, part: Part) -> PartModel:
    examples = [[each.mirrored() for each in variant] for variant in model.examples]
    planes, outline = model.planes[:, ::-1].copy(), model.outline[:, ::-1]
    return replace(
        model, part=part, examples=examples, planes=planes, looks=model.looks[:, ::-1].copy(), outline=outline
    )


def learn_all(library: Library) -> dict[str, PartModel]:
    """Learn every part. Of two that are each other's mirror image, one is learnt and the other is mirrored from it."""

    def is_copy(name: str, part: Part) -> bool:
        twin = part.mirror or name
        return twin < name and library[twin].mirror == name and library[twin].margin == part.margin

    def learnt(name: str) -> PartModel:
        part = library[name]
        mirrored = [each.mirrored() for each in library[part.mirror].examples] if part.mirror else []
        return learn(name, part, part.examples + mirrored)

    first = [name for name, part in library.items() if not is_copy(name, part)]
    models = dict(zip(first, threads.each(learnt, first)))
    models |= {name: _mirrored(models[str(part.mirror)], part) for name, part in library.items() if name not in first}
    parents = {part.relation.parent for part in library.values() if part.relation}
    return {name: replace(models[name], nested=bool(library[name].relation) or name in parents) for name in library}
