"""The figure of a fill, for people to look at."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from recon.app.fill.output import Output
from recon.common import Array, Box, InputError, strips
from recon.grids.masked import MaskedImage
from recon.grids.windows import block_sums, widened
from recon.io import atomic
from recon.model.report import FoundPart, Mark, Report

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
LONGEST_SIDE = 1200  # At most this many pixels are shown along a side. Larger images are sampled.
HOLE_COLOUR = (0.1, 0.2, 0.45)  # Missing pixels are dark blue.
DAMAGE_COLOUR = (1.0, 0.0, 0.6)  # Damage that was found is magenta.
DOUBTFUL_COLOUR = (1.0, 0.7, 0.0)  # A mark that was left as doubtful is amber.
CLOSE_UPS = (2, 4)  # The largest mended marks, and the largest doubtful ones, are enlarged in so many rows and columns.
SURROUNDINGS = 24  # A close-up shows this many pixels around its mark.
MARKS_HEIGHT = 8.5  # The picture with its marks, beside the close-ups, is this many inches high.
HISTORIES_SHOWN = 8  # A run's figure plots the annealing of at most this many parts.


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {path}: a figure's suffix is one of {', '.join(SUFFIXES)}.")


def save(figure: Figure, path: Path) -> None:
    with atomic.writing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A letter that the font lacks is drawn as a box.
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)


def printable(name: str) -> str:
    """Replace what cannot be drawn, as a file's name need not be UTF-8."""
    return name.encode(errors="replace").decode()


def rgb(pixels: Array, low: float, high: float) -> Array:
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)
    return np.asarray(np.clip((np.nan_to_num(shown.astype("f8")) - low) / (high - low or 1), 0, 1))


def show(axes: Any, picture: Array, title: str = "", **options: Any) -> Any:
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.axis("off")
    return axes.imshow(picture, **options)


