"""The learnt prior: a network proposes the template, from the image so far and the data."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.atlas import Atlas, cover, pack
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert
from recon.model.solve import cooling
from recon.native import threads
from recon.priors.network.inputs import inputs
from recon.priors.network.layers import Trained
from recon.priors.network.layout import CELL, forward

# These constants are empirical, unless their comment gives a source.
PIECE = 300_000  # One run of the network takes at most this many pixels, for which it needs about 60 MB.
PIECES_AT_ONCE = 4  # At most this many pieces run side by side, which bounds the memory.
MARGIN = 24  # Within this many pixels of a piece's border, the network sees too little.
DENSE_MARGIN = 8  # The area around a small gap is known, so this many pixels of it are enough.
CHEAP_MARGIN = 4  # These few lose little more, and halve the work on specks.
BLOCK = 4  # Gaps are covered in squares of this many pixels a side.
RELAXATION = 2.0  # η of Eq. 136 between the first run and the last, since the other experts take a share of each step.
FAINT = 0.35  # A channel with less than this share of the first one's contrast gets one run, then follows the others.
# Each view errs in its own way, so the runs take them in turn. The bits mirror the rows, mirror the columns, transpose.
VIEWS = (0, 7, 1, 6, 3, 4, 2, 5)

Layout = list[tuple[Atlas, list[Window]]]  # The atlases, each with the cores of its windows.


class _State(NamedTuple):
    runs: int
    variance: Array  # The mean over the runs.
    atlases: Layout


def _turned(planes: Array, view: int) -> Array:
    mirrored = planes[..., :: -1 if view & 1 else 1, :: -1 if view & 2 else 1]
    return mirrored.swapaxes(-1, -2) if view & 4 else mirrored


def _run(measurement: Measurement, h: Array, view: int) -> Array:
    """Return the correction to `h` and the variance of the result: (2, channels, height, width)."""
    values, weight = (np.ascontiguousarray(_turned(each, view)) for each in (measurement.values, measurement.weight))
    turned, result = replace(measurement, values=values, weight=weight), np.empty((2, *h.shape), "f4")
    height, width = turned.shape
    for channel, out in enumerate(_turned(result, view).swapaxes(0, 1)):
        features, unit = inputs(turned, channel, _turned(h[channel], view))
        features = np.pad(features, ((0, -height % CELL), (0, -width % CELL), (0, 0)))
        correction, log_variance = (each[:height, :width] for each in forward(features, Trained()))
        out[0], out[1] = unit * correction, unit**2 * np.exp(np.minimum(log_variance, 5))
    return result


def _laid_out(measurement: Measurement, dense_margin: int = DENSE_MARGIN) -> Layout:
    """Lay out the atlases on which the network runs. They cover only the wanted pixels that are near the data."""
    shape, wanted = measurement.shape, measurement.nearness > 0
    wanted = wanted if measurement.wanted is None else wanted & measurement.wanted
    margin = dense_margin if measurement.wanted is not None and measurement.known.mean() > 0.5 else MARGIN
    blocks, cores = windows.block_sums(wanted, BLOCK) > 0, list[Window]()

    def cost(box: Window) -> float:
        return windows.area(windows.padded(windows.scaled(box, BLOCK, shape), margin))

    for piece in windows.cut(shape, PIECE, MARGIN):
        rows, columns = (slice(span.start // BLOCK, math.ceil(span.stop / BLOCK)) for span in piece)
        boxes = cover(blocks[rows, columns], cost, margin // BLOCK)
        cores += [windows.scaled(windows.moved(box, rows.start, columns.start), BLOCK, shape) for box in boxes]
    atlases = pack([windows.padded(core, margin) for core in cores], shape, PIECE)
    return [(atlas, [cores[number] for number in atlas.numbers]) for atlas in atlases]


def corrected(
    measurement: Measurement, h: Array, views: list[int], atlases: Layout | None = None
) -> tuple[Array, Array]:
    """Return `h` after one run of the network, averaged over the views, and its variance."""
    image, variance = h.astype("f4"), np.zeros(h.shape, "f4")
    atlases = _laid_out(measurement) if atlases is None else atlases

    def job(atlas: Atlas) -> Array:
        # Each window loses its mean brightness, or the network would see an edge where two windows meet.
        means = np.stack([h[:, *each].mean((1, 2)) for each in atlas.inside()], axis=1)
        level = means[:, atlas.labels()] if len(atlas.windows) > 1 else 0
        values, own = atlas.of(measurement.values[: len(h)]) - level, atlas.of(h) - level
        packed = replace(measurement, values=values, weight=atlas.of(measurement.weight))
        return np.asarray(sum(_run(packed, own, view) for view in views) / np.float32(len(views)))

    answers = threads.several(job, (atlas for atlas, _ in atlases), min(len(atlases), PIECES_AT_ONCE))
    for (atlas, cores), (correction, spread) in zip(atlases, answers):
        for index, core in enumerate(cores):
            place = atlas.place(index, core)
            image[:, *core] += correction[:, *place]
            variance[:, *core] = spread[:, *place]
    return image, variance


@dataclass(frozen=True)
class Network(Expert):
    """The network runs on the first image, and in so many `steps` after it. Each run averages so many `views`."""

    name = "network"
    opens = True
    steps: int = 3
    views: int = 1
    is_cheap: bool = False  # Whether it corrects only the first channel, which has the most contrast, and sees less.

    @classmethod
    def prepared(cls, context: Context) -> "list[Network]":
        balanced = cls(steps=0, is_cheap=True) if context.needs_little else cls()
        return {"fast": [], "balanced": [balanced], "best": [cls(steps=4, views=2)]}[context.settings["quality"]]

    @property
    def passes(self) -> int:
        return self.steps

    def answer(self, measurement: Measurement, h: Array, beta: float, state: _State | None) -> Answer:
        margin = CHEAP_MARGIN if self.is_cheap else DENSE_MARGIN
        runs, variance, atlases = state or _State(0, np.zeros(h.shape, "f4"), _laid_out(measurement, margin))
        if runs and beta < 0.999 * cooling(self.steps)[runs]:  # Between its steps, the network changes nothing.
            return Answer(image=h, weight=measurement.in_reach, state=state)
        strong = sum(each >= FAINT * measurement.contrast[0] for each in measurement.contrast)
        channels = slice(1 if self.is_cheap else strong if runs else None)
        views = [VIEWS[(runs * self.views + each) % len(VIEWS)] for each in range(self.views)]
        mean, variance = h.astype("f4"), variance.copy()
        mean[channels], latest = corrected(measurement, mean[channels], views, atlases)
        variance[channels] += (latest - variance[channels]) / (runs + 1)
        image = h + RELAXATION * (mean - h) if runs and beta < 1 else mean
        cues = [Cue(0.45, variance), Cue(1.5, mean, is_guess=True)]
        return Answer(image=image, weight=measurement.in_reach, state=_State(runs + 1, variance, atlases), cues=cues)
