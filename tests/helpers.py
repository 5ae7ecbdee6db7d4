"""Pictures and small tools that tests share."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from recon.model.measurement import Measurement

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"


def sample(name, mode="L"):
    return np.array(Image.open(SAMPLES / f"{name}.png").convert(mode), "f8")


def camera(side=96):
    return sample("camera")[40 : 40 + side, 70 : 70 + side]


def field(shape, scale=4.0, seed=0):
    """A smooth random surface of mean about 100 and deviation 30."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), scale)
    return 100 + 30 * values / values.std()


def thin(image, keep, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    sparse = image + noise * rng.standard_normal(image.shape)
    sparse[rng.random(image.shape[:2]) >= keep] = np.nan
    return sparse


def with_hole(image, x, y, width, height):
    holed = np.array(image, "f8")
    holed[y : y + height, x : x + width] = np.nan
    return holed


def rms(a, b=0.0, where=...):
    return float(np.sqrt(np.mean((np.asarray(a, "f8") - b)[where] ** 2)))


def observe(sparse, noise=0.0):
    """Grey levels with NaN holes, in units of 50 about 128."""
    values = np.nan_to_num((sparse - 128) / 50)[None].astype("f4")
    return Measurement(values, np.isfinite(sparse).astype("f4"), np.array([noise / 50]))


def dense(apply, shape):
    return np.array([apply(unit.reshape(shape)).ravel() for unit in np.eye(shape[0] * shape[1])]).T
