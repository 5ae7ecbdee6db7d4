"""The public functions beside `recon.fill`."""

import json
import logging

import numpy as np
import pytest
from helpers import SAMPLES, field, rms, sample
from PIL import Image

import recon


def test_a_file_is_filled_as_by_the_command(cli, caplog):
    source, mask = SAMPLES / "astronaut-scratched.png", SAMPLES / "scratches.png"
    with caplog.at_level(logging.INFO, "recon"):
        (report,) = recon.fill_file(source, "own.png", mask=mask, grow=1, quality="fast", report="r.json")
    cli("fill", source, "-o", "theirs.png", "--mask", mask, "--grow", 1, "--quality", "fast")
    assert recon.compare("own.png", "theirs.png") and f"Filled {report.filled} pixels" in caplog.text
    with open("r.json") as file:  # noqa: PTH123
        assert json.load(file)["counts"]["filled"] == report.filled
    with pytest.raises(recon.InputError, match="overwrite=True"):
        recon.fill_file(source, "own.png", mask=mask)


def test_points_fall_on_a_grid_whose_extent_is_known():
    x, y = np.random.default_rng(0).uniform((100, 50), (140, 70), (300, 2)).T
    result = recon.fill_points(x, y, x + 2 * y, pixel_size=1, extent=(100, 50, 140, 70), y_up=True, quality="fast")
    rows, columns = np.indices((20, 40)) + 0.5
    assert result.extent == (100, 50, 140, 70) and rms(result.image, 100 + columns + 2 * (70 - rows)) < 0.7


def test_compare_counts_the_pixels_that_differ():
    golden = np.dstack([field((30, 30))] * 3)
    result = golden + 0.5
    result[:8, :8] = 0
    assert recon.compare(result, golden, min_psnr=10) and not recon.compare(result, golden)
    assert [bool(recon.compare(result, golden, atol=1, max_differing=n)) for n in (63, 64)] == [False, True]


def test_the_psnr_of_8_bits_has_a_peak_of_255():
    golden = np.zeros((4, 4), "u1")
    assert recon.compare(golden + 51, golden).psnr == pytest.approx(20 * np.log10(5))


def test_a_passing_rerun_clears_its_old_diffs(cli, tmp_path):
    for folder in ("new", "golden"):
        (tmp_path / folder).mkdir()
        np.save(f"{folder}/a.npy", np.full((4, 4), len(folder)))
    cli("compare", "new", "golden", "--diff", "diffs", status=1)
    (tmp_path / "diffs" / "notes.txt").write_text("mine")
    cli("compare", "new", "golden", "--diff", "diffs", "--atol", 3)
    assert [each.name for each in (tmp_path / "diffs").iterdir()] == ["notes.txt"]


def test_templates_are_built_and_detected_under_one_spelling(tmp_path):
    Image.open(SAMPLES / "coins.png").save(tmp_path / "c.png")
    rows = ["image,part,x,y,width,height", "c.png,pi\u00e8ce,75,170,55,50", "c.png,pie\u0300ce,130,172,50,48"]
    (tmp_path / "boxes.csv").write_text("\n".join(rows), "utf-8")
    assert recon.build_templates(tmp_path / "boxes.csv", tmp_path / "parts") == {"pi\u00e8ce": 2}
    (part,) = recon.detect(sample("coins")[150:235, 65:140], tmp_path / "parts", scale_range=(0.9, 1.1))
    assert part.box.overlap(recon.Box(10, 20, 55, 50)) > 0.8 * part.box.area


@pytest.mark.parametrize(
    "call",
    [
        lambda: recon.fill_file(3, "a.png"),
        lambda: recon.fill_file("a.png", "b.png", qualty="fast"),
        lambda: recon.fill_file("a" * 300, "b.png"),
        lambda: recon.fill_points([0, 1], [0], [1, 2]),
        lambda: recon.fill_points([0, 1], [0, 1], [1, 2], size=3),
        lambda: recon.fill_points([], [], []),
        lambda: recon.compare(np.ones(3), np.ones(3), atol="x"),
        lambda: recon.detect(np.ones((9, 9)), None),
        lambda: recon.detect(np.ones((9, 9)), "face", grow=2),
        lambda: recon.build_templates(None, "parts"),
        lambda: recon.fill(np.ones((4, 4)), smoothness=3),
        lambda: recon.fill(np.ones((4, 4)), nodata="x"),
        lambda: recon.fill(np.ones((4, 4)), threads="2"),
        lambda: recon.fill([[1, 2], [3]]),
    ],
)
def test_a_wrong_argument_is_an_input_error(call):
    with pytest.raises(recon.InputError):
        call()
