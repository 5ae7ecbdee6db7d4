"""The connected parts of a mask. Importing SciPy's labelling would take longer than texturing a whole hole."""

import numpy as np

from recon.common import Array, Window
from recon.native.jit import kernel


def labelled(mask: Array) -> tuple[Array, list[Window]]:
    """Return the 4-connected parts of a mask, numbered from 1, and the window of each."""
    labels, stack = np.zeros(mask.shape, "i4"), np.empty((np.count_nonzero(mask) + 1, 2), "i4")
    boxes = np.empty((len(stack), 4), "i4")
    count = _flood(np.ascontiguousarray(mask), labels, stack, boxes)
    return labels, [(slice(top, bottom), slice(left, right)) for top, bottom, left, right in boxes[:count].tolist()]


@kernel
def _flood(mask: Array, labels: Array, stack: Array, boxes: Array) -> int:
    """Flood each part with its label, write its top, bottom, left and right into `boxes`, and return their count."""
    height, width = mask.shape
    count = 0
    for start in range(height * width):
        top, left = divmod(start, width)
        if not mask[top, left] or labels[top, left]:
            continue
        count += 1
        stack[0, 0], stack[0, 1], labels[top, left] = top, left, count
        waiting, bottom, right = 1, top, left
        while waiting:
            waiting -= 1
            row, column = stack[waiting, 0], stack[waiting, 1]
            bottom, left, right = max(bottom, row), min(left, column), max(right, column)
            for side in range(4):
                i, j = row + (side == 0) - (side == 1), column + (side == 2) - (side == 3)
                if 0 <= i < height and 0 <= j < width and mask[i, j] and not labels[i, j]:
                    stack[waiting, 0], stack[waiting, 1], labels[i, j] = i, j, count
                    waiting += 1
        box = boxes[count - 1]
        box[0], box[1], box[2], box[3] = top, bottom + 1, left, right + 1
    return count
