"""The peers, test pictures, and ways to time and print that the benchmarks share."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data
import tifffile
from PIL import Image, ImageDraw
from scipy.interpolate import griddata
from skimage.restoration import inpaint_biharmonic

SIDE = 384
WALLPAPERS = Path("out/wallpapers/usr/share/wallpapers")  # `make bench` fetches them
UNSEEN = ("BytheWater", "ColdRipple", "ColorfulCups", "EveningGlow", "FallenLeaf", "Grey", "OneStandsOut", "Path")
WORK = tempfile.TemporaryDirectory()


def _linear(values, missing):
    known, wanted, result = np.argwhere(~missing), np.argwhere(missing), values.copy()
    inner = griddata(known, values[~missing], wanted, "linear")
    result[missing] = np.where(np.isnan(inner), griddata(known, values[~missing], wanted, "nearest"), inner)
    return result


def _xphoto(method, values, missing):
    result = np.zeros(values.shape, "u1")
    cv2.xphoto.inpaint(_bytes(values), _bytes(255 * ~missing), result, method)
    return result


def _bytes(values):
    return values.clip(0, 255).round().astype("u1")


PEERS = {  # each takes grey levels and the mask of missing pixels
    "OpenCV Telea": lambda values, missing: cv2.inpaint(_bytes(values), _bytes(1 * missing), 3, cv2.INPAINT_TELEA),
    "SciPy griddata": _linear,
    "scikit-image biharmonic": inpaint_biharmonic,
    "OpenCV FSR (fast)": functools.partial(_xphoto, cv2.xphoto.INPAINT_FSR_FAST),
}
FOR_HOLES = PEERS | {"OpenCV shift-map": functools.partial(_xphoto, cv2.xphoto.INPAINT_SHIFTMAP)}


class Run(NamedTuple):
    image: np.ndarray
    seconds: float
    peak: float = np.nan  # bytes


def pictures(folder=None):
    """Grey crops by name, from `folder` or else from photographs that took no part in training or tuning."""
    if folder:
        paths = sorted(each for each in Path(folder).glob("*") if each.suffix.lower() in Image.registered_extensions())
        images = {path.name: Image.open(path) for path in paths} or sys.exit(f"{folder} holds no pictures.")
    else:
        images = {name: Image.open(WALLPAPERS / name / "contents/images/2560x1600.jpg").reduce(4) for name in UNSEEN}
    crops = {}
    for name, image in images.items():
        top, left = max(image.height - SIDE, 0) // 2, max(image.width - SIDE, 0) // 2
        grey = np.array(image.convert("F"))[top : top + SIDE, left : left + SIDE]
        crops[name] = grey * min(255 / max(grey.max(), 1), 1)
    return crops


def mosaic(side, photo=None):
    """A photograph, by default scikit-image's camera, mirrored out to any size."""
    photo = skimage.data.camera() if photo is None else photo
    return np.pad(photo.astype("f4"), [(0, max(side - length, 0)) for length in photo.shape], "symmetric")[:side, :side]


def scratched(truth):
    rng, canvas = np.random.default_rng(0), Image.new("1", truth.shape[::-1])
    for _ in range(max(truth.size // 5000, 1)):
        path = rng.random(2) * truth.shape[::-1] + rng.normal(0, 25, (4, 2)).cumsum(0)
        ImageDraw.Draw(canvas).line(path.ravel().tolist(), 1, int(rng.integers(2, 8)))
    return np.where(canvas, np.nan, truth).astype("f4")


def thin(truth, keep, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    noisy = truth + noise * rng.standard_normal(truth.shape, "f4") if noise else truth
    return np.where(rng.random(truth.shape, "f4") < keep, noisy, np.nan).astype("f4")


def psnr(result, truth, where=...):
    return 10 * np.log10(255**2 / np.mean((np.clip(result, 0, 255).astype("f8") - truth)[where] ** 2))


def detail(result, truth, where):
    """The fill's mean step between neighbours over the truth's: 0 if it is flat, 1 if it is as sharp."""
    steps = [np.hypot(*np.gradient(each.astype("f8")))[where].mean() for each in (result, truth)]
    return steps[0] / steps[1]


def timed(function, *arguments, repeats=1):
    """The result, and the least of the times."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return result, min(times)


def peer(name, damaged):
    return Run(*timed(FOR_HOLES[name], np.nan_to_num(damaged).astype("f8"), np.isnan(damaged)))


def command(*words, **environment):
    """Seconds and peak bytes of `recon`. A small parent measures it, as a child starts at its parent's peak."""
    measure = "import resource, subprocess, sys, time; t = time.perf_counter(); "
    measure += "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    measure += "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    program = [sys.executable, "-c", measure, Path(sys.executable).with_name("recon"), *map(str, words)]
    seconds, peak = map(float, subprocess.check_output(program, env=os.environ | environment).split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def fill(damaged, *flags, repeats=1, **environment):
    """The quickest run of `recon fill`, files included."""
    source, output = Path(WORK.name, "in.tif"), Path(WORK.name, "out.tif")
    tifffile.imwrite(source, damaged, photometric="rgb" if damaged.shape[2:] == (3,) else "minisblack")
    runs = [command("fill", source, "-o", output, "--overwrite", *flags, **environment) for _ in range(repeats)]
    return Run(tifffile.imread(output), *min(runs))


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def heading(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
