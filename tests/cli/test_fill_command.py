import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import ROOT, SAMPLES, camera, field, rms, thin, with_hole
from PIL import Image

import recon

GOLDEN = {
    "fast.png": ("camera-sparse.png", "--quality", "fast"),
    "balanced.png": ("camera-sparse.png",),
    "face.png": ("portrait-sparse.png", "--templates", "face"),
}


def test_golden_images(cli):
    """After a change that is meant to alter results, copy the new images from the folder that the failure names."""
    for name, (source, *flags) in GOLDEN.items():
        cli("fill", SAMPLES / source, "-o", f"new/{name}", *flags)
    cli(
        "compare",
        Path("new").resolve(),
        ROOT / "tests" / "golden",
        "--atol",
        3,
        "--max-differing",
        10,
        "--min-psnr",
        45,
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "npy", "fits", "webp", "csv"])
def test_degrade_then_fill(cli, suffix):
    Image.fromarray(camera(64).astype("u1")).save("truth.png")
    cli("degrade", "truth.png", "-o", f"sparse.{suffix}", "--keep", 0.4, "--noise", 3, "--hole", "2,3,6,5", "--seed", 1)
    cli("fill", f"sparse.{suffix}", "-o", "full.npy", "--report", "report.json")
    assert rms(np.atleast_3d(np.load("full.npy"))[..., 0], camera(64)) < 14
    assert json.loads(Path("report.json").read_text())["counts"]["observed"] == pytest.approx(0.4 * 64**2, rel=0.05)


def test_the_command_and_the_function_agree(cli):
    np.save("in.npy", sparse := thin(camera(48), 0.3, 4).astype("f4"))
    cli("fill", "in.npy", "-o", "out.tif", "--uncertainty", "sd.tif", "--noise", 4)
    result = recon.fill(sparse, noise=4, uncertainty=True)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), result.image)
    np.testing.assert_array_equal(tifffile.imread("sd.tif"), result.uncertainty)


def test_report_and_figure(cli):
    shutil.copy(SAMPLES / "portrait-sparse.png", name := "$a_{b^$.png")
    said = cli("fill", name, "-o", "out.png", "--templates", "face", "--report", "r.json", "--figure", "f.png").stderr
    assert "transparency" in said and "right_eye (invented)" in said
    report = json.loads(Path("r.json").read_text())
    assert (report["format"], report["input"], report["convergence"]["converged"]) == (1, name, True)
    assert report["counts"]["observed"] + report["counts"]["filled"] == 92 * 112
    assert sum(report["weights"].values()) == pytest.approx(1)
    assert {"name", "box", "variant", "probability", "observed", "invented"} <= set(report["parts"][0])
    assert Image.open("out.png").mode == "L" and np.std(Image.open("f.png")) > 10


def test_a_stack_is_filled_page_by_page(cli):
    truth = np.stack([field((30, 40), seed=seed) for seed in range(3)]).astype("f4")
    tifffile.imwrite(
        "in.tif", np.stack([with_hole(page, 5 * i, 9, 4, 4) for i, page in enumerate(truth)]), photometric="minisblack"
    )
    cli("fill", "in.tif", "-o", "out.tif", "--report", "r.json")
    assert np.abs(tifffile.imread("out.tif") - truth).max() < 3
    assert len(json.loads(Path("r.json").read_text())["pages"]) == 3


def test_a_table_records_its_pixel_size(cli):
    Path("p.xyz").write_text("".join(f"{x * 0.5} {y * 0.5} {y}\n" for x in range(0, 21, 2) for y in range(0, 11, 2)))
    cli("fill", "p.xyz", "--pixel-size", 0.5, "--y-up", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].tags[33550].value == (0.5, 0.5, 0)
        np.testing.assert_allclose(file.asarray()[:, 4], np.arange(10, -1, -1), atol=0.3)


def test_table_options_on_an_image_draw_a_warning(cli):
    np.save("in.npy", with_hole(field((8, 8)), 2, 2, 1, 1))
    assert "do not apply" in cli("fill", "in.npy", "-o", "out.npy", "--pixel-size", 2).stderr


