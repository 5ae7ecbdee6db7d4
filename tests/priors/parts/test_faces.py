"""Torn faces: the mesh places the parts, and the face's other side or another photograph lends the detail."""

import numpy as np
import pytest
from helpers import rms, sample, thin
from PIL import Image
from scipy import ndimage

import recon
from recon.faces import landmarks
from recon.faces.networks import Networks
from recon.faces.search import find_faces
from recon.grids import windows
from recon.io import templates
from recon.pose.pose import centres
from recon.priors.parts.face import Face
from recon.priors.parts.find import likeness

LEFT_EYE, MOUTH = 44 + 51j, 66 + 95j  # Their centres in the fixture's picture.


@pytest.fixture(scope="module")
def truth():
    return sample("astronaut", "RGB")[40:180, 35:165]


def torn(image, centre, along, across, angle=0.0):
    """Hide an ellipse with these half axes."""
    own = (centres(windows.whole(image.shape[:2])) - centre) * np.exp(-1j * angle)
    hole = np.hypot(own.real / along, own.imag / across) < 1
    return np.where(hole[..., None], np.nan, image), hole


def filled(image, **options):
    return recon.fill(image, **{"templates": "face", "texture": True, "quality": "fast"} | options)


def centre_of(result, name):
    (part,) = (each for each in result.report.parts if each.name == name)
    return complex(part.box.x + part.box.width / 2, part.box.y + part.box.height / 2)


def test_an_eye_goes_where_the_face_says_and_not_to_the_middle_of_the_tear(truth):
    damaged, hole = torn(truth, LEFT_EYE - 5 - 7j, 34, 12, 0.9)
    result = filled(damaged)
    assert abs(centre_of(result, "left_eye") - LEFT_EYE) < 4
    assert rms(result.image, truth, hole) < rms(filled(damaged, templates=None).image, truth, hole)


def test_a_blot_shaped_like_an_eye_gets_none_on_a_cheek(truth):
    damaged, hole = torn(truth, LEFT_EYE + 24j, 14, 9)
    result = filled(damaged)
    assert len(result.report.parts) == 5 and not any(part.invented for part in result.report.parts)
    assert result.image[hole].min(0)[0] > truth[hole].min(0)[0] - 25


def test_a_mirrored_eye_keeps_its_gaze(truth):
    large = ndimage.zoom(truth, (3, 3, 1), order=1)
    networks, whole = Networks.load(templates.mesh_file(templates.find("face"))), windows.whole(large.shape[:2])
    face = Face(find_faces(networks, large, [whole], (150, 400))[0], networks)
    (left, left_half), (right, right_half) = (
        (face.points[each].mean(), abs(np.ptp(face.points[each].real)) / 2)
        for each in (landmarks.LEFT_EYE_CORNERS, landmarks.RIGHT_EYE_CORNERS)
    )
    places, picture = centres(whole), np.ones((1, *large.shape[:2]), "f4")
    picture[0, abs(places - (right + 0.45 * right_half)) < 0.35 * right_half] = 0  # This eye looks to the right.
    mirrored = likeness.mirrored(face, picture, np.ones(large.shape[:2], bool), whole)[0][0]
    iris = (mirrored < 0.5) & (abs(places - left) < left_half) & face.openings(mirrored.shape)
    assert (places[iris].mean() - left).real > 0.1 * left_half


def test_a_variant_can_be_named(truth):
    damaged, _ = torn(truth, MOUTH, 24, 13)
    result = filled(damaged, place={"mouth/closed": (44, 84, 44, 22)})
    assert [part.variant for part in result.report.parts if part.name == "mouth"] == ["closed"]
    with pytest.raises(recon.InputError, match="closed, open"):
        filled(damaged, place={"mouth/shut": (44, 84, 44, 22)})


@pytest.mark.parametrize("given_as", ["reference", "templates"])
def test_another_photograph_of_the_person_lends_the_mouth(truth, tmp_path, given_as):
    larger = ndimage.zoom(sample("astronaut", "RGB")[:220, :200], (1.3, 1.3, 1))
    other = 0.8 * ndimage.rotate(larger, 12, mode="nearest")
    Image.fromarray(other.clip(0, 255).astype("u1")).save(tmp_path / "holiday.png")
    damaged, hole = torn(truth, MOUTH, 30, 15)
    result = filled(damaged, **({"reference": other} if given_as == "reference" else {"templates": tmp_path}))
    (mouth,) = (part for part in result.report.parts if part.name == "mouth")
    assert "reference" in mouth.source or "holiday.png" in mouth.source
    assert rms(result.image, truth, hole) < 0.8 * rms(filled(damaged).image, truth, hole)


def test_a_face_is_reported_from_sparse_pixels():
    result = recon.fill(thin(sample("portrait"), 0.2), templates="face", quality="fast")
    assert [part.name for part in result.report.parts] == ["face", "left_eye", "right_eye", "nose", "mouth"]
