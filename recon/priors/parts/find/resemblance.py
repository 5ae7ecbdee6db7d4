"""How much a place resembles the nearest example of a part, beside how much the examples resemble each other.

Only observed pixels are compared, in colour, and free of brightness, contrast and a linear change of the light.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.fit import under
from recon.priors.parts.find.points import Points
from recon.priors.parts.model import PartModel

POINTS = 256  # A place is compared on about this many points.
MIN_POINTS = 12  # Fewer tell nothing.
BLUR = 0.045  # Both sides are blurred by this share of the part's size, so that small deformations matter less.
SHORTLIST = 8  # The pose is climbed with this many of the nearest examples.
# Each round of the climb tries these moves, in the part's widths, its log size and radians. Later rounds halve them.
MOVES = np.array([(0, 0, 0, 0), *(np.eye(4) * (0.05, 0.05, 0.09, 0.14)), *(np.eye(4) * (-0.05, -0.05, -0.09, -0.14))])
ROUNDS = (1.0, 0.5)
MOST_CLIMBED = 0.3  # A climb seldom adds more than this to a score.
MAX_CORRELATION = 0.98  # A higher correlation counts as this, since resampling alone loses so much.
# With one example, an instance is taken to score this on average, with this deviation. It counts as so many examples.
USUAL_SCORE = 1.7
USUAL_DEVIATION = 0.25
USUAL_WORTH = 2
NEAREST_SHARE = 0.05  # A place is scored by this share of the examples, the nearest ones.
MOST_LEFT_OUT = 32  # This many of the examples are left out in turn.


@dataclass(frozen=True)
class Resemblance:
    """Scores are Fisher's z = artanh r of a correlation r, whose spread hardly depends on its size."""

    pose: Pose
    score: float = 0.0
    usual: float = USUAL_SCORE  # The median score of an example against the others, on the same points.
    deviation: float = USUAL_DEVIATION  # The standard deviation of those scores.


def _score(correlation: "Array | float") -> Array:
    return np.asarray(np.arctanh(np.clip(correlation, 0, MAX_CORRELATION)))


def _how_many(examples: int) -> int:
    return math.ceil(NEAREST_SHARE * examples)


def _nearest(correlations: Array) -> Array:
    """Return the mean of the highest few correlations along the last axis. One example alone may match by chance."""
    return np.asarray(np.sort(correlations)[..., -_how_many(correlations.shape[-1]) :].mean(-1))


class _Comparison:
    """The observed points under a part at one pose."""

    def __init__(self, points: Points, model: PartModel, pose: Pose, channels: int) -> None:
        self.model, self.pose, self.own = model, pose, pose.to_own(points.places)
        self.looks, self.weight = model.looks[:, :, :channels], points.weight
        plane = np.column_stack([np.ones(len(self.own)), self.own.real, self.own.imag])
        self.lighting = np.linalg.qr(plane)[0].astype("f4")
        own = (self.own / (BLUR * np.sqrt(2 * model.aspect))).astype("c8")
        squares = np.square(own.real[:, None] - own.real) + np.square(own.imag[:, None] - own.imag)
        near = np.exp(-np.minimum(squares, 20))  # Smaller numbers would turn subnormal, which is slow.
        self.blur = near / near.sum(1, keepdims=True)
        self.values = self._unlit(points.values[:channels].T.astype("f4")[..., None])[:, 0]

    def _unlit(self, columns: Array) -> Array:
        """Take (..., points, channels, count) to (..., points × channels, count), blurred and less their best plane."""
        flat = self.blur @ columns.reshape(*columns.shape[:-2], -1)
        return np.asarray(flat - self.lighting @ (self.lighting.T @ flat)).reshape(
            *flat.shape[:-2], -1, columns.shape[-1]
        )

    def examples(self, own: Array, chosen: "Array | slice" = slice(None)) -> Array:
        """Return the examples at these points of the part, as unit vectors (..., points × channels, examples)."""
        vectors = self._unlit(self.model.sample(self.looks[..., chosen], own))
        return np.asarray(vectors / (np.sqrt(np.einsum("...pe,...pe->...e", vectors, vectors))[..., None, :] + 1e-12))

    def score(self, examples: Array, noise: Array) -> float:
        """Return the score against the nearest `examples`, allowing for the known factor by which `noise` lowers it."""
        energy = float(self.values @ self.values)
        of_noise = np.sum(self.blur**2 / self.weight) * np.sum(noise[: self.looks.shape[2]] ** 2)
        return float(_score(_nearest(self.values @ examples) / np.sqrt(max(energy - of_noise, energy / 2) + 1e-30)))

    def best_move(self, examples: Array, length: float, free: Array, cost: Callable[[Pose], float]) -> Pose:
        """Return the move, in the part's own coordinates, after which the nearest examples score best, less its `cost`.

        Each entry of the pose goes to the vertex of a parabola through its two tries.
        """
        nearest = np.argsort(self.values @ examples)[-SHORTLIST:]
        moves = length * MOVES
        moved = (self.own - (moves[:, :2] @ (1, 1j))[:, None]) * np.exp(-moves[:, 2:] @ (1, 1j))[:, None]
        products = self.values @ self.examples(moved, nearest)
        best = np.sort(products)[:, -_how_many(self.looks.shape[3]) :].mean(1) / (np.linalg.norm(self.values) + 1e-30)
        fits = _score(best) - [cost(self.pose.carry(Pose(*each))) for each in moves.tolist()]
        middle, up, down = fits[0], fits[1:5], fits[5:]
        steps = np.clip((up - down) / (2 * np.maximum(2 * middle - up - down, 1e-9)), -1.2, 1.2)
        return Pose(*(free * steps * moves[1:5].diagonal()).tolist())


def _left_out(examples: Array, origins: Array) -> tuple[float, float]:
    """Return the median and the deviation of the examples' scores, each against those from other files."""
    left_out = np.arange(0, len(origins), -(-len(origins) // MOST_LEFT_OUT))
    is_other = origins[left_out, None] != origins
    scores = _score(_nearest(examples[:, left_out].T @ examples * is_other))[is_other.any(1)]
    count, median = len(scores), np.median(scores) if len(scores) else 0.0
    usual = (count * median + USUAL_WORTH * USUAL_SCORE) / (count + USUAL_WORTH)
    variance = (np.sum((scores - usual) ** 2) + USUAL_WORTH * USUAL_DEVIATION**2) / (count + USUAL_WORTH)
    return float(usual), float(np.sqrt(variance))


def resemblance(
    measurement: Measurement,
    model: PartModel,
    start: Pose,
    prior: PosePrior,
    cost: Callable[[Pose], float],
    hopeless: float,
    in_colour: bool = True,
) -> Resemblance:
    """Climb from `start` to the pose with the best score less its `cost`, unless that must stay below `hopeless`.

    The `prior` says only what may move, and how far.
    """
    pose, free = start, np.not_equal(prior.spread[:4], 0)
    for length in (*ROUNDS, 0):
        points = under(measurement, model, pose, POINTS)
        if len(points.places) < MIN_POINTS:
            return Resemblance(pose)
        comparison = _Comparison(points, model, pose, min(len(points.values), model.looks.shape[2]) if in_colour else 1)
        examples = comparison.examples(comparison.own)
        score = comparison.score(examples, measurement.noise)
        if not length or not free.any() or score - cost(pose) < hopeless - MOST_CLIMBED * length:
            break
        pose = prior.moved(pose, np.subtract(pose.carry(comparison.best_move(examples, length, free, cost)), pose))
    return Resemblance(pose, score, *_left_out(examples, model.origins))
