"""What recon says is true, and no option is ignored in silence."""

import json
import logging
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import HOLE, HOLED, RAMP
from PIL import Image

import recon
from recon.app.fill import summary
from recon.common import Advice
from recon.options import Options, checked

FAST = ("--quality", "fast")


@pytest.mark.parametrize(
    ("words", "idle"),
    [
        ("--seed 3 --no-texture", "--seed"),
        ("--classes --quality best", "--quality"),
        ("--denoise --noise 0", "--denoise"),
        ("--series", "--series"),
        ("--templates face --adapt translate --scale-range 1,2", "--scale-range"),
    ],
)
def test_an_idle_option_is_named(cli, words, idle):
    tifffile.imwrite("in.tif", HOLED // 20)
    assert f"Warning: {idle} does nothing" in cli("fill", "in.tif", "-o", "out.tif", *FAST, *words.split()).output


def test_a_clipped_image_is_not_called_unchanged(cli):
    tifffile.imwrite("in.tif", np.full((64, 64), 90, "u1"))
    for flag in (["--find-damage"], ["--nodata", "0"]):
        said = cli("fill", "in.tif", *flag, "--bounds", "100,200", "-o", "a.tif", "--report", "r.json", "--overwrite")
        assert "unchanged" not in said.output and "4096 values were clipped" in said.output
        assert json.loads(Path("r.json").read_text())["status"] == "filled"


def test_pixels_are_counted_once_where_channels_have_other_holes():
    image = np.dstack([HOLED, np.roll(HOLED, 4, 1), RAMP])
    report = recon.fill(image, quality="fast").report
    assert report.filled == np.isnan(image).any(2).sum() == RAMP.size - report.observed


def test_only_pages_that_helped_are_said_to_have():
    report = replace(recon.fill(HOLED, quality="fast").report, neighbours={"a": -0.4, "b": 0.2, "c": 0.9})
    asked = summary.Asked(("NaN",), 1, checked({}, Options), False, False)
    assert "Neighbours that helped most: c, b." in map(str, summary.of_page(report, asked))


def test_a_result_prints_briefly():
    assert f"filled={HOLE.sum()}" in (text := repr(recon.fill(HOLED, quality="fast"))) and len(text) < 200


def test_refusals_show_the_way_out(cli):
    Path("clip.mp4").write_bytes(b"\0\0\0\x20ftypisom" + bytes(99))
    assert "ffmpeg -i clip.mp4" in cli("fill", "clip.mp4", "-o", "out.tif", status=2).output
    Image.fromarray(RAMP.astype("u1")).save("whole.png")
    said = cli("fill", "whole.png", "-o", "out.png", status=2).output
    assert "--find-damage" in said and "--hole" in said


def test_a_refusal_advises_only_options_that_the_command_has(cli):
    Path("large.pgm").write_bytes(b"P5 100000 100000 255\n")
    assert "--max-pixels" in cli("fill", "large.pgm", "-o", "out.png", status=2).output
    said = cli("degrade", "large.pgm", "-o", "out.png", status=2).output
    assert "past the limit" in said and "--max-pixels" not in said


def test_advice_survives_a_worker_and_a_new_subject():
    error = recon.InputError("It is large.", Advice("Try --tile.", ("--tile",)), Advice("Or crop it."))
    error = pickle.loads(pickle.dumps(error)).about("a.png")
    assert str(error) == str(error.limited_to({"--tile"})) == "a.png: It is large. Try --tile. Or crop it."
    assert str(error.limited_to(set())) == "a.png: It is large. Or crop it."


def test_messages_are_logged_at_their_levels(tmp_path, caplog):
    caplog.set_level(logging.INFO, "recon")
    (table := tmp_path / "in.csv").write_text("x,y,value\n" + "".join(f"{i % 9},{i % 7},{i}\n" for i in range(40)))
    recon.fill_file(table, tmp_path / "out.tif", quality="fast", seed=3)
    levels = {each.message.split()[0]: each.levelno for each in caplog.records}
    assert (levels["Read"], levels["Warning:"], levels["Filled"]) == (logging.INFO, logging.WARNING, logging.INFO)
