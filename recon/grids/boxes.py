"""Masks made from the boxes that a user gives."""

import functools
from collections.abc import Sequence

import numpy as np

from recon.common import Array, Box, InputError, Shape, Window
from recon.grids.mapped import Computed


def _spans(box: Box, shape: Shape, window: Window) -> tuple[Array, Array]:
    """Mark the window's rows, and its columns, whose centres lie in the box."""
    rows, columns = (np.arange(*span.indices(length)) + 0.5 for span, length in zip(window, shape))
    return (rows >= box.y) & (rows < box.y + box.height), (columns >= box.x) & (columns < box.x + box.width)


def _covered(boxes: Sequence[Box], shape: Shape, window: Window) -> Array:
    return functools.reduce(np.logical_or, (np.outer(*_spans(box, shape, window)) for box in boxes))


def covered(boxes: Sequence[Box], shape: Shape, option: str) -> Computed:
    """Mark the pixels whose centres lie in any box. A box may reach past the border, but must hold a pixel."""
    for box in boxes:
        if not all(each.any() for each in _spans(box, shape, (slice(None), slice(None)))):
            raise InputError(
                f"{option} {','.join(f'{each:g}' for each in box)} covers nothing of the {shape[1]} x {shape[0]} image."
                " A box is X,Y,W,H in pixels, from the top left corner."
            )
    return Computed(shape, functools.partial(_covered, boxes, shape))
