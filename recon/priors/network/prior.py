"""The learnt prior: a network proposes the template, from the image so far and the data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.sheets import Sheet, cover, pack
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert
from recon.model.solve import cooling
from recon.native import threads
from recon.priors.network.inputs import inputs
from recon.priors.network.layers import Trained
from recon.priors.network.layout import CELL, forward

PIECE, HALO = 300_000, 24  # pixels in one run of the network, and the rim in which it sees too little
CELL_SIDE = 4  # Gaps are covered in squares of this many pixels a side.
NEAR_HALO = 8  # The rim around a small gap is known, so this many pixels of it are enough.
AT_ONCE = 4  # pieces; each takes about 60 MB
RELAXATION = 2.0  # η of Eq. 136 between the first run and the last: the other experts take a share of each step
FAINT = 0.35  # of the first channel's contrast. Fainter ones get one run, and then follow the other experts
VIEWS = (0, 7, 1, 6, 3, 4, 2, 5)  # bits: mirror the rows, mirror the columns, transpose. Each errs in its own way


class _State(NamedTuple):
    runs: int
    variance: Array  # the mean over the runs
    sheets: list[tuple[Sheet, list[Window]]]  # each with the cores of its windows


def _turned(planes: Array, view: int) -> Array:
    mirrored = planes[..., :: -1 if view & 1 else 1, :: -1 if view & 2 else 1]
    return mirrored.swapaxes(-1, -2) if view & 4 else mirrored


def _run(measurement: Measurement, h: Array, view: int) -> Array:
    """The correction to `h` and the variance of the result: (2, channels, height, width)."""
    values, weight = (np.ascontiguousarray(_turned(each, view)) for each in (measurement.values, measurement.weight))
    turned, result = replace(measurement, values=values, weight=weight), np.empty((2, *h.shape), "f4")
    height, width = turned.shape
    for channel, out in enumerate(_turned(result, view).swapaxes(0, 1)):
        seen, unit = inputs(turned, channel, _turned(h[channel], view))
        seen = np.pad(seen, ((0, -height % CELL), (0, -width % CELL), (0, 0)))
        correction, log_variance = (each[:height, :width] for each in forward(seen, Trained()))
        out[0], out[1] = unit * correction, unit**2 * np.exp(np.minimum(log_variance, 5))
    return result


def laid_out(measurement: Measurement) -> list[tuple[Sheet, list[Window]]]:
    """The sheets on which the network runs, each with the cores of its windows. They cover only what is wanted."""
    shape, wanted = measurement.shape, measurement.nearness > 0
    wanted = wanted if measurement.wanted is None else wanted & measurement.wanted
    halo = NEAR_HALO if measurement.wanted is not None and measurement.known.mean() > 0.5 else HALO
    cells, cores = windows.block_sums(wanted, CELL_SIDE) > 0, list[Window]()

    def cost(box: Window) -> float:
        return windows.area(windows.padded(windows.scaled(box, CELL_SIDE, shape), halo))

    for piece in windows.cut(shape, PIECE, HALO):
        rows, columns = (slice(span.start // CELL_SIDE, -(-span.stop // CELL_SIDE)) for span in piece)
        boxes = cover(cells[rows, columns], cost, halo // CELL_SIDE)
        cores += [windows.scaled(windows.moved(box, rows.start, columns.start), CELL_SIDE, shape) for box in boxes]
    sheets = pack([windows.padded(core, halo) for core in cores], shape, PIECE)
    return [(sheet, [cores[number] for number in sheet.numbers]) for sheet in sheets]


def corrected(
    measurement: Measurement, h: Array, views: list[int], sheets: list[tuple[Sheet, list[Window]]] | None = None
) -> tuple[Array, Array]:
    """`h` after one run of the network, averaged over the views, and its variance."""
    image, variance = h.astype("f4"), np.zeros(h.shape, "f4")
    sheets = laid_out(measurement) if sheets is None else sheets

    def job(sheet: Sheet) -> Array:
        seen = replace(measurement, values=sheet.of(measurement.values[: len(h)]), weight=sheet.of(measurement.weight))
        own = sheet.of(h)
        return np.asarray(sum(_run(seen, own, view) for view in views) / np.float32(len(views)))

    answers = threads.several(job, (sheet for sheet, _ in sheets), min(len(sheets), AT_ONCE))
    for (sheet, cores), (correction, spread) in zip(sheets, answers):
        for index, core in enumerate(cores):
            place = sheet.place(index, core)
            image[:, *core] += correction[:, *place]
            variance[:, *core] = spread[:, *place]
    return image, variance


@dataclass(frozen=True)
class Network(Expert):
    """It runs on the first image, and in so many `steps` after it. A run averages `views`, mirrored and turned."""

    name = "network"
    steps: int = 3
    views: int = 1

    @property
    def passes(self) -> int:
        return self.steps

    @property
    def opens(self) -> bool:
        return True

    def answer(self, measurement: Measurement, h: Array, beta: float, state: _State | None) -> Answer:
        run, variance = (state.runs, state.variance) if state else (0, np.zeros(h.shape, "f4"))
        sheets = state.sheets if state else laid_out(measurement)
        if state and beta < 0.999 * cooling(self.steps)[run]:  # between its steps, it leaves the image as it is
            return Answer(image=h, weight=measurement.in_reach, state=state)
        variance = variance.copy()
        mean, strong = h.astype("f4"), sum(each >= FAINT * measurement.contrast[0] for each in measurement.contrast)
        views = [VIEWS[(run * self.views + each) % len(VIEWS)] for each in range(self.views)]
        used = slice(strong if state else None)
        mean[used], latest = corrected(measurement, mean[used], views, sheets)
        variance[used] += (latest - variance[used]) / (run + 1)
        image = h + RELAXATION * (mean - h) if state and beta < 1 else mean
        cues = [Cue(0.45, variance), Cue(1.5, mean, is_guess=True)]
        return Answer(image=image, weight=measurement.in_reach, state=_State(run + 1, variance, sheets), cues=cues)