def test_a_table_without_a_header_points_to_columns(cli):
    Path("p.csv").write_text("1,10,20,5.5,GRND\n2,12,21,5.7,TREE\n")
    assert "--columns" in cli("fill", "p.csv", "-o", "out.tif", status=2).stderr


def test_clipping_is_reported(cli):
    np.save("in.npy", with_hole(np.tile(np.arange(250.0, 260), (8, 1)), 2, 2, 1, 1))
    assert "32 values were clipped" in cli("fill", "in.npy", "-o", "out.png", "--dtype", "uint8").stderr


def test_an_empty_mask_passes_through_with_a_warning(cli):
    Image.new("L", (256, 256)).save("mask.png")
    assert "unchanged" in cli("fill", SAMPLES / "camera.png", "--mask", "mask.png", "-o", "out.png").stderr
    cli("compare", "out.png", SAMPLES / "camera.png")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["zeros.png"], "25% of its pixels are 0. Try --nodata 0."),
        (["absent.png"], "Cannot read absent.png"),
        (["points.XLSX"], "Save it as CSV"),
        (["zeros.png", "--mask", "."], "{stem}.png"),
        (["zeros.png", "--nodata", "0", "--report", "{stem}.json"], "one report"),
        (["old.tif"], "is an input"),
        (["zeros.png", "--nodata", "0", "--uncertainty", "sd.png"], "needs TIFF"),
        (["zeros.png", "--nodata", "0", "--report", "old.tif"], "written twice"),
        (["zeros.png", "--nodata", "0", "--templates", "absent"], "absent does not exist"),
        (["zeros.png", "--nodata", "0", "--max-pixels", "10"], "--max-pixels"),
        (["zeros.png", "--nodata", "0", "--smoothness", "0,0,0"], "not all 0"),
        (["zeros.png", "--nodata", "0", "--max-memory", "1M"], "at least 512M"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(cli, words, message):
    Image.fromarray(np.tile(np.arange(4, dtype="u1"), (4, 1))).save("zeros.png")
    Path("old.tif").write_bytes(b"old")
    said = cli("fill", *words, "-o", "old.tif", "--overwrite", status=2).stderr
    assert message in said and said.count("\n") == 1
    assert Path("old.tif").read_bytes() == b"old"


def test_a_format_that_is_only_read_gives_a_png(cli):
    Image.fromarray(np.eye(8, dtype="u1") * 200 + 9).save("in.gif")
    cli("fill", "in.gif", "--hole", "2,2,2,2", "--out-dir", "out", "--quality", "fast")
    assert [each.name for each in Path("out").iterdir()] == ["in.png"]


def test_an_existing_output_needs_a_flag(cli):
    Path("out.png").write_bytes(b"old")
    assert "--overwrite" in cli("fill", SAMPLES / "camera-sparse.png", "-o", "out.png", status=2).stderr
    cli("fill", SAMPLES / "camera-sparse.png", "-o", "out.png", "--skip-existing")
    assert Path("out.png").read_bytes() == b"old"


def test_help_loads_no_numerical_library():
    code = "import sys, recon.cli; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_summary_says_what_became_of_a_wide_hole(cli):
    cli("degrade", SAMPLES / "astronaut.png", "-o", "in.png", "--hole", "5,5,30,30")
    smooth = cli("fill", "in.png", "-o", "a.png", "--quality", "fast", "--templates", "face").stderr
    assert "900 pixels in wide holes were filled smoothly; --texture" in smooth and "--place" in smooth
    sharp = cli("fill", "in.png", "-o", "b.png", "--report", "r.json").stderr
    assert "900 pixels is invented" in sharp and "smoothly" not in sharp and "--place" not in sharp
    assert json.loads(Path("r.json").read_text())["counts"]["textured"] == 900


def test_the_summary_names_a_dropped_prior_and_no_overshoot(cli):
    words = (SAMPLES / "camera-sparse.png", "--quality", "fast", "--reference", SAMPLES / "camera.png")
    said = cli("fill", *words, "--symmetry", "up-down", "-o", "out.png").stderr
    assert "Dropped, as no help on validation pixels: symmetry." in said and "clipped" not in said
