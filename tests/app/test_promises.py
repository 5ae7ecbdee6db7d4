"""What the options promise holds to the last bit. Any input gets the right result, or a refusal with a real cause."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
from astropy.io import fits
from helpers import COLUMNS, HOLE, HOLED, RAMP, ROWS, field, geotiff, rms, thin
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import recon

GLOBE = 120 + 60 * np.sin(COLUMNS * np.pi / 32 + 0.8) + 25 * np.sin(COLUMNS * np.pi / 16 + 1) + ROWS / 2


def test_a_nodata_colour_makes_no_new_label_and_spares_other_colours():
    picture = (np.where((COLUMNS < 30)[..., None], (255, 0, 0), (0, 128, 0)) * ~HOLE[..., None]).astype("u1")
    for nodata in (0, [(0, 0, 0)]):
        assert len(np.unique(recon.fill(picture, nodata=nodata, classes=True).image.reshape(-1, 3), axis=0)) == 2
        assert not recon.fill(picture, nodata=nodata, quality="fast").image[..., 2].any()
    with pytest.raises(recon.InputError, match="labels"):
        recon.fill(np.where(HOLE, np.nan, 300.0), classes=True, dtype="u1")


def test_points_in_one_cell_vote_or_meet_on_the_circle():
    x, y = [0, 0, 0, 3], [0, 0, 0, 3]
    assert set(recon.fill_points(x, y, [10, 80, 80, 10], classes=True).image.ravel()) == {10, 80}
    assert recon.fill_points(x, y, [350, 20, 20, 10], period=360, noise=0).image[0, 0] == pytest.approx(10)


@pytest.mark.parametrize("options", [{"noise": 0}, {"noise": 0, "smoothness": (0, 1, 1)}, {"noise": 9.0 * (ROWS > 30)}])
def test_pixels_without_noise_are_kept(options):
    sparse = thin(np.where(np.random.default_rng(1).random(RAMP.shape) < 0.02, 250, RAMP), 0.2)
    exact = np.isfinite(sparse) & (ROWS <= 30)
    assert np.array_equal(recon.fill(sparse, quality="fast", **options).image[exact], sparse[exact])


@pytest.mark.parametrize(
    ("dtype", "bounds", "nodata"),
    [("u1", (130.5, 137.5), None), ("u1", (133, 136), 136), ("f2", (130.01, 137.3), None), ("f4", (130.1, 137), 137)],
)
def test_bounds_hold_after_rounding_and_the_step_off_nodata(dtype, bounds, nodata):
    result = recon.fill(HOLED, bounds=bounds, nodata=nodata, dtype=dtype, quality="fast").image.astype("f8")
    assert bounds[0] <= result.min() < bounds[0] + 1 and bounds[1] - 1 <= result.max() <= bounds[1]
    assert not np.any(result == nodata)


@pytest.mark.parametrize(("bounds", "nodata"), [((130.2, 130.8), None), ((300, 400), None), ((6.5, 7.5), 7)])
def test_bounds_that_the_type_cannot_hold_are_refused(bounds, nodata):
    with pytest.raises(recon.InputError, match="No value of uint8"):
        recon.fill(RAMP.astype("u1"), HOLE, bounds=bounds, nodata=nodata)


@pytest.mark.parametrize(
    "hole", [(abs(ROWS - 24) < 16) & ((COLUMNS < 12) | (COLUMNS > 61)), ROWS < 9], ids=["seam", "pole"]
)
def test_a_globe_has_no_seam(cli, hole):
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(360 / 64, 0, -180, 0, -180 / 48, 90)}
    geotiff("in.tif", np.where(hole, np.nan, GLOBE), **place).close()
    seams = []
    for flags in ([], ["--no-wrap"]):
        cli("fill", "in.tif", "-o", "out.npy", "--quality", "fast", "--overwrite", "--report", "report.json", *flags)
        counts, error = json.loads(Path("report.json").read_text())["counts"], np.load("out.npy") - GLOBE
        assert (counts["filled"], counts["observed"]) == (hole.sum(), (~hole).sum()) and not error[~hole].any()
        seams.append(np.abs(error[:, 0] - error[:, -1]).max())
    assert seams[0] < min(4, 0.7 * seams[1])


@pytest.mark.parametrize(("period", "start"), [(360, 0), (2 * np.pi, -np.pi)])
def test_angles_cross_their_cut(period, start):
    angles = (field(RAMP.shape, 8) / 150 * period - start) % period + start
    result = recon.fill(thin(angles, 0.3), period=period, uncertainty=True, quality="fast")
    error = (result.image - angles + period / 2) % period - period / 2
    assert rms(error) < period / 200 and start <= result.image.min() and result.image.max() <= start + period
    assert (
        0.4 < result.report.held_out_error / rms(error) < 2.5 and np.mean(abs(error) <= 2 * result.uncertainty) > 0.85
    )


def test_a_mosaic_is_filled_colour_by_colour(cli):
    gains, mask = np.array([15, 40, 4, 15])[ROWS % 2 * 2 + COLUMNS % 2][:47], ((COLUMNS == 31) | HOLE)[:47]
    fits.writeto("in.fits", np.where(mask, np.nan, gains * RAMP[:47]), fits.Header({"BAYERPAT": "GRBG"}))
    said = cli("fill", "in.fits", "-o", "out.fits", "--quality", "fast").stderr
    np.testing.assert_allclose(fits.getdata("out.fits") / gains, RAMP[:47], atol=1)
    assert f"Filled {mask.sum()} pixels" in said


BOXES = st.lists(st.tuples(*[st.integers(0, 70)] * 2, *[st.sampled_from([1, 2, 9, 30, 200])] * 2), max_size=4)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "quality": st.just("fast"),
        "texture": st.booleans(),
        "noise": st.sampled_from([0, 3, "poisson"]),
        "outliers": st.booleans(),
        "symmetry": st.just("up-down"),
        "wrap": st.booleans(),
        "uncertainty": st.booleans(),
    },
)
EXCLUSIVE = st.sampled_from([{}, {}, {"period": 90}, {"bounds": (90, 110)}, {"enclosed": True}, {"max_distance": 3}])


def faults(dtype, mask, options):
    """The words that a refusal may use, for each thing that is really wrong with the input."""
    wrong = {
        "Every pixel is missing": mask.all(),
        "--period codes the values": "period" in options and options.get("noise") == "poisson",
        "No value of bool": "bounds" in options and dtype == "?",
    }
    return [words for words, applies in wrong.items() if applies]


def staying_missing(mask, options):
    if options.get("enclosed"):
        return ~ndimage.binary_fill_holes(~mask)
    return ndimage.distance_transform_edt(mask) > options.get("max_distance", np.inf)


@settings(max_examples=60, phases=(Phase.explicit, Phase.generate))  # Shrinking a failure would take minutes.
@example((33, 33), 3, "f8", [(9, 9, 9, 9)], 0.3, {"noise": 3, "uncertainty": True}, {"max_distance": 3})
@example((7, 7), 1, "?", [], 0.3, {}, {"bounds": (90, 110)})
@example((7, 7), 1, "u1", [], 0.3, {"noise": "poisson"}, {"period": 90})
@example((96, 96), 1, "u1", [(4, 30, 30, 30), (0, 50, 1, 1)], 1.0, {}, {})
@given(
    st.tuples(*[st.sampled_from([1, 2, 7, 33, 72])] * 2),
    st.sampled_from([1, 2, 3]),
    st.sampled_from(["u1", "i2", "f2", "f8", "?"]),
    BOXES,
    st.sampled_from([1.0, 0.97, 0.3, 0.01]),
    OPTIONS,
    EXCLUSIVE,
)
def test_valid_input_is_filled_and_a_refusal_has_a_real_cause(shape, channels, dtype, boxes, keep, options, more):
    image = field((96, 96, 3), 1.5)[: shape[0], : shape[1], :channels].clip(0, 255).astype(dtype)
    mask, options = np.random.default_rng(0).random(shape) >= keep, options | more
    if "symmetry" in options:  # What the user states is true.
        image[(len(image) + 1) // 2 :] = image[: len(image) // 2][::-1]
    for top, left, height, width in boxes:
        mask[top : top + height, left : left + width] = True
    given = np.where(mask[..., None], np.zeros_like(image), image)  # The truth must not show through the holes.
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if causes := faults(dtype, mask, options):
            with pytest.raises(recon.InputError, match="|".join(causes)):
                recon.fill(given, mask, **options)
            return
        result = recon.fill(given, mask, **options)
    report, filled = result.report, result.image
    assert (filled.shape, filled.dtype) == (image.shape, image.dtype) and np.isfinite(filled).all()
    assert report.filled + report.left == mask.sum()

    left = staying_missing(mask, options)
    if options.get("wrap"):  # Holes and distances then run across the seam, so fewer pixels may stay missing.
        assert report.left <= left.sum()
    else:
        assert report.left == left.sum() and not filled[left].any()
    if options.get("uncertainty"):
        assert np.all(result.uncertainty[~left] >= 0)

    low, high = options.get("bounds", (-np.inf, np.inf))
    assert low <= filled[~left].min() and filled[~left].max() <= high
    error = filled.astype("f8") - image.astype("f8").clip(low, high)
    if "period" in options:
        error = (error + 45) % 90 - 45
    if not (report.denoised or report.outliers):
        assert not error[~mask].any()
    # The truth has a mean of 100 and a deviation of 30, and changes by about 13 from one pixel to the next.
    beside_data = ndimage.binary_dilation(~mask) & ~left
    assert rms(error, where=~mask) < 15 and rms(error, where=beside_data) < 20 and rms(error, where=~left) < 60
    if np.sum(beside_data & mask) >= 10:
        assert rms(error, where=beside_data & mask) < 30


def test_a_speck_within_the_noise_of_a_flat_image_makes_no_outliers():
    image = np.where((ROWS == 5) & (COLUMNS == 3), 0.0, 1.0)
    assert recon.fill(image, noise=3, quality="fast").report.outliers <= 1
