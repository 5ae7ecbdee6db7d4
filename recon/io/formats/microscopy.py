"""The axes and the spacing in an ImageJ or OME description."""

from typing import Any
from xml.etree import ElementTree

from recon.io.raster import Raster

SHAPES = ("Overlays", "ROI")  # drawn on the picture; all else in an ImageJ description is kept
STRUCTURE = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "loop")
PER_PAGE = ("Labels", "LUTs", "Ranges", "Channel", "mode")
OME = tuple(
    f"{name}{unit}"
    for name in ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement")
    for unit in ("", "Unit")
)


def axes(tiff: Any, turned: bool) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """Keywords of `tifffile.imwrite` that write them again, and the names of what those leave out."""
    page, kept, left_out = tiff.pages.first, dict[str, Any](), tuple[str, ...]()
    if tiff.is_imagej or (page.resolutionunit == 1 and page.resolution != (1, 1)):  # ImageJ has a unit of its own
        kept = {"resolution": page.resolution[:: -1 if turned else 1], "resolutionunit": int(page.resolutionunit)}
    order = {"axes": tiff.series[0].axes.replace("S", "")}
    if tiff.is_ome and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None:
        swap = str.maketrans("XY", "YX") if turned else {}
        names = [each.get("Name") for each in pixels.findall("{*}Channel")]
        channels = {"Channel": {"Name": names}} if names and all(names) else {}
        sizes = {key.translate(swap): pixels.get(key) for key in OME if key in pixels.attrib}
        kept |= {"ome": True, "metadata": order | channels | sizes}
        left_out = ("OME annotations",)
    elif tiff.is_imagej:
        described = {key: value for key, value in tiff.imagej_metadata.items() if key not in (*STRUCTURE, *SHAPES)}
        kept |= {"imagej": True, "metadata": order | described}
        left_out = ("ImageJ overlays",) * any(key in tiff.imagej_metadata for key in SHAPES)
    return kept or None, left_out or ("OME description",) * tiff.is_ome


def coordinates(tiff: Any, letters: str, stack: tuple[int, ...]) -> dict[int, list[float]]:
    """The times and depths along the axes with these `letters`, as an OME description gives them for its planes."""
    found = {}
    pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels") if tiff.is_ome else None
    planes = [] if pixels is None else [each.attrib for each in pixels.findall("{*}Plane")]
    for letter, key in (("T", "DeltaT"), ("Z", "PositionZ")):
        stated = {int(each[f"The{letter}"]): float(each[key]) for each in reversed(planes) if key in each}
        if letter in letters and len(stated) == stack[letters.index(letter)]:
            found[letters.index(letter)] = [stated[index] for index in sorted(stated)]
    return found


def for_deviations(kept: dict[str, Any] | None) -> dict[str, Any] | None:
    """Without what ImageJ shows of the values. Of a straight calibration, the slope stays."""
    if not kept or not kept.get("imagej"):
        return kept
    own = {key: value for key, value in kept["metadata"].items() if key not in ("min", "max", "Ranges", "LUTs")}
    straight = {"c0": 0.0, "c1": abs(own.get("c1", 1))} if own.get("cf") == 0 else {}
    return kept | {"metadata": {key: value for key, value in own.items() if key != "cf" or straight} | straight}


def options(kept: dict[str, Any] | None, raster: Raster) -> dict[str, Any]:
    """For this raster. ImageJ holds few types; for others, tifffile's own description takes the axes."""
    if not kept or "metadata" not in kept:
        return kept or {}
    if len(kept["metadata"]["axes"]) != len(raster.stack) + 2:  # one page of a stack, or several stacks as one
        own = {key: value for key, value in kept["metadata"].items() if key not in PER_PAGE}
        kept = kept | {"metadata": own | {"axes": "Z" * len(raster.stack) + "YX"}}
    order = kept["metadata"]["axes"].replace("I", "Z").replace("Q", "Z") + "S" * (raster.channels > 1)
    described: dict[str, Any] = kept | {"metadata": kept["metadata"] | {"axes": order}, "description": None}
    if (
        kept.get("imagej")
        and raster.dtype.name not in (("uint8", "uint16", "int16", "float32"), ("uint8",))[raster.channels > 1]
    ):
        return described | {
            "imagej": False,
            "metadata": {k: v for k, v in described["metadata"].items() if k != "LUTs"},
        }
    return described
