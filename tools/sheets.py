"""Rows of titled pictures, for the README and the docs."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

HOLE = (26, 51, 115)


def read(path: Path | str) -> np.ndarray:
    """Grey or RGB floats, with NaN where the file is transparent."""
    pixels = np.array(Image.open(path), "f4")
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels = np.where(pixels[..., -1:] > 0, pixels[..., :-1], np.nan).squeeze()
    return pixels


def psnr(image: np.ndarray, truth: np.ndarray, where: np.ndarray | None = None) -> float:
    error = np.clip(image, 0, 255) - truth
    return float(10 * np.log10(255**2 / np.mean((error if where is None else error[where]) ** 2)))


def draw(path: Path | str, *rows: dict[str, np.ndarray], size: float = 2.1) -> None:
    figure = Figure((size * max(map(len, rows)), (size + 0.25) * len(rows)), layout="constrained")
    for line, row in zip(figure.subplots(len(rows), max(map(len, rows)), squeeze=False), rows):
        for axes in line:
            axes.axis("off")
        for axes, (title, image) in zip(line, row.items()):
            rgb = np.where(np.isnan(np.atleast_3d(image)), HOLE, np.atleast_3d(image))
            axes.imshow(np.clip(rgb / 255, 0, 1))
            axes.set_title(title, fontsize=10)
    figure.savefig(path, dpi=100)
