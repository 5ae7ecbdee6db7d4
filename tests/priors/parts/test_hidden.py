"""Hidden parts: where they are put, and whose detail they get."""

from pathlib import Path

import numpy as np
import pytest
from helpers import field, rms, sample, thin, with_hole
from PIL import Image
from scipy import ndimage

import recon
from recon.app.templates.detect import find
from recon.grids.masked import MaskedImage
from recon.io import templates
from recon.priors.parts import reading
from recon.priors.parts.paint import grain
from recon.priors.parts.query import Query

EYE = np.s_[80:102, 63:95]


def window(rng, panes):
    """A framed window under a lintel, 40 x 30, with panes of one colour and a pattern of its own."""
    pixels = np.full((30, 40, 3), 170.0)
    pixels[3:27, 4:36] = 40
    pixels[6:24, 7:33] = panes + 3 * (field((18, 26), 1, rng.integers(1e6))[..., None] - 100) / 3
    pixels[:, 19:21][3:27] = 40
    return pixels


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """A plain folder of crops, none of which has blue panes."""
    folder, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    (folder / "windows").mkdir()
    for number in range(12):
        crop = window(rng, np.array([190, 120, 70]) + rng.normal(0, 12, 3))
        Image.fromarray(crop.clip(0, 255).astype("u1")).save(folder / "windows" / f"{number}.png")
    return folder


def house():
    """Two equal blue windows, each with a lintel and a sill."""
    rng = np.random.default_rng(1)
    wall, own = np.full((150, 200, 3), 170.0), window(rng, np.array([70, 120, 200]))
    for left in (40, 120):
        wall[50:80, left : left + 40] = own
        wall[43:48, left + 4 : left + 36], wall[82:85, left - 2 : left + 42] = 90, 235
    return wall + rng.normal(0, 2, wall.shape)


def test_a_hidden_part_takes_after_its_twin_and_not_the_examples(windows):
    truth, hole = house(), np.s_[49:81, 119:161]
    result = recon.fill(with_hole(truth, 119, 49, 42, 32), templates=windows, texture=True, uncertainty=True)
    assert [(part.name, part.invented) for part in result.report.parts] == [("windows", False), ("windows", True)]
    red, _, blue = result.image[58:72, 129:137].mean((0, 1))
    errors = [rms(result.image[hole], each) for each in (truth[hole], truth[hole][:, ::-1])]  # its edge fits either way
    assert blue > red + 60 and min(errors) < 0.1 * truth[hole].std()
    assert result.report.textured == result.report.under_parts == result.report.wide == 42 * 32


def test_a_hole_in_the_wall_gets_no_part(windows):
    result = recon.fill(with_hole(house(), 80, 105, 42, 32), templates=windows, texture=True)
    assert not any(part.invented for part in result.report.parts) and result.report.under_parts == 0
    assert 1 < result.image[110:132, 85:117, 0].std() < 3


def test_a_hole_in_a_cheek_gets_no_eye_but_the_other_eyes_does(tmp_path):
    (tmp_path / "eyes").mkdir()
    for path in sorted((templates.find("face") / "left_eye").glob("*.png"))[:60]:
        Image.open(path).save(tmp_path / "eyes" / path.name)
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "eyes" / f"m{path.name}")
    face = ndimage.zoom(sample("portrait"), 1.5)

    def invented(y):
        result = recon.fill(with_hole(face, 74, y, 40, 28), templates=tmp_path, texture=True, scale_range=(1.2, 1.9))
        return sum(part.invented for part in result.report.parts)

    assert (invented(78), invented(108)) == (1, 0)


def test_texture_is_sharper_than_the_mean_and_widens_the_error_bars():
    truth = sample("astronaut", "RGB")
    holed = with_hole(truth, 63, 80, 32, 22)
    mean, sharp = (
        recon.fill(holed, templates="face", quality="fast", texture=each, uncertainty=True) for each in (False, True)
    )
    own, theirs, true = (
        np.abs(np.diff(each[EYE])).mean() for each in (sharp.image[..., 1], mean.image[..., 1], truth[..., 1])
    )
    assert theirs < 0.8 * own and 0.7 < own / true < 1.3
    assert (mean.report.textured, sharp.report.textured) == (0, 32 * 22)
    assert sharp.uncertainty[EYE].mean() > mean.uncertainty[EYE].mean()


@pytest.mark.parametrize("coloured", [True, False])
def test_the_built_in_mouth_has_red_lips_only_in_a_colour_picture(coloured):
    truth = sample("astronaut", "RGB") if coloured else np.dstack([sample("astronaut")] * 3)
    result = recon.fill(with_hole(truth, 74, 122, 54, 28), templates="face", texture=True).image
    redness = np.log((result[..., 0] + 1) / (result[..., 1] + 1))
    lips, cheek = redness[126:148, 92:110].mean(1).max(), redness[112:120, 72:80].mean()
    assert lips > cheek + 0.08 if coloured else np.ptp(result, axis=2).max() < 1


