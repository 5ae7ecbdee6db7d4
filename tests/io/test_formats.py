import errno
import struct
import zlib

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from helpers import HOLED, RAMP
from PIL import Image, ImageCms, ImageOps

from recon import InputError
from recon.io import atomic, formats
from recon.io.disk import OnDisk
from recon.io.raster import Limits, Metadata, Raster

rng = np.random.default_rng(0)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RGB = rng.integers(0, 256, (20, 30, 3), "u1")
STREAMING = Limits(in_memory=0)


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [("png", dtype, count) for dtype in ("u1", "u2") for count in (1, 2, 3, 4)]
    + [("tif", dtype, count) for dtype in ("u1", "i2", "f2", "f4", "f8") for count in (1, 3, 5)]
    + [("fits", dtype, 1) for dtype in ("u1", "i1", "u2", "i2", "u4", "f4")]
    + [
        ("npy", "f8", 7),
        ("webp", "u1", 4),
        ("avif", "u1", 1),
        ("bmp", "u1", 3),
        ("ppm", "u2", 3),
        ("pgm", "u1", 1),
        ("TIFF", "?", 1),
    ],
)
def test_pixels_survive_a_round_trip(tmp_path, suffix, dtype, channels):
    page = rng.integers(0, 2 if dtype == "?" else 60_000, (20, 30, channels)).astype(dtype)
    formats.write(path := tmp_path / f"é x.{suffix}", Raster([page], alpha=channels in (2, 4)))
    read = formats.read(path)
    assert (read.dtype, read.alpha) == (dtype, channels in (2, 4))
    np.testing.assert_array_equal(read.pages[0], page)


@pytest.mark.parametrize("limits", [Limits(), STREAMING], ids=["in memory", "on disk"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"compression": "lzw", "rowsperstrip": 3}, {"tile": (16, 16), "compression": "zlib"}],
    ids=str,
)
@pytest.mark.parametrize("planar", [False, True])
def test_tiff_layouts(tmp_path, limits, options, planar):
    pixels = RGB * np.uint16(200)
    stored = np.moveaxis(pixels, 2, 0) if planar else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=2 if planar else 1, **options)
    read = formats.read(tmp_path / "a.tif", limits)
    assert isinstance(read.pages[0], OnDisk) == (limits == STREAMING)
    formats.write(tmp_path / "b.tif", read)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), stored)


@pytest.mark.parametrize("limits", [Limits(), STREAMING], ids=["in memory", "on disk"])
@pytest.mark.parametrize("suffix", ["tif", "npy", "fits"])
def test_three_pages_are_a_stack_not_a_colour_image(tmp_path, suffix, limits):
    pages = list(np.moveaxis(RGB, 2, 0)[..., None])
    formats.write(path := tmp_path / f"a.{suffix}", Raster(pages, stack=(3,)))
    np.testing.assert_array_equal(formats.read(path, limits).array(), np.moveaxis(RGB, 2, 0))


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=image.getexif(), lossless=True)
    formats.write(tmp_path / "b.png", formats.read(path))
    np.testing.assert_array_equal(
        ImageOps.exif_transpose(Image.open(tmp_path / "b.png")), ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize(
    ("suffix", "dropped"),
    [
        ("png", []),
        ("jpg", []),
        ("tif", []),
        ("avif", ["resolution"]),
        ("webp", ["resolution"]),
        ("npy", ["ICC profile", "resolution", "EXIF"]),
    ],
)
def test_metadata_is_carried_or_named_as_dropped(tmp_path, suffix, dropped):
    exif = Image.Exif()
    exif[0x013B] = "Artist"
    Image.fromarray(RGB).save(tmp_path / "a.jpg", icc_profile=PROFILE, dpi=(300, 300), exif=exif)
    path = tmp_path / f"b.{suffix}"
    assert formats.write(path, formats.read(tmp_path / "a.jpg")) == dropped
    if suffix != "npy":
        with Image.open(path) as written:
            assert written.info["icc_profile"] == PROFILE
            assert "resolution" in dropped or np.allclose(np.array(written.info["dpi"], float), 300, atol=0.01)
            assert "EXIF" in dropped or written.getexif()[0x013B] == "Artist"


def test_fits_keeps_its_headers_its_blank_and_its_other_units(tmp_path):
    science = fits.ImageHDU(RGB[..., 0].astype("u2"), fits.Header({"OBJECT": "M 51", "BLANK": -32768}), name="SCI")
    flags = fits.ImageHDU(RGB[..., 1] * np.uint16(250), name="DQ")
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"OBSERVER": "A"})), science, flags]).writeto(tmp_path / "a.fits")
    read = formats.read(tmp_path / "a.fits")
    assert (read.dtype, read.metadata.nodata) == ("u2", 0)
    formats.write(tmp_path / "b.fits", read)
    with fits.open(tmp_path / "b.fits") as units:
        assert (units[0].header["OBSERVER"], units["SCI"].header["OBJECT"], units["SCI"].header["BLANK"]) == (
            "A",
            "M 51",
            -32768,
        )
        np.testing.assert_array_equal(units["DQ"].data, flags.data)
    np.testing.assert_array_equal(formats.read(tmp_path / "b.fits").array(), RGB[..., 0])


