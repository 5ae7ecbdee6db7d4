"""The marks that --find-damage lists, and how a user checks them."""

import json
from pathlib import Path

import numpy as np
from helpers import SAMPLES, sample
from PIL import Image

import recon
from recon.app import figures

SCAN = sample("camera-dusty")[:256, :256].astype("u1")


def found():
    return recon.fill(SCAN, find_damage=True, quality="fast")


def window(mark):
    x, y, width, height = mark.box
    return np.s_[y : y + height, x : x + width]


def first(report, mended):
    return next(mark for mark in report.marks if mark.mended == mended)


def test_the_mended_marks_hold_all_that_changed():
    result = found()
    report, boxed = result.report, np.zeros(SCAN.shape, bool)
    mended = [mark for mark in report.marks if mark.mended]
    for mark in mended:
        boxed[window(mark)] = True
    assert boxed.mean() < 0.3 and not np.any((result.image != SCAN) & ~boxed)
    assert sum(mark.area for mark in mended) == report.filled > 0
    assert (len(mended), len(report.marks)) == (report.specks, report.specks + report.doubtful)


def test_a_mark_can_be_vetoed_and_another_accepted(cli):
    Image.fromarray(SCAN).save("scan.png")
    report = found().report
    vetoed, accepted = first(report, True), first(report, False)
    assert vetoed.odds > accepted.odds > 1
    cli("fill", "scan.png", "--find-damage", "--avoid", vetoed.place, "--hole", accepted.place, "-o", "out.png")
    changed = np.array(Image.open("out.png")) != SCAN
    assert changed[window(accepted)].any() and not changed[window(vetoed)].any()


def test_the_report_the_summary_and_the_figure_show_the_marks(cli):
    words = ("--find-damage", "--quality", "fast", "--report", "a.json", "--figure", "figure.png")
    said = cli("fill", SAMPLES / "camera-dusty.png", *words, "-o", "a.png").output
    marks, figure = json.loads(Path("a.json").read_text())["marks"], np.array(Image.open("figure.png").convert("RGB"))
    for mended, colour in ((True, figures.DAMAGE_COLOUR), (False, figures.DOUBTFUL_COLOUR)):
        largest = max((mark for mark in marks if mark["mended"] == mended), key=lambda mark: mark["area"])
        assert f"{largest['area']} pixels, in the box {','.join(map(str, largest['box']))}" in said
        assert np.sum(np.abs(figure[len(figure) // 2 :] / 255 - colour).max(2) < 0.2) > 100
