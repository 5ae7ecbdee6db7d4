from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from recon.faces.landmarks import LEFT_EYE, OUTER_LIPS, RIGHT_EYE
from recon.faces.mesh import mesh_in, refined
from recon.faces.networks import Networks
from recon.faces.search import find_faces
from recon.pose.pose import Pose

ROOT = Path(__file__).parents[2]
EVERYWHERE, ANY_WIDTH = [np.s_[:, :]], (36, np.inf)


def sample(name):
    return np.atleast_3d(np.asarray(Image.open(ROOT / "sample_images" / f"{name}.png"), "f4"))


def distance(points, others):
    return abs(points - others).mean()


@pytest.fixture(scope="module")
def networks():
    return Networks.load(ROOT / "templates" / "face" / "mesh.npz")


@pytest.fixture(scope="module")
def picture():
    """The astronaut's head, on 256 × 256 pixels."""
    return np.pad(sample("astronaut"), ((32, 32), (32, 32), (0, 0)), "edge")


@pytest.fixture(scope="module")
def face(networks, picture):
    (face,) = find_faces(networks, picture, EVERYWHERE, ANY_WIDTH)
    return face


def test_the_landmarks_lie_on_the_eyes_and_the_mouth(face):
    centres = np.array([face.points[group].mean() for group in (LEFT_EYE, RIGHT_EYE, OUTER_LIPS)])
    assert abs(centres - [111 + 123j, 155 + 126j, 131 + 167j]).max() < 4


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: picture.mean(2, keepdims=True),
        lambda picture: picture.mean(2, keepdims=True) * [0.5, 0.4, 0.3] + 90,
        lambda picture: picture * 1e-6 - 1e-3,
        lambda picture: ndimage.gaussian_filter(picture, (3, 3, 0)),
    ],
    ids=["grey", "faded sepia", "other units", "blurred"],
)
def test_tone_and_sharpness_hardly_matter(networks, picture, face, change):
    (found,) = find_faces(networks, change(picture), EVERYWHERE, ANY_WIDTH)
    assert distance(found.points, face.points) < 3


@pytest.mark.parametrize("degrees", [-45, 40, 90, 180, 270])
def test_the_mesh_turns_with_the_picture(networks, picture, face, degrees):
    turned = ndimage.rotate(picture, -degrees, reshape=False, order=1, mode="nearest")
    (found,) = find_faces(networks, turned, EVERYWHERE, ANY_WIDTH)
    expected = face.carried(Pose(-128, -128, 0)).carried(Pose(128, 128, 0, np.radians(degrees)))
    assert distance(found.points, expected.points) < 2


def test_one_run_on_the_mirrored_picture_gives_the_mirror_partners(networks, picture, face):
    square = Pose(256, 0, 0).carry(face.square.mirrored())
    found = mesh_in(networks, picture[:, ::-1], square, 0, mirrored=False)
    assert abs(256 - found.points[networks.mirror].conj() - face.points).max() < 4


def test_areas_and_widths_choose_among_a_group(networks, picture, face):
    group = np.full((400, 900, 3), 128, "f4")
    group[:256, :256], group[250:378, 700:828] = picture, picture.reshape(128, 2, 128, 2, 3).mean((1, 3))
    assert len(find_faces(networks, group, EVERYWHERE, ANY_WIDTH)) == 2
    (small,) = find_faces(networks, group, [np.s_[300:304, 750:754]], ANY_WIDTH)
    assert distance(small.points, face.points / 2 + 700 + 250j) < 1
    (large,) = find_faces(networks, group, EVERYWHERE, (80, 200))
    assert distance(large.points, face.points) < 1


def test_refining_brings_a_shifted_mesh_back(networks, picture, face):
    assert distance(refined(networks, picture, face.carried(Pose(6, -5, 0))).points, face.points) < 1.5


@pytest.mark.parametrize("name", ["coins", "rocket"])
def test_other_things_are_no_faces(networks, name):
    assert find_faces(networks, sample(name), EVERYWHERE, ANY_WIDTH) == []


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 300, 3), (80, 80, 1)])
def test_flat_and_tiny_pictures_have_no_faces(networks, shape):
    assert find_faces(networks, np.ones(shape), EVERYWHERE, (0, np.inf)) == []
