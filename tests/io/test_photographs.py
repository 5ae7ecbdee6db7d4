import base64
import io
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps, IptcImagePlugin, PngImagePlugin
from scipy import ndimage

from recon.io import formats
from recon.io.formats import tiff

NOISE = np.random.default_rng(0).standard_normal((75, 101, 4))  # The sides are no multiples of a block.
SMOOTH = ndimage.gaussian_filter(NOISE, (5, 5, 0))
INKS = (128 + 900 * SMOOTH + 6 * NOISE[..., :1]).clip(0, 255).astype("u1")
RGB = np.ascontiguousarray(INKS[..., :3])
PICTURE, CMYK = Image.fromarray(RGB), Image.frombytes("CMYK", (101, 75), INKS.tobytes())
IPTC = b"\x1c\x02\x78\0\x09A caption\x1c\x02\x19\0\x03sea\x1c\x02\x19\0\x03sky\x1c\x02\x74\0\x05Owner"
CAPTIONS = {(2, 120): b"A caption", (2, 25): [b"sea", b"sky"], (2, 116): b"Owner"}
FILL = ("--hole", "9,9,6,6", "--quality", "fast")


def encoded(picture=PICTURE, kind="JPEG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def resource(code, data):
    return b"8BIM" + struct.pack(">H4sI", code, b"\x02ab", len(data)) + data + bytes(len(data) % 2)


def photoshop(*resources):
    return segment(0xED, b"Photoshop 3.0\0" + b"".join(resources))


def exif_with(details, **main):
    exif = Image.Exif()
    exif.endian = main.get("endian", ">")
    exif.update({0x13B: "Artist", 0x8769: details, 0x8825: {1: "N", 2: (52.0, 30.0, 1.5)}})
    return exif


PREVIEW = encoded(PICTURE.resize((24, 18)))
TEXT = base64.b64encode(PREVIEW)
JPEGS = {
    "4:2:0": encoded(quality=60),
    "4:2:2": encoded(quality=98, subsampling=1),
    "4:4:0": imagecodecs.jpeg8_encode(RGB, 80, subsampling="440"),
    "progressive": encoded(progressive=True),
    "restarts": encoded(restart_marker_blocks=3),
    "three tables": encoded(qtables=[[3] * 64, range(2, 66), [9] * 64]),
    "tables of 16 bits": encoded(qtables=[[2] * 40 + [400] * 24]),
    "many segments": encoded(extra=segment(0xFE, b"said") * 300),
    "grey": encoded(PICTURE.convert("L"), subsampling=2),
    "RGB": encoded(keep_rgb=True),
    "CMYK": encoded(CMYK, dpi=(300, 300)),
    "YCCK": imagecodecs.jpeg8_encode(INKS, 80, colorspace="CMYK", outcolorspace="YCCK"),
}


@pytest.mark.parametrize("kind", JPEGS)
def test_only_the_blocks_that_change_are_encoded_again(tmp_path, kind):
    (tmp_path / "a.jpg").write_bytes(JPEGS[kind])
    raster = formats.read(tmp_path / "a.jpg", inks=True)
    page = raster.pages[0].copy()
    page[48:, 64:] = (ramp := np.arange(37)[:, None] + [30, 200, 90, 140][: raster.channels])
    assert formats.write(tmp_path / "b.jpg", replace(raster, pages=[page])) == []
    with Image.open(tmp_path / "a.jpg") as old, Image.open(tmp_path / "b.jpg") as new:
        assert (new.mode, new.quantization, new.layer) == (old.mode, old.quantization, old.layer)
        assert new.info.get("dpi") == old.info.get("dpi")
        changed = np.atleast_3d(np.array(old) != np.array(new)).any(2)
        assert not changed[:47].any() and not changed[:, :63].any()  # Chroma is interpolated across one pixel.
        assert np.abs(np.atleast_3d(new)[50:, 66:] - ramp[2:]).max() <= 5
    assert (tmp_path / "b.jpg").stat().st_size <= 1.05 * len(JPEGS[kind])


@pytest.mark.parametrize("turn", range(2, 9))
def test_a_turned_jpeg_keeps_its_blocks_and_its_orientation(tmp_path, turn):
    exif = exif_with({0xA002: 101, 0xA003: 75})
    exif[0x112] = turn
    PICTURE.save(tmp_path / "a.jpg", exif=exif, dpi=(100, 200))
    raster = formats.read(tmp_path / "a.jpg")
    page = raster.pages[0].copy()
    page[:20, :20] = 240
    formats.write(tmp_path / "b.jpg", replace(raster, pages=[page]))
    with Image.open(tmp_path / "b.jpg") as result:
        assert result.getexif().get_ifd(0x8769) == {0xA002: 101, 0xA003: 75} and result.info["dpi"] == (100, 200)
        shown = np.array(ImageOps.exif_transpose(result))
    assert shown[:10, :10].min() > 220 and np.array_equal(shown[40:], page[40:])


def test_a_video_frame_without_huffman_tables_is_encoded_whole(cli):
    content = encoded()
    Path("in.jpg").write_bytes(content[: content.index(b"\xff\xc4")] + content[content.index(b"\xff\xda") :])
    assert "lossy" in cli("fill", "in.jpg", "-o", "out.jpg", *FILL).stderr
    assert np.abs(np.array(Image.open("out.jpg"), int) - Image.open("in.jpg")).mean() < 2


def test_a_filled_jpeg_is_the_same_away_from_the_hole(cli):
    Path("in.jpg").write_bytes(JPEGS["4:2:0"])
    assert "Warning" not in cli("fill", "in.jpg", "-o", "out.jpg", *FILL).stderr
    changed = (np.array(Image.open("in.jpg")) != np.array(Image.open("out.jpg"))).any(2)
    assert changed[9:15, 9:15].any() and changed.sum() == changed[:17, :17].sum()


def test_a_picture_that_passes_through_is_copied(cli):
    suffixes = ["jpg", "png", "webp", "avif", "tif"]
    Path("in").mkdir()
    for suffix in suffixes:
        (CMYK if suffix == "tif" else PICTURE).save(f"in/a.{suffix}", exif=exif_with({0x927C: b"note"}).tobytes())
    assert "does not keep" not in cli("fill", "in", "--out-dir", "out").stderr
    for suffix in suffixes:
        assert Path(f"out/a.{suffix}").read_bytes() == Path(f"in/a.{suffix}").read_bytes(), suffix


def test_a_picture_that_is_only_clipped_is_not_copied(cli):
    PICTURE.save("in.png")
    cli("fill", "in.png", "--nodata", "1,2,3", "--bounds", "0,100", "-o", "out.png")
    assert np.array(Image.open("out.png")).max() == 100


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("big", [False, True])
def test_captions_go_from_jpeg_to_tiff_and_back(tmp_path, monkeypatch, endian, big):
    monkeypatch.setattr(tiff, "MAX_CLASSIC_BYTES", 0 if big else tiff.MAX_CLASSIC_BYTES)
    details = {0x829A: 0.004, 0x9003: "2020:01:02 03:04:05", 0x8827: 400, 0xA005: {1: "R98"}}
    exif, path = exif_with(details, endian=endian), resource(2000, b"path.")
    exif.update({0x10E: "A title", 0x4746: 4})
    PICTURE.save(tmp_path / "a.jpg", exif=exif, extra=photoshop(path, resource(0x404, IPTC)), xmp=b"<x>said</x>")
    for source, target in (("a.jpg", "b.tif"), ("b.tif", "c.tif"), ("c.tif", "d.jpg")):
        assert formats.write(tmp_path / target, formats.read(tmp_path / source)) == []
    with tifffile.TiffFile(tmp_path / "c.tif") as file:
        tags = file.pages.first.tags
        assert tags["ExifTag"].value["ExposureTime"] == 0.004 and tags["GPSTag"].value["GPSLatitudeRef"] == "N"
        assert tags["Artist"].value == "Artist" and tags[33723].value == IPTC and file.is_bigtiff == big
        np.testing.assert_array_equal(file.asarray(), Image.open(tmp_path / "a.jpg"))
    with Image.open(tmp_path / "d.jpg") as result:
        exif = result.getexif()
        assert IptcImagePlugin.getiptcinfo(result) == CAPTIONS and result.info["photoshop"][2000] == b"path."
        assert (exif[0x10E], exif[0x4746], exif.get_ifd(0x8825)[2]) == ("A title", 4, (52, 30, 1.5))
        assert exif.get_ifd(0x8769)[0x8827] == 400 and exif.get_ifd(0xA005) == {1: "R98"}
        assert result.info["xmp"] == b"<x>said</x>"


def test_a_big_endian_tiff_keeps_its_exif_and_iptc_but_no_thumbnail(cli):
    grey = Image.frombytes("I;16B", (101, 75), (RGB[..., 0] * np.uint16(200)).astype(">u2").tobytes())
    exif = exif_with({0x8827: 400, 0x9286: b"UNICODE\0" + "été".encode("utf-16-be"), 0x927C: PREVIEW})
    exif[34377] = resource(0x40C, PREVIEW) + resource(0x404, IPTC)
    grey.save("in.tif", exif=exif.tobytes())
    assert "keep the input's thumbnail, maker note." in cli("fill", "in.tif", "-o", "out.tif", *FILL).stderr
    with Image.open("out.tif") as result:
        assert result.getexif().get_ifd(0x8769) == {0x8827: 400, 0x9286: b"UNICODE\0" + "été".encode("utf-16-le")}
        assert IptcImagePlugin.getiptcinfo(result) == CAPTIONS
    assert PREVIEW not in Path("out.tif").read_bytes()


def in_xmp(inner):
    return b'<x:xmpmeta><rdf:Description dc:title="A title that is kept" ' + inner + b"</rdf:Description></x:xmpmeta>"


def png_with(kind, data):
    (info := PngImagePlugin.PngInfo()).add_itxt(kind, data, zip=True)
    return encoded(kind="PNG", pnginfo=info)


WRAPPED = base64.encodebytes(PREVIEW).replace(b"\n", b"&#xA;")
HIDING_PLACES = {
    "attribute": (encoded(xmp=in_xmp(b'GImage:Data="%s">' % TEXT)), "pictures in XMP"),
    "other prefix": (encoded(xmp=in_xmp(b"><ns1:Original>%s</ns1:Original>" % WRAPPED)), "pictures in XMP"),
    "WebP": (encoded(kind="WEBP", xmp=in_xmp(b'a:b="data:image/jpeg;base64,%s">' % TEXT)), "pictures in XMP"),
    "packed XMP": (png_with("XML:com.adobe.xmp", in_xmp(b'a:b="%s">' % TEXT).decode()), "pictures in XMP"),
    "PNG text": (png_with("source", TEXT.decode()), "old previews and profiles in text"),
    "after a PNG": (encoded(kind="PNG") + PREVIEW, "appended data"),
    "extended": (encoded(extra=segment(0xE1, b"http://ns.adobe.com/xmp/extension/\0" + TEXT)), "extended XMP"),
    "maker note": (encoded(exif=exif_with({0x927C: b"OLYMP\0" + PREVIEW[2:]})), "maker note"),
    "private tag": (encoded(exif=exif_with({0xC000: PREVIEW})), "thumbnail"),
    "resource": (encoded(extra=photoshop(resource(0x40C, PREVIEW))), "thumbnail"),
    "IPTC": (
        encoded(extra=photoshop(resource(0x404, b"\x1c\x02\xca" + len(PREVIEW).to_bytes(2) + PREVIEW))),
        "thumbnail",
    ),
    "JFXX": (encoded(extra=segment(0xE0, b"JFXX\0\x10" + PREVIEW)), "thumbnail"),
    "segment": (encoded(extra=segment(0xE4, PREVIEW)), "segment APP4"),
    "comment": (encoded(comment=TEXT), "picture in a comment"),
    "MPF": (encoded(kind="MPO", save_all=True, append_images=[PICTURE.resize((24, 18))]), "further pictures"),
    "video": (encoded(xmp=in_xmp(b'GCamera:MotionPhoto="1">')) + b"\0\0\0\x18ftypmp42" + PREVIEW, "appended video"),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_no_copy_of_the_picture_stays_behind(tmp_path, place, suffix):
    content, name = HIDING_PLACES[place]
    (tmp_path / "a").write_bytes(content)
    path = tmp_path / f"b.{suffix}"
    assert formats.write(path, formats.read(tmp_path / "a")) == [name]
    written = path.read_bytes() + str(Image.open(path).info).encode()
    assert not any(each in written for each in (PREVIEW[-60:], TEXT[-40:], TEXT[:40], b"MotionPhoto"))
    assert (b"A title that is kept" in written) == (name == "pictures in XMP" or place == "video")


def test_what_is_too_long_for_a_jpeg_is_named(tmp_path):
    items = b"<rdf:li>xmp.did:0123456789abcdef</rdf:li>" * 2000
    for name, lost in ((b"photoshop:DocumentAncestors", "history in XMP"), (b"a:b", "XMP, which is too long for JPEG")):
        PICTURE.save(tmp_path / "a.webp", xmp=in_xmp(b"><%s>%s</%s>" % (name, items, name)))
        assert formats.write(tmp_path / "b.jpg", formats.read(tmp_path / "a.webp")) == [lost]
        assert (b"A title" in (tmp_path / "b.jpg").read_bytes()) == (name != b"a:b")


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
def test_inks_keep_their_profile_and_become_rgb_by_name(tmp_path, suffix):
    profile = bytes(16) + b"CMYK" + bytes(70_000)
    CMYK.save(tmp_path / "a.tif", icc_profile=profile)
    raster = formats.read(tmp_path / "a.tif", inks=True)
    assert formats.write(tmp_path / f"b.{suffix}", raster) == []
    with Image.open(tmp_path / f"b.{suffix}") as result:
        assert (result.mode, result.info["icc_profile"]) == ("CMYK", profile)
        assert np.abs(np.array(result, int) - INKS).mean() <= (2 if suffix == "jpg" else 0)
    assert formats.write(tmp_path / "c.png", raster) == ["CMYK inks", "CMYK profile"]
    np.testing.assert_array_equal(Image.open(tmp_path / "c.png"), CMYK.convert("RGB"))


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_a_phones_picture_is_turned_upright_once(cli, suffix):
    Path("in").mkdir()
    exif = exif_with({0x8827: 400})
    exif[0x112] = 6
    if suffix == "heic":
        pillow_heif.from_bytes("RGB", PICTURE.size, RGB.tobytes()).save("in/a.heic", quality=95, exif=exif.tobytes())
    else:
        PICTURE.save("in/a.avif", quality=95, exif=exif)
    cli("fill", "in", "--out-dir", "out", *FILL)
    with Image.open(next(Path("out").iterdir())) as result:
        assert result.getexif().get_ifd(0x8769)[0x8827] == 400
        assert np.abs(np.array(ImageOps.exif_transpose(result), int) - np.rot90(RGB, -1)).mean() < 3


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_ten_bits_are_not_cut_to_eight(tmp_path, suffix):
    levels = np.dstack([np.arange(1024, dtype="u2").reshape(32, 32)] * 3)
    if suffix == "heic":
        picture = pillow_heif.from_bytes("RGB;16", (32, 32), (levels << 6).tobytes())
        picture.save(tmp_path / "a.heic", quality=-1, chroma=444)
    else:
        (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(levels, 100, bitspersample=10))
    formats.write(tmp_path / "b.avif", formats.read(tmp_path / f"a.{suffix}"))
    np.testing.assert_allclose(formats.read(tmp_path / "b.avif").array() / 65535 * 1023, levels, atol=0.2)


def test_a_folders_pictures_that_cannot_be_read_are_named_failures(tmp_path):
    (tmp_path / "in").mkdir()
    PICTURE.save(tmp_path / "in/a.png")
    PICTURE.save(tmp_path / "in/b.NEF", "TIFF")
    PICTURE.save(tmp_path / "in/c.tga")
    pillow_heif.from_pillow(PICTURE).save(tmp_path / "in/d.HEIC")
    (tmp_path / "pillow_heif.py").write_text("raise ImportError")  # `python -m` finds this before the real one.
    words = [sys.executable, "-m", "recon", "fill", "in", "--out-dir", "out", *FILL]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and [each.name for each in (tmp_path / "out").iterdir()] == ["a.png"]
    assert all(each in done.stderr for each in ("b.NEF is a camera's raw", "c.tga is not", "d.HEIC", ".[heic]"))
