"""The texture prior: for each wide hole, an OR over shifted copies of the picture, under a Laplacian."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.concepts import And
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.detail import Detail, Details
from recon.model.filters import blur, roughness
from recon.model.holes import find_holes
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert, Trial
from recon.model.source import Source
from recon.native.progress import progress
from recon.priors.texture.kernels import SIDE
from recon.priors.texture.levels import pyramid
from recon.priors.texture.synthesis import synthesise

# A hole copies from a margin that is this share of its size,
MARGIN_SHARE = 0.7
# but at least and at most so many pixels wide.
MIN_MARGIN = 100
MAX_MARGIN = 400
WEIGHT = 30.0  # The copied slopes have this weight, beside 1 for the values that other experts give near the rim.
REACH = 6.0  # What is coarser than this many pixels comes from the mean, and not from the copies.
MIN_KNOWN = 0.3  # A hole stays smooth unless this share of its surroundings is known.
PLAIN = 0.15  # A rim is plain if it varies by less than this share of what its surroundings do.
STRAYS = 0.02  # This share of a plain rim's pixels may differ from the rest.
HAS_DETAIL = 0.1  # A fill with more than this share of the roughness around it has its detail from another prior.
# Two pages show different scenes if their misfit on a hole's rim exceeds this share of their variance there,
CUT = 0.25
# and this many times their roughness, which grain alone would explain.
BEYOND_GRAIN = 2.5
MOTION_GAIN = 1.2  # Moving a page blurs it, so it must lower the misfit by this factor.


def _surroundings(box: Window, share: float, shape: tuple[int, int]) -> Window:
    """Widen a hole's box by a `share` of the margin that it may copy from."""
    margin = np.clip(MARGIN_SHARE * max(windows.size(box)), MIN_MARGIN, MAX_MARGIN)
    return windows.widened(box, max(round(share * margin), 2), shape)


@dataclass(frozen=True, eq=False)
class Texture(Expert):
    name = "texture"
    areas: tuple[Window, ...]  # Each window holds some holes with their surroundings.
    pixels: int  # The number of pixels in those holes.
    seed: int
    modest: bool = False  # Whether a symmetry or the user's own terms may know what lies in a hole.

    @classmethod
    def proposed(cls, source: Source, pixels: int, seed: int = 0) -> "Texture":
        """Surroundings shrink until each group of holes fits into so many `pixels`. Those that never do stay smooth."""
        holes, shape = find_holes(source), source.bands.shape
        for share in (1.0, 0.5, 0.0):
            areas = windows.merged(_surroundings(each.window, share, shape) for each in holes)
            if all(windows.area(each) <= pixels for each in areas):
                break
        kept = tuple(each for each in areas if windows.area(each) <= pixels)
        return cls(
            kept, sum(each.area for each in holes if any(windows.holds(area, each.window) for area in kept)), seed
        )

    @property
    def passes(self) -> int:
        return 1

    @property
    def odds(self) -> tuple[float, float]:
        """No held-back pixel lies deep in a hole, and the mean would win there anyway."""
        return 1.0, 1.0

    def regions(self) -> tuple[Window, ...]:
        return self.areas

    def fit(self, trial: Trial) -> "Texture | None":
        modest = any(each.prior.regions() and not each.is_expert for each in trial.members)
        return replace(self, modest=modest) if self.areas else None

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """Answer only at the cold end, when the other priors have settled the picture that is copied from."""
        if beta < 1 or not measurement.holes.any():
            return Answer()
        picture, (labels, boxes) = measurement.picture(h).astype("f4"), labelled(measurement.holes)
        mean, copies = picture.copy(), []
        # Nothing is copied from pixels that the user has set aside, nor from deep in another gap.
        barred = np.zeros(labels.shape, bool) if measurement.area is None else ~(measurement.known | measurement.area)
        usable = (labels == 0) & (measurement.distance < measurement.depth) & ~barred
        if measurement.lent is not None:
            usable, barred = usable | measurement.lent, barred & ~measurement.lent
        for label, box in enumerate(progress(boxes, len(boxes), "hole"), 1):
            at = _surroundings(box, 1.0, measurement.shape)
            own, hole, known, depth = picture[:, *at], labels[at] == label, usable[at], measurement.distance[at]
            fits_memory = any(windows.holds(area, windows.moved(box, *measurement.origin)) for area in self.areas)
            if not fits_memory or known[~barred[at]].mean() < MIN_KNOWN:
                continue
            if self.modest and _has_detail(own[0], hole & (depth >= measurement.depth), known):
                continue
            carried = None if measurement.earlier is None else _carried(measurement.earlier[:, *at], own, hole, known)
            completion = _invented(own, hole, known, depth, self.seed) if carried is None else (carried, carried)
            if completion is not None:
                np.copyto(mean[:, *at], completion[1], where=hole)
                with_rim = windows.widened(box, 2, measurement.shape)
                near = windows.within(with_rim, at)
                copies.append(Detail(with_rim, completion[0][:, *near].copy(), hole[near].astype("f4"), REACH))
        details = Details.of(copies, mean, measurement.holes)
        slopes = And(details.concepts(measurement.holes, WEIGHT))
        return Answer(slopes, marks={"textured": details.share > 0}, mean=picture)


