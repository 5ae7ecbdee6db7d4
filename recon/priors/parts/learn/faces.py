"""Recognising that a part is a human face, whatever its name, and where the landmarks lie on it."""

from dataclasses import replace

import numpy as np

from recon.faces.mesh import mesh_in, refined
from recon.faces.networks import Networks
from recon.pose.pose import Pose
from recon.priors.parts.model import PartModel

# These constants are empirical.
MIN_LOG_ODDS = 10.0  # The mesh network gives the mean of human faces a logit of about 25, and that of cats about 0.
FACE_SQUARE = 1.15  # The first guess at the square about the face is this many times the longer side of the box.


def with_landmarks(model: PartModel, networks: Networks) -> PartModel:
    """Return the model with the mesh of its mean, if it is a top-level part that shows a face."""
    if model.part.relation or not (model.symmetric or model.nested):
        return model
    mean = model.planes[..., : len(model.variants)] @ np.exp(model.log_prior).astype("f4")
    middle = complex(mean.shape[1], mean.shape[0]) / 2
    square = Pose(middle.real, middle.imag, float(np.log(FACE_SQUARE * model.resolution * max(model.aspect, 1))))
    mesh = mesh_in(networks, mean, square, 0.0, mirrored=False)
    if mesh.log_odds < 0 or (mesh := refined(networks, mean, mesh)).log_odds < MIN_LOG_ODDS:
        return model
    return replace(model, landmarks=(mesh.points - middle) / model.resolution)
