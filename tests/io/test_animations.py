import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageSequence

from recon import InputError
from recon.io import formats
from recon.io.raster import Animation, Limits, Metadata, Raster

ROWS, COLUMNS = np.mgrid[:32, :40]
FRAMES = np.array([np.dstack([3 * ROWS + 20 * n, 4 * COLUMNS, 0 * ROWS + 60 * n]) for n in range(3)], "u1")
DURATIONS = [70, 40, 1230]


def save(path, frames=FRAMES, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)


@pytest.mark.parametrize(("suffix", "tolerance"), [("png", 0), ("webp", 0), ("avif", 4)])
def test_an_animation_comes_back_with_its_frames_and_timing(cli, suffix, tolerance):
    save(f"in.{suffix}", duration=DURATIONS, loop=2, lossless=True, quality=100)
    options = ("--hole", "9,9,3,3", "--quality", "fast", "--save-mask", "mask.png")
    assert "does not keep" not in cli("fill", f"in.{suffix}", "-o", f"out.{suffix}", *options).stderr
    with Image.open(f"in.{suffix}") as given, Image.open(f"out.{suffix}") as result:
        assert result.n_frames == 3 and result.info.get("loop") == given.info.get("loop")
        for old, new, duration in zip(ImageSequence.Iterator(given), ImageSequence.Iterator(result), DURATIONS):
            change = np.array(new.convert("RGB"), int) - np.array(old.convert("RGB"))
            assert np.abs(change[16:]).max() <= tolerance and new.info["duration"] == duration
    assert formats.read(Path("mask.png")).shape == (3, 32, 40)


@pytest.mark.parametrize(("loop", "plays"), [({}, 1), ({"loop": 0}, 0), ({"loop": 2}, 3)])
def test_a_gif_becomes_an_animated_png(tmp_path, loop, plays):
    save(tmp_path / "a.gif", duration=DURATIONS, **loop)
    gif = formats.read(tmp_path / "a.gif")
    assert formats.write(tmp_path / "a.png", gif) == []
    png = formats.read(tmp_path / "a.png")
    assert png.metadata.animation == Animation(tuple(DURATIONS), plays)
    np.testing.assert_array_equal(png.array(), gif.array())


def test_frames_of_16_bits_and_repeated_ones_are_kept(tmp_path):
    frames = FRAMES[[0, 0, 1]] * np.uint16(251)
    formats.write(tmp_path / "a.png", Raster(list(frames), metadata=Metadata(animation=Animation((10, 20, 30)))))
    np.testing.assert_array_equal(imagecodecs.apng_decode((tmp_path / "a.png").read_bytes()), frames)
    np.testing.assert_array_equal(formats.read(tmp_path / "a.png").array(), frames)


@pytest.mark.parametrize("mode", ["P", "L", "LA"])
@pytest.mark.parametrize("still", [False, True])
def test_frames_that_cover_a_part_are_laid_over_those_before(tmp_path, mode, still):
    pictures = [Image.fromarray(FRAMES[0]).convert(mode) for _ in range(3)]
    for number, each in enumerate(pictures):
        each.paste(each.getpixel((39, 31)), (4 * number, 3, 4 * number + 2, 9))
    pictures[0].save(tmp_path / "a.png", save_all=True, append_images=pictures[1:], default_image=still)
    read = formats.read(tmp_path / "a.png")
    expected = [np.array(each.convert("RGB" if mode == "P" else mode)) for each in pictures[still:]]
    np.testing.assert_array_equal(read.array(), expected)
    assert bool(read.metadata.lost) == still


@pytest.mark.parametrize(("disposal", "after"), [(0, [100, 0, 51, 255]), (1, [0, 0, 0, 0]), (2, [200, 0, 0, 255])])
def test_blending_and_disposal_follow_the_specification(tmp_path, disposal, after):
    def control(number, width, left, disposal, blend):
        return b"fcTL", struct.pack(">IIIIIHHBB", number, width, 1, left, 0, 1, 10, disposal, blend)

    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", 2, 1, 8, 6, 0, 0, 0)),
        (b"acTL", struct.pack(">II", 3, 0)),
        control(0, 2, 0, 0, 0),
        (b"IDAT", zlib.compress(bytes([0, *[200, 0, 0, 255] * 2]))),
        control(1, 1, 0, disposal, 1),
        (b"fdAT", b"\0\0\0\2" + zlib.compress(bytes([0, 0, 0, 102, 128]))),
        control(3, 1, 1, 0, 0),
        (b"fdAT", b"\0\0\0\4" + zlib.compress(bytes([0, 1, 2, 3, 4]))),
        (b"IEND", b""),
    ]
    parts = (len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    frames = formats.read(tmp_path / "a.png").array()[:, 0].tolist()
    assert frames[1:] == [[[100, 0, 51, 255], [200, 0, 0, 255]], [after, [1, 2, 3, 4]]]


def test_an_animation_that_is_cut_off_or_too_long_is_refused(tmp_path):
    save(path := tmp_path / "a.png")
    with pytest.raises(InputError, match="40 x 32 x 3"):
        formats.read(path, Limits(pixels=3000))
    path.write_bytes(path.read_bytes().rpartition(b"fcTL")[0][:-4])
    with pytest.raises(InputError, match="cut off after 2 of its 3 frames"):
        formats.read(path)


def test_a_stack_without_timing_is_no_animation(tmp_path):
    with pytest.raises(InputError, match="a stack of 3 pages"):
        formats.write(tmp_path / "a.png", Raster(list(FRAMES), stack=(3,)))
