"""Narrow gaps that get grain are filled by a cheap model."""

import numpy as np
import pytest
from helpers import rms, sample

import recon

PICTURE = sample("astronaut", "RGB")[40:168, 100:228].astype("u1")


def scratches(width):
    rows, columns = np.indices(PICTURE.shape[:2])
    return (columns + rows // 3) % (6 * width) < width


def tried(report):
    return {*report.weights, *report.dropped_priors}


def test_narrow_gaps_under_grain_lose_little():
    mask = scratches(4)
    cheap, full = (recon.fill(PICTURE, mask, quality=each) for each in ("balanced", "best"))
    assert tried(cheap.report) == {"smooth", "network"} and "similar" in tried(full.report)
    assert rms(cheap.image[mask], PICTURE[mask]) < 1.2 * rms(full.image[mask], PICTURE[mask])


def test_one_blot_among_many_scratches_does_not_call_for_the_full_model():
    mask = scratches(2)
    mask[30:90, 30:90] = True
    assert "similar" not in tried(recon.fill(PICTURE, mask).report)


@pytest.mark.parametrize(("width", "dtype", "texture"), [(14, "u1", None), (4, "f4", None), (4, "u1", False)])
def test_wider_gaps_and_measurements_keep_the_full_model(width, dtype, texture):
    assert "similar" in tried(recon.fill(PICTURE.astype(dtype), scratches(width), texture=texture).report)
