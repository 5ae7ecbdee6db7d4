"""The axes and the spacing in an ImageJ or OME description."""

from typing import Any
from xml.etree import ElementTree

from recon.io.raster import Raster

IMAGEJ = ("spacing", "unit", "yunit", "zunit", "finterval", "fps", "tunit", "xorigin", "yorigin", "zorigin", "mode")
STRUCTURE = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack", "loop")
OME = tuple(
    f"{name}{unit}"
    for name in ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement")
    for unit in ("", "Unit")
)


def axes(tiff: Any, turned: bool) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """Keywords of `tifffile.imwrite` that write them again, and the names of what those leave out."""
    page, kept, left_out = tiff.pages.first, dict[str, Any](), tuple[str, ...]()
    if page.resolutionunit == 1 and page.resolution != (1, 1):
        kept = {"resolution": page.resolution[:: -1 if turned else 1], "resolutionunit": "none"}
    order = {"axes": tiff.series[0].axes.replace("S", "")}
    if (
        tiff.is_ome
        and len(tiff.series) == 1
        and (pixels := ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")) is not None
    ):
        names = [each.get("Name") for each in pixels.findall("{*}Channel")]
        channels = {"Channel": {"Name": names}} if names and all(names) else {}
        kept |= {
            "ome": True,
            "metadata": order | channels | {key: pixels.get(key) for key in OME if key in pixels.attrib},
        }
        left_out = ("OME annotations",)
    elif tiff.is_imagej:
        described = tiff.imagej_metadata
        kept |= {
            "imagej": True,
            "metadata": order
            | {key: described[key] for key in (*IMAGEJ, "Labels", "LUTs", "Info") if key in described},
        }
        left_out = ("ImageJ display range or overlays",) * bool(described.keys() - {*kept["metadata"], *STRUCTURE})
    return kept or None, left_out or ("OME description",) * tiff.is_ome


def options(kept: dict[str, Any] | None, raster: Raster) -> dict[str, Any]:
    """For this raster. ImageJ holds few types; for others, tifffile's own description takes the axes."""
    if not kept or "metadata" not in kept:
        return kept or {}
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
