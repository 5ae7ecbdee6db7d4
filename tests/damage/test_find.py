"""Dust that no mask marks. It is drawn here, in other ways than for the network's training."""

import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tifffile
from helpers import SAMPLES, rms, sample
from PIL import Image, ImageDraw
from scipy import ndimage

import recon
from recon.damage import creases, find, halos, layout, odds, rows
from recon.grids.masked import MaskedImage

ROWS, COLUMNS = np.indices((192, 192))


def dusty(truth, tone, zoom=1, count=25):
    """The scan, and how far each pixel is covered."""
    rng, sheet = np.random.default_rng(0), Image.new("L", truth.shape[1::-1])
    for number, (x, y) in enumerate(rng.uniform(0, sheet.size, (count, 2))):
        if number % 5:
            ImageDraw.Draw(sheet).circle((x, y), zoom * rng.uniform(1.2, 3), 230)
        else:
            ImageDraw.Draw(sheet).arc((x, y, x + 30 * zoom, y + 20 * zoom), 0, rng.uniform(80, 200), 230, 2 * zoom)
    cover = ndimage.gaussian_filter(np.array(sheet) / 255, 0.6 * zoom)
    return (truth + (cover.T * (tone - truth.T)).T).round(), cover


def found(scan, **options):
    return recon.fill(scan, find_damage=True, quality="fast", **options)


SCANS = [("camera", "L", 250), ("astronaut", "L", 5), ("rocket", "RGB", 245)]


@pytest.mark.parametrize(("name", "mode", "tone"), SCANS)
def test_most_of_the_damage_goes(name, mode, tone):
    truth = sample(name, mode)
    scan = dusty(truth, tone)[0]
    assert rms(found(scan.astype("u1")).image, truth) < 0.6 * rms(scan, truth)


@pytest.mark.parametrize(("name", "mode", "tone"), SCANS)
def test_the_marks_are_counted_and_little_else_changes(name, mode, tone):
    scan, cover = dusty(sample(name, mode), tone)
    result = found(scan.astype("u1"))
    changed = np.atleast_3d(result.image != scan).any(2)
    assert 15 <= result.report.specks <= 60 and np.mean(changed & (cover < 0.01)) < 0.005


@pytest.mark.parametrize(("sensitivity", "left"), [(0.5, 1), (1, 0.95)])
def test_among_crisp_detail_some_dust_goes_and_no_harm_is_done(sensitivity, left):
    truth = sample("coins")
    scan, cover = dusty(truth, 5)
    result = found(scan.astype("u1"), sensitivity=sensitivity).image
    assert rms(result, truth) < left * rms(scan, truth) and np.mean((result != scan) & (cover < 0.01)) < 0.002


@pytest.mark.parametrize(
    ("name", "side", "tone", "count", "left"),
    [("camera", 110, 250, 8, 0.5), ("rocket", 150, 250, 12, 0.2), ("camera", 150, 5, 12, 0.7)],
)
def test_wide_specks_on_a_fine_scan(name, side, tone, count, left):
    truth = ndimage.zoom(sample(name)[:side, :side], 5, order=1)
    scan = dusty(truth, tone, zoom=6, count=count)[0]
    assert rms(found(scan.astype("u1")).image, truth) < left * rms(scan, truth)


@pytest.mark.parametrize("corner", [np.s_[:160, :160], np.s_[160:, 160:]])
@pytest.mark.parametrize("scale", [257, 130, 16, 1 / 255])
def test_exposure_and_bit_depth_do_not_matter(scale, corner):
    scan = sample("camera-dusty")[corner]
    usual, other = found(scan.astype("u1")), found((scan * scale).astype("u2" if scale > 1 else "f4"))
    assert other.report.filled == pytest.approx(usual.report.filled, rel=0.05) and usual.report.filled > 100


def wall(seed=0):
    """A calm ground with a slope and some grain."""
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 5, ROWS.shape), 0.5)
    return 120 + COLUMNS / 6 + grain


def discs(seed, count, radius):
    centres = np.zeros(ROWS.shape, bool)
    centres[*np.random.default_rng(seed).integers(15, 177, (2, count))] = True
    return 1.0 * (ndimage.distance_transform_edt(~centres) < radius)


def share_left(mark, clean, result):
    return np.sum((result - clean) * mark) / np.sum(mark**2)