def test_plain_pgm_keeps_its_values_and_its_maximum(tmp_path):
    (tmp_path / "a.pgm").write_text("P2\n# a comment\n2 2\n1023\n1 2\n3 1000\n")
    formats.write(tmp_path / "b.pgm", formats.read(tmp_path / "a.pgm"))
    assert (tmp_path / "b.pgm").read_bytes() == b"P5\n2 2\n1023\n" + struct.pack(">4H", 1, 2, 3, 1000)


def test_a_file_is_read_by_what_it_holds(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "PNG")
    np.testing.assert_array_equal(formats.read(tmp_path / "a.jpg").array(), RGB)


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "npy", "fits", "ppm", "webp", "bmp"])
def test_cut_and_oversized_files_are_refused(tmp_path, suffix):
    formats.write(path := tmp_path / f"a.{suffix}", Raster([np.tile(RGB, (4, 4, 1))]))
    with pytest.raises(InputError, match="--max-pixels"):
        formats.read(path, Limits(pixels=500))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"a.{suffix} cannot be read"):
        formats.read(path)


def test_the_size_is_checked_before_decoding(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 900_000, 900_000, 8, 0, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))
    with pytest.raises(InputError, match="900000 x 900000"):
        formats.read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "page"), [("a.jpg", RGB.astype("u2")), ("a.png", RGB * 0.5), ("a.bmp", RGB[..., :2]), ("a.xyz2", RGB)]
)
def test_nothing_is_cut_to_fit_a_format(tmp_path, name, page):
    with pytest.raises(InputError, match=name):
        formats.write(tmp_path / name, Raster([page], metadata=Metadata()))
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"old")
    with pytest.raises(InputError, match="No space"), atomic.writing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_a_tiff_of_four_bits_keeps_its_white_as_png(cli):
    levels = np.tile(np.arange(16, dtype="u1").repeat(3), (30, 1))
    tifffile.imwrite("in.tif", levels, bitspersample=4)
    cli("fill", "in.tif", "--hole", "9,9,2,2", "-o", "out.png", "--quality", "fast")
    np.testing.assert_array_equal(np.array(Image.open("out.png"))[0], 17 * levels[0])


def test_ome_positions_stay_images_of_their_own(cli):
    with tifffile.TiffWriter("in.ome.tif") as file:
        for position in range(2):
            file.write(np.tile(HOLED + position, (3, 2, 1, 1)), photometric="minisblack", metadata={"axes": "TCYX"})
    cli("fill", "in.ome.tif", "-o", "out.ome.tif", "--uncertainty", "sd.tif", "--quality", "fast")
    with tifffile.TiffFile("out.ome.tif") as file:
        assert [(each.axes, each.shape[:2]) for each in file.series] == [("TCYX", (3, 2))] * 2
        np.testing.assert_allclose(file.series[1].asarray()[2, 1], RAMP + 1, atol=1)


def test_a_gifs_timing_is_named_and_a_long_name_is_written(cli):
    first, *others = (Image.fromarray((RAMP + 5 * number).astype("u1")) for number in range(3))
    first.save("in.gif", save_all=True, append_images=others, duration=[70, 70, 1230])
    name = "a" + "é" * 122 + ".tif"
    assert "frame durations" in cli("fill", "in.gif", "--hole", "9,9,2,2", "-o", name, "--quality", "fast").output
    assert len(tifffile.imread(name)) == 3


def test_an_x_trans_mosaic_is_filled_colour_by_colour(cli):
    pattern = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"
    gains = np.tile(np.reshape([{"R": 40, "G": 15, "B": 4}[each] for each in pattern], (6, 6)), (8, 11))[:, :64]
    fits.writeto("in.fits", gains * HOLED, fits.Header({"BAYERPAT": pattern}))
    cli("fill", "in.fits", "-o", "out.fits", "--quality", "fast")
    np.testing.assert_allclose(fits.getdata("out.fits") / gains, RAMP, atol=3)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_the_resolution_turns_with_the_picture(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", exif=exif, dpi=(100, 200))
    np.testing.assert_allclose(formats.read(tmp_path / f"a.{suffix}").metadata.dpi, (200, 100), atol=0.1)
