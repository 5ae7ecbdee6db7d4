import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from helpers import camera, geotiff
from PIL import Image

import recon


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 1),
        (["--atol", 0.009], 1),
        (["--atol", 0.02], 0),
        (["--min-psnr", 60], 0),
        (["--min-psnr", 200], 1),
        (["--min-ssim", 0.99], 0),
    ],
)
def test_tolerances(cli, flags, status):
    np.save("a.npy", golden := camera(32).astype("f4"))
    golden[5, 6] += 0.01
    tifffile.imwrite("b.tif", golden)
    figures = json.loads(cli("compare", "b.tif", "a.npy", "--json", "--diff", "d.png", *flags, status=status).stdout)
    assert (figures["same"], figures["images"][0]["differing"]) == (status == 0, 1)
    assert np.argwhere(np.array(Image.open("d.png"))).tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ([[np.nan, 1]], [[np.nan, 1]], 0),
        ([[np.nan, 1]], [[0.0, 1]], 1),
        ([[1, 2]], [[1], [2]], 1),
        ([[2**60, 1]], [[2**60 + 3, 1]], 1),
        (np.uint8([[0, 1]]), np.uint8([[255, 1]]), 1),
        (np.uint8([[0, 1]]), [[0.0, 1]], 0),
    ],
)
def test_holes_shapes_and_types(cli, a, b, status):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert (
        bool(
            json.loads(cli("compare", "a.npy", "b.npy", "--atol", 2, "--json", status=status).stdout)["images"][0][
                "faults"
            ]
        )
        == status
    )


def test_folders(cli):
    for path, value in {"a/x.npy": 1, "b/x.npy": 1, "a/in/y.npy": 1, "b/in/y.npy": 2, "b/z.npy": 1}.items():
        Path(path).parent.mkdir(exist_ok=True)
        np.save(path, [[value]])
    assert "z.npy: it is missing from a" in cli("compare", "a", "b", "--diff", "d", status=1).stderr
    assert list(Path("d").rglob("*.png")) == [Path("d/in/y.npy.diff.png")]
    cli("compare", "a/x.npy", "absent.npy", status=2)


GREY = camera(32).astype("u1")
COLOUR = np.dstack([GREY, GREY[::-1], GREY.T])


def save(name, pixels):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name)


def opaque(pixels):
    return np.dstack([pixels, np.full_like(GREY, 255)])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (opaque(COLOUR), COLOUR),
        (GREY, np.dstack([GREY] * 3)),
        (opaque(GREY), GREY),
        (GREY, opaque(np.dstack([GREY] * 3))),
        (np.dstack([GREY, GREY.T]), np.dstack([GREY] * 3 + [GREY.T])),
    ],
)
def test_opaque_alpha_and_grey_as_rgb_are_no_difference_and_hide_none(cli, a, b):
    save("a.png", a)
    save("b.png", b)
    cli("compare", "a.png", "b.png")
    cli("compare", "b.png", "a.png")
    for channel in range(np.atleast_3d(b).shape[2]):
        changed = b.copy()
        np.atleast_3d(changed)[3, 4, channel] ^= 1
        save("b.png", changed)
        assert "1 pixels differ" in cli("compare", "a.png", "b.png", status=1).stderr


