from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import HOLED, RAMP

from recon import InputError
from recon.io import formats
from recon.io.raster import Limits

COUNTS = (RAMP * 10).astype("u2")
LIMITS = pytest.mark.parametrize("limits", [Limits(), Limits(in_memory=0)], ids=["in memory", "on disk"])


def test_an_imagej_stack_on_disk_is_not_tiled(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stack := np.stack([RAMP, -RAMP]), imagej=True, metadata={"axes": "ZYX"})
    formats.write(tmp_path / "b.tif", formats.read(tmp_path / "a.tif", Limits(in_memory=0)))
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert file.is_imagej and not file.pages.first.is_tiled and np.array_equal(file.asarray(), stack)


@LIMITS
@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (COUNTS, {}),
        (COUNTS, {"bitspersample": 12}),
        (COUNTS > 1400, {}),
        (COUNTS, {"description": "ImageJ=1.54f\nunit=um\n", "metadata": None}),
    ],
    ids=["16 bits", "12 bits", "1 bit", "ImageJ"],
)
def test_white_at_zero_keeps_its_values_and_its_look(tmp_path, limits, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", **options)
    raster = formats.read(tmp_path / "a.tif", limits)
    assert np.array_equal(raster.array(), stored) == ("description" in options)
    formats.write(tmp_path / "b.tif", raster)
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert file.pages.first.photometric == 0 and np.array_equal(file.asarray(), stored)


def test_planes_and_tifffiles_description_are_kept(cli):
    said = {"axes": "TSYX", "exposure": 0.25, "filters": ["a", "b"]}
    planes = HOLED + np.arange(10, dtype="f4").reshape(2, 5, 1, 1)
    tifffile.imwrite("in.tif", planes, planarconfig="separate", photometric="minisblack", metadata=said)
    assert "does not keep" not in cli("fill", "in.tif", "-o", "out.tif", "--quality", "fast").stderr
    with tifffile.TiffFile("out.tif") as file:
        assert file.shaped_metadata[0] == said | {"shape": [2, 5, 48, 64]}
        np.testing.assert_allclose(file.asarray()[1, 4], RAMP + 9, atol=1)
    assert formats.write(Path("out.npy"), formats.read(Path("in.tif"))) == ["description"]


def test_a_compressed_mosaic_is_not_taken_for_grey(tmp_path):
    options = {"compression": "jpeg", "compressionargs": {"lossless": True, "bitspersample": 16}, "bitspersample": 16}
    tifffile.imwrite(tmp_path / "a.tif", COUNTS, photometric="cfa", **options)
    with pytest.raises(InputError, match="CFA"):
        formats.read(tmp_path / "a.tif")
