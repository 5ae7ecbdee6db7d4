"""Changing some of a JPEG's blocks. The others keep their coefficients, so they suffer no second compression."""

import io
import tempfile
from pathlib import Path
from typing import Any

import jpeglib
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile
from scipy.fft import dctn

from recon.common import Array
from recon.io.formats.jpeg_segments import HUFFMAN_FRAMES, SCAN, segments, without_metadata
from recon.io.raster import as_page

BLOCK = 8  # A block has this many samples a side.
MIDDLE = 128  # Samples are centred on this level before the transform.
# The rows give Y, Cb and Cr from R, G and B, all centred (ITU-T T.871).
TO_YCC = np.array([(0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)])


def _to_components(file: Any) -> tuple[Array, Array]:
    """Return the matrix and the levels by which a pixel's centred components are matrix · (pixel − levels)."""
    count, transform = len(file.getbands()), file.info.get("adobe_transform")
    matrix, levels = np.eye(count), np.full(count, MIDDLE)
    if count == 4:  # Inks are stored inverted. YCCK takes the first three for R, G and B.
        matrix, levels = -matrix, 255 - levels
        if transform:
            matrix[:3, :3], levels[:3] = TO_YCC, MIDDLE
    elif count == 3:
        named_rgb = bytes(each[0] for each in file.layer) == b"RGB"
        if "jfif" in file.info or not (named_rgb if transform is None else transform == 0):
            matrix = TO_YCC
    return matrix, levels


def _encode(
    coefficients: Array, table: Array, steps: Array, weights: Array, centre: float, new: Array, changed: Array
) -> None:
    """Encode anew those blocks of one component in which a pixel has changed.

    The component is weights · pixel − centre, and each of its samples is the mean of `steps` rows and columns.
    """
    height, width = BLOCK * steps
    for row in np.unique(np.flatnonzero(changed.any(1)) // height):
        rows = np.minimum(row * height + np.arange(height), new.shape[0] - 1)  # The edge repeats past the border.
        wanted = np.unique(np.flatnonzero(changed[rows].any(0)) // width)
        columns = np.minimum(wanted[:, None] * width + np.arange(width), new.shape[1] - 1)
        values = new[rows[None, :, None], columns[:, None, :]] @ weights - centre
        samples = values.reshape(-1, BLOCK, steps[0], BLOCK, steps[1]).mean((2, 4))
        coefficients[row, wanted] = np.rint(dctn(samples, axes=(1, 2), norm="ortho") / table)


def _rewritten(content: bytes, matrix: Array, levels: Array, new: Array, changed: Array) -> bytes:
    """Encode the changed blocks of the first components, one for each of the up to three rows of `matrix`."""
    with tempfile.TemporaryDirectory() as folder:  # jpeglib reads and writes only files.
        (path := Path(folder, "blocks.jpg")).write_bytes(content)
        picture = jpeglib.read_dct(str(path))
        picture.load()
        components = (picture.Y, picture.Cb, picture.Cr)  # They have these names in any colour space.
        for own, weights, factors, table in zip(components, matrix, picture.samp_factor, picture.quant_tbl_no):
            steps = picture.samp_factor.max(0) // factors
            _encode(own, picture.qt[table], steps, weights, weights @ levels, new, changed)
        picture.write_dct(str(path), flags=["+OPTIMIZE_CODING"])
        return _with_identifiers(path.read_bytes(), content)


def _listed(content: bytes) -> slice:
    """Return where a JPEG lists its components. Each has three bytes: its identifier, sampling and table."""
    data, end = next((data, end) for marker, data, end in segments(content) if marker in HUFFMAN_FRAMES)
    return slice(end - len(data) + 6, end)


def _with_identifiers(content: bytes, model: bytes) -> bytes:
    """Give the components the identifiers that they have in `model`. jpeglib counts from 0, which JFIF forbids."""
    renamed, listed = bytearray(content), _listed(content)
    table = bytes.maketrans(content[listed][::3], model[_listed(model)][::3])
    scans = (slice(end - len(data) + 1, end - 3, 2) for marker, data, end in segments(content) if marker == SCAN)
    for places in (slice(listed.start, listed.stop, 3), *scans):
        renamed[places] = content[places].translate(table)
    return bytes(renamed)


def _ends_swapped(content: bytes) -> bytes:
    """Swap the first and the last component in the list. The scans find theirs by identifier, so no data move."""
    listed = _listed(content)
    own = content[listed]
    return content[: listed.start] + own[-3:] + own[3:-3] + own[:3] + content[listed.stop :]


def retouched(content: bytes, new: Array) -> bytes:
    """Return a JPEG of the pixels `new`, with the tables, subsampling and unchanged blocks of the JPEG `content`."""
    with JpegImageFile(io.BytesIO(content)) as file:
        changed = (as_page(np.asarray(file)) != new).any(2)
        matrix, levels = _to_components(file)
    content = content[:2] + without_metadata(content)
    if len(matrix) == 4:  # jpeglib writes no change to a fourth component, so black takes a turn as the first.
        content = _ends_swapped(_rewritten(_ends_swapped(content), matrix[3:], levels, new, changed))
    return _rewritten(content, matrix[:3], levels, new, changed)
