"""Solving the chosen model, tile by tile."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.common import Array, InputError
from recon.grids import windows
from recon.model.bands import BLOCK
from recon.model.measurement import Measurement
from recon.model.prior import Prior
from recon.model.solve import Model, Solution, solve
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.selection.choose import Choice
from recon.selection.uncertainty import Calibration
from recon.tiling import layout
from recon.tiling.coarse import Coarse

Grain = Callable[[Measurement, Array, Array], Array]  # what to add to a solution, outside the pixels of a mask


@dataclass(frozen=True, eq=False)
class Piece:
    """The solution in a tile's core."""

    tile: layout.Tile
    image: Array  # (channels, height, width)
    variance: "Array | None"
    trusted: Array  # (height, width): observed, and no outlier
    misfit: float  # the summed squared change of those pixels
    history: tuple[tuple[float, float], ...]
    converged: bool
    findings: dict[str, Any]
    counts: dict[str, int]  # of the pixels in wide holes, and of those that priors marked


def refuse_if_too_large(source: Source, priors: list[Prior], pixels: int) -> None:
    """An image that some prior must see whole may have no more than so many `pixels`."""
    everything = windows.whole(source.bands.shape)
    for prior in priors:
        if everything in prior.regions() and windows.area(everything) > pixels:
            raise InputError(f"The prior {prior.name} needs the whole image in memory at once. Raise --max-memory.")


def _tiles(source: Source, choice: Choice, pixels: int) -> list[layout.Tile]:
    shape = source.bands.shape
    tiles = layout.cut(shape, pixels)
    if source.denoise and source.bands.changeable is not None:
        tiles = layout.around_gaps(tiles, source.bands.changeable[0], shape)
    elif not source.denoise:
        gaps = source.bands.gaps()
        gaps[source.suspects["row"] // BLOCK, source.suspects["column"] // BLOCK] = 1
        tiles = layout.around_gaps(tiles, gaps, shape)
    tiles = layout.keeping_whole(tiles, [region for prior, _ in choice.members for region in prior.regions()], shape)
    return [replace(tile, core=core) for tile in tiles if (core := windows.shared(tile.core, source.core))]


def _found(measurement: Measurement, solution: Solution) -> tuple[dict[str, Any], dict[str, Array]]:
    """The findings and the marks of all priors."""
    findings, marks = dict[str, Any](), {"wide": measurement.holes}
    for answer in solution.answers.values():
        findings |= answer.findings
        marks |= {name: mask | marks.get(name, False) for name, mask in answer.marks.items()}
    return findings, marks


def _solve(job: tuple[layout.Tile, Model, Array], calibration: Calibration | None, grain: Grain | None) -> Piece:
    tile, model, outlying = job
    measurement, inner = model.measurement, windows.within(tile.core, tile.window)
    with threads.using(None):
        solution = solve(model)
        variance = calibration.variance(measurement, solution)[:, *inner] if calibration else None
        image, (findings, marks) = solution.image[:, *inner], _found(measurement, solution)
        if grain:
            added = grain(measurement, solution.image, functools.reduce(np.logical_or, marks.values()))
            image, marks["grained"] = image + added[:, *inner], np.asarray(added.any(0))
            variance = None if variance is None else variance + added[:, *inner] ** 2
    trusted, misfit = measurement.known[inner] & ~outlying, 0.0
    if measurement.wanted is None:
        misfit = float(np.sum((image - measurement.values[:, *inner]) ** 2, where=trusted & tile.owned()))
    if variance is not None:  # an estimate that has its own sample too is the surer for it
        scatter = measurement.scatter[:, *inner]
        own = variance * scatter / (variance + scatter + 1e-30) if measurement.wanted is None else scatter
        variance = np.where(trusted, own, variance)
    counts = {name: int(np.count_nonzero(mask[inner] & tile.owned())) for name, mask in marks.items()}
    return Piece(tile, image, variance, trusted, misfit, solution.history, solution.converged, findings, counts)


def complete(
    source: Source, choice: Choice, grain: Grain | None, pixels: int, with_variance: bool, mapper: Mapper
) -> Iterator[Piece]:
    """Tiles have at most about so many `pixels`. Where observed pixels are kept, they cover only the gaps."""
    tiles = _tiles(source, choice, pixels)
    coarse = Coarse.solve(source, choice.members[0].prior, tiles)

    def job(tile: layout.Tile) -> tuple[layout.Tile, Model, Array]:
        model = choice.model(source.read(tile.window))
        return tile, coarse.anchored(model) if coarse else model, source.outlying(tile.core) > 0.5

    # Only plain priors gain by several tiles at once, as much of their work is in passes that use one thread.
    largest = max((windows.area(tile.window) for tile in tiles), default=1)
    room = 1 if any(each.is_expert for each in choice.members) else max(pixels // largest, 1)
    function = functools.partial(_solve, calibration=choice.calibration if with_variance else None, grain=grain)
    return mapper(function, map(job, tiles), len(tiles), room)
