"""Solving the chosen model, tile by tile."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.common import Array, InputError, Shape, Window
from recon.grids import windows
from recon.grids.atlas import Atlas, pack
from recon.model.measurement import Measurement
from recon.model.prior import Finish, Member, Prior
from recon.model.solve import Model, Solution, solve
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.selection.choose import Choice
from recon.selection.uncertainty import Calibration
from recon.tiling import gaps, layout
from recon.tiling.coarse import Coarse


@dataclass(frozen=True, eq=False)
class Piece:
    """The solution on one atlas."""

    cores: list[tuple[Window, Window]]  # Each tile's core in the image, and on the atlas.
    owned: Array  # (height, width). The pixels whose result is taken from this piece.
    image: Array  # (channels, height, width)
    variance: "Array | None"
    trusted: Array  # (height, width). The pixels that are observed, and are no outliers.
    misfit: float  # The sum of the squared changes of those pixels.
    history: tuple[tuple[float, float], ...]
    converged: bool
    findings: dict[str, Any]
    counts: dict[str, int]  # The number of pixels in wide holes, and in each of the priors' marks.


@dataclass(frozen=True, eq=False)
class _Work:
    """All that a worker needs to solve one atlas."""

    model: Model
    cores: list[tuple[Window, Window]]
    owned: Array
    outlying: Array
    calibration: Calibration | None
    finishes: Sequence[Finish]
    deepest: float  # The held-out error does not apply to pixels further from the data than this.


@dataclass(frozen=True, eq=False)
class _Batch:
    """Tiles that are solved with the same priors."""

    tiles: list[layout.Tile]
    members: tuple[Member, ...]
    textured: "Array | None" = None  # The cells in which the experts work, or None if they work in all.
    own: "Array | None" = None  # The cells whose result is taken from these tiles, or None for all in their cores.

    def atlases(self, shape: Shape, pixels: int) -> list[Atlas]:
        """Return an atlas for each large tile, and shared atlases of at most about `pixels` for the small ones."""
        small = [number for number, tile in enumerate(self.tiles) if tile.packs]
        packed = pack([self.tiles[each].window for each in small], shape, min(pixels, layout.ATLAS_PIXELS))
        alone = [Atlas.of_one(tile.window, shape, number) for number, tile in enumerate(self.tiles) if not tile.packs]
        return alone + [replace(atlas, numbers=tuple(small[each] for each in atlas.numbers)) for atlas in packed]


def refuse_if_too_large(source: Source, priors: list[Prior], pixels: int) -> None:
    """Refuse an image of more than `pixels` if some prior must see it whole."""
    everything = windows.whole(source.bands.shape)
    for prior in priors:
        if everything in prior.regions() and windows.area(everything) > pixels:
            raise InputError(f"The prior {prior.name} needs the whole image in memory at once. Raise --max-memory.")


def _batches(source: Source, choice: Choice, pixels: int) -> list[_Batch]:
    """Lay out the tiles. Where known pixels are kept, gaps in smooth areas are a second batch, without experts."""
    shape, members = source.bands.shape, choice.members
    regions = [region for prior, _ in members for region in prior.regions()]

    def finished(tiles: list[layout.Tile], whole: list[Window]) -> list[layout.Tile]:
        tiles = layout.keeping_whole(tiles, whole, shape)
        return [replace(tile, core=core) for tile in tiles if (core := windows.shared(tile.core, source.core))]

    if source.denoise and source.bands.changeable is None:
        return [_Batch(finished(layout.cut(shape, pixels), regions), members)]
    is_guided = any(prior.is_guided for prior, _ in members)
    found, quadratic = (
        gaps.Gaps.of(source, [prior for prior, _ in members]),
        tuple(each for each in members if not each.is_expert),
    )
    has_general_expert = any(each.is_expert and not each.prior.regions() for each in members)
    if source.denoise or is_guided or not has_general_expert:
        return [_Batch(finished(found.tiles(found.counts > 0, pixels, regions, 0), regions), members)]
    textured = found.textured() | (gaps.under(regions, shape) & (found.counts > 0))
    first = found.tiles(textured, pixels, regions, gaps.MARGIN_PER_WIDTH)
    smooth = (found.counts > 0) & ~gaps.under([each.core for each in first], shape)
    rest = finished(found.tiles(smooth, pixels, (), 0), [])
    return [_Batch(finished(first, regions), members, textured=textured), _Batch(rest, quadratic, own=smooth)]


def _found(measurement: Measurement, solution: Solution) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the findings and the marks of all priors."""
    findings, marks = dict[str, Any](), {"wide": measurement.holes}
    for answer in solution.answers.values():
        findings |= answer.findings
        marks |= {name: mask | marks.get(name, False) for name, mask in answer.marks.items()}
    return findings, marks


