import numpy as np
import pytest
from helpers import field, rms, sample, thin, with_hole
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import recon
from recon.app.templates.detect import find
from recon.faces.networks import Networks
from recon.grids.masked import MaskedImage
from recon.io import templates
from recon.priors import presets
from recon.priors.examples.prior import Examples
from recon.priors.parts import reading
from recon.priors.parts.learn.examples import learn
from recon.priors.parts.library import Example, Part
from recon.priors.parts.query import Query


def glyph(character, width=32, tilt=0.0):
    """Dark on light, 32 x 40 at its own size."""
    big = Image.new("L", (256, 320), 220)
    ImageDraw.Draw(big).text((128, 160), character, 30, ImageFont.load_default(280), anchor="mm")
    turned = big.rotate(-tilt, Image.Resampling.BICUBIC, fillcolor=220)
    return np.array(turned.resize((width, width * 5 // 4), Image.Resampling.LANCZOS), "f8")


def sheet(side, *placed):
    page = np.full((side, side), 220.0)
    for pixels, x, y in placed:
        page[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    return page


def folder_of(folder, **files):
    for name, pixels in files.items():
        path = folder / f"{name.replace('__', '/')}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype("u1")).save(path)
    return folder


def found_in(image, directory, **options):
    networks = Networks.load(templates.mesh_file(templates.find(directory)))
    return find(MaskedImage(np.atleast_3d(image)), Query(reading.load(directory), networks=networks, **options)).parts


@pytest.mark.parametrize(
    ("width", "tilt", "keep"), [(12, 0, 1), (28, 0, 0.3), (44, 14, 0.2), (100, -9, 0.05), (40, 37, 0.3), (496, 0, 1)]
)
def test_a_known_shift_scale_and_tilt_are_recovered(tmp_path, width, tilt, keep):
    shifted = ndimage.shift(sheet(width * 5 // 4 + 50, (glyph("R", width, tilt), 31, 17)), (0.3, -0.4), mode="nearest")
    (part,) = found_in(thin(0.01 * shifted + 7, keep, 0.02), folder_of(tmp_path, R=glyph("R")))
    np.testing.assert_allclose(part.box, (30.6, 17.3, width, width * 5 / 4), atol=max(0.5, width / 100))
    assert part.tilt == pytest.approx(tilt, abs=1.5) and part.probability > 0.99 and not part.invented


def test_soft_blobs_are_no_faces():
    assert recon.detect(thin(field((120, 120), 5), 1, 0.3), "face") == []


def test_width_and_height_fit_apart(tmp_path):
    squeezed = np.array(Image.fromarray(glyph("R", 64)).resize((58, 86), Image.Resampling.LANCZOS))
    (part,) = found_in(thin(sheet(130, (squeezed, 30, 20)), 0.3, 2), folder_of(tmp_path, R=glyph("R")))
    np.testing.assert_allclose(part.box, (30, 20, 58, 86), atol=1.5)


def test_plain_crops_are_aligned(tmp_path):
    page, corners = sheet(60, (glyph("R"), 14, 10)), [(10, 14), (8, 15), (12, 12), (11, 16)]
    folder = folder_of(tmp_path, **{f"R__{n}": page[y : y + 40, x : x + 32] for n, (y, x) in enumerate(corners)})
    before, after = reading.read(folder)["R"].examples, reading.load(folder)["R"].examples[0]
    assert (
        np.var([each.pixels for each in after], axis=0).mean()
        < 0.1 * np.var([each.pixels for each in before], axis=0).mean()
    )


def test_parts_compete_and_every_instance_is_found(tmp_path):
    placed = [("3", 8, 6), ("8", 60, 12), ("3", 12, 70), ("B", 75, 75)]
    truth = sheet(128, *((glyph(name), x, y) for name, x, y in placed))
    sparse, folder = thin(truth, 0.15, 4), folder_of(tmp_path, **{name: glyph(name) for name in "38BX"})
    result = recon.fill(sparse, templates=folder)
    assert sorted((part.name, round(part.box.x), round(part.box.y)) for part in result.report.parts) == sorted(placed)
    assert rms(result.image, truth) < 0.5 * rms(recon.fill(sparse).image, truth)
    assert sorted(part.name for part in found_in(sparse, folder, count=1)) == ["3", "8", "B"]


def test_named_variants_are_told_apart(tmp_path):
    folder = folder_of(tmp_path, sign__open__a=glyph("C"), sign__closed__a=glyph("O"))
    for character, variant in (("C", "open"), ("O", "closed")):
        (part,) = recon.fill(
            thin(sheet(70, (glyph(character), 20, 10)), 0.2, 3), templates=folder, quality="fast"
        ).report.parts
        assert (part.name, part.variant) == ("sign", variant)


def test_doubt_over_a_variant_widens_the_error_bars(tmp_path):
    short = np.nan_to_num(with_hole(glyph("E"), 14, 28, 18, 12), nan=220)
    folder = folder_of(tmp_path, sign__e__a=glyph("E"), sign__f__a=short)
    holed = with_hole(sheet(70, (glyph("E"), 20, 10)), 32, 36, 20, 14)  # the bar that tells them apart
    result = recon.fill(
        holed, templates=folder, place={"sign": (20, 10, 32, 40)}, uncertainty=True, noise=8, denoise=False
    )
    differ = np.abs(sheet(70, (glyph("E") - short + 220, 20, 10)) - 220) > 150
    assert result.uncertainty[differ & np.isnan(holed)].mean() > 25


def test_variants_blend_when_hot_and_one_wins_when_cold(tmp_path):
    folder = folder_of(tmp_path, sign__open__a=glyph("C"), sign__closed__a=glyph("O"))
    sparse = thin(sheet(70, (glyph("C"), 20, 10)), 0.1, 30)
    (part,) = recon.fill(sparse, templates=folder, quality="fast", noise=30).report.parts
    hot, *_, cold = part.history
    assert hot.beta < cold.beta == 1 and hot.probability < cold.probability == part.probability
    assert 0.5 < hot.variants["open"] < 0.9 and cold.variants["open"] > 0.99


@pytest.fixture
def parts_alone(monkeypatch):
    """Leave out the expert on the examples' windows, which would use the same directory."""
    monkeypatch.setattr(presets, "PRIORS", [each for each in presets.PRIORS if each is not Examples])


def test_annealing_finds_a_displaced_child_where_a_cold_start_sticks(tmp_path, monkeypatch, parts_alone):
    grille = np.full((24, 40), 220.0)
    grille[4:20, 8:32] = np.where(np.arange(24) % 6 < 3, 20, 160)  # a shift by one bar is a local optimum
    folder_of(tmp_path, door=sheet(100, (glyph("R"), 34, 4)), grille=grille)
    layout = '[parts.grille]\nparent = "door"\nplace = [0, 0.2, 0.4]\nspread = [0.05, 0.02, 0.01, 0.5]'
    (tmp_path / "layout.toml").write_text(f"format = 1\n{layout}\n")
    truth = sheet(120, (glyph("R"), 44, 14), (grille, 46, 68))  # six pixels right of where the door expects it

    def filled():
        result = recon.fill(
            thin(truth, 0.25, 3), templates=tmp_path, place={"door": (10, 10, 100, 100)}, quality="fast"
        )
        return result.report.parts[1].box.x, rms(result.image, truth, np.s_[68:92, 40:86])

    annealed = filled()
    monkeypatch.setattr("recon.model.solve.HOTTEST", 1.0)
    cold = filled()
    assert abs(annealed[0] - 46) < 0.5 and abs(cold[0] - 46) > 4 and annealed[1] < 0.8 * cold[1]


def test_clusters_are_found_only_where_examples_fall_into_clumps():
    rng = np.random.default_rng(0)

    def variants(characters):
        examples = [
            Example((glyph(each) + field((40, 32), 3, rng.integers(1e6)) / 3)[..., None]) for each in characters
        ]
        return [len(variant) for variant in learn("sign", Part(), examples).examples]

    assert sorted(variants("C" * 14 + "O" * 22)) == [14, 22]
    assert variants("C" * 36) == [36]


def test_an_outline_keeps_the_examples_background_out(tmp_path):
    rows, columns = np.indices((40, 32))
    inside = np.hypot((rows - 19.5) / 20, (columns - 15.5) / 16) < 1
    folder_of(tmp_path, seal=np.dstack([glyph("S") * inside, 255 * inside]))
    truth = sheet(80, (np.where(inside, glyph("S"), 220), 20, 20))
    result = recon.fill(thin(truth, 0.25, 2), templates=tmp_path, quality="fast")
    assert len(result.report.parts) == 1 and result.image[20:23, 20:23].min() > 210


def test_adapt_and_scale_range_bound_the_search(tmp_path):
    folder, image = folder_of(tmp_path, R=glyph("R")), thin(sheet(90, (glyph("R", 36), 30, 20)), 0.4, 3)
    assert found_in(image, folder, adapt="translate")[0].box.width == 32
    assert found_in(image, folder, scale_range=(1.8, 2.2)) == []
    with pytest.raises(recon.InputError, match="no recorded place"):
        found_in(image, folder, adapt="none")
    (folder / "layout.toml").write_text("format = 1\n[parts.R]\nbox = [30, 20, 36, 45]\n")
    assert found_in(image, folder, adapt="none")[0].box == (30, 20, 36, 45)
    assert found_in(field((90, 90)), folder, adapt="none") == []


def test_a_hidden_eye_is_invented_where_the_face_puts_it():
    truth = sample("astronaut", "RGB")
    holed = with_hole(truth, 63, 80, 32, 22)
    result, hole = recon.fill(holed, templates="face"), np.isnan(holed)
    parts = {part.name: part for part in result.report.parts}
    assert set(parts) == {"face", "left_eye", "right_eye", "nose", "mouth"}
    assert [name for name, part in parts.items() if part.invented] == ["left_eye"]
    (seen,) = (part for part in found_in(truth, "face") if part.name == "left_eye")
    assert parts["left_eye"].box.overlap(seen.box) > 0.8 * seen.box.area
    assert rms(result.image, truth, hole) < 0.8 * rms(recon.fill(holed).image, truth, hole)


def test_no_face_is_painted_where_there_is_none(parts_alone):
    sparse = thin(sample("coins")[:200, :200], 0.1, 10)
    result = recon.fill(sparse, templates="face", quality="fast")
    assert result.report.parts == ()
    np.testing.assert_array_equal(result.image, recon.fill(sparse, quality="fast").image)


def test_a_placed_child_stands_in_for_the_one_that_would_be_found():
    result = recon.fill(
        thin(sample("portrait"), 0.2), templates="face", quality="fast", place={"mouth": (30, 80, 34, 17)}
    )
    (mouth,) = (part for part in result.report.parts if part.name == "mouth")
    np.testing.assert_allclose(mouth.box, (30, 80, 34, 17), atol=1)
    assert len(result.report.parts) == 5


def test_a_part_placed_wholly_inside_a_hole_is_still_painted(tmp_path):
    holed = with_hole(sheet(100, (glyph("R"), 2, 2)), 45, 35, 50, 60)
    result = recon.fill(holed, templates=folder_of(tmp_path, R=glyph("R")), place={"R": (54, 45, 32, 40)})
    assert result.report.parts[0].invented
    assert np.corrcoef(result.image[45:85, 54:86].ravel(), glyph("R").ravel())[0, 1] > 0.9


def test_parts_are_found_at_any_angle_and_told_apart_by_their_colour(tmp_path):
    def tinted(colour, angle=0):
        ink = ndimage.rotate(np.pad(220 - glyph("F"), ((8, 8), (12, 12))), angle, reshape=False, order=1) / 220
        return 220 + ink[..., None] * (np.array(colour) - 220)

    red, green = (200, 40, 40), (30, 140, 50)
    folder_of(tmp_path, red=tinted(red)[8:-8, 12:-12], green=tinted(green)[8:-8, 12:-12])
    found = found_in(np.hstack([tinted(red, 70), tinted(green, 180), tinted(red, -130)]), tmp_path)
    assert [part.name for part in sorted(found, key=lambda part: part.box.x)] == ["red", "green", "red"]