@pytest.mark.parametrize(
    "mark",
    [
        pytest.param(-11 * np.exp(-((COLUMNS - 70 + ROWS / 150) ** 2) / 1.5), id="faint scratch"),
        pytest.param(-18 * ndimage.gaussian_filter(discs(1, 3, 6), 2), id="soft spots"),
        pytest.param(90 * np.exp(-((ROWS - 40 - COLUMNS / 2 - 3 * wall(5)[0] % 1.5) ** 2) / 4), id="crease"),
    ],
)
def test_each_kind_of_damage_goes(mark):
    assert abs(share_left(mark, wall(), found((wall() + mark).round().astype("u1")).image)) < 0.3


def test_specks_in_one_colour_go():
    clean, mark = np.dstack([wall(1), wall(2), 0.8 * wall(3)]), np.zeros((*ROWS.shape, 3))
    mark[..., 1] = 70 * ndimage.gaussian_filter(discs(2, 10, 2.2), 0.6)
    assert abs(share_left(mark, clean, found((clean + mark).round().astype("u1")).image)) < 0.2


def test_hot_pixels_and_a_bad_row_go_while_stars_stay():
    stars = 9000 * ndimage.gaussian_filter(discs(3, 40, 1), 1.6)
    faults = 1500 * discs(4, 25, 1) * (stars < 5)
    faults[100, 30:90] = 700 * (stars[100, 30:90] < 5)
    clean = np.random.default_rng(0).poisson(300 + stars)
    result = found((clean + faults).astype("u2")).image
    assert abs(share_left(faults, clean, result)) < 0.1
    assert abs(share_left(stars, clean, result)) < 0.02


@pytest.mark.parametrize(("radius", "light"), [(1, 9000), (4, 600), (10, 400), (8, -200)])
def test_stars_beads_and_cells_of_any_size_stay(radius, light):
    things = light * ndimage.gaussian_filter(
        np.block([[discs(2 * i + j, 8, radius) for i in (0, 1)] for j in (0, 1)]), 2
    )
    image = np.random.default_rng(0).poisson(300 + things)
    assert abs(share_left(things, image, found(image.astype("u2")).image)) < 0.02


def test_the_steps_of_rounding_on_a_smooth_ground_are_no_specks():
    sky = (60 + ndimage.zoom(np.random.default_rng(0).normal(0, 0.4, (50, 50)), 6)).round().astype("u1")
    assert found(sky).report.filled < 0.01 * sky.size


def test_what_the_neighbours_also_show_is_picture():
    def specks(seed):
        return -80 * ndimage.gaussian_filter(discs(seed, 8, 2.5), 0.6)

    nails, dirt = specks(0), np.array([specks(page + 1) for page in range(3)])
    clean = np.array([wall(page) + nails for page in range(3)])
    result = found((clean + dirt).clip(0).round().astype("u1"), series=True).image
    assert abs(share_left(dirt, clean, result)) < 0.3
    assert abs(share_left(np.array(3 * [nails]), clean, result)) < 0.1


def test_grow_widens_what_was_found(cli):
    for grow in (0, 2):
        words = ("--find-damage", "--quality", "fast", "--grow", grow, "--save-mask", f"mask{grow}.png")
        cli("fill", SAMPLES / "camera-dusty.png", *words, "-o", f"{grow}.png")
    plain, grown = (np.array(Image.open(f"mask{grow}.png")) > 0 for grow in (0, 2))
    np.testing.assert_array_equal(grown, ndimage.binary_dilation(plain, np.ones((5, 5))))


def test_the_summary_names_the_doubtful_marks(cli):
    words = ("--find-damage", "--quality", "fast", "--report", "a.json")
    said = cli("fill", SAMPLES / "camera-dusty.png", *words, "-o", "a.png").output
    assert f"{json.loads(Path('a.json').read_text())['doubtful']} doubtful mark" in said and "--sensitivity" in said


def test_print_survives():
    assert found(skimage.data.page()).report.filled < 0.003 * skimage.data.page().size


@pytest.mark.parametrize("name", ["camera", "coins", "astronaut"])
def test_a_clean_photograph_is_not_harmed(name):
    picture = sample(name)
    assert np.sum(np.abs(found(picture.astype("u1")).image - picture) >= 20) < 60


def test_like_spots_in_a_row_are_told_from_scattered_ones():
    buttons = [(20 + 22 * step, 30 + 3 * step) for step in range(5)]
    dust = [(25, 110), (60, 170), (85, 120), (150, 160), (170, 105), (200, 20), (200, 40), (200, 60)]
    boxes = [np.s_[y : y + 6, x : x + 6] for y, x in buttons + dust]
    assert rows.in_rows(boxes, np.full(len(boxes), 28)).tolist() == [True] * len(buttons) + [False] * len(dust)


def test_stars_survive():
    assert found(skimage.data.hubble_deep_field()[:300, :300]).report.filled < 0.003 * 300**2


