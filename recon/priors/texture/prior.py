"""The texture prior: for each wide hole, an OR over shifted copies of the picture, under a Laplacian."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recon.common import Array, Message, Window
from recon.concepts import And
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.detail import Detail, Details
from recon.model.filters import blur, roughness
from recon.model.holes import find_holes
from recon.model.inputs import Context, Frame, Planes, Role
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert, Finish, Validation
from recon.model.report import Report
from recon.model.source import Source
from recon.native.progress import progress
from recon.options import Settings
from recon.priors.texture.grain import Grain
from recon.priors.texture.kernels import SIDE
from recon.priors.texture.levels import pyramid
from recon.priors.texture.synthesis import synthesise

# These constants are empirical, unless their comment gives a source.

# A hole copies from a margin that is this fraction of its size.
MARGIN_SHARE = 0.7
# The margin's width in pixels lies between these two limits.
MIN_MARGIN = 100
MAX_MARGIN = 400
# Among narrow gaps that get a cheap model, a hole up to this many pixels deep is done quickly,
# from this share of the usual margin.
SHALLOW = 24.0
QUICK_SHARE = 0.4
WEIGHT = 30.0  # The copied gradients have this weight, where other experts' values near the boundary have 1.
REACH = 6.0  # What is coarser than this many pixels comes from the mean, and not from the copies.
MIN_KNOWN = 0.3  # A hole stays smooth unless this fraction of its surroundings is known.
UNIFORM = 0.15  # A boundary is uniform if it varies by less than this fraction of what its surroundings do.
OUTLIERS = 0.02  # This fraction of a uniform boundary's pixels may differ from the rest.
HAS_DETAIL = 0.1  # A fill with more than this fraction of the roughness around it has its detail from another prior.
# Two pages show different scenes if their misfit around a hole exceeds this fraction of their variance there.
CUT = 0.25
# The misfit must also exceed this many times their roughness, which grain alone would explain.
BEYOND_GRAIN = 2.5
MIN_REPORTED = 0.05  # The summary speaks of smooth fills if they are over this fraction of the wide holes.
MOTION_GAIN = 1.2  # Moving a page blurs it, so it must lower the misfit by this factor.


def _surroundings(box: Window, share: float, shape: tuple[int, int]) -> Window:
    """Widen a hole's box by a `share` of the margin that it may copy from."""
    margin = np.clip(MARGIN_SHARE * max(windows.size(box)), MIN_MARGIN, MAX_MARGIN)
    return windows.widened(box, max(round(share * margin), 2), shape)


def _areas(source: Source, budget: int, is_cheap: bool) -> tuple[tuple[Window, ...], int]:
    """Return windows around the groups of wide holes, and the number of pixels in those holes.

    The surroundings shrink until each group fits into a `budget` of pixels. Groups that never do stay smooth.
    """
    holes, shape = find_holes(source), source.bands.shape
    own = [QUICK_SHARE if is_cheap and each.depth <= SHALLOW else 1.0 for each in holes]
    for share in (1.0, 0.5, 0.0):
        areas = windows.merged(_surroundings(hole.window, share * each, shape) for hole, each in zip(holes, own))
        if all(windows.area(each) <= budget for each in areas):
            break
    kept = tuple(each for each in areas if windows.area(each) <= budget)
    return kept, sum(each.area for each in holes if any(windows.holds(area, each.window) for area in kept))