def test_borrowed_pixels_take_the_grain_of_the_picture():
    rng, lent = np.random.default_rng(0), np.zeros((80, 80), bool)
    lent[20:60, 20:60] = True
    clean, grainy = np.zeros((1, 80, 80), "f4"), rng.normal(0, 5, (1, 80, 80)).astype("f4")
    assert grain.matched(clean, lent, grainy, ~lent)[0, lent].std() == pytest.approx(5, rel=0.15)
    assert grain.matched(grainy, lent, clean, ~lent)[0, lent].std() < 1


def test_a_part_wider_than_the_first_search_is_found(tmp_path):
    coin = sample("coins")[170:220, 75:130]
    Image.fromarray(coin.astype("u1")).save(tmp_path / "coin.png")
    large = np.pad(ndimage.zoom(coin, 11, order=1), 40, "edge")
    (part,) = find(MaskedImage(large[..., None]), Query(reading.load(tmp_path))).parts
    np.testing.assert_allclose(part.box, (40, 40, 605, 550), atol=10)


@pytest.fixture(scope="module")
def face():
    return sample("astronaut", "RGB")[40:180, 35:165]


def hidden(image, *boxes, **options):
    for box in boxes:
        image = with_hole(image, *box)
    return recon.fill(image, texture=True, quality="fast", **{"templates": "face", "scale_range": (0.9, 1.6)} | options)


def test_every_face_of_a_group_is_found_and_none_borrows_from_its_neighbour(face):
    group = np.hstack([face, face[:, ::-1]])
    result = hidden(group, (28, 40, 32, 22), (167, 82, 54, 28), place={"mouth": (172, 84, 44, 22)})
    invented = {part.name: part.source for part in result.report.parts if part.invented}
    assert sum(part.name == "face" for part in result.report.parts) == 2 and set(invented) == {"left_eye", "mouth"}
    assert invented["mouth"].startswith("example: ") and Path(invented["mouth"].removeprefix("example: ")).is_file()
    assert (
        invented["left_eye"].startswith("twin: right_eye at ")
        and int(invented["left_eye"].split()[-1].split(",")[0]) < 130
    )


@pytest.mark.parametrize("angle", [-36, 27])
def test_a_tilted_face_gets_its_eye(face, angle):
    truth = ndimage.rotate(
        np.pad(face, ((20, 20), (20, 20), (0, 0)), "edge"), angle, reshape=False, mode="nearest", order=1
    )
    hole = ndimage.rotate(np.isnan(with_hole(truth[..., 0], 48, 60, 32, 22)), angle, reshape=False, order=0)
    result = hidden(np.where(hole[..., None], np.nan, truth))
    (eye,) = (part for part in result.report.parts if part.invented)
    assert abs(result.report.parts[0].tilt + angle) < 6 and eye.source.startswith("twin")
    assert rms(result.image, truth, hole) < 0.8 * truth[hole].std()


def test_an_eye_placed_without_its_face_takes_after_its_twin(face):
    band = face[28:72]
    result = hidden(band, (28, 12, 32, 22), place={"left_eye": (29, 12, 30, 21, 3)}, scale_range=(4, 5))
    (eye,) = (part for part in result.report.parts if part.name == "left_eye")
    assert eye.source.startswith("twin: right_eye") and eye.tilt == 3
    assert result.image[12:34, 28:60].std() > 0.8 * band[12:34, 28:60].std()


def test_a_few_crops_of_the_person_come_back_at_full_contrast(face, tmp_path):
    (tmp_path / "mouth").mkdir()
    for shift in range(2):
        Image.fromarray((0.7 * face[82 + shift : 110, 39 + shift : 93]).astype("u1")).save(
            tmp_path / f"mouth/{shift}.png"
        )
    result, at = hidden(face, (39, 82, 54, 28), templates=tmp_path, scale_range=None), np.s_[82:110, 39:93]
    assert rms(result.image, face, at) < 0.5 * face[at].std(axis=(0, 1)).mean()


def test_a_smile_gets_an_open_mouth(face):
    (mouth,) = (part for part in hidden(face, (47, 84, 38, 22)).report.parts if part.invented)
    assert mouth.variant == "open" and "open" in Path(mouth.source).parts


def test_a_bare_hole_is_named_with_the_option_that_would_help(cli, windows):
    np.save("in.npy", with_hole(house(), 80, 105, 42, 32))
    assert "--place windows=80,105,42,32" in cli("fill", "in.npy", "-o", "out.npy", "--templates", windows).stderr


@pytest.mark.parametrize("crops", [1, 4])
def test_crops_of_unlike_things_do_no_harm(tmp_path, crops):
    truth = sample("coins")[100:230, :200]
    for number, name in enumerate(["coins", "camera", "rocket", "astronaut"][:crops], 1):
        Image.fromarray(sample(name)[170:220, 75:130].astype("u1")).save(tmp_path / f"000{number}.png")
    sparse, others = thin(truth, 0.12, 4), np.isfinite(with_hole(truth, 75, 70, 55, 50))
    with_them, without = (rms(recon.fill(sparse, templates=each).image, truth, others) for each in (tmp_path, None))
    assert with_them < 1.01 * without
