"""Tables of boxes drawn on pictures."""

import re
from pathlib import Path

import numpy as np

from recon.common import Box, Drawn, InputError, composed
from recon.io.table import Table, plain_name, read_table
from recon.io.templates import check_counts

COLUMNS = {  # The header may give each column any of these names.
    "image": ("image", "file", "filename", "path"),
    "part": ("part", "name", "label", "class"),
    "x": ("x", "left"),
    "y": ("y", "top"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
_FOLDER_NAME = re.compile(r'(?!\.|__)[^\x00-\x1f/\\:*?"<>|]{1,200}')  # No system forbids or hides such a name.


def read_boxes(path: Path, encoding: str | None) -> tuple[list[Drawn], Table]:
    """Read rows of `image,part,x,y,width,height`, and return them with their table. `mouth/open` names a variant."""
    table = read_table(path, encoding, frozenset(name for names in COLUMNS.values() for name in names))
    header = [plain_name(each) for each in table.header or COLUMNS][: len(table.columns)]
    found = {
        role: next((header.index(name) for name in names if name in header), -1) for role, names in COLUMNS.items()
    }
    if absent := [role for role, column in found.items() if column < 0]:
        raise InputError(f"{path} has no column {', '.join(absent)}. It needs {', '.join(COLUMNS)}.")
    boxes = np.column_stack([table.numbers(found[role]) for role in Box._fields]).tolist()
    images, labels = table.columns[found["image"]], table.columns[found["part"]]
    rows = []
    spellings: dict[str, str] = {}  # Names that differ only in case all take the first spelling.
    for row, (image, label, box) in enumerate(zip(images, labels, boxes)):
        names = [spellings.setdefault(each.strip().lower(), each.strip()) for each in composed(label).split("/", 1)]
        if not all(map(_FOLDER_NAME.fullmatch, names)):
            raise table.error(row, f"{label!r} cannot be the name of a folder, as a part's name must.")
        variant = names[1] if len(names) > 1 else None
        rows.append(Drawn(image.strip().replace("\\", "/"), names[0], Box(*box), variant))
    check_counts(path, [row.name for row in rows])
    return rows, table