def _invented(picture: Array, hole: Array, known: Array, depth: Array, seed: int) -> "tuple[Array, Array] | None":
    """Return one sharp completion of the picture and the mean of several, or None if there is nothing to copy."""
    alike, colour = _plain_surroundings(picture, hole, known)
    if colour is not None and alike is not None:
        picture = np.where(alike & ~hole, picture, colour)
    if not (levels := pyramid(picture, hole, known if alike is None else alike, depth)):
        return None if alike is None else (picture, picture)
    sharp, mean = picture.copy(), picture.copy()
    window, *completions = synthesise(levels, hole.shape, seed)
    sharp[:, *window], mean[:, *window] = completions
    return sharp, mean


def _like_the_rim(departure: Array, hole: Array, known: Array) -> "Array | None":
    """If a `departure` is small all along the hole's rim and not elsewhere, return the known pixels where it is."""
    spread = np.quantile(departure[dilate(hole, 3) & known], 1 - STRAYS)
    return known & (departure <= 2 * spread) if spread < PLAIN * np.sqrt(np.mean(departure[known] ** 2)) else None


def _plain_surroundings(picture: Array, hole: Array, known: Array) -> "tuple[Array | None, Array | None]":
    """Return the known pixels that a hole with a plain rim may copy, and the rim's colour if it has only one."""
    rim = dilate(hole, 3) & known
    if not rim.any():
        return None, None
    colour = np.median(picture[:, rim], axis=1)[:, None, None]
    alike = _like_the_rim(np.linalg.norm(picture - colour, axis=0), hole, known)
    if alike is not None:
        return alike, colour
    return _like_the_rim(blur(np.abs(picture[0] - blur(picture[0], 1.0)), 1.5), hole, known), None


def _carried(earlier: Array, picture: Array, hole: Array, known: Array) -> "Array | None":
    """Move the `earlier` page to fit the hole's rim, so that what was invented there stays. Return None after a cut."""
    from scipy import ndimage

    from recon.pose import flow

    rim = dilate(hole, 17) & known
    if not rim.any() or not np.isfinite(earlier[:, hole | rim]).all():
        return None
    field = flow.flow(flow.pyramid(np.where(known, picture[0], np.nan), SIDE), flow.pyramid(earlier[0], SIDE), SIDE)
    still = np.where(np.isfinite(earlier), earlier, picture)
    places = np.indices(hole.shape) + np.stack([field.imag, field.real])
    # The same detail is moved again for each page, so a cubic would blur it more and more.
    moved = np.stack([ndimage.map_coordinates(each, places, order=5, mode="nearest") for each in still])
    at_rest, in_motion = (np.var((picture[0] - each[0])[rim]) for each in (still, moved))
    variance, grain = np.var(picture[0, rim]) + np.var(still[0, rim]), np.mean(roughness(picture[0])[rim])
    if min(at_rest, in_motion) > max(CUT * variance, BEYOND_GRAIN * grain):
        return None
    best = still if at_rest < MOTION_GAIN * in_motion else moved
    offset = np.median((picture - best)[:, rim], axis=1)[:, None, None]
    return np.asarray(best + offset)


def _has_detail(plane: Array, deep: Array, known: Array) -> bool:
    """Whether the fill `deep` in a hole is far rougher than a smooth one would be."""
    rough = np.sqrt(roughness(plane))
    return bool(deep.any() and rough[deep].mean() > np.sqrt(HAS_DETAIL) * rough[known].mean())
