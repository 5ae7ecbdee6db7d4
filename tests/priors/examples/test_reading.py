"""Reading a directory as pieces in common units."""

import numpy as np
import pytest
import tifffile
from helpers import field
from PIL import Image

from recon.priors.examples import reading


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("u1", 1, 0), ("u2", 16, 900), ("i2", 200, -25000), ("f4", 1e-9, 0), ("f8", 1, 1e10)]
)
def test_a_picture_reads_the_same_in_any_units(tmp_path, dtype, gain, offset):
    picture = field((40, 50)).clip(0, 255).round()
    tifffile.imwrite(tmp_path / "scan.tif", (gain * picture + offset).astype(dtype))
    low, high = np.quantile(picture, (reading.TAIL, 1 - reading.TAIL))
    (piece,) = reading.load(tmp_path)
    np.testing.assert_allclose(piece[..., 0], (picture - low) / (high - low), atol=2e-3)


def test_a_hot_pixel_stays_finite_and_a_blank_picture_is_left_out(tmp_path):
    picture = field((40, 50))
    picture[3, 4] = 1e12
    tifffile.imwrite(tmp_path / "hot.tif", picture)
    tifffile.imwrite(tmp_path / "blank.tif", np.ones((40, 50)))
    (piece,) = reading.load(tmp_path)
    assert np.isfinite(piece).all() and 0.1 < piece[10:].std(dtype="f4") < 0.4


def test_large_pictures_give_a_bounded_sample_of_their_textured_pieces_in_turn(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PIXELS", 4 * 256**2)
    picture = np.zeros((1024, 1024), "u1")
    picture[512:, :512] = np.random.default_rng(0).integers(0, 255, (512, 512))
    Image.fromarray(picture).save(tmp_path / "grey.png")
    Image.fromarray(picture).convert("RGB").save(tmp_path / "colour.png")
    pieces = reading.load(tmp_path)
    assert [each.shape[2] for each in pieces] in ([1, 3, 1, 3], [3, 1, 3, 1])
    assert all(each.std(dtype="f4") > 0.2 for each in pieces)


def test_of_very_many_pictures_a_sample_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PICTURES", 10)
    for number in range(40):
        Image.fromarray(np.eye(4 + number, dtype="u1")).save(tmp_path / f"{number:02}.png")
    sides = [len(each) for each in reading.load(tmp_path)]
    assert len(sides) == 10 and np.ptp(sides) > 20
