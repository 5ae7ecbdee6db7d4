"""The axes and the spacing in an ImageJ or OME description."""

from typing import Any
from xml.etree import ElementTree

from recon.io.raster import Raster

SHAPES = ("Overlays", "ROI")  # ImageJ draws these on the picture. They are dropped, and its other entries are kept.
STRUCTURE = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "loop")  # tifffile writes these anew.
PER_PAGE = ("Labels", "LUTs", "Ranges", "Channel", "mode")  # These entries fit only a stack of the original shape.
SPACINGS = ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement")
OME = tuple(name + unit for name in SPACINGS for unit in ("", "Unit"))  # These attributes of OME's Pixels are kept.


def axes(tiff: Any, turned: bool) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """Return the keywords of `tifffile.imwrite` that keep the axes and spacing, and the names of what is lost."""
    page, kept, left_out = tiff.pages.first, dict[str, Any](), tuple[str, ...]()
    if tiff.is_imagej or (page.resolutionunit == 1 and page.resolution != (1, 1)):  # ImageJ has its own unit.
        kept = {"resolution": page.resolution[:: -1 if turned else 1], "resolutionunit": int(page.resolutionunit)}
    order = {"axes": tiff.series[0].axes.replace("S", "")}
    pixels = _ome_pixels(tiff)
    if pixels is not None:
        swap = str.maketrans("XY", "YX") if turned else {}
        names = [each.get("Name") for each in pixels.findall("{*}Channel")]
        channels = {"Channel": {"Name": names}} if names and all(names) else {}
        sizes = {key.translate(swap): pixels.get(key) for key in OME if key in pixels.attrib}
        kept |= {"ome": True, "metadata": order | channels | sizes}
        left_out = ("OME annotations",)
    elif tiff.is_imagej:
        described = {key: value for key, value in tiff.imagej_metadata.items() if key not in (*STRUCTURE, *SHAPES)}
        kept |= {"imagej": True, "metadata": order | described}
        kept |= {"photometric": "miniswhite"} if page.photometric == 0 else {}  # It is ImageJ's inverting LUT.
        left_out = ("ImageJ overlays",) if any(key in tiff.imagej_metadata for key in SHAPES) else ()
    return kept or None, left_out or (("OME description",) if tiff.is_ome else ())


def _ome_pixels(tiff: Any) -> ElementTree.Element | None:
    return ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.is_ome else None


def coordinates(tiff: Any, letters: str, stack: tuple[int, ...]) -> dict[int, list[float]]:
    """Return the times and depths that an OME description gives along the axes with these `letters`."""
    found, pixels = {}, _ome_pixels(tiff)
    planes = [] if pixels is None else [each.attrib for each in pixels.findall("{*}Plane")]
    for letter, key in (("T", "DeltaT"), ("Z", "PositionZ")):
        stated = {int(each[f"The{letter}"]): float(each[key]) for each in reversed(planes) if key in each}
        if letter in letters and len(stated) == stack[letters.index(letter)]:
            found[letters.index(letter)] = [stated[index] for index in sorted(stated)]
    return found


def for_deviations(kept: dict[str, Any] | None) -> dict[str, Any] | None:
    """Adapt the keywords to an uncertainty file: drop ImageJ's display settings and all calibration but a slope."""
    if not kept or not kept.get("imagej"):
        return kept
    own = {key: value for key, value in kept["metadata"].items() if key not in ("min", "max", "Ranges", "LUTs")}
    straight = {"c0": 0.0, "c1": abs(own.get("c1", 1))} if own.get("cf") == 0 else {}  # Function 0 is c0 + c1·x.
    return kept | {"metadata": {key: value for key, value in own.items() if key != "cf" or straight} | straight}


def options(kept: dict[str, Any] | None, raster: Raster) -> dict[str, Any]:
    """Adapt the keywords to a raster. ImageJ holds few types; for others, tifffile's description takes the axes."""
    if not kept or "metadata" not in kept:
        return kept or {}
    entries = kept["metadata"]
    if len(entries["axes"]) != len(raster.stack) + 2:  # The raster is one page of a stack, or several stacks as one.
        entries = {key: value for key, value in entries.items() if key not in PER_PAGE}
        entries["axes"] = "Z" * len(raster.stack) + "YX"
    order = entries["axes"].replace("I", "Z").replace("Q", "Z") + ("S" if raster.channels > 1 else "")
    imagej_types = ("uint8",) if raster.channels > 1 else ("uint8", "uint16", "int16", "float32")
    if kept.get("imagej") and raster.dtype.name not in imagej_types:
        kept = kept | {"imagej": False}
        entries = {key: value for key, value in entries.items() if key != "LUTs"}
    return kept | {"metadata": entries | {"axes": order}, "description": None}
