import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SAMPLES, sample
from PIL import Image
from scipy import ndimage

from recon import InputError
from recon.priors.parts import reading

FACE, EYE = np.array([55, 62, 84, 92]), np.array([63, 80, 32, 22])


@pytest.fixture
def boxes(cli):
    """One face at eight known places, with boxes drawn up to three pixels off."""
    rng, rows = np.random.default_rng(0), ["Boxes drawn on Monday", "", "Part;Image;X;Y;Width;Height"]
    for index in range(8):
        shift = rng.integers(-9, 9, 2)
        Image.fromarray(np.roll(sample("astronaut"), shift[::-1], (0, 1)).astype("u1")).save(f"{index}.png")
        for name, box in {'"fa\'ce.1"': FACE, "left_eye": EYE, "right_eye": np.add(EYE, (43, 2, 0, 0))}.items():
            drawn = box + np.append(shift + rng.uniform(-3, 3, 2), (0, 0))
            rows.append(f"{name};{index}.png;" + ";".join(f"{each:.1f}".replace(".", ",") for each in drawn))
    Path("boxes.csv").write_text("\n".join(rows))
    return "boxes.csv"


def test_a_part_s_own_folder_is_one_part(cli):
    cli("templates", "add", "coin", SAMPLES / "coins.png", "--box", "75,170,55,50", "--box", "130,170,50,50")
    assert {name: len(part.examples) for name, part in reading.read(Path("coin")).items()} == {"coin": 2}


def test_build_aligns_nests_and_is_found_again(cli, boxes):
    cli("templates", "build", boxes, "-o", "parts")
    built = reading.read(Path("parts"))
    assert built["left_eye"].relation.parent == "fa'ce.1"
    examples = np.array([each.pixels for each in built["fa'ce.1"].examples], "f4")
    assert examples.std(0).mean() < 0.25 * np.abs(examples[0] - np.roll(examples[0], 2, 1)).mean() + 2
    found = {
        part["name"]: part["box"]
        for part in json.loads(cli("detect", SAMPLES / "astronaut.png", "--templates", "parts").stdout)["parts"]
    }
    np.testing.assert_allclose([found["fa'ce.1"], found["left_eye"]], [FACE, EYE], atol=2.5)
    cli("templates", "build", boxes, "-o", "parts", status=2)
    cli("templates", "show", "parts", "-o", "sheet.png")
    assert np.std(Image.open("sheet.png")) > 10


def test_mirror_swaps_left_and_right(cli, boxes):
    cli("templates", "build", boxes, "--mirror", "-o", "parts")
    left, right = (reading.load("parts")[name] for name in ("left_eye", "right_eye"))
    np.testing.assert_allclose(left.planes[..., 0], right.planes[:, ::-1, :, 0], atol=1e-4)
    assert left.part.relation.place.x == -right.part.relation.place.x < 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("absent.png,a,1,1,9,9", "Cannot read"),
        ("a.png,../up,1,1,9,9", "name of a folder"),
        ("a.png,a,900,1,9,9", "outside"),
        ("a.png,a,1,1,9,", "four numbers"),
    ],
)
def test_a_bad_box_is_named_by_its_line(cli, row, message):
    shutil.copy(SAMPLES / "camera.png", "a.png")
    Path("boxes.csv").write_text(f"image,part,x,y,width,height\na.png,a,5,5,20,20\n{row}\n")
    said = cli("templates", "build", "boxes.csv", "-o", "parts", status=2).stderr
    assert "line 3" in said and message in said and not Path("parts").exists()


def test_one_drawn_box_finds_the_coins_and_nothing_else(cli):
    coins = sample("coins")[154:]
    Image.fromarray(coins.astype("u1")).save("coins.png")
    labels, _ = ndimage.label(
        ndimage.binary_opening(ndimage.binary_fill_holes(ndimage.white_tophat(coins, 75) > 45), iterations=7)
    )
    labels[np.bincount(labels.ravel())[labels] < 800] = 0
    assert len(np.unique(labels)) == 1 + 12
    cli("templates", "add", "parts/coin", "coins.png", "--box", "75,16,55,50", "--find-similar")
    found = json.loads(cli("detect", "coins.png", "--templates", "parts", "--count", "any").stdout)["parts"]
    hit = [
        labels[round(y + height / 2), round(x + width / 2)] for x, y, width, height in (part["box"] for part in found)
    ]
    assert 0 not in hit and len(hit) == len(set(hit)) >= 10


