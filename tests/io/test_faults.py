"""Files as people save them: what marks holes, and what becomes of the metadata."""

import gzip
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, ImageDraw, ImageFilter

from recon.io import formats
from recon.io.raster import Metadata, Raster

ROWS, COLUMNS = np.indices((48, 64))
RAMP = (100 + ROWS + COLUMNS / 2).astype("f4")
HOLE = (abs(ROWS - 20) < 4) & (abs(COLUMNS - 30) < 5)
HOLED = np.where(HOLE, np.nan, RAMP)


@pytest.fixture
def fill(cli):
    return lambda *words, status=0: cli("fill", *words, "--quality", "fast", "--overwrite", status=status).stderr


def is_ramp(name):
    return np.abs(formats.read(Path(name)).pages[0][:, :][..., 0] - RAMP).max() < 1.5


@pytest.mark.parametrize(
    "flags",
    [
        np.choose(COLUMNS % 3, [4, 16, 4096]).astype("i4"),
        np.choose(COLUMNS % 2, [1, -32768]).astype("i2"),
        np.choose(COLUMNS % 3, [1, 4, 128]).astype("u1"),
        (1 + COLUMNS % 9).astype("u2"),
        (1 + COLUMNS % 3).astype("f4"),
    ],
    ids=lambda flags: flags.dtype.name,
)
def test_flags_in_an_extension(fill, flags):
    fits.HDUList([fits.PrimaryHDU(np.where(HOLE, 1e5, RAMP)), fits.ImageHDU(flags * HOLE, name="DQ")]).writeto(
        "in.fits"
    )
    assert "flags or labels" in fill("in.fits", "--mask", "in.fits[dq]", "-o", "out.fits") and is_ramp("out.fits")


def test_extensions_are_named_in_refusals(fill):
    fits.HDUList([fits.PrimaryHDU(RAMP), fits.ImageHDU(HOLE * 1, name="MASK")]).writeto("in.fits")
    assert "in.fits[MASK]" in fill("in.fits", "-o", "out.fits", status=2)
    assert "it has PRIMARY, MASK" in fill("in.fits[SCI]", "-o", "out.fits", status=2)
    assert "is an input" in fill("in.fits[0]", "-o", "in.fits", status=2)


def test_a_soft_brush_is_cut_at_half(fill):
    brush = Image.new("L", (64, 48))
    ImageDraw.Draw(brush).ellipse((20, 12, 40, 32), 255)
    (soft := brush.filter(ImageFilter.GaussianBlur(3))).save("mask.png")
    np.save("in.npy", RAMP)
    said = fill("in.npy", "--mask", "mask.png", "-o", "out.npy")
    assert "cut at half" in said and f"Filled {np.sum(np.array(soft) > np.max(soft) / 2)} pixels" in said


