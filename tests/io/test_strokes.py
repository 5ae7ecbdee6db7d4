import numpy as np
import pytest
from helpers import field, sample
from PIL import Image, ImageDraw
from scipy import ndimage

from recon.app import arrays
from recon.io.holes import Marking, find_holes
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster
from recon.io.strokes import without_soft_edges

SHAPE = (128, 128)
PHOTO = np.dstack([field(SHAPE, 9, seed) / 2 + field(SHAPE, 1) / 6 + 60 for seed in range(3)]).round().astype("u1")
COLOURS = [(255, 0, 0), (40, 200, 90), (0, 0, 0), (255, 255, 255), (0,), (255,)]


def line(width, scale=1):
    drawing = Image.new("L", (128 * scale,) * 2)
    ImageDraw.Draw(drawing).line([each * scale for each in (20, 100, 55, 38, 110, 82)], 255, width * scale)
    return np.asarray(drawing.resize(SHAPE, Image.BOX)) / 255


BRUSHES = {
    "anti-aliased": line(7, 4),
    "thin": line(2, 4),
    "feathered": ndimage.gaussian_filter(line(16), 2),
    "linear": np.clip(1 - ndimage.distance_transform_edt(line(3) == 0) / 6, 0, 1),
}


def painted(picture, cover, colour):
    picture = picture[..., : len(colour)]
    return (picture + cover[..., None] * (np.array(colour) - picture.astype(float))).round().astype(picture.dtype)


def missing(pixels, colour, **more):
    given = find_holes("in.png", Raster([pixels], **more), Marking(nodata=(colour,)), Limits())
    return given.images[0].read(EVERYTHING)[1].any(2)


def is_exact(pixels, colour, **more):
    return np.array_equal(missing(pixels, colour, **more), (pixels == colour).all(2))


@pytest.mark.parametrize("brush", BRUSHES)
@pytest.mark.parametrize("colour", COLOURS)
def test_a_stroke_goes_with_its_soft_edge_and_little_more(brush, colour):
    cover = BRUSHES[brush]
    marked = missing(painted(PHOTO, cover, colour), colour)
    assert np.sum(cover[~marked] ** 2) < 0.02 * np.sum(cover**2)
    assert ndimage.distance_transform_edt(cover == 0)[marked].max() <= 3


@pytest.mark.parametrize("colour", COLOURS)
def test_a_hard_edge_takes_no_known_pixel(colour):
    rng, hole = np.random.default_rng(0), line(7)
    for cover in (hole, *(rng.random(SHAPE) < share for share in (0.02, 0.3, 0.9))):
        assert is_exact(painted(PHOTO, cover, colour), colour)
    beside, around = np.roll(hole, 6, 0), ndimage.binary_dilation(hole, iterations=4)
    for detail in (beside, around):  # This is real detail of nearly the hole's colour.
        assert is_exact(painted(painted(PHOTO, 0.9 * detail, colour), hole, colour), colour)


@pytest.mark.parametrize("name", ["astronaut", "camera", "coins", "rocket"])
@pytest.mark.parametrize("level", [0, 255])
def test_a_photograph_s_shadows_and_highlights_are_no_strokes(name, level):
    picture = sample(name, "RGB").astype("u1")
    picture[30:50, 40:70] = level
    assert is_exact(picture, (level,))


@pytest.mark.parametrize("colour", [(255, 0, 0), (0, 0, 0)])
def test_each_hole_is_judged_by_its_own_edge(colour):
    pixels = painted(PHOTO, BRUSHES["anti-aliased"], colour)
    pixels[5:25, 5:35] = colour
    marked = missing(pixels, colour)
    assert marked[:30, :40].sum() == 600 and marked[BRUSHES["anti-aliased"] > 0.3].all()


def test_measurements_lose_no_known_pixel():
    soft = painted(PHOTO, BRUSHES["feathered"], (0,))
    assert is_exact(soft.astype("u2") * 20, (0,)) and is_exact(soft.astype("f4"), (0,))
    assert is_exact(soft, (0,), metadata=Metadata(georeferencing={"crs": "EPSG:4326"}))
    for scale in (2, 4, 8, 16):
        coast = (2 * field((200, 200), scale) - 150).clip(0, 255).astype("u1")
        assert is_exact(coast[..., None], (0,))


def test_a_thin_class_around_a_hole_is_no_soft_edge():
    labels = np.full((*SHAPE, 1), 200, "u1")
    labels[29:61, 29:61], labels[30:60, 30:60] = 100, 0
    given = find_holes("in.png", Raster([labels]), Marking(nodata=((0,),), classes=True), Limits())
    np.testing.assert_array_equal(given.images[0].read(EVERYTHING)[1], labels == 0)


def test_a_stroke_is_followed_across_strips(monkeypatch):
    pixels = np.tile(painted(PHOTO, BRUSHES["feathered"], (255, 0, 0)), (9, 1, 1))[64:]
    whole = missing(pixels, (255, 0, 0))
    monkeypatch.setattr("recon.common.STRIP_PIXELS", 1)
    np.testing.assert_array_equal(missing(pixels, (255, 0, 0)), whole)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_the_paint_is_gone_from_the_result(cli, mode):
    flat = np.full_like(PHOTO, 140)
    pixels = painted(flat, BRUSHES["anti-aliased"], (255, 0, 0))
    Image.fromarray(pixels).convert(mode, palette=Image.Palette.ADAPTIVE).save("in.png")
    assert "soft edge" in cli("fill", "in.png", "--nodata", "255,0,0", "-o", "out.png", "--quality", "fast").stderr
    assert np.abs(np.array(Image.open("out.png").convert("RGB"), float) - flat).max() < 15


def test_an_array_has_the_holes_of_a_file():
    pixels = painted(PHOTO, BRUSHES["feathered"], (255, 0, 0))
    image = without_soft_edges(arrays.masked("image", pixels, None, ((255, 0, 0),)), ((255, 0, 0),))
    np.testing.assert_array_equal(image.read(EVERYTHING)[1].any(2), missing(pixels, (255, 0, 0)))
