"""The faces in whole photographs, which may show the people of the image."""

import numpy as np

from recon.common import Array
from recon.faces.networks import Networks
from recon.faces.search import find_faces
from recon.grids import windows
from recon.model.filters import spread_in
from recon.pose.pose import Pose, cut_out
from recon.priors.parts.face import Portrait

# These constants are empirical.
MIN_SHARE = 0.07  # A face is sought from this share of the photograph's longer side,
MIN_WIDTH = 48.0  # and from this many pixels across, since a smaller one has no detail to lend.
AROUND = 1.5  # So many times its square is kept,
MAX_SIDE = 768  # on at most this many pixels a side.
MOST_FACES = 4  # A photograph gives at most this many faces, the surest ones.


def portraits_in(name: str, pixels: Array, visible: Array, networks: Networks) -> list[Portrait]:
    """Cut out the faces of a photograph (height, width, channels), of which only the `visible` pixels count."""
    widths = (max(MIN_SHARE * max(visible.shape), MIN_WIDTH), float(min(visible.shape)))
    if pixels.shape[2] not in (1, 3) or widths[0] > widths[1] or not visible.any():
        return []
    if not visible.all():
        pixels = np.moveaxis(spread_in(np.where(visible, np.moveaxis(pixels, 2, 0), 0).astype("f4"), visible), 0, 2)
    portraits = []
    for mesh in find_faces(networks, pixels, [windows.whole(visible.shape)], widths)[:MOST_FACES]:
        square, extent = mesh.square, AROUND * (1 + 1j)
        side = min(round(AROUND * square.width), MAX_SIDE)
        frame = square.carry(Pose(-AROUND / 2, -AROUND / 2, np.log(AROUND / side)))
        padded = square._replace(x=square.x + 1, y=square.y + 1)
        shown = cut_out(np.pad(visible, 1)[..., None], padded, extent, (side, side))[..., 0] > 0.9
        crop, share = cut_out(pixels, square, extent, (side, side)), mesh.frame[0].width / visible.shape[1]
        portraits.append(Portrait(name, crop, shown, frame.to_own(mesh.points), share))
    return portraits