@dataclass(frozen=True, eq=False)
class Texture(Expert):
    name = "texture"
    is_short_range = False
    areas: tuple[Window, ...]  # Each window holds some holes with their surroundings.
    pixels: int  # The number of pixels in those holes.
    seed: int
    has_grain: bool = False  # Whether narrow holes get grain.
    earlier: Planes | None = None  # The page before this one, as it was filled.
    changeable: Planes | None = None  # The pixels that the user allows to change, if not all may.
    is_cheap: bool = False  # Whether shallow holes are done quickly.
    modest: bool = False  # Whether a symmetry or the user's own terms may know what lies in a hole.

    @classmethod
    def prepared(cls, context: Context) -> "list[Texture]":
        source, bands = context.source, context.source.bands
        if not context.settings["texture"] or context.prediction or not bands.spreads.any():
            return []
        areas, pixels = _areas(source, context.budget, context.needs_little)
        pages = [context.meaning.coded(each.image) for each in context.in_role(Role.PREVIOUS_RESULT)]
        earlier = Planes(functools.partial(bands.like, pages[0])) if pages else None
        changeable = None if bands.image.area is None else Planes(bands.image.area.__getitem__)
        return [
            cls(areas, pixels, context.settings["seed"], context.gets_grain, earlier, changeable, context.needs_little)
        ]

    def cropped(self, frame: Frame) -> Self:
        earlier, changeable = (each and each.cropped(frame) for each in (self.earlier, self.changeable))
        return replace(self, earlier=earlier, changeable=changeable)

    @property
    def covered(self) -> int:
        return self.pixels

    @property
    def finish(self) -> Finish | None:
        return Grain(self.seed) if self.has_grain else None

    @classmethod
    def described(cls, report: Report, settings: Settings) -> Iterator[Message]:
        """Say what was invented, and which wide holes got no detail."""
        counts = {"detail": report.textured, "grain": report.grained}
        invented = [f"{what} of {count} pixels" for what, count in counts.items() if count]
        if invented:
            verb = "are" if len(invented) > 1 else "is"
            yield Message(f"The {' and the '.join(invented)} {verb} invented; --no-texture gives the mean instead.")
        smooth = report.wide - report.textured
        if smooth > MIN_REPORTED * report.wide and not (report.neighbours or report.reference_gain):
            cause = ", as --texture had too little to copy from, or other priors knew them"
            advice = "; --texture gives them sharp, plausible detail"
            yield Message(
                f"{smooth} pixels in wide holes were filled smoothly{cause if settings['texture'] else advice}."
            )

    @property
    def passes(self) -> int:
        return 1

    @property
    def odds(self) -> tuple[float, float]:
        """No validation pixel lies deep in a hole, and the mean would win there anyway."""
        return 1.0, 1.0

    def regions(self) -> tuple[Window, ...]:
        return self.areas

    def fit(self, validation: Validation) -> "Texture | None":
        modest = any(each.prior.regions() and not each.is_expert for each in validation.members)
        return replace(self, modest=modest) if self.areas else None

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """Answer only at the cold end, when the other priors have settled the picture that is copied from."""
        if beta < 1 or not measurement.holes.any():
            return Answer()
        picture, (labels, boxes) = measurement.picture(h).astype("f4"), labelled(measurement.holes)
        mean, copies = picture.copy(), []
        # Nothing is copied from pixels that the user has set aside, nor from deep in another gap.
        changeable = self.changeable.values if self.changeable else np.ones(labels.shape, bool)
        barred = ~(measurement.known | changeable)
        usable = (labels == 0) & (measurement.distance < measurement.depth) & ~barred
        if measurement.area is not None:  # An earlier prior takes the gaps that it has filled out of the area.
            usable |= changeable & ~measurement.area
        for label, box in enumerate(progress(boxes, len(boxes), "hole"), 1):
            is_quick = self.is_cheap and measurement.distance[box].max() <= SHALLOW
            at = _surroundings(box, QUICK_SHARE if is_quick else 1.0, measurement.shape)
            own, hole, known, depth = picture[:, *at], labels[at] == label, usable[at], measurement.distance[at]
            fits_memory = any(windows.holds(area, windows.moved(box, *measurement.origin)) for area in self.areas)
            if not fits_memory or known[~barred[at]].mean() < MIN_KNOWN:
                continue
            if self.modest and _has_detail(own[0], hole & (depth >= measurement.depth), known):
                continue
            carried = _carried(self.earlier.values[:, *at], own, hole, known) if self.earlier else None
            completion = (
                _invented(own, hole, known, depth, self.seed, is_quick) if carried is None else (carried, carried)
            )
            if completion is not None:
                np.copyto(mean[:, *at], completion[1], where=hole)
                with_boundary = windows.widened(box, 2, measurement.shape)
                near = windows.within(with_boundary, at)
                copies.append(Detail(with_boundary, completion[0][:, *near].copy(), hole[near].astype("f4"), REACH))
        details = Details.of(copies, mean, measurement.holes)
        gradient_terms = And(details.concepts(measurement.holes, WEIGHT))
        return Answer(gradient_terms, marks={"textured": details.share > 0}, mean=picture)


