"""Bringing a georeferenced mask, area, noise map or reference onto the image's own grid."""

from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.io.disk import allocate
from recon.io.raster import Limits, Raster, placed_apart

PIECE_VALUES = 2**20  # About this many values of either raster are held at once.
MARGIN = 4  # Cubic interpolation reads this many pixels beyond a window.
PROBES = 17  # A window is traced into the other raster by a lattice of this many points a side.
ANY_SYSTEM = "EPSG:3857"  # Two rasters that state no coordinate system are taken to share this one.


def both_placed(raster: Raster, like: Raster) -> bool:
    return "transform" in raster.place and "transform" in like.place


def lies_otherwise(raster: Raster, like: Raster) -> bool:
    """Whether both have a place, and their pixels do not coincide."""
    sizes = {each.pages[0].shape[:2] for each in (raster, like)}
    return both_placed(raster, like) and (len(sizes) > 1 or placed_apart(raster, like))


def misplaced(path: Path) -> str:
    """Return the warning for a file that `placed` could not place."""
    return f"Warning: by its georeferencing, {path} does not overlap the image, so its place was not used."


def placed(image: MaskedImage, raster: Raster, like: Raster, smooth: bool, limits: Limits) -> MaskedImage | None:
    """Resample a page of `raster` onto the grid of `like`, with NaN where it has no data. None means no overlap.

    Unless it is `smooth`, each pixel takes the nearest value, as marks and labels must.
    """
    import rasterio.warp
    from rasterio.transform import rowcol, xy

    (height, width, _), channels = like.pages[0].shape, image.pixels.shape[2]
    own, theirs = (rasterio.Affine(*each.place["transform"][:6]) for each in (raster, like))
    systems = [each for each in (raster.place.get("crs"), like.place.get("crs")) if each] or [ANY_SYSTEM]
    source_crs, target_crs = (rasterio.CRS.from_user_input(each) for each in (systems[0], systems[-1]))
    (result,) = allocate((1, height, width, channels), "f8", limits)

    def corner(window: Window, transform: Any) -> Any:
        return rasterio.windows.transform(rasterio.windows.Window.from_slices(*window), transform)

    def under(window: Window, source: Any) -> Window:
        """Return the source's window that lies under a window of the target."""
        down, across = np.meshgrid(*(np.linspace(span.start, span.stop, PROBES) for span in window))
        x, y = rasterio.warp.transform(target_crs, source_crs, *xy(theirs, down.ravel(), across.ravel(), offset="ul"))
        places = np.nan_to_num(rowcol(source, x, y, op=np.positive)).clip(-1e9, 1e9)
        rows, columns = (slice(int(each.min()), int(each.max()) + 1) for each in places)
        return rows, columns

    def warped(window: Window, source: Any) -> Array:
        planes = np.full((channels, *windows.size(window)), np.nan)
        wanted = windows.widened(under(window, source), MARGIN, image.shape)
        if seen := windows.shared(wanted, windows.whole(image.shape)):
            rasterio.warp.reproject(
                np.ascontiguousarray(image.floats(seen)), planes, src_nodata=np.nan, dst_nodata=np.nan,
                src_transform=corner(seen, source), src_crs=source_crs,
                dst_transform=corner(window, theirs), dst_crs=target_crs,
                resampling=rasterio.warp.Resampling.cubic if smooth else rasterio.warp.Resampling.nearest,
            )  # fmt: skip
        return planes

    # Longitudes may run from 0° or from −180°, so such a source is also tried a full turn to either side.
    turns = (0, -360, 360) if source_crs.is_geographic else (0,)
    sources = [rasterio.Affine(own.a, own.b, own.c + turn, own.d, own.e, own.f) for turn in turns]
    overlaps = False
    with rasterio.Env():
        finer = max(windows.area(under(windows.whole((height, width)), own)) / (height * width), 1)
        for window in windows.cut((height, width), int(PIECE_VALUES / channels / finer) + 1, 0):
            planes = warped(window, sources[0])
            for source in sources[1:]:
                planes = np.where(np.isnan(planes), warped(window, source), planes)
            result[window] = np.moveaxis(planes, 0, 2)
            overlaps = overlaps or bool(np.isfinite(planes).any())
    return MaskedImage(result) if overlaps else None
