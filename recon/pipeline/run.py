"""The whole job: survey, parts, tiles, and the report."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, InputError, Window, strips
from recon.native import threads
from recon.parts.expert import Painting
from recon.parts.query import FoundPart
from recon.pipeline import tiles
from recon.pipeline.canvas import Canvas
from recon.pipeline.complete import Completed, Job, complete
from recon.pipeline.mapper import Mapper, here
from recon.pipeline.report import Report
from recon.pipeline.sample import Mosaic
from recon.pipeline.scene import Layer, Scene
from recon.pipeline.settings import Settings
from recon.pipeline.survey import Plan, Trial, survey
from recon.priors.observations import Observations


def run(
    scene: Scene, settings: Settings, canvas: Canvas, reference: Scene | None = None, mapper: Mapper = here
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
            _Filling(
                layer, settings if layer.spreads.any() or layer is layers[0] else plain, canvas, reference, mapper
            ).run()
            for layer in layers
        ]
    return _merged(reports, clipped)


def _merged(reports: list[Report], clipped: int) -> Report:
    """The choices are those of the first group of channels; counts and errors are the worst of any."""
    worst = {
        name: max((value for each in reports if (value := getattr(each, name)) is not None), default=None)
        for name in ("filled", "outliers", "noise", "training_error", "held_out_error")
    }
    return replace(
        reports[0],
        observed=min(each.observed for each in reports),
        clipped=clipped + sum(each.clipped for each in reports),
        converged=all(each.converged for each in reports),
        **worst,  # type: ignore[arg-type]
    )


def _complete(job: Job) -> Completed:
    with threads.using(None):
        return complete(job)


@dataclass(frozen=True, eq=False)
class _Filling:
    """One layer on its way to the canvas."""

    layer: Layer
    settings: Settings
    canvas: Canvas
    reference: Scene | None
    mapper: Mapper

    def run(self) -> Report:
        layer, settings, shape = self.layer, self.settings, self.layer.scene.shape
        layout = tiles.cut(shape, tiles.pixel_budget(settings, len(layer.channels)), tiles.overlap(shape))
        if settings.symmetry and len(layout) > 1:
            raise InputError("Symmetry needs the whole image in memory at once. Raise --max-memory.")
        mosaic = Mosaic((layout[0].window,)) if settings.symmetry else Mosaic.of(layer, settings.effort is not None)
        plan, trial = self._survey(mosaic)
        whole = mosaic.windows == (layout[0].core,) and len(layout) == 1
        parts, paintings = self._parts(plan)
        coarse = tiles.Coarse.solve(layer, plan, self.reference) if len(layout) > 1 else None
        if not (settings.denoise or settings.outliers or (whole and layer.gaps().any())):
            gaps = layer.gaps()
            layout = [tile for each in layout if (tile := tiles.around_gaps(each, gaps, shape))]
            for window in strips(shape) if self.canvas.deviation is not None else ():
                self.canvas.put_deviation(
                    window, layer.channels, layer.deviation(_scatter(layer.observations(window), plan))
                )

        def job(window: Window) -> Job:
            return Job(
                self._restricted(layer.observations(window)),
                plan,
                settings.effort.passes if settings.effort else 0,
                self.canvas.deviation is not None,
                self.reference.floats(window) if self.reference else None,
                coarse.anchor(window) if coarse else None,
                tuple(seen for each in paintings if (seen := each.seen_from(window))),
                trial if whole else None,
            )

        history: tuple[tuple[float, float], ...] = ()
        room = tiles.room(layout, settings, len(layer.channels))
        totals, converged = np.zeros(3), True
        results = self.mapper(_complete, (job(each.window) for each in layout), len(layout), room)
        for tile in layout:
            done = next(results)
            totals += self._store(tile, done, plan)
            history, converged = history or done.history, converged and done.converged
            del done  # before the next tile is solved
        next(results, None)
        return self._report(plan, totals, history, converged, len(layout), parts)

    def _restricted(self, observations: Observations) -> Observations:
        """Where known pixels are kept, only the missing ones need an estimate."""
        return observations if self.settings.denoise else replace(observations, wanted=~observations.known)

    def _survey(self, mosaic: Mosaic) -> tuple[Plan, Trial]:
        layer, settings = self.layer, self.settings
        sample = self._restricted(mosaic.observations(layer))
        picture = mosaic.join(self.reference.floats) if self.reference else None
        sigma = None if settings.noise is None else settings.noise / layer.scale
        return survey(sample, mosaic.away_from_seams(), picture, settings, sigma, bool(settings.outliers))

    def _parts(self, plan: Plan) -> tuple[tuple[FoundPart, ...], list[Painting]]:
        if self.settings.parts is None:
            return (), []
        from recon.pipeline.locate import Locator  # slow to import, as it needs SciPy

        with threads.using(None):
            return Locator(self.layer, self.settings.parts, plan.texture, plan.robust).find_and_paint(self.mapper)

    def _store(self, tile: tiles.Tile, done: Completed, plan: Plan) -> tuple[int, int, float]:
        """Returns the tile's outliers, clipped values, and summed squared change of the other observed pixels."""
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
        return int(wild.sum()), clipped, float(misfit)

    def _report(
        self, plan: Plan, totals: Array, history: tuple[tuple[float, float], ...], converged: bool, count: int,
        parts: tuple[FoundPart, ...],
    ) -> Report:  # fmt: skip
        layer, (wild, clipped, misfit), symmetry = self.layer, totals, plan.smooth.symmetry
        channels = len(layer.channels)

        def in_units(squares: "Array | float") -> float:
            return float(np.sqrt(np.mean(squares))) * layer.scale

        return Report(
            observed=layer.observed,
            filled=math.prod(layer.scene.shape) - layer.observed,
            outliers=int(wild),
            clipped=int(clipped),
            denoised=bool(self.settings.denoise),
            noise=in_units(plan.texture.noise**2) if self.settings.noise is None else self.settings.noise,
            smoothness=plan.smooth.weights,
            weights=plan.weights,
            training_error=in_units(misfit / channels / max(layer.observed - wild, 1)),
            held_out_pixels=plan.held,
            held_out_error=None if plan.held_error is None else in_units(plan.held_error),
            coverage=plan.coverage,
            converged=converged,
            annealing=tuple((beta, change * layer.scale) for beta, change in history),
            tiles=count,
            parts=parts,
            reference_gain=None if plan.transfer is None else float(np.linalg.norm(plan.transfer, 2)) * layer.scale,
            symmetry_axis=symmetry.position if symmetry else None,
            symmetry_likeness=symmetry.likeness if symmetry else None,
        )


def _scatter(observations: Observations, plan: Plan) -> Array:
    """The variance of each observed value, (channels, height, width)."""
    return np.asarray(plan.texture.noise[:, None, None] ** 2 / np.where(observations.known, observations.weight, 1))