def test_sensitivity_only_adds_and_the_search_keeps_to_its_area():
    scan = sample("camera-dusty")[:200, :200].astype("u1")
    image, left = MaskedImage(scan[..., None]), np.indices(scan.shape)[1] < 100
    few, usual, many = (find.find_damage(image, None, each).mask for each in (0, 0.5, 1))
    assert np.all(few <= usual) and np.all(usual <= many) and few.sum() < usual.sum() < many.sum()
    for options in ({"within": left}, {"avoid": (100, 0, 100, 200)}):
        changed = found(scan, **options).image != scan
        assert changed[left].any() and not changed[~left].any()


def test_pieces_see_what_the_whole_does(monkeypatch):
    image = MaskedImage(sample("camera-dusty").astype("u1")[..., None])
    whole = find.find_damage(image, None, 0.5).mask
    monkeypatch.setattr(odds, "PIECE", (16 * layout.CELL) ** 2)
    assert np.sum(find.find_damage(image, None, 0.5).mask != whole) < 0.1 * whole.sum()


def test_the_saved_mask_gives_the_same_repair(cli):
    scan = SAMPLES / "camera-dusty.png"
    said = cli("fill", scan, "--find-damage", "-o", "a.tif", "--save-mask", "mask.png", "--report", "a.json").output
    cli("fill", scan, "--mask", "mask.png", "-o", "b.tif")
    report = json.loads(Path("a.json").read_text())
    mask, repaired = np.array(Image.open("mask.png")) > 0, tifffile.imread("a.tif")
    assert f"in {report['specks']} specks" in said and report["counts"]["filled"] == mask.sum()
    np.testing.assert_array_equal(repaired, tifffile.imread("b.tif"))
    np.testing.assert_array_equal(repaired[~mask], sample("camera-dusty")[~mask])


def test_a_clean_scan_passes_through(cli):
    Image.fromarray(np.add.outer(np.arange(70), np.arange(90)).astype("u1")).save("clean.png")
    assert "Found no damage" in cli("fill", "clean.png", "--find-damage", "-o", "same.png").output
    cli("compare", "same.png", "clean.png")


def test_dead_pixels_among_bright_beads_go():
    clean = np.random.default_rng(0).poisson(300 + 3000 * ndimage.gaussian_filter(discs(3, 60, 4), 1.5))
    faults = -clean * discs(4, 25, 1)
    assert abs(share_left(faults, clean, found((clean + faults).astype("u2")).image)) < 0.15


def test_sharp_stars_are_no_soft_spots():
    rng = np.random.default_rng(0)
    stars = ndimage.gaussian_filter(discs(5, 30, 1) * (300 + 600 * rng.pareto(1.5, ROWS.shape)), 0.6)
    sky = rng.poisson(30 + np.tile(stars, (2, 2))).astype("u2")
    assert found(sky).report.specks <= 3


def test_a_crease_is_followed_where_it_is_hard_to_see():
    along = np.where((ROWS // 9 % 2 == 0) & (ROWS > 110), -1.6, 1.0)
    crease = np.where(abs(COLUMNS - 60 - ROWS / 4) < 1.2, along, -6.0)
    picture = MaskedImage(wall()[..., None] + 60 * (crease[..., None] > -5))
    ((window, pixels, _),) = creases.creases(picture, [0], odds.NAT * np.where(ROWS // 8 == 20, -6, crease), 1.0)
    assert pixels[crease[window] > -5].mean() > 0.97 and pixels.sum() < 1.2 * np.sum(crease > -5)
    edge = MaskedImage(wall()[..., None] + 60 * (COLUMNS - 59 - ROWS / 4 > 0)[..., None])
    assert creases.creases(edge, [0], odds.NAT * crease, 1.0) == []


def test_a_white_crack_on_a_brown_jpeg_leaves_no_grey_scar(tmp_path):
    brown, crack = wall()[..., None] * (0.9, 0.6, 0.3), abs(ROWS - 40 - COLUMNS / 2) < 2
    Image.fromarray(np.where(crack[..., None], 250, brown).astype("u1")).save(tmp_path / "print.jpg", quality=80)
    scan, marks = np.array(Image.open(tmp_path / "print.jpg")), ndimage.binary_dilation(crack)

    def blueness(mask):
        return np.mean(
            (recon.fill(np.where(mask[..., None], np.nan, scan), quality="fast").image - brown)[crack] @ (-1, 0, 1)
        )

    assert blueness(marks | halos.halos(MaskedImage(scan), marks)) < 0.5 * blueness(marks)
    assert not halos.halos(MaskedImage(brown.astype("u1")), marks).any()