def _solve(work: _Work) -> Piece:
    measurement, owned = work.model.measurement, work.owned
    with threads.using(None):
        solution = solve(work.model)
        variance = work.calibration.variance(measurement, solution) if work.calibration else None
        image = solution.image
        findings, marks = _found(measurement, solution)
        for finish in work.finishes:
            left_alone = functools.reduce(np.logical_or, marks.values(), ~owned)
            added = finish(measurement, image, left_alone)
            image, marks["grained"] = image + added, np.asarray(added.any(0))
            variance = None if variance is None else variance + added**2
    trusted, misfit = measurement.known & ~work.outlying, 0.0
    if measurement.wanted is None:
        misfit = float(np.sum((image - measurement.values) ** 2, where=trusted & owned))
    if variance is not None:  # An observed pixel's own sample lowers its variance.
        scatter = measurement.scatter
        own = variance * scatter / (variance + scatter + 1e-30) if measurement.wanted is None else scatter
        variance = np.where(trusted, own, variance)
    marks["untested"] = measurement.holes & (measurement.distance > work.deepest)
    counts = {name: int(np.count_nonzero(mask & owned)) for name, mask in marks.items()}
    return Piece(
        work.cores, owned, image, variance, trusted, misfit, solution.history, solution.converged, findings, counts
    )


def complete(
    source: Source, choice: Choice, finishes: Sequence[Finish], pixels: int, with_variance: bool, mapper: Mapper
) -> Iterator[Piece]:
    """Solve the chosen model in tiles of at most about `pixels`. If known pixels are kept, tiles cover only gaps."""
    batches, shape = _batches(source, choice, pixels), source.bands.shape
    large = [tile for batch in batches for tile in batch.tiles if not tile.packs]
    coarse = Coarse.solve(source, choice.members[0].prior, large)

    def work(batch: _Batch, atlas: Atlas) -> _Work:
        tiles, owned = [batch.tiles[number] for number in atlas.numbers], np.zeros(atlas.shape, bool)
        cores = [(tile.core, atlas.place(index, tile.core)) for index, tile in enumerate(tiles)]
        for tile, (core, place) in zip(tiles, cores):
            owned[place] = tile.owned() if batch.own is None else gaps.pixels_of(batch.own, core)
        measurement, outlying = source.on_atlas(atlas)
        if batch.textured is not None and measurement.wanted is not None:
            textured = atlas.joined([gaps.pixels_of(batch.textured, each) for each in atlas.inside()])
            wanted = measurement.wanted & textured & (owned if tiles[0].packs else True)
            measurement = replace(measurement, wanted=wanted)
        # Experts that need a region whole know it by its place in the image, which a shared atlas has lost.
        members = tuple(each for each in batch.members if not (tiles[0].packs and each.prior.regions()))
        model = replace(choice, members=members).model(measurement, atlas)
        model = replace(model, pieces=atlas.labels()) if len(tiles) > 1 else model
        model = coarse.anchored(model) if coarse and not tiles[0].packs else model
        calibration = choice.calibration if batch is batches[0] else choice.calibration.without_experts()
        return _Work(model, cores, owned, outlying, calibration if with_variance else None, finishes, choice.deepest)

    jobs = [(batch, atlas) for batch in batches for atlas in batch.atlases(shape, pixels)]
    largest = max((math.prod(atlas.shape) for _, atlas in jobs), default=1)
    # On a large tile, the experts occupy all threads by themselves.
    alone = largest > 2 * layout.ATLAS_PIXELS and any(each.is_expert for each in choice.members)
    return mapper(_solve, itertools.starmap(work, jobs), len(jobs), 1 if alone else max(pixels // largest, 1))
