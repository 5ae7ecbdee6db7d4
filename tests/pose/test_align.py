import numpy as np
import pytest
from helpers import field, sample
from scipy import ndimage

from recon.grids.windows import whole
from recon.pose import sampling
from recon.pose.align import Picture, align
from recon.pose.pose import Pose, PosePrior

CAMERA = sample("camera")
PICTURE = Picture(CAMERA[None], np.ones(CAMERA.shape, bool), Pose(128, 128, 0))
POSES = {
    "shift": Pose(93.3, 61.6, 0),
    "similarity": Pose(71, 84, -0.2, 0.3),
    "affine": Pose(85, 77, 0.1, -0.1, 0.05, -0.04),
}
SPREADS = {"shift": Pose(20, 20, 0), "similarity": Pose(20, 20, 0.2, 0.2), "affine": Pose(20, 20, 0.1, 0.1, 0.1, 0.1)}


def seen_at(pose, mirrored=False):
    """By SciPy, and the pose's own formula."""
    turn = np.exp(complex(pose.log_width, pose.tilt))
    images = [turn * (z + complex(pose.stretch, pose.shear) * z.conjugate()) for z in (1 + 0j, 1j)]
    rows, columns = np.indices((160, 160)) + 0.5
    x, y = np.tensordot(np.linalg.inv([np.real(images), np.imag(images)]), [columns - pose.x, rows - pose.y], 1)
    return ndimage.map_coordinates(CAMERA, (y + 127.5, (-x if mirrored else x) + 127.5), mode="nearest")


@pytest.mark.parametrize("kind", POSES)
@pytest.mark.parametrize(("keep", "mirrored"), [(1, False), (1, True), (0.2, False)])
def test_a_known_motion_is_recovered_through_holes_noise_and_another_exposure(kind, keep, mirrored):
    rng, truth = np.random.default_rng(0), POSES[kind]
    target = 0.6 * seen_at(truth, mirrored) + field((160, 160), 40) + rng.normal(0, 3, (160, 160))
    weight = 1.0 * (rng.random(target.shape) < keep)
    weight[50:100, 60:120], target[50:100, 60:120], target[120:, :30] = 0, 1e6, 255  # a hole, and another object
    picture = Picture(PICTURE.pixels, PICTURE.visible, PICTURE.frame, mirrored)
    found = align(picture, target, weight, PosePrior(Pose(80, 80, 0), SPREADS[kind]))
    corners = np.array([60 + 60j, 60 - 60j, -60 + 60j, -60 - 60j])
    assert np.abs(found.pose.to_image(corners) - truth.to_image(corners)).max() < 0.5
    assert found.similarity > 0.5


def test_unrelated_pictures_are_unlike():
    pose_prior = PosePrior(Pose(80, 80, 0), SPREADS["shift"])
    assert align(PICTURE, field((160, 160), 2), np.ones((160, 160)), pose_prior).similarity < 0.25


def test_poses_compose_and_their_changes_match_finite_differences():
    outer, inner, points = POSES["affine"], Pose(3, -2, 0.4, 1.0, -0.1, 0.2), np.array([1 + 2j, -30 + 5j])
    np.testing.assert_allclose(outer.carry(inner).to_image(points), outer.to_image(inner.to_image(points)))
    np.testing.assert_allclose(outer.relative(outer.carry(inner)), inner, atol=1e-12)
    slope, places = 2 - 3j, inner.to_image(points)
    moved = [(slope * (Pose(*(inner + 1e-6 * step)).to_own(places) - points)).real / 1e-6 for step in np.eye(6)]
    np.testing.assert_allclose(inner.changes(points, np.full(2, slope)), np.transpose(moved), rtol=1e-4)
    np.testing.assert_allclose(PICTURE.on(PICTURE.frame, whole(CAMERA.shape))[0][0], CAMERA, atol=1e-3)


def test_sampling_agrees_with_scipy_and_is_exact_on_parabolas():
    rng = np.random.default_rng(0)
    planes, points = rng.random((9, 11, 2)), rng.uniform(-2, 13, (50, 2)) @ (1, 1j)
    expected = ndimage.map_coordinates(planes[..., 1], (points.imag - 0.5, points.real - 0.5), order=1, mode="nearest")
    np.testing.assert_allclose(sampling.linear(planes, points)[:, 1], expected, atol=1e-5)
    (rows, columns), inner = np.indices((9, 11)) + 0.5, rng.uniform(2, 7, (50, 2)) @ (1, 1j)
    np.testing.assert_allclose(sampling.cubic(rows**2 + columns, inner), inner.imag**2 + inner.real, atol=1e-4)
