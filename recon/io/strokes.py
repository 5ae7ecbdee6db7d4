"""The soft edge of a stroke that was painted in the nodata colour.

A brush leaves (1 − α) · picture + α · paint, and only its core, where α = 1, has the paint's exact colour.
On a ray that leaves the core, a pixel's distance from that colour is (1 − α) times the picture's. Beside a hard edge,
the distance is level from the first pixel on. Beside a soft edge, it rises and then levels off.
"""

import numpy as np
import scipy

from recon.common import Array, Grid, strips
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.io.disk import allocate
from recon.io.nodata import Nodata, equal_to, is_picture
from recon.io.raster import EVERYTHING, Limits

# These limits were chosen by trial on photographs with painted strokes and with clipped highlights.
WIDEST = 48  # A soft edge may be this many pixels wide.
WIDEST_GREY = 18  # In black, white or grey, a wider one looks too much like a smooth surface that was clipped.
REACH = 64  # Rays are this many pixels long, so that the widest edge is seen to level off.
STRIP_ROWS = 8 * REACH  # A large image is judged in strips of a multiple of so many rows, which repays their margins.
JOINED = 5  # A square of this side joins the pieces into which the core of a thin stroke breaks.
SMALL_OUTLINE = 64  # Holes with an outline of fewer pixels can look painted by chance, so they are judged together.
MIN_RAYS = 16  # A median needs at least so many rays,
MAX_RAYS = 2048  # and gains nothing from more than so many.
MIN_COVER = 0.2  # The median α beside the core is at least this. Anti-aliasing leaves about 0.4, and a hard edge 0.
LEVEL = 0.025  # A profile has levelled off where it rises by less than this share.
MIN_CONTRAST = 0.1  # Paint differs from the picture by at least this share of white.
MAX_DRIFT = 0.35  # The drift is about 0.15 beside strokes on photographs, and 0.6 beside places that were clipped.
FRINGE = 2  # At corners and tips, paint reaches up to so many pixels past the usual width.
FRINGE_COVER = 0.1  # A pixel there counts as painted from this α on.


def can_be_painted(page: Grid, colours: int) -> bool:
    """Whether this is a picture. Deeper grey values are usually measurements, such as depths, and one row a signal."""
    return min(page.shape[:2]) > 1 and (is_picture(page.dtype, colours) or (page.dtype == "u1" and colours == 1))


def _inside(points: Array, core: Array) -> tuple[Array, Array]:
    """Return the rows and the columns of `points` (2, ...), each moved to the nearest place in the image."""
    return points[0].clip(0, core.shape[0] - 1), points[1].clip(0, core.shape[1] - 1)


def _outwards(core: Array, rows: Array, columns: Array) -> Array:
    """Return the unit normals (2, points) that lead away from the core, or 0 where it lies on all sides alike."""
    offsets = np.mgrid[-2:3, -2:3].reshape(2, -1)
    around = core[_inside(np.array([rows, columns])[:, None] + offsets[..., None], core)]
    normals = -(offsets / np.maximum(np.sum(offsets**2, 0), 1)) @ around
    return np.asarray(normals / np.maximum(np.hypot(*normals), 1e-6))


def _profiles(pixels: Array, colour: Array, core: Array, starts: Array) -> Array:
    """Return the distances (rays, REACH) from the colour, as shares of white. They are NaN past a ray's end.

    Rays start at the flat indices `starts`. They end at the image's border, or where they meet a core again.
    """
    origins = np.array(np.unravel_index(starts, core.shape))
    points = np.rint(origins[..., None] + _outwards(core, *origins)[..., None] * np.arange(REACH)).astype(int)
    rows, columns = _inside(points, core)
    ended = np.logical_or.accumulate((rows != points[0]) | (columns != points[1]) | core[rows, columns], axis=1)
    distances = np.abs(pixels[rows, columns] - colour).max(2) / np.iinfo(pixels.dtype).max
    return np.where(ended, np.nan, distances)


def _reaching(profiles: Array, step: int) -> Array:
    """Return the rays that go on until this step."""
    return np.asarray(profiles[np.isfinite(profiles[:, step])])


def _width(profiles: Array) -> int:
    """Return the number of steps over which the median profile rises. It is 0 if that starts level, or never ends."""
    rays = _reaching(profiles, 2)
    if len(rays) < MIN_RAYS or np.median(rays[:, 0] / rays[:, 2]) > 1 - MIN_COVER:
        return 0
    for width in range(1, WIDEST + 1):
        further = width + 2 + width // 4  # A wide edge rises slowly, so it is compared over a longer step.
        rays = _reaching(profiles, further)
        if len(rays) < MIN_RAYS:
            break
        if np.median(rays[:, width]) > MIN_CONTRAST and np.median(rays[:, width] / rays[:, further]) > 1 - LEVEL:
            return width
    return 0