def test_detect_exits_with_1_where_nothing_is_found(cli):
    assert json.loads(cli("detect", SAMPLES / "coins.png", "--templates", "face", status=1).stdout)["parts"] == []


@pytest.fixture
def crops(tmp_path):
    (tmp_path / "eye" / "open").mkdir(parents=True)
    for name, side in (("face.PNG", 60), ("eye/a.jpg", 20), ("eye/open/b.tif", 30)):
        Image.fromarray(sample("camera")[50 : 50 + side, 90 : 90 + side].astype("u1")).save(tmp_path / name)
    for stray in ("notes.txt", ".DS_Store", "eye/Thumbs.db", "eye/._a.jpg"):
        (tmp_path / stray).write_bytes(b"stray")
    return tmp_path


def test_plain_crops_among_stray_files(crops):
    assert {name: model.variants for name, model in reading.load(crops).items()} == {
        "eye": [None, "open"],
        "face": [None],
    }
    (crops / "eye" / "bad.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"bad\.png"):
        reading.load(crops)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "format = 1"),
        ("format = ", "cannot be read"),
        ("format = 1\n[parts.ear]", "'ear' has no examples"),
        ("format = 1\n[parts.eye]\nparnet = 'face'", "unknown key 'parnet'"),
        ("format = 1\n[parts.eye]\nparent = 'head'\nplace = [0, 0, 1]", "'head', which is not a part"),
        ("format = 1\n[parts.eye]\nparent = 'eye'\nplace = [0, 0, 1]", "its own ancestor"),
        ("format = 1\n[parts.eye]\nscales = [2, 'x']", "2 numbers for scales"),
    ],
)
def test_a_wrong_layout_is_named(crops, text, message):
    (crops / "layout.toml").write_text(text)
    with pytest.raises(InputError, match=f"layout.toml.*{message}"):
        reading.load(crops)


@pytest.fixture
def built(cli):
    shutil.copy(SAMPLES / "camera.png", "a.png")
    Path("boxes.csv").write_text("image,part,x,y,width,height\na.png,old/one,90,50,24,24\n")
    cli("templates", "build", "boxes.csv", "-o", "parts")
    return Path("parts")


def files_in(folder):
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_building_again_replaces_its_own_files_and_keeps_the_rest(cli, built):
    (built / "boxes.csv").write_text("image,part,x,y,width,height\n../a.png,new,90,50,24,24\n")
    (built / "old" / "NOTES.txt").write_text("mine")
    cli("templates", "build", built / "boxes.csv", "-o", built, "--overwrite")
    assert set(files_in(built)) == {"boxes.csv", "old/NOTES.txt", "layout.toml", "new/0001.png"}
    assert sorted(each.name for each in built.iterdir()) == ["boxes.csv", "layout.toml", "new", "old"]


@pytest.mark.parametrize(
    ("own", "read"),
    [("a.png", "a.png"), ("old/b.png", "../a.png"), ("old/one/0002.png", "../a.png"), (None, "old/one/0001.png")],
)
def test_building_never_costs_a_picture(cli, built, own, read):
    if own:
        shutil.copy("a.png", built / own)
    (built / "boxes.csv").write_text(f"image,part,x,y,width,height\n{read},new,2,2,20,20\n")
    before = files_in(built)
    assert "Move it" in cli("templates", "build", built / "boxes.csv", "-o", built, "--overwrite", status=2).stderr
    assert files_in(built) == before


def test_no_output_replaces_a_template(cli, built):
    before, example = files_in(built), built / "old/one/0001.png"
    cli("templates", "show", built, "-o", example, "--overwrite", status=2)
    cli("fill", SAMPLES / "camera-sparse.png", "--templates", built, "-o", example, "--overwrite", status=2)
    assert files_in(built) == before
