"""Views for images in which neighbours are not stored side by side: colour mosaics, and maps that wrap round."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, Grid, Shape, Window, strips
from recon.grids.mapped import Reindexed
from recon.grids.masked import MaskedImage

# These constants are empirical.
MIN_MARGIN = 32  # A wrapped image repeats at least this many columns on either side, as neighbours.
MARGIN_PER_MISSING = 4  # It repeats this many columns for each missing pixel in the column where it is cut.
CUT_REACH = 8  # Of equally good cuts, the one with the fewest holes within this many columns is taken.


@dataclass(frozen=True, eq=False)
class View:
    """Every `step`th pixel of an image of `shape`, from `corner` on. The columns run on round its right edge."""

    shape: Shape
    corner: tuple[int, int]
    step: int = 1
    margin: int = 0  # This many columns are repeated on either side, as neighbours only.

    @property
    def _rows(self) -> Array:
        return np.arange(self.corner[0], self.shape[0], self.step)

    @property
    def _columns(self) -> Array:
        if self.step > 1:
            return np.arange(self.corner[1], self.shape[1], self.step)
        return np.arange(self.corner[1] - self.margin, self.corner[1] + self.shape[1] + self.margin) % self.shape[1]

    @property
    def core(self) -> Window:
        """The view's window without its margins."""
        return slice(0, len(self._rows)), slice(self.margin, len(self._columns) - self.margin)

    def of(self, grid: Grid) -> Grid:
        return Reindexed(grid, self._rows, self._columns, self.margin)

    def image(self, image: MaskedImage) -> MaskedImage:
        grids = {name: self.of(grid) for name, grid in vars(image).items() if grid is not None}
        return replace(image, **grids)

    def pixel_out(self, x: int, y: int) -> tuple[int, int]:
        """Convert a pixel's column and row from the view's to the image's."""
        return int(self._columns[x]), int(self._rows[y])

    def box_in(self, box: Box) -> Box:
        """Convert a box from the image's coordinates to the view's."""
        x = (box.x + box.width / 2 - self.corner[1]) % self.shape[1] - box.width / 2
        return Box(x / self.step + self.margin, (box.y - self.corner[0]) / self.step, *np.divide(box[2:], self.step))

    def box_out(self, box: Box) -> Box:
        """Convert a box from the view's coordinates to the image's."""
        width, height = box.width * self.step, box.height * self.step
        x = ((box.x - self.margin) * self.step + self.corner[1] + width / 2) % self.shape[1] - width / 2
        return Box(x, box.y * self.step + self.corner[0], width, height)


def colours(shape: Shape, side: int) -> list[View]:
    """Return the views of a colour mosaic: one for each pixel of its square cells."""
    return [View(shape, (row, column), side) for row, column in np.ndindex(min(shape[0], side), min(shape[1], side))]


def wrapped(image: MaskedImage) -> View:
    """Cut an image that wraps round at the column with the most data, so that the cut parts the fewest holes."""
    gaps = np.sum([image.read(window)[1].any(2).sum(0) for window in strips(image.pixels.shape)], axis=0)
    nearby = np.sum([np.roll(gaps, shift) for shift in range(-CUT_REACH, CUT_REACH)], axis=0)
    cut = int(np.lexsort((nearby, gaps + np.roll(gaps, 1)))[0])
    margin = max(MARGIN_PER_MISSING * int(gaps[cut]), MIN_MARGIN)
    return View(image.shape, (0, cut), margin=min(margin, (image.shape[1] + 1) // 2))
