"""Where known pixels are kept, the work is a list of gaps. Each gets a margin that follows its width."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Shape, Window, strips
from recon.grids import windows
from recon.grids.atlas import cover
from recon.grids.morphology import dilate, erode
from recon.model.bands import BLOCK
from recon.model.prior import Prior
from recon.model.source import Source
from recon.tiling import layout
from recon.tiling.layout import CELL, Tile

# These constants are empirical, and were chosen by trial.
MIN_MARGIN = 6  # The quadratic priors need a margin of this many pixels around a gap.
CUT_MARGIN = 16  # A gap as wide as a cell needs this many more, or a seam would show where it is cut.
MARGIN_PER_WIDTH = 2.75  # Experts seek similar patches around a gap, so their margin grows by this times its width.
MOSTLY_MISSING = 0.75  # Adjacent cells with more than this fraction of missing pixels are a wide hole or sparse data.
SMOOTH_SHARE = 0.03  # The smoothest gaps, which together should hold this fraction of the squared error, get no expert.
FLAT = 0.05  # A gap gets none either if its surroundings vary by less than this fraction of the local contrast.


def _structure(source: Source, window: Window, rows: Array, columns: Array) -> Array:
    """Return the mean squared difference of known pixels about each of these cells, less what noise explains.

    Differences across a gap count too, since a scratch that runs along an edge hides it.
    Every second pixel is read, up to half a cell away. A cell that has no such pair gets infinity.
    """
    pixels, known = source.bands.image.pixels[window], source.bands.known(window)
    offsets = np.arange(-CELL // 2, CELL + CELL // 2, 2)
    down = np.clip(CELL * rows[:, None, None] + offsets[:, None] - window[0].start, 0, len(pixels) - 1)
    across = np.clip(CELL * columns[:, None, None] + offsets, 0, pixels.shape[1] - 1)
    known, near = known[down, across], pixels[down, across][..., source.bands.channels]
    values = source.bands.normalise(np.where(known[..., None], near, 0))
    squares, pairs = np.zeros((2, len(rows)))
    for lines, observed in ((values, known), (values.swapaxes(1, 2), known.swapaxes(1, 2))):
        # Each known pixel is paired with the last known one before it, which may lie across a gap.
        last = np.maximum.accumulate(np.where(observed, np.arange(len(offsets))[:, None], 0), axis=1)[:, :-1]
        both = observed[:, 1:] & np.take_along_axis(observed, last, 1)
        steps = lines[:, 1:] - np.take_along_axis(lines, last[..., None], 1)
        squares += np.einsum("nijc,nij->n", steps**2, both)
        pairs += both.sum((1, 2))
    noise = 2 * np.sum(source.noise.deviation**2)
    return np.where(pairs > 0, np.maximum(squares / np.maximum(pairs, 1) - noise, 0), np.inf)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Where an image needs an estimate. The arrays have an entry for each cell, a square of side `CELL`."""

    source: Source
    counts: Array  # The number of pixels in the cell that need an estimate.
    missing: Array  # The number of missing pixels in the cell, whether they are to be filled or not.
    wide: Array  # Whether the cell lies in or beside a wide hole.
    on_border: Array  # Whether the cell has a gap that reaches the image's border, which a shared atlas would hide.
    least_margin: int  # The priors need this many pixels around any gap.

    @classmethod
    def of(cls, source: Source, priors: Sequence[Prior]) -> "Gaps":
        bands = source.bands
        height, width = bands.shape
        counts, missing, on_border = np.zeros((3, -(-height // CELL), -(-width // CELL)), "u1")
        has_gaps = dilate(bands.gaps() > 0, 5)  # A strip also matters if it holds the margin of a gap.
        for rows, columns in strips(bands.shape, BLOCK):
            if source.denoise or has_gaps[rows.start // BLOCK : -(-rows.stop // BLOCK)].any():
                cells, _ = _cells_of((rows, columns))
                unknown = ~bands.known((rows, columns))
                wanted = (source.denoise | unknown) & bands.image.changeable((rows, columns))
                missing[cells] = windows.block_sums(unknown, CELL)
                counts[cells] = windows.block_sums(wanted, CELL)
                unknown[int(rows.start == 0) : len(unknown) - (rows.stop == height), 1:-1] = False
                down, across = np.nonzero(unknown & wanted)
                on_border[cells][down // CELL, across // CELL] = True
        suspects = source.suspects["row"] // CELL, source.suspects["column"] // CELL
        counts[suspects] = np.maximum(counts[suspects], 1)
        # A gap at the border has data on one side only, so it counts with its mirror image.
        empty = np.pad(missing > MOSTLY_MISSING * CELL**2, 1, "edge")
        wide = dilate(erode(empty, 2), 6)[1:-1, 1:-1]
        # Another picture's motion must be followed from far outside a gap.
        needs_widest = source.denoise or any(prior.is_guided for prior in priors)
        least = layout.overlap(bands.shape) if needs_widest else max(MIN_MARGIN, *(prior.margin for prior in priors))
        return cls(source, counts, missing, wide, on_border > 0, least)

    def textured(self) -> Array:
        """Return the cells in which experts are worth their time."""
        shape = self.source.bands.shape
        rows, columns = np.nonzero((self.counts > 0) & ~self.wide)
        structure = np.zeros(len(rows))
        for strip in strips(shape, CELL):
            here = slice(*np.searchsorted(CELL * rows, (strip[0].start, strip[0].stop)))
            if here.stop > here.start:
                around = windows.widened(strip, CELL, shape)
                structure[here] = _structure(self.source, around, rows[here], columns[here])
        order = np.argsort(structure, kind="stable")
        # The error in a gap grows with its width, as well as with the structure around it.
        errors = np.nan_to_num(structure * self.counts[rows, columns] ** 1.5, posinf=0)[order]
        smooth = order[(np.cumsum(errors) < SMOOTH_SHARE * errors.sum()) & np.isfinite(structure[order])]
        textured = self.counts > 0
        textured[rows[smooth], columns[smooth]] = False
        textured[rows, columns] &= structure > (FLAT * min(self.source.noise.contrast[0], 1)) ** 2
        # Experts build on the fill next to them, so a blurred neighbour would spoil their own result.
        return np.asarray(dilate(textured, 3) & (self.counts > 0))

    def tiles(self, cells: Array, pixels: int, regions: Sequence[Window], margin_per_width: float) -> list[Tile]:
        """Cover these `cells` with tiles of at most about `pixels`. No needless cut runs through a region."""
        shape, marked = self.source.bands.shape, cells.copy()
        whole = self.wide & cells  # These cells are kept together, and get the widest margin.
        for region in regions:
            whole[_cells_of(region)] = marked[_cells_of(region)] = True
        widest = layout.overlap(shape)
        least = self.least_margin

        def margin(box: Window) -> int:
            """Return the margin in pixels. A margin is worth only its known pixels, so it grows with the others."""
            if whole[box].any():
                return widest
            around = windows.widened(box, 1, marked.shape)
            count = int(self.missing[around].max())
            goes_on = np.count_nonzero(self.missing[around]) > np.count_nonzero(self.missing[box])
            is_cut = goes_on or windows.area(box) * CELL**2 > layout.ATLAS_PIXELS
            own = least + round(max(margin_per_width * math.sqrt(count), is_cut * CUT_MARGIN * count / CELL**2))
            return min(own, widest)

        def covering(piece: Window) -> list[Window]:
            """Return boxes of cells that cover a piece's gaps, so that few pixels are solved, margins included."""

            def cost(inner: Window) -> float:
                box = windows.moved(inner, piece[0].start, piece[1].start)
                return windows.area(windows.widened(windows.scaled(box, CELL, shape), margin(box), shape))

            boxes = cover(marked[piece], cost, -(-least // CELL), whole[piece])
            return [windows.moved(each, piece[0].start, piece[1].start) for each in boxes]

        tiles = list[Tile]()
        for large in layout.cut(shape, pixels):
            for box in covering(_cells_of(large.core)):
                # A box that grew to hold a region shrinks back to its gaps.
                own = windows.clusters(cells[box], sum(shape)) if regions else [windows.whole(windows.size(box))]
                cores = (windows.scaled(windows.moved(each, box[0].start, box[1].start), CELL, shape) for each in own)
                for core in filter(None, (windows.shared(each, large.core) for each in cores)):
                    tiles += self._narrow(core, margin(box)) if margin(box) < widest else [Tile.around(core, shape)]
        return tiles

    def _narrow(self, box: Window, margin: int) -> Iterator[Tile]:
        """Cut a box of narrow gaps into tiles that fit an atlas. Such gaps may be cut anywhere."""
        for piece in windows.cut(windows.size(box), layout.ATLAS_PIXELS, margin):
            core = windows.moved(piece, box[0].start, box[1].start)
            if self.on_border[_cells_of(core)].any():
                yield Tile(core, windows.widened(core, 2 * margin, self.source.bands.shape))
            else:
                yield Tile(core, windows.padded(core, margin), packs=True)


def _cells_of(window: Window) -> Window:
    rows, columns = (slice(span.start // CELL, -(-span.stop // CELL)) for span in window)
    return rows, columns


def pixels_of(cells: Array, window: Window) -> Array:
    """Enlarge a mask of cells to the pixels of a window."""
    rows, columns = (np.arange(span.start, span.stop) // CELL for span in window)
    return np.asarray(cells[rows[:, None], columns])


def under(areas: Sequence[Window], shape: Shape) -> Array:
    """Return the cells that these windows touch."""
    cells = np.zeros([-(-length // CELL) for length in shape], bool)
    for area in areas:
        cells[_cells_of(area)] = True
    return cells