def draw_run(path: Path, name: str, given: list[MaskedImage], outputs: list[Output], reports: list[Report]) -> None:
    """Draw the figure of a fill, with a row for each of up to four pages."""
    count, (height, width) = len(given), given[0].shape
    pages = sorted({0, count // 3, 2 * count // 3, count - 1})
    parts = any(reports[page].parts for page in pages)
    marked = [page for page in pages if reports[page].marks]
    heights = [0.9 + 3 * len(pages) * min(max(height / width, 0.7), 1.5)] + [MARKS_HEIGHT] * len(marked)
    figure = Figure((19 if parts else 16, sum(heights)), layout="constrained")
    overview, *below = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    figure.suptitle(printable(name), parse_math=False)
    for axes, page in zip(overview.subplots(len(pages), 5 + parts, squeeze=False), pages):
        _draw_page(axes, f"Page {page + 1}" if count > 1 else "Input", given[page], outputs[page], reports[page])
    for panel, page in zip(below, marked):
        _draw_marks(panel, f"Page {page + 1}" if count > 1 else "Input", given[page], reports[page].marks)
    save(figure, path)


def _shown_range(pixels: Array) -> tuple[float, float]:
    low, high = (0, 255) if pixels.dtype == "u1" else np.nanquantile(pixels[..., :3].astype("f8"), (0.002, 0.998))
    return low, high


def _outlines(boxes: Sequence[Box], margin: float, colour: tuple[float, ...]) -> PatchCollection:
    """Return frames that keep a `margin` from the boxes, so that they hide nothing of the marks."""
    frames = [Rectangle((x - margin, y - margin), w + 2 * margin, h + 2 * margin) for x, y, w, h in boxes]
    return PatchCollection(frames, facecolor="none", edgecolor=colour, linewidth=0.8)


def _draw_marks(panel: Any, title: str, masked: MaskedImage, marks: Sequence[Mark]) -> None:
    """Draw the input with a frame about each mark, and beside it close-ups of the largest marks of both kinds."""
    (height, width), step = masked.shape, math.ceil(max(masked.shape) / LONGEST_SIDE)
    pixels, missing = masked.read((slice(0, height, step), slice(0, width, step)))
    levels = _shown_range(pixels if pixels.dtype == "u1" else np.where(missing, np.nan, pixels))
    left, right = panel.subfigures(1, 2, width_ratios=(3, 2))
    whole, title = left.subplots(), f"{title}, with the mended marks in magenta and the doubtful ones in amber"
    show(whole, rgb(pixels, *levels), title, extent=(0, width, height, 0))
    for mended, colour, part in zip((True, False), (DAMAGE_COLOUR, DOUBTFUL_COLOUR), right.subfigures(2)):
        own = [mark for mark in marks if mark.mended == mended]
        whole.add_collection(_outlines([mark.box for mark in own], 2 * step, colour), autolim=False)
        part.suptitle(f"{len(own)} {'mended' if mended else 'doubtful'}, the largest first", fontsize=10)
        close_ups = part.subplots(*CLOSE_UPS).ravel()
        for axes, mark in zip(close_ups, own):
            _draw_close_up(axes, masked, levels, mark, colour)
        for axes in close_ups[len(own) :]:
            axes.axis("off")


def _draw_close_up(
    axes: Any, masked: MaskedImage, levels: tuple[float, float], mark: Mark, colour: tuple[float, ...]
) -> None:
    x, y, width, height = map(int, mark.box)
    centre = slice(y + height // 2, y + height // 2 + 1), slice(x + width // 2, x + width // 2 + 1)
    rows, columns = widened(centre, max(width, height) // 2 + SURROUNDINGS, masked.shape)
    step = math.ceil(max(width, height) / LONGEST_SIDE)
    pixels, _ = masked.read((slice(rows.start, rows.stop, step), slice(columns.start, columns.stop, step)))
    show(axes, rgb(pixels, *levels), extent=(columns.start, columns.stop, rows.stop, rows.start))
    axes.set_title(f"{mark.place}\nodds {mark.odds:,.1f} to 1", fontsize=8)
    axes.add_collection(_outlines([mark.box], 2, colour), autolim=False)


def _draw_page(axes: Any, title: str, masked: MaskedImage, output: Output, report: Report) -> None:
    """Draw the input, the result, the parts or the damage, the uncertainty and the annealing."""
    assert output.deviation is not None and output.filled is not None
    (height, width), step = masked.shape, math.ceil(max(masked.shape) / LONGEST_SIDE)
    window = (slice(0, height, step), slice(0, width, step))
    (given, missing), filled = masked.read(window), output.image[window]
    deviation, frame = np.nan_to_num(output.deviation[window].mean(2)), (0, width, height, 0)
    low, high = _shown_range(filled)
    result, holes = rgb(filled, low, high), missing.any(2, keepdims=True)
    show(axes[0], np.where(holes, HOLE_COLOUR, rgb(given, low, high)), title, extent=frame)
    show(axes[1], result, "Result", extent=frame)
    if report.specks is None:
        show(axes[2], result, "Parts (dashed: invented)" if report.parts else "No parts", extent=frame)
    else:  # Blocks are summed, so that no speck falls between the samples.
        found = np.concatenate([block_sums(output.filled[each][..., 0], step) for each in strips(masked.shape, step)])
        marked = np.where((found > 0)[..., None] & ~holes, DAMAGE_COLOUR, result)
        show(axes[2], marked, f"Damage found: {report.specks} specks", extent=frame)
    for part in report.parts:
        colour, style = ("orangered", "--") if part.invented else ("cyan", "-")
        corner, size, name = part.box[:2], part.box[2:], printable(part.name)
        outline = Rectangle(corner, *size, angle=part.tilt, rotation_point="center", fill=False, color=colour, ls=style)
        axes[2].add_patch(outline)
        axes[2].text(*corner, name, color=colour, fontsize=7, va="bottom", parse_math=False, clip_on=True)
    brightest = np.quantile(deviation, 0.999) or None
    shown = show(axes[3], deviation, "Standard deviation", extent=frame, cmap="magma", vmin=0, vmax=brightest)
    axes[3].figure.colorbar(shown, shrink=0.7)
    _draw_annealing(axes[4], report)
    if report.parts:
        _draw_histories(axes[5], report.parts[:HISTORIES_SHOWN])


def _draw_annealing(axes: Any, report: Report) -> None:
    weights = ", ".join(f"{prior} {weight:.2f}" for prior, weight in report.weights.items() if weight >= 0.01)
    axes.set_title(f"Annealing: {weights}", fontsize=10)
    betas, changes = np.reshape(report.annealing, (-1, 2)).T
    axes.plot(changes, "o-")
    axes.set_xticks(range(len(betas)), [f"{beta:.2g}" for beta in betas], fontsize=7, rotation=90)
    axes.set(xlabel="β at each step", ylabel="largest change", ylim=(0, None))


def _draw_histories(axes: Any, parts: Sequence[FoundPart]) -> None:
    """Plot against β the weight of each part's winning variant, and the distance of its box from the final one."""
    axes.set_title("Parts: weight (solid), way left (dotted)", fontsize=10)
    moves = axes.twinx()
    for part in parts:
        betas = [stage.beta for stage in part.history]
        weights = [stage.probability * stage.variants.get(part.variant or "", 1) for stage in part.history]
        (line,) = axes.plot(betas, weights, "o-")
        moves.plot(betas, [math.dist(stage.box, part.box) for stage in part.history], ":", color=line.get_color())
    names = [f" {printable(part.name)}" for part in parts]
    for text in axes.legend(axes.lines, names, fontsize=7, loc="center left").texts:
        text.set_parse_math(False)
    axes.set(xscale="log", xlabel="β", ylim=(0, 1.05))
    moves.set(ylabel="pixels", ylim=(0, None))
