"""What the network learns from: a damaged scene, the images that a fill makes of it on its way, and the truth."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from network.scenes import scene
from recon.model.measurement import Measurement
from recon.model.prior import Member
from recon.model.solve import HOTTEST, Model, solve
from recon.priors.network.inputs import inputs
from recon.priors.similar.prior import Similar
from recon.priors.smooth import Smooth
from recon.selection import noise

TURNS = [(turns, mirror) for turns in range(4) for mirror in (1, -1)]


def _scratches(side: int, rng: np.random.Generator) -> np.ndarray:
    canvas, widest = Image.new("1", (side, side)), rng.choice([4, 8, 8, 13])
    while np.mean(canvas) < 0.2:
        path = rng.uniform(0, side, 2) + rng.normal(0, rng.choice([4, 20, 50]), (rng.integers(2, 5), 2)).cumsum(0)
        ImageDraw.Draw(canvas).line(path.ravel().tolist(), 1, int(rng.integers(1, widest)))
    return np.asarray(canvas)


def _known(side: int, rng: np.random.Generator) -> np.ndarray:
    """Scattered pixels, all but scratches, a regular grid, or scan lines."""
    kind, (rows, columns) = rng.random(), np.indices((side, side))
    if kind < 0.67:
        return rng.random((side, side)) < np.clip(0.16 * np.exp(rng.normal(0, 0.8)), 0.025, 0.8)
    if kind < 0.94:
        return ~_scratches(side, rng)
    if kind < 0.97:
        return (rows % (pitch := rng.integers(2, 5)) == 0) & (columns % pitch == 0)
    return (rows + rng.normal(0, 0.1) * columns) % rng.integers(3, 9) < rng.integers(1, 3)


def _damaged(truth: np.ndarray, rng: np.random.Generator) -> tuple[Measurement, np.ndarray]:
    """And the truth in its units. Some clean scenes claim a little noise, as a fill reads their grain for it."""
    known = _known(len(truth), rng)
    sigma = np.exp(rng.uniform(np.log(2), np.log(28))) if rng.random() < 0.27 else 0.0
    observed = truth + rng.normal(0, sigma, truth.shape)
    level, spread = observed[known].mean(), observed[known].std()
    values = ((observed - level) / spread * known).astype("f4")[None]
    measurement = Measurement(values, known.astype("f4"), np.zeros(1))
    claimed = sigma * np.exp(rng.normal(0, 0.08)) or max(rng.uniform(-4, 2.5), 0)
    measurement = noise.measure(measurement, claimed / spread, False).added_to(measurement)
    contrast = (measurement.contrast[0] * np.exp(rng.normal(0, 0.3)),)
    return replace(measurement, contrast=contrast), ((truth - level) / spread).astype("f4")


def _smooth(measurement: Measurement, rng: np.random.Generator) -> np.ndarray:
    stiffness = 1e-4 + 8 * (measurement.noise[0] / measurement.contrast[0]) ** 2 * np.exp(rng.normal(0, 0.7))
    tension = rng.choice([0, 0.02, 0.1, 0.1, 0.35, 0.35, 0.8])
    prior = Smooth((0, stiffness * tension, stiffness * (1 - tension)))
    return solve(Model(measurement, [Member(prior)])).image[0].astype("f4")


def _example(measurement: Measurement, h: np.ndarray, truth: np.ndarray, turns: int, mirror: int) -> np.ndarray:
    """The inputs, the wanted output, and the weight of its squared error in a mean of PSNRs."""
    planes = (measurement.values[0], measurement.weight, h, truth - h)
    values, weight, h, error = (np.rot90(each[::mirror], turns).copy() for each in planes)
    seen, unit = inputs(replace(measurement, values=values[None], weight=weight), 0, h)
    return np.dstack([seen, (error / unit).clip(-60, 60), unit**2 / np.mean(error**2 + (0.15 * unit) ** 2)]).astype(
        "f2"
    )


def examples(root: Path, rng: np.random.Generator, network: Callable, passes: int) -> Iterator[np.ndarray]:
    """Of one scene: its smooth fill, and the image after each pass of the network, of `Similar` or of both."""
    measurement, truth = _damaged(scene(root, rng), rng)
    h, similar = _smooth(measurement, rng), Similar(density=float(measurement.known.mean()))
    for left in range(passes, -1, -1):
        seen, unit = inputs(measurement, 0, h)
        yield from (_example(measurement, h, truth, *turn) for turn in rng.permutation(TURNS)[:2])
        if left:
            share = 1.0 if left == passes else rng.choice([0, 0.3, 0.4, 0.5, 0.7, 1])
            beta = HOTTEST ** (rng.random() * min(left, 3) / 3)
            other = similar.answer(measurement, h[None], beta, None).image[0] if share < 1 else h
            h = share * (h + unit * network(seen)) + (1 - share) * other if share else other
