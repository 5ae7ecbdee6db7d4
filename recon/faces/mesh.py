"""The landmarks of one face, and the network that places them (Kartynnik et al. 2019)."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.faces.landmarks import INNER_LIPS, LANDMARKS, LEFT_EYE, MOUTH_CORNERS, RIGHT_EYE
from recon.faces.networks import MESH_SIDE, Networks, normalised
from recon.pose.pose import Pose, cut_out

CROP_SCALE = 1.5  # The network was trained on squares of this many times the face's longer side.


@dataclass(frozen=True, eq=False)
class Mesh:
    points: Array  # (468,) complex x + iy in pixels, with pixel centres at halves.
    depths: Array  # (468,) in pixels, growing away from the camera.
    log_odds: float  # The mesh network's logit that this is a face.
    detection: float  # The detector's logit.

    def carried(self, pose: Pose) -> "Mesh":
        """The mesh in an image, if its points are in the own coordinates of a picture that lies there at `pose`."""
        return replace(self, points=pose.to_image(self.points), depths=self.depths * pose.width)

    @property
    def frame(self) -> tuple[Pose, float]:
        """The pose of the box about the landmarks that is level with the eyes, and its height over its width."""
        tilt = float(np.angle(self.points[RIGHT_EYE].mean() - self.points[LEFT_EYE].mean()))
        level = self.points * np.exp(-1j * tilt)
        low, high = complex(level.real.min(), level.imag.min()), complex(level.real.max(), level.imag.max())
        centre, size = complex((low + high) / 2 * np.exp(1j * tilt)), high - low
        return Pose(centre.real, centre.imag, float(np.log(size.real)), tilt), size.imag / size.real

    @property
    def mouth_opening(self) -> float:
        """The gap between the lips, as a share of the mouth's width."""
        (left, right), (upper, lower) = self.points[MOUTH_CORNERS], self.points[INNER_LIPS[5::10]]
        return float(abs(upper - lower) / abs(right - left))

    @property
    def square(self) -> Pose:
        """The pose of the least square about the frame."""
        pose, aspect = self.frame
        return pose._replace(log_width=pose.log_width + float(np.log(max(aspect, 1))))


def mesh_in(networks: Networks, picture: Array, square: Pose, detection: float, mirrored: bool) -> Mesh:
    """Run the network on the face that fills a `square`, and average with its `mirrored` crop if that is asked."""
    crop = normalised(cut_out(picture, square, CROP_SCALE * (1 + 1j), (MESH_SIDE, MESH_SIDE)))
    coordinates, logits = networks.mesh(np.stack([crop, crop[:, ::-1]] if mirrored else [crop]))
    x, y, depths = coordinates.astype("f8").reshape(-1, LANDMARKS, 3).transpose(2, 0, 1) * CROP_SCALE / MESH_SIDE
    points = x + 1j * y - CROP_SCALE * (0.5 + 0.5j)
    points[1:], depths[1:] = -points[1:, networks.mirror].conj(), depths[1:, networks.mirror]
    return Mesh(points.mean(0), depths.mean(0), float(logits.mean()), detection).carried(square)


def refined(networks: Networks, picture: Array, mesh: Mesh) -> Mesh:
    """Place the landmarks again on a `picture` (height, width, 1 or 3), in a crop about those of `mesh`."""
    return mesh_in(networks, picture, mesh.square, mesh.detection, mirrored=True)
