import numpy as np
import pytest
import tifffile
from helpers import HOLE, RAMP
from PIL import Image

INKS = np.dstack([RAMP, 255 - RAMP, 0 * RAMP, RAMP / 3]).astype("u1")
SPOILT = np.where(HOLE[..., None], [0, 255, 255, 0], INKS).astype("u1")


def save(name, **options):
    Image.frombytes("CMYK", (64, 48), SPOILT.tobytes()).save(name, **options)
    np.save("mask.npy", HOLE)


@pytest.mark.parametrize("source", ["in.tif", "in.jpg"])
@pytest.mark.parametrize("output", ["out.tif", "out.jpg"])
def test_every_ink_is_filled(cli, source, output):
    save(source, **({"quality": 100} if source == "in.jpg" else {}))
    assert "does not keep" not in cli("fill", source, "--mask", "mask.npy", "-o", output, "--quality", "fast").stderr
    with Image.open(output) as result:
        assert result.mode == "CMYK" and np.abs(np.array(result, int) - INKS).max() <= 4


def test_a_colour_in_inks_marks_holes_in_16_bits(cli):
    tifffile.imwrite("in.tif", SPOILT * np.uint16(257), photometric="separated")
    cli("fill", "in.tif", "--nodata", "0,65535,65535,0", "-o", "out.tif", "--quality", "fast")
    result = tifffile.imread("out.tif") / 257
    assert np.array_equal(result[~HOLE], INKS[~HOLE]) and np.abs(result - INKS).max() < 2


@pytest.mark.parametrize("words", [("--mask", "mask.npy", "-o", "out.png"), ("--nodata", "255,0,0", "-o", "out.tif")])
def test_inks_that_become_rgb_are_named(cli, words):
    save("in.tif")
    assert "CMYK inks" in cli("fill", "in.tif", *words, "--quality", "fast").stderr
    expected = Image.frombytes("CMYK", (64, 48), INKS.tobytes()).convert("RGB")
    assert np.abs(np.array(Image.open(words[-1]), int) - expected).max() <= 3
