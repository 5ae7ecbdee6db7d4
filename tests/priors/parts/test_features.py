"""Things that are found by learnt features: an animal's face, and eyes and mouths that come without their face."""

import numpy as np
import pytest
from helpers import rms, sample
from PIL import Image
from skimage import data

import recon
from recon.priors.parts import features, reading

CAT_BOXES = {"face": (28, 6, 108, 96), "left_eye": (42, 26, 32, 26), "right_eye": (91, 32, 32, 26)}
LEFT_EYE = np.s_[79:105, 64:94]  # This is the astronaut's.


def test_features_ignore_the_units_of_a_picture():
    picture = sample("astronaut", "RGB")[None, 60:125, 60:141]
    own = features.of(picture)
    assert own.shape == (1, 17, 21, 64) and 0.5 < own.std() < 1.5
    np.testing.assert_allclose(features.of(0.01 * picture + 3), own, atol=0.01)


@pytest.fixture(scope="module")
def cat():
    return np.array(Image.fromarray(data.cat()).reduce(3), "f4")


def test_a_cat_of_another_colour_is_found_by_the_eye_that_a_tear_leaves(cat, cli, tmp_path):
    rows = ["image,part,x,y,width,height"]
    for number, gamma in enumerate((0.5, 2.5)):
        Image.fromarray((255 * (cat[..., ::-1] / 255) ** gamma).astype("u1")).save(f"{number}.png")
        rows += [f"{number}.png,{name},{','.join(map(str, box))}" for name, box in CAT_BOXES.items()]
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    cli("templates", "build", "boxes.csv", "--mirror", "-o", "cats")
    torn, (down, across) = cat.copy(), np.indices(cat.shape[:2])
    torn[abs(across - 0.6 * down - 30) < 18] = np.nan
    (eye,) = (each for each in recon.detect(torn, "cats") if each.name == "left_eye")
    assert eye.invented and np.hypot(eye.box.x + eye.box.width / 2 - 58, eye.box.y + eye.box.height / 2 - 39) < 32 / 4
    far = np.pad(torn, [(500, 0), (500, 0), (0, 0)], constant_values=90)  # Only the tear's surroundings are searched.
    assert "left_eye" in [each.name for each in recon.fill(far, templates="cats", quality="fast").report.parts]
    assert recon.detect(sample("rocket", "RGB")[:200, :200], "cats") == []


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A folder of the built-in eyes and mouths, under other names and without their layout."""
    folder, models = tmp_path_factory.mktemp("bare"), reading.load("face")
    for name, own in (("augen", "left_eye"), ("augen", "right_eye"), ("munde", "mouth")):
        (folder / name).mkdir(exist_ok=True)
        for number, example in enumerate(models[own].examples[0][:60:3]):
            Image.fromarray(example.pixels[..., 0].astype("u1")).save(folder / name / f"{own}{number}.png")
    return folder


def test_bare_eyes_and_mouths_know_their_sites_on_a_face(bare, tmp_path):
    assert {name: len(model.sites) for name, model in reading.load(bare).items()} == {"augen": 2, "munde": 1}
    Image.fromarray(sample("coins")[170:220, 75:130].astype("u1")).save(tmp_path / "coin.png")
    assert reading.load(tmp_path)["coin"].sites == ()


def test_a_bare_eye_goes_where_the_face_says(bare):
    truth, (down, across) = sample("astronaut"), np.indices((192, 192))
    tear = (abs(across + 0.7 * down - 140) < 17) & (abs(down - 90) < 35)
    result = recon.fill(np.where(tear, np.nan, truth), templates=bare, quality="fast")
    assert sorted(each.name for each in result.report.parts) == ["augen", "augen", "munde"]
    plain = recon.fill(np.where(tear, np.nan, truth), quality="fast")
    assert rms(result.image[LEFT_EYE], truth[LEFT_EYE]) < rms(plain.image[LEFT_EYE], truth[LEFT_EYE])