def _invented(
    picture: Array, hole: Array, known: Array, depth: Array, seed: int, is_quick: bool
) -> "tuple[Array, Array] | None":
    """Return one sharp completion of the picture and the mean of several, or None if there is nothing to copy."""
    alike, colour = _uniform_surroundings(picture, hole, known)
    if colour is not None and alike is not None:
        picture = np.where(alike & ~hole, picture, colour)
    if not (levels := pyramid(picture, hole, known if alike is None else alike, depth)):
        return None if alike is None else (picture, picture)
    sharp, mean = picture.copy(), picture.copy()
    window, *completions = synthesise(levels, hole.shape, seed, is_quick)
    sharp[:, *window], mean[:, *window] = completions
    return sharp, mean


def _like_the_boundary(departure: Array, hole: Array, known: Array) -> "Array | None":
    """If a `departure` is small all around the hole and not elsewhere, return the known pixels where it is small."""
    spread = np.quantile(departure[dilate(hole, 3) & known], 1 - OUTLIERS)
    return known & (departure <= 2 * spread) if spread < UNIFORM * np.sqrt(np.mean(departure[known] ** 2)) else None


def _uniform_surroundings(picture: Array, hole: Array, known: Array) -> "tuple[Array | None, Array | None]":
    """Return the known pixels that a hole with a uniform boundary may copy, and its colour if it has only one."""
    boundary = dilate(hole, 3) & known
    if not boundary.any():
        return None, None
    colour = np.median(picture[:, boundary], axis=1)[:, None, None]
    alike = _like_the_boundary(np.linalg.norm(picture - colour, axis=0), hole, known)
    if alike is not None:
        return alike, colour
    return _like_the_boundary(blur(np.abs(picture[0] - blur(picture[0], 1.0)), 1.5), hole, known), None


def _carried(earlier: Array, picture: Array, hole: Array, known: Array) -> "Array | None":
    """Move the `earlier` page to fit around the hole, so that its invented detail stays. Return None after a cut."""
    from scipy import ndimage

    from recon.pose import flow

    boundary = dilate(hole, 17) & known
    if not boundary.any() or not np.isfinite(earlier[:, hole | boundary]).all():
        return None
    field = flow.flow(flow.pyramid(np.where(known, picture[0], np.nan), SIDE), flow.pyramid(earlier[0], SIDE), SIDE)
    still = np.where(np.isfinite(earlier), earlier, picture)
    places = np.indices(hole.shape) + np.stack([field.imag, field.real])
    # The same detail is moved again for each page, so a cubic would blur it more and more.
    moved = np.stack([ndimage.map_coordinates(each, places, order=5, mode="nearest") for each in still])
    at_rest, in_motion = (np.var((picture[0] - each[0])[boundary]) for each in (still, moved))
    variance, grain = (
        np.var(picture[0, boundary]) + np.var(still[0, boundary]),
        np.mean(roughness(picture[0])[boundary]),
    )
    if min(at_rest, in_motion) > max(CUT * variance, BEYOND_GRAIN * grain):
        return None
    best = still if at_rest < MOTION_GAIN * in_motion else moved
    offset = np.median((picture - best)[:, boundary], axis=1)[:, None, None]
    return np.asarray(best + offset)


def _has_detail(plane: Array, deep: Array, known: Array) -> bool:
    """Whether the fill `deep` in a hole is far rougher than a smooth one would be."""
    rough = np.sqrt(roughness(plane))
    return bool(deep.any() and rough[deep].mean() > np.sqrt(HAS_DETAIL) * rough[known].mean())
