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

LEAST_MARGIN, MOST_MARGIN = 100, 400  # pixels about a hole that it may copy from; between them, 0.7 of its size
WEIGHT = 30.0  # of the copied slopes, beside 1 for the values that other experts give near the rim
REACH, REACH_A_DEPTH = 6.0, 0.19  # pixels, and a share of a deep hole's depth: what is coarser is the mean's
LEAST_KNOWN = 0.3  # share of its surroundings that a hole must leave
CUT = 0.25  # of two pages' variance on a rim: a larger misfit, if it is no grain, means another scene
LEAST_MOTION = 0.2  # pixels; moving by less would only blur
PLAIN = 0.15  # A rim is of one colour if it varies by less than this share of what its surroundings do.
INFORMED = 0.1  # of the roughness around a hole; a fill with more has its detail from another prior


def _surroundings(box: Window, share: float, shape: tuple[int, int]) -> Window:
    margin = np.clip(0.7 * max(windows.size(box)), LEAST_MARGIN, MOST_MARGIN)
    return windows.widened(box, max(round(share * margin), 2), shape)


@dataclass(frozen=True, eq=False)
class Texture(Expert):
    name = "texture"
    areas: tuple[Window, ...]  # the holes with their surroundings
    pixels: int  # in those holes
    seed: int
    modest: bool = False  # whether a symmetry or the user's own terms may know what lies in a hole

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
        """It waits for the cold end, when the other priors have settled the picture that it copies from."""
        if beta < 1 or not measurement.holes.any():
            return Answer()
        picture, (labels, boxes) = measurement.picture(h).astype("f4"), labelled(measurement.holes)
        mean, copies = picture.copy(), []
        barred = np.zeros(labels.shape, bool) if measurement.area is None else ~(measurement.known | measurement.area)
        usable = (labels == 0) & (measurement.distance < measurement.depth) & ~barred
        if measurement.lent is not None:
            usable, barred = usable | measurement.lent, barred & ~measurement.lent
        for label, box in enumerate(progress(boxes, len(boxes), "hole"), 1):
            at = _surroundings(box, 1.0, measurement.shape)
            hole, known = labels[at] == label, usable[at]
            if not self._is_mine(windows.moved(box, *measurement.origin)) or known[~barred[at]].mean() < LEAST_KNOWN:
                continue
            depth = measurement.distance[at]
            if self.modest and _has_detail(picture[0, *at], hole & (depth >= measurement.depth), known):
                continue
            if (
                measurement.earlier is not None
                and (carried := _carried(measurement.earlier[:, *at], picture[:, *at], hole, known)) is not None
            ):
                np.copyto(mean[:, *at], carried, where=hole)
                copies.append(Detail(at, carried, hole.astype("f4"), REACH))
                continue
            alike, colour = _plain_surroundings(picture[:, *at], hole, known)
            known = known if alike is None else alike
            for each in (picture, mean) if colour is not None else ():
                np.copyto(each[:, *at], colour, where=hole)
            if not (levels := pyramid(picture[:, *at], hole, known, depth)) and alike is not None:
                copies.append(Detail(at, picture[:, *at], hole.astype("f4"), REACH))
            elif levels:
                window, sharp, hot = synthesise(levels, picture[:, *at], self.seed)
                share, window = hole[window], windows.moved(window, at[0].start, at[1].start)
                np.copyto(mean[:, *window], hot, where=share)
                copies.append(Detail(window, sharp, share.astype("f4"), max(REACH, REACH_A_DEPTH * depth[hole].max())))
        details = Details.of(copies, mean, measurement.holes)
        slopes = And(details.concepts(measurement.holes, WEIGHT))
        return Answer(slopes, marks={"textured": details.share > 0}, mean=picture)

    def _is_mine(self, box: Window) -> bool:
        return any(windows.holds(area, box) for area in self.areas)


def _like_the_rim(departure: Array, hole: Array, known: Array) -> "Array | None":
    """If a `departure` is small all along the hole's rim and not elsewhere, return the known pixels where it is."""
    spread = np.quantile(departure[dilate(hole, 3) & known], 0.98)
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
    """The page before, moved to fit the hole's rim, so that what was invented there stays. None after a cut."""
    from recon.pose import flow

    levels = (flow.pyramid(each, SIDE) for each in (np.where(known, picture[0], np.nan), earlier[0]))
    field, rim = flow.flow(next(levels), next(levels), SIDE), dilate(hole, 17) & known
    still, moved = earlier, flow.moved(earlier, field)
    moved = np.where(np.isfinite(moved), moved, still)
    if not rim.any() or not np.isfinite(still[:, hole | rim]).all():
        return None
    misfits = [np.var((picture[0] - each[0])[rim]) for each in (still, moved)]
    if min(misfits) > max(
        CUT * (np.var(picture[0, rim]) + np.var(still[0, rim])), 2.5 * np.mean(roughness(picture[0])[rim])
    ):
        return None
    best = still if np.abs(field[hole]).mean() < LEAST_MOTION or misfits[0] < 1.2 * misfits[1] else moved
    offset = np.median((picture - best)[:, rim], axis=1)[:, None, None]
    return np.asarray(np.nan_to_num(best + offset))


def _has_detail(plane: Array, deep: Array, known: Array) -> bool:
    rough = np.sqrt(roughness(plane))
    return bool(deep.any() and rough[deep].mean() > np.sqrt(INFORMED) * rough[known].mean())
