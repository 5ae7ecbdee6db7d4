"""A figure of what was learnt from a template directory."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from recon.app.figures import printable, rgb, save, show
from recon.priors.parts.model import PartModel

ROWS_SHOWN = 60  # A directory's sheet shows at most this many variants of parts, one in each row.
EXAMPLES_SHOWN = 6  # Each row begins with up to this many examples.
MODES_SHOWN = 4  # Each row ends with up to this many modes of variation.


def draw_library(path: Path, models: dict[str, PartModel]) -> None:
    """Draw a row for each variant of each part: examples, the mean, and the first modes of variation."""
    variants = [(name, *each) for name, model in models.items() for each in enumerate(model.variants)]
    rows, columns = min(len(variants), ROWS_SHOWN), EXAMPLES_SHOWN + 1 + MODES_SHOWN
    figure = Figure((1.15 * columns, 1.4 * rows), layout="constrained")
    for axes, (name, index, variant) in zip(figure.subplots(rows, columns, squeeze=False), variants):
        model = models[name]
        examples = model.examples[index]
        for each in axes:
            each.axis("off")
        for each, example in zip(axes, examples[:: max(len(examples) // EXAMPLES_SHOWN, 1)][:EXAMPLES_SHOWN]):
            show(each, rgb(example.pixels, float(example.pixels.min()), float(example.pixels.max())))
        label = f"{name}/{variant}" if variant else name
        title = axes[0].set_title(f"{printable(label)} ({len(examples)})", fontsize=10, loc="left", parse_math=False)
        title.set_in_layout(False)
        mean, modes = model.planes[..., index], model.planes[..., len(model.variants) :].mean(2)
        show(axes[EXAMPLES_SHOWN], np.dstack([rgb(mean, mean.min(), mean.max()), model.outline.clip(0, 1)]), "mean")
        for number, (each, mode) in enumerate(zip(axes[EXAMPLES_SHOWN + 1 :], np.moveaxis(modes, 2, 0))):
            show(each, mode, f"mode {number + 1}", cmap="RdBu_r", vmin=-abs(mode).max(), vmax=abs(mode).max())
    save(figure, path)
