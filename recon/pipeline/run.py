"""The whole job: the survey, the parts, and then each tile."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, InputError, Window, strips
from recon.grids.masked import MaskedImage
from recon.native import threads
from recon.pipeline import tiles
from recon.pipeline.canvas import Canvas
from recon.pipeline.coarse import Coarse
from recon.pipeline.complete import Completed, Job, complete
from recon.pipeline.mapper import Mapper, here
from recon.pipeline.report import Report
from recon.pipeline.sample import Mosaic
from recon.pipeline.scene import Layer
from recon.pipeline.settings import Settings
from recon.pipeline.survey import Plan, Trial, survey
from recon.pipeline.tally import Tally, merged
from recon.priors.observations import Observations
from recon.priors.parts.expert import Painting
from recon.priors.parts.query import FoundPart


def run(
    scene: MaskedImage, settings: Settings, canvas: Canvas, reference: MaskedImage | None = None, mapper: Mapper = here
) -> Report:
    """Fill `scene` into `canvas`. Each layer of channels is filled by itself."""
    if reference is not None and reference.shape != scene.shape:
        sizes = ["{1} x {0}".format(*each.shape) for each in (reference, scene)]
        raise InputError(f"The reference is {sizes[0]} pixels, but the image is {sizes[1]}. They must match.")
    with threads.using(None):
        layers = Layer.all_of(scene)
        for layer in layers:
            if not layer.observed:
                where = "" if len(layers) == 1 else f" of channel {layer.channels[0] + 1}"
                raise InputError(f"Every pixel{where} is missing, so there is nothing to fill from.")
        sparse = 2 * sum(layer.observed for layer in layers) < len(layers) * math.prod(scene.shape)
        denoise = (sparse or bool(settings.noise)) if settings.denoise is None else settings.denoise
        settings = replace(
            settings, denoise=denoise, outliers=denoise if settings.outliers is None else settings.outliers
        )
        clipped = 0 if denoise else canvas.copy(scene)
        plain = replace(settings, parts=None)  # for a constant channel beside the picture, such as an opaque alpha
        reports = [
            _Filling(layer, settings if layer.spreads.any() or not index else plain, canvas, reference).run(mapper)
            for index, layer in enumerate(layers)
        ]
    return merged(reports, clipped)


def _complete(job: Job) -> Completed:
    with threads.using(None):
        return complete(job)


@dataclass(frozen=True, eq=False)
class _Filling:
    """One layer on its way to the canvas."""

    layer: Layer
    settings: Settings
    canvas: Canvas
    reference: MaskedImage | None

    def run(self, mapper: Mapper) -> Report:
        layer, settings, shape = self.layer, self.settings, self.layer.scene.shape
        layout = tiles.cut(shape, tiles.pixel_budget(settings, len(layer.channels)), tiles.overlap(shape))
        if settings.symmetry and len(layout) > 1:
            raise InputError("Symmetry needs the whole image in memory at once. Raise --max-memory.")
        mosaic = Mosaic((layout[0].window,)) if settings.symmetry else Mosaic.of(layer, settings.effort is not None)
        plan, trial = self._survey(mosaic)
        tried_whole = mosaic.windows == (layout[0].core,) and len(layout) == 1
        parts, paintings = self._parts(plan, mapper)
        coarse = Coarse.solve(layer, plan, self.reference) if len(layout) > 1 else None
        if not (settings.denoise or settings.outliers or (tried_whole and layer.gaps().any())):
            layout = self._only_gaps(layout, plan)

        def job(window: Window) -> Job:
            return Job(
                self._restricted(layer.observations(window)),
                plan,
                settings.effort.passes if settings.effort else 0,
                self.canvas.deviation is not None,
                self.reference.floats(window) if self.reference else None,
                coarse.anchor(window) if coarse else None,
                tuple(seen for each in paintings if (seen := each.seen_from(window))),
                trial if tried_whole else None,
            )

        jobs, room = (job(tile.window) for tile in layout), tiles.room(layout, settings, len(layer.channels))
        results = mapper(_complete, jobs, len(layout), room)
        tallies = map(functools.partial(self._store, plan), results, layout)  # a loop would keep the last result alive
        return sum(tallies, Tally()).report(layer, settings, plan, parts)

    def _only_gaps(self, layout: list[tiles.Tile], plan: Plan) -> list[tiles.Tile]:
        """The tiles shrunk to their missing pixels. Outside them, the error bars are the noise."""
        layer, gaps = self.layer, self.layer.gaps()
        for window in strips(layer.scene.shape) if self.canvas.deviation is not None else ():
            noise = layer.deviation(_scatter(layer.observations(window), plan))
            self.canvas.put_deviation(window, layer.channels, noise)
        return [tile for each in layout if (tile := tiles.around_gaps(each, gaps, layer.scene.shape))]

    def _restricted(self, observations: Observations) -> Observations:
        """Where known pixels are kept, only the missing ones need an estimate."""
        return observations if self.settings.denoise else replace(observations, wanted=~observations.known)

    def _survey(self, mosaic: Mosaic) -> tuple[Plan, Trial]:
        layer, settings = self.layer, self.settings
        sample = self._restricted(mosaic.observations(layer))
        picture = mosaic.join(self.reference.floats) if self.reference else None
        sigma = None if settings.noise is None else settings.noise / layer.scale
        return survey(sample, mosaic.away_from_seams(), picture, settings, sigma, bool(settings.outliers))

    def _parts(self, plan: Plan, mapper: Mapper) -> tuple[tuple[FoundPart, ...], list[Painting]]:
        if self.settings.parts is None:
            return (), []
        from recon.pipeline.locate import Locator  # slow to import, as it needs SciPy

        with threads.using(None):
            return Locator(self.layer, self.settings.parts, plan.texture, plan.robust).find_and_paint(mapper)

    def _store(self, plan: Plan, done: Completed, tile: tiles.Tile) -> Tally:
        layer, seen = self.layer, self.layer.observations(tile.core)
        image, wild = done.image[:, *tile.inner], done.wild[tile.inner]
        trusted = seen.known & ~wild
        changed = np.ones_like(wild) if self.settings.denoise else ~trusted
        clipped = self.canvas.put(tile.core, layer.channels, layer.restore(image), changed)
        if done.variance is not None:
            variance, scatter = done.variance[:, *tile.inner], _scatter(seen, plan)
            own = variance * scatter / (variance + scatter + 1e-30) if self.settings.denoise else scatter
            self.canvas.put_deviation(tile.core, layer.channels, layer.deviation(np.where(trusted, own, variance)))
        misfit = np.sum((image - seen.values) ** 2, where=trusted) if self.settings.denoise else 0.0
        return Tally(1, int(wild.sum()), clipped, float(misfit), done.converged, done.history)


def _scatter(observations: Observations, plan: Plan) -> Array:
    """The variance of each observed value, (channels, height, width)."""
    return np.asarray(plan.texture.noise[:, None, None] ** 2 / np.where(observations.known, observations.weight, 1))