def test_an_opaque_alpha_flatters_no_score(cli):
    for name, pixels in {"a": COLOUR, "b": COLOUR // 2}.items():
        save(f"{name}.png", pixels)
        save(f"{name}4.png", opaque(pixels))
    plain, with_alpha = (recon.compare(f"a{each}.png", f"b{each}.png", min_ssim=0) for each in ("", "4"))
    assert (plain.psnr, plain.ssim) == (with_alpha.psnr, with_alpha.ssim)
    assert recon.compare(opaque(COLOUR), "a.png")
    assert not recon.compare(np.dstack([COLOUR, GREY]), "a.png")


@pytest.mark.parametrize(
    ("a", "b", "tolerance"),
    [
        ([[np.inf, 1]], [[-np.inf, 1]], {}),
        ([[np.inf, 1]], [[np.nan, 1]], {}),
        ([[1e-200, 0]], [[0, 1e-200]], {"min_psnr": 40}),
        ([[1e300, 0]], [[0, 1.0]], {"min_ssim": 0.9}),
        (np.int64([[2**60 + 1]]), np.uint64([[2**60]]), {}),
    ],
)
def test_extreme_values_do_not_pass(a, b, tolerance):
    assert not recon.compare(a, b, **tolerance)
    assert recon.compare(b, b, **tolerance)


def test_a_stack_s_axes_count(cli):
    tifffile.imwrite("a.tif", np.zeros((2, 5, 8, 8), "u1"))
    tifffile.imwrite("b.tif", np.zeros((5, 2, 8, 8), "u1"))
    assert "shapes differ" in cli("compare", "a.tif", "b.tif", status=1).stderr


def test_every_image_of_a_fits_file_counts(cli):
    for name, later in {"a": [GREY], "same": [GREY], "other": [GREY.T], "fewer": []}.items():
        fits.HDUList([fits.PrimaryHDU(GREY), *map(fits.ImageHDU, later)]).writeto(f"{name}.fits")
    cli("compare", "a.fits", "same.fits")
    cli("compare", "a.fits[0]", "other.fits[0]")
    assert "in a.fits[1]" in cli("compare", "a.fits", "other.fits", status=1).stderr
    assert "more images" in cli("compare", "a.fits", "fewer.fits", status=1).stderr


def test_pictures_that_are_not_read_must_have_the_same_bytes(cli):
    for name, last in {"a": b"x", "b": b"y"}.items():
        Path(f"{name}.pgm").write_bytes(b"P5 1 1 255 aP5 1 1 255 " + last)
    cli("compare", "a.pgm", "a.pgm")
    cli("compare", "a.pgm", "b.pgm", status=1)


def test_a_map_s_colours_count(cli):
    for name, colour in {"a.tif": (255, 0, 0), "b.tif": (0, 0, 255)}.items():
        with geotiff(name, np.ones((8, 8), "u1"), photometric="palette") as file:
            file.write_colormap(1, {1: colour})
    assert "colours differ" in cli("compare", "a.tif", "b.tif", status=1).stderr


def test_no_file_of_a_folder_is_passed_over_but_notes(cli):
    for folder in "ab":
        save(f"{folder}/x.png", GREY)
        for name, text in {"notes.txt": folder, "run.jsonl": folder, ".DS_Store": folder, "y.unknown": "y"}.items():
            Path(folder, name).write_text(text)
    cli("compare", "a", "b")
    for name in ("z.unknown", "z.exr", "z.svg", "z.heic", "z.png", "z"):
        for folder in "ab":
            Path(folder, name).write_text(folder)
        said = cli("compare", "a", "b", "--diff", "d", status=1).stderr
        assert "x.png: equal" in said and f"{name}: equal" not in said and f"a/{name}: " in said
        for folder in "ab":
            Path(folder, name).unlink()


def test_links_in_folders_are_followed(cli):
    for folder, pixels in {"a": GREY, "b": GREY.T}.items():
        save(f"{folder}-shots/x.png", pixels)
        Path(folder).mkdir()
        Path(folder, "shots").symlink_to(f"../{folder}-shots")
        Path(folder, "loop").symlink_to(".")
        Path(folder, "gone.png").symlink_to("absent.png")
    images = json.loads(cli("compare", "a", "b", "--json", status=1).stdout)["images"]
    assert [each["first"] for each in images if each["faults"]] == ["a/gone.png", "a/shots/x.png"]


def test_ignored_regions_count_nowhere(cli):
    changed, mask = GREY.astype("f4"), np.zeros(GREY.shape, bool)
    changed[2:5, 10:20], changed[20, 7], mask[20, 7] = 1e6, np.nan, True
    np.save("a.npy", changed)
    save("b.png", GREY)
    save("mask.png", mask)
    both = "--ignore", "10,2,10,3", "--ignore", "mask.png"
    cli("compare", "a.npy", "b.png", *both, "--min-ssim", 0.9999, "--min-psnr", 99, "--diff", "d.png")
    assert not np.array(Image.open("d.png")).any()
    cli("compare", "a.npy", "b.png", *both[:2], status=1)
    assert "3 pixels" in cli("compare", "a.npy", "b.png", "--ignore", "10,2,9,3", *both[2:], status=1).stderr
    assert recon.compare(changed, GREY, ignore=[(10, 2, 10, 3), mask])
    assert recon.compare(GREY, changed, ignore=[(10, 2, 10, 3), "mask.png"])
    changed[0, 0] += 200  # The ignored million is not the peak.
    assert not recon.compare(GREY, changed, ignore=[(10, 2, 10, 3), mask], min_psnr=40)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["0,0,99,99"], "covers all"),
        (["50,50,5,5"], "covers nothing"),
        (["1,2,3"], "--ignore takes"),
        (["absent.png"], "absent.png"),
        (["small.png"], "8 x 8"),
        (["small.png", "--diff", "small.png"], "written over"),
    ],
)
def test_a_wrong_region_is_refused(cli, words, cause):
    save("a.png", GREY)
    save("small.png", np.eye(8, dtype=bool))
    assert cause in cli("compare", "a.png", "a.png", "--ignore", *words, status=2).stderr