def _drift(profiles: Array, width: int) -> float:
    """Return the share by which a typical ray still changes beyond the edge, over about that width again."""
    beyond = _reaching(profiles, width)[:, width : 2 * width + 4]
    return float(np.median(np.nanmax(np.abs(beyond / beyond[:, :1] - 1), axis=1)))


def _outlines(core: Array) -> tuple[Array, dict[int, Array]]:
    """Number the strokes (height, width), and list the flat indices of each one's outline. Small holes all get 0."""
    outline = np.flatnonzero(scipy.ndimage.binary_dilation(core) & ~core)
    numbers, count = scipy.ndimage.label(dilate(core, JOINED))
    is_small = np.bincount(numbers.flat[outline], minlength=count + 1) < SMALL_OUTLINE
    numbers[is_small[numbers]] = 0
    outline = outline[np.argsort(numbers.flat[outline], kind="stable")]
    present, firsts = np.unique(numbers.flat[outline], return_index=True)
    return numbers, dict(zip(present.tolist(), np.split(outline, firsts[1:])))


def _widths(pixels: Array, colour: tuple[float, ...], core: Array, outlines: dict[int, Array]) -> Array:
    """Return the width of each stroke's soft edge, by its number. It is 0 for a hard edge."""
    widths, levelled = np.zeros(max(outlines, default=0) + 1, "u1"), dict[int, int]()
    for number, outline in outlines.items():
        profiles = _profiles(pixels, np.array(colour, "f4"), core, outline[:: len(outline) // MAX_RAYS + 1])
        width = _width(profiles)
        # Shadows, highlights and measurements are clipped to black or white, and slope away from it too. But their
        # slopes are wider than one pixel, and they go on or turn back where a stroke's slope ends.
        if len(set(colour)) > 1 or width == 1:
            widths[number] = width
        elif number and 0 < width <= WIDEST_GREY and _drift(profiles, width) < MAX_DRIFT:
            levelled[number] = width
    # Among many clipped places a few level off by chance, so these count only if they hold most of the outline.
    undecided = {number: len(outline) for number, outline in outlines.items() if not widths[number]}
    if 2 * sum(undecided[number] for number in levelled) > sum(undecided.values()):
        widths[list(levelled)] = list(levelled.values())
    return widths


def _edge(pixels: Array, colour: tuple[float, ...]) -> Array:
    """Mark the soft edges (height, width) of the strokes in `pixels`."""
    core = equal_to(pixels, colour, True)[..., 0]
    if not core.any():
        return core
    numbers, outlines = _outlines(core)
    widths = _widths(pixels, colour, core, outlines)
    if not widths.any():
        return np.zeros_like(core)
    reach, nearest = scipy.ndimage.distance_transform_edt(~core, return_indices=True)
    width = widths[numbers[tuple(nearest)]]
    clean = reach > width + 0.5
    distance = np.abs(pixels - np.array(colour, "f4")).max(2)
    total, count = (scipy.ndimage.uniform_filter(clean * each, 4 * FRINGE + 1) for each in (distance, np.float32(1)))
    fringe = (width > 0) & (reach < width + FRINGE + 0.5) & (distance * count < (1 - FRINGE_COVER) * total)
    return np.asarray(~core & (~clean | fringe))


def soft_edges(page: Grid, colours: int, nodata: Nodata, limits: Limits) -> Grid:
    """Mark (height, width, 1) the pixels that a stroke in a `nodata` colour partly covers, in the first `colours`."""
    (edges,) = allocate((1, *page.shape[:2], 1), bool, limits)
    for rows, columns in strips(page.shape, STRIP_ROWS):
        top = max(rows.start - 2 * REACH, 0)
        pixels = page[slice(top, rows.stop + 2 * REACH), columns][..., :colours]
        edge = np.any([_edge(pixels, colour) for colour in nodata], axis=0)
        edges[rows, columns] = edge[rows.start - top : rows.stop - top, :, None]
    return edges


def without_soft_edges(image: MaskedImage, nodata: Nodata) -> MaskedImage:
    """Return an array's image with the soft edges of its strokes missing too, if it is a picture."""
    colours = image.pixels.shape[2]
    if not nodata or not can_be_painted(image.pixels, colours):
        return image
    return image.without(soft_edges(image.pixels, colours, nodata, Limits())[EVERYTHING][..., 0])
