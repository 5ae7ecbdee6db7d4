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
from recon.damage import find, layout, odds
from recon.grids.masked import MaskedImage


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


@pytest.mark.parametrize(
    ("name", "mode", "tone"), [("camera", "L", 250), ("astronaut", "L", 5), ("rocket", "RGB", 245)]
)
def test_most_of_the_damage_goes_and_little_else_changes(name, mode, tone):
    truth = sample(name, mode)
    scan, cover = dusty(truth, tone)
    result = found(scan.astype("u1"))
    changed = np.atleast_3d(result.image != scan).any(2)
    assert rms(result.image, truth) < 0.6 * rms(scan, truth) and 15 <= result.report.specks <= 60
    assert np.mean(changed & (cover < 0.01)) < 0.005


def test_among_busy_detail_some_dust_goes_and_no_harm_is_done():
    truth = sample("coins")
    scan, cover = dusty(truth, 5)
    result = found(scan.astype("u1")).image
    assert rms(result, truth) < 0.95 * rms(scan, truth) and np.mean((result != scan) & (cover < 0.01)) < 0.002


@pytest.mark.parametrize(("name", "tone", "left"), [("rocket", 250, 0.2), ("camera", 5, 0.7)])
def test_wide_specks_on_a_fine_scan(name, tone, left):
    truth = ndimage.zoom(sample(name)[:150, :150], 5, order=1)
    scan = dusty(truth, tone, zoom=6, count=12)[0]
    assert rms(found(scan.astype("u1")).image, truth) < left * rms(scan, truth)


@pytest.mark.parametrize("scale", [257, 16, 1 / 255])
def test_the_range_of_the_values_does_not_matter(scale):
    scan = sample("camera-dusty")[160:, 160:]
    usual, other = found(scan.astype("u1")), found((scan * scale).astype("u2" if scale > 1 else "f4"))
    assert other.report.filled == pytest.approx(usual.report.filled, rel=0.05) and usual.report.filled > 100


def test_print_and_stars_survive():
    for picture in (skimage.data.page(), skimage.data.hubble_deep_field()[:300, :300]):
        assert found(picture).report.filled < 0.003 * np.prod(picture.shape[:2])


def test_sensitivity_only_adds_and_the_search_keeps_to_its_area():
    scan = sample("camera-dusty")[:200, :200].astype("u1")
    image, left = MaskedImage(scan[..., None]), np.indices(scan.shape)[1] < 100
    few, usual, many = (find.find_damage(image, None, each)[0] for each in (0, 0.5, 1))
    assert np.all(few <= usual) and np.all(usual <= many) and few.sum() < usual.sum() < many.sum()
    for options in ({"within": left}, {"avoid": (100, 0, 100, 200)}):
        changed = found(scan, **options).image != scan
        assert changed[left].any() and not changed[~left].any()


def test_pieces_see_what_the_whole_does(monkeypatch):
    image = MaskedImage(sample("camera-dusty").astype("u1")[..., None])
    whole = find.find_damage(image, None, 0.5)[0]
    monkeypatch.setattr(odds, "PIECE", (16 * layout.CELL) ** 2)
    assert np.sum(find.find_damage(image, None, 0.5)[0] != whole) < 0.1 * whole.sum()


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
