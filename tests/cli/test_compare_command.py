import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import camera
from PIL import Image


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 1),
        (["--atol", 0.009], 1),
        (["--atol", 0.02], 0),
        (["--min-psnr", 60], 0),
        (["--min-psnr", 200], 1),
        (["--min-ssim", 0.99], 0),
    ],
)
def test_tolerances(cli, flags, status):
    np.save("a.npy", golden := camera(32).astype("f4"))
    golden[5, 6] += 0.01
    tifffile.imwrite("b.tif", golden)
    figures = json.loads(cli("compare", "b.tif", "a.npy", "--json", "--diff", "d.png", *flags, status=status).stdout)
    assert (figures["same"], figures["images"][0]["differing"]) == (status == 0, 1)
    assert np.argwhere(np.array(Image.open("d.png"))).tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("a", "b", "status"),
    [
        ([[np.nan, 1]], [[np.nan, 1]], 0),
        ([[np.nan, 1]], [[0.0, 1]], 1),
        ([[1, 2]], [[1], [2]], 1),
        ([[2**60, 1]], [[2**60 + 3, 1]], 1),
        (np.uint8([[0, 1]]), np.uint8([[255, 1]]), 1),
        (np.uint8([[0, 1]]), [[0.0, 1]], 0),
    ],
)
def test_holes_shapes_and_types(cli, a, b, status):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert (
        bool(
            json.loads(cli("compare", "a.npy", "b.npy", "--atol", 2, "--json", status=status).stdout)["images"][0][
                "faults"
            ]
        )
        == status
    )


def test_folders(cli):
    for path, value in {"a/x.npy": 1, "b/x.npy": 1, "a/in/y.npy": 1, "b/in/y.npy": 2, "b/z.npy": 1}.items():
        Path(path).parent.mkdir(exist_ok=True)
        np.save(path, [[value]])
    assert "z.npy: it is missing from a" in cli("compare", "a", "b", "--diff", "d", status=1).stderr
    assert list(Path("d").rglob("*.png")) == [Path("d/in/y.npy.diff.png")]
    cli("compare", "a/x.npy", "absent.npy", status=2)