def test_a_box_holds_for_folders_of_several_sizes(cli):
    changed = GREY.copy()
    changed[20:24, 20:24] = changed[0, 0] = 255
    for folder, pixels in {"a": GREY, "b": changed}.items():
        save(f"{folder}/large.png", pixels)
        save(f"{folder}/small.png", GREY[:8, :8])
    cli("compare", "a", "b", "--ignore", "20,20,4,4", "--ignore", "0,0,1,1")
    cli("compare", "a", "b", "--ignore", "20,20,4,4", "--diff", "d", status=1)
    assert np.argwhere(np.array(Image.open("d/large.png.diff.png"))).tolist() == [[0, 0]]
    cli("compare", "a", "b", "--ignore", "absent.png", status=2)


@pytest.mark.parametrize("suffix", ["png", "gif", "webp", "avif"])
def test_every_frame_and_the_speed_of_an_animation_count(cli, suffix):
    for name, (last, duration) in {"a": (GREY.T, 80), "b": (GREY.T, 80), "c": (~GREY, 80), "d": (GREY.T, 200)}.items():
        first, *later = map(Image.fromarray, (GREY, GREY[::-1], last))
        first.save(f"{name}.{suffix}", save_all=True, append_images=later, duration=duration)
    cli("compare", f"a.{suffix}", f"b.{suffix}")
    assert "pixels differ" in cli("compare", f"a.{suffix}", f"c.{suffix}", status=1).stderr
    assert "durations differ" in cli("compare", f"a.{suffix}", f"d.{suffix}", status=1).stderr


def test_a_folder_s_avif_is_compared_by_its_pixels(cli):
    for folder, pixels in {"a": COLOUR, "b": COLOUR // 2}.items():
        save(f"{folder}/x.png", GREY)
        save(f"{folder}/y.avif", pixels)
    assert "pixels differ" in cli("compare", "a", "b", status=1).stderr
    cli("compare", "a", "b", "--atol", 200)


def test_inks_count_even_where_they_give_one_colour(cli):
    for name, inks in {"a.tif": (0, 0, 0, 255), "b.tif": (90, 90, 90, 255)}.items():
        Image.new("CMYK", (8, 8), inks).save(name)
    Image.new("RGB", (8, 8)).save("black.png")
    cli("compare", "a.tif", "b.tif", status=1)
    cli("compare", "a.tif", "black.png")