@pytest.mark.parametrize("dtype", ["u2", "i8", "u8"])
def test_several_nodata_values_at_the_extremes(fill, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = RAMP.round().astype(dtype)
    values[HOLE & (COLUMNS % 2 == 0)], values[HOLE & (COLUMNS % 2 == 1)] = low, high
    np.save("in.npy", values)
    fill("in.npy", "--nodata", low, "--nodata", high, "-o", "out.npy")
    assert is_ramp("out.npy")


def test_a_marker_that_stays_unmarked_is_named(fill):
    np.save("in.npy", np.where(COLUMNS == 3, -9999, HOLED))
    assert "add --nodata -9999" in fill("in.npy", "-o", "out.npy")


def test_colour_under_transparency_stays_out(fill, cli):
    picture = np.full((48, 64, 4), (120, 120, 120, 255), "u1")
    picture[:, 35:] = (0, 255, 0, 0)
    Image.fromarray(picture).save("in.png")
    Image.fromarray(HOLE).save("mask.png")
    fill("in.png", "--mask", "mask.png", "-o", "out.png")
    result = np.array(Image.open("out.png"))
    assert np.all(result[result[..., 3] > 0][:, :3] == 120) and not result[:, 35:, 3].any()
    Image.fromarray(picture * (picture[..., 3:] > 0)).save("other.png")
    cli("compare", "in.png", "other.png")


@pytest.mark.parametrize("kind", ["premultiplied", "12 bits", "beside bands"])
def test_kinds_of_alpha(fill, kind):
    alpha, grey = np.where(HOLE, 0, np.where(ROWS == 16, 140, 255)), np.full(HOLE.shape, 200) * ~HOLE
    planes, extra = {
        "premultiplied": (np.dstack([np.rint(grey * alpha / 255)] * 3 + [alpha]).astype("u1"), ["assocalpha"]),
        "12 bits": (np.dstack([grey] * 3 + [alpha * 4095 // 255]).astype("u2"), ["unassalpha"]),
        "beside bands": (np.dstack([grey] * 3 + [alpha, grey]).astype("u1"), ["unassalpha", "unspecified"]),
    }[kind]
    tifffile.imwrite("in.tif", planes, photometric="rgb", extrasamples=extra, planarconfig="contig")
    assert "now opaque" in fill("in.tif", "-o", "out.npy")
    assert np.abs(np.load("out.npy") - 200.0).max() <= 2 and np.load("out.npy").shape[2] == planes.shape[2] - 1


def test_what_stays_missing_stays_transparent(fill):
    Image.fromarray(np.dstack([RAMP, 255 * ~(HOLE | (COLUMNS < 9))]).astype("u1")).save("in.png")
    fill("in.png", "--enclosed", "-o", "out.png")
    np.testing.assert_array_equal(np.array(Image.open("out.png"))[..., 1] == 0, COLUMNS < 9)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_classes_keep_their_palette(fill, suffix):
    picture = Image.fromarray(np.where(HOLE, 0, 1 + (COLUMNS > 30)).astype("u1"), "P")
    picture.putpalette([0, 0, 0, 200, 0, 0, 0, 0, 250])
    picture.save(f"in.{suffix}")
    fill(f"in.{suffix}", "--nodata", 0, "--classes", "-o", f"out.{suffix}")
    with Image.open(f"out.{suffix}") as result:
        assert set(np.unique(result)) == {1, 2} and result.getpalette()[:9] == picture.getpalette()[:9]


def test_the_old_thumbnail_orientation_and_sizes_go(fill):
    Image.new("L", (16, 12), 7).save(small := io.BytesIO(), "JPEG")

    def directory(entries, following):
        rows = (np.uint16([tag, 4]).tobytes() + np.uint32([1, value]).tobytes() for tag, value in entries.items())
        return np.uint16(len(entries)).tobytes() + b"".join(rows) + np.uint32(following).tobytes()

    exif = b"Exif\0\0II*\0\x08\0\0\0" + directory({256: 64, 257: 48, 274: 6}, 50)
    exif += directory({513: 80, 514: len(small.getvalue())}, 0) + small.getvalue()
    Image.fromarray(RAMP.astype("u1")).save("in.jpg", exif=exif, xmp=b'<x tiff:Orientation="6" dc:title="kept"/>')
    assert "thumbnail" in fill("in.jpg", "--nodata", 120, "-o", "out.png")
    with Image.open("out.png") as result:
        assert result.size == (48, 64) and dict(result.getexif()) == {256: 48, 257: 64, 274: 1}
        assert result.info["xmp"] == b'<x tiff:Orientation="1" dc:title="kept"/>'
    assert small.getvalue() not in Path("out.png").read_bytes()


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_axes_and_spacing_are_kept(fill, kind):
    spacing = {"spacing": 3.0, "unit": "um"} if kind == "imagej" else {"PhysicalSizeZ": 3.0}
    stack = np.broadcast_to(HOLED, (2, 2, 48, 64))
    tifffile.imwrite(
        "in.tif", stack, resolution=(2, 2), metadata={"axes": "ZCYX"} | spacing, compression="lzw", **{kind: True}
    )
    fill("in.tif", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "ZCYX" and file.pages[0].resolution == (2, 2) and file.pages[0].compression == 5
        assert file.imagej_metadata["spacing"] == 3 if kind == "imagej" else 'PhysicalSizeZ="3.0"' in file.ome_metadata


def test_packed_fits_and_its_uncertainty(fill):
    Path("in").mkdir()
    header = fits.Header({"CRVAL1": 3.0, "BUNIT": "Jy", "OBJECT": "M 51", "DATAMAX": 9})
    fits.HDUList([fits.PrimaryHDU(HOLED, header), fits.ImageHDU(RAMP, name="VAR")]).writeto("in/b.fits.gz")
    assert "DATAMAX" in fill("in", "--out-dir", "out", "--uncertainty", "{stem}-sd.fits")
    assert gzip.decompress(Path("out/b.fits.gz").read_bytes()) and is_ramp("out/b.fits.gz")
    with fits.open("b-sd.fits") as units:
        assert len(units) == 1 and units[0].header["CRVAL1"] == 3 and "OBJECT" not in units[0].header


def test_small_formats_are_what_their_suffixes_say(tmp_path):
    for name, page, magic in (("a.pbm", HOLE, b"P4"), ("a.ppm", RAMP.astype("u1"), b"P6")):
        formats.write(tmp_path / name, Raster([page[..., None]]))
        assert (tmp_path / name).read_bytes()[:2] == magic
    frames = [Image.fromarray(RAMP.astype("u1")), Image.new("RGB", (64, 48), (200, 0, 0))]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    assert formats.read(tmp_path / "a.gif").array()[1, 0, 0, :3].tolist() == [200, 0, 0]
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[16:20] = b"GRAY"
    grey = Raster([RAMP.astype("u1")[..., None]], metadata=Metadata(profile=bytes(profile)))
    assert formats.write(tmp_path / "a.webp", grey) == ["grey ICC profile"]


def test_odd_names_and_numbers_give_a_result_or_a_refusal(fill):
    np.save(name := os.fsdecode(b"caf\xe9.npy"), HOLED)
    fill(name, "-o", "x" * 250 + ".npy", "--figure", "sheet.png", "--noise", 1e30)
    Path("loop.npy").symlink_to("loop.npy")
    np.save("vast.npy", HOLED.astype("f8") * 1e306)
    Path("far.csv").write_text("x,y,value\n0.5,0,1\n1e300,1,2\n")
    for words in ([name, "-o", "x" * 300 + ".npy"], [name, "-o", "loop.npy"], ["loop.npy", "-o", "a.npy"]):
        assert fill(*words, status=2).startswith("Error: Cannot")
    assert "overflow" in fill("vast.npy", "-o", "a.npy", status=2)
    assert "coordinate of 1e+300" in fill("far.csv", "--pixel-size", 1, "-o", "a.npy", status=2)


def test_no_message_names_an_option_that_its_command_lacks(cli):
    with Path("vast.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (20_000, 20_000)})
        file.truncate(4 * 10**8 + 200)
    said = cli("degrade", "vast.npy", "-o", "a.png", status=2).stderr
    assert "past the limit" in said and "--max-pixels" not in said


def test_help_in_the_c_locale_and_sigterm(tmp_path):
    command = [sys.executable, "-m", "recon", "fill"]
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert b"Main options" in subprocess.run([*command, "--help"], env=plain, capture_output=True, check=True).stdout
    os.mkfifo(pipe := tmp_path / "in.png")
    with subprocess.Popen([*command, pipe, "-o", tmp_path / "out.png"], stderr=subprocess.PIPE) as run, pipe.open("wb"):
        run.terminate()
        assert run.wait() == 128 + signal.SIGTERM and run.stderr.read() == b"Interrupted.\n"
