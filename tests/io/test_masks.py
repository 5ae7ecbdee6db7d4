import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from recon import InputError
from recon.io import formats
from recon.io.holes import Marking, find_holes
from recon.io.nodata import guess_nodata
from recon.io.raster import EVERYTHING, Limits, Raster

HOLE = np.zeros((24, 32), bool)
HOLE[8:16, 8:24] = True
WHITE = HOLE * np.uint8(255)
IMAGE = Raster([np.full((24, 32, 3), 9, "u1")])


def missing(raster, **marking):
    return find_holes("in.png", raster, Marking(**marking), Limits()).images[0].read(EVERYTHING)[1]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("ones.png", HOLE * np.uint8(1)),
        ("deep.png", HOLE * np.uint16(65535)),
        ("bits.bmp", HOLE),
        ("bits.pbm", HOLE),
        ("lossy.jpg", WHITE),
        ("palette.gif", WHITE),
        ("red.png", np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
        ("opaque.png", np.dstack([WHITE, WHITE, WHITE, 0 * WHITE + 255])),
        ("black on a layer.png", np.dstack([0 * WHITE, WHITE // 3])),
    ],
)
def test_masks_as_people_paint_them(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_array_equal(missing(IMAGE, mask=tmp_path / name)[..., 0], HOLE)


def test_invert_then_grow(tmp_path):
    Image.fromarray(255 - WHITE).save(tmp_path / "m.png")
    expected = ndimage.binary_dilation(HOLE, np.ones((3, 3)), 2)
    np.testing.assert_array_equal(missing(IMAGE, mask=tmp_path / "m.png", invert=True, grow=2)[..., 0], expected)


def test_a_mask_of_another_size_is_an_error(tmp_path):
    Image.fromarray(WHITE.T).save(tmp_path / "m.png")
    with pytest.raises(InputError, match=r"24 x 32 pixels, but in\.png is 32 x 24.*turned"):
        missing(IMAGE, mask=tmp_path / "m.png")


def test_a_picture_given_as_the_mask_draws_a_warning(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, HOLE.shape, "u1")).save(tmp_path / "m.png")
    assert "middle tones" in find_holes("in.png", IMAGE, Marking(tmp_path / "m.png"), Limits()).notes[0].text


def test_black_strokes_on_white_draw_a_warning_but_scattered_samples_do_not(tmp_path):
    def notes(pixels, invert=False):
        Image.fromarray(pixels).save(tmp_path / "m.png")
        return find_holes("in.png", IMAGE, Marking(tmp_path / "m.png", invert), Limits()).notes

    assert "--invert-mask" in notes(255 - WHITE)[0].text
    assert notes(255 - WHITE, invert=True) == notes(WHITE) == ()
    assert notes(np.random.default_rng(0).random(HOLE.shape) > 0.4) == ()


def test_a_colour_on_white_is_refused_by_the_mask_s_name(tmp_path):
    Image.fromarray(np.dstack([0 * WHITE + 255, 255 - WHITE, 255 - WHITE])).save(tmp_path / "m.png")
    with pytest.raises(InputError, match=r"m\.png marks every pixel.*paint on black"):
        missing(IMAGE, mask=tmp_path / "m.png")


def test_a_pure_colour_is_guessed_as_nodata():
    painted = np.where(HOLE[..., None], (255, 0, 0), np.random.default_rng(0).integers(0, 256, (24, 32, 3)))
    assert "Try --nodata 255,0,0." in guess_nodata(Raster([painted.astype("u1")]))


def test_alpha_marks_holes_only_when_no_option_does():
    raster = Raster([np.dstack([IMAGE.pages[0], 255 - WHITE])], alpha=True)
    np.testing.assert_array_equal(missing(raster), np.dstack([HOLE] * 3))
    given = find_holes("in.png", raster, Marking(nodata=((0,),)), Limits())
    assert not given.causes and given.raster.alpha
    np.testing.assert_array_equal(given.images[0].read(EVERYTHING)[1], np.dstack([HOLE] * 3 + [0 * HOLE]))
    np.testing.assert_array_equal(given.images[0].changeable(EVERYTHING), ~HOLE)


def test_nodata_in_a_picture_is_a_colour():
    raster = Raster([np.array([[[0, 0, 0], [255, 0, 0], [255, 0, 255]]], "u1")])
    assert (
        missing(raster, nodata=((0,),)).all(2).tolist()
        == missing(raster, nodata=((0,),)).any(2).tolist()
        == [[True, False, False]]
    )
    assert missing(raster, nodata=((255, 0, 255),)).any(2).tolist() == [[False, False, True]]


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("-3.4028234663852886e+38", -3.4028235e38),
        ("-3.402823e+38", -3.402823e38),
        ("-3.40282e+38", -3.4028235e38),
        ("-9999.9", -9999.9),
    ],
)
def test_a_float_nodata_tag_however_it_was_rounded(tmp_path, tag, value):
    tifffile.imwrite(tmp_path / "a.tif", np.where(HOLE, value, 0).astype("f4"), extratags=[(42113, "s", 0, tag)])
    np.testing.assert_array_equal(missing(formats.read(tmp_path / "a.tif"))[..., 0], HOLE)
