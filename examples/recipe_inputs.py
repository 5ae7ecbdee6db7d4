"""Write the small inputs of docs/recipes.md into the current folder, with their truths. All are made up."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

rng = np.random.default_rng(0)
rows, columns = np.indices((128, 128))


def field(scale):
    values = gaussian_filter(rng.standard_normal(rows.shape), scale)
    return values / values.std()


def save(name, truth, measured, known):
    np.save(f"{name}-truth.npy", truth)
    np.save(f"{name}.npy", np.where(known, measured, np.nan).astype("f4"))


ball, box = np.hypot(rows - 50, columns - 45) < 28, (abs(rows - 85) < 25) & (abs(columns - 90) < 20)
depth = np.select([ball, box], [900, 1300], 2000 - 4 * rows)
photo = (
    np.select([ball[..., None], box[..., None]], [(200, 60, 50), (60, 90, 190)], (170, 170, 150))
    + 4 * field(1)[..., None]
)
Image.fromarray(photo.clip(0, 255).astype("u1")).save("photo.png")
save("depth", depth, depth, rng.random(rows.shape) < 0.03)

cells = 2 + 60 * np.maximum(field(5), 0) ** 2
save("counts", cells, rng.poisson(cells), rng.random(rows.shape) < 0.5)

sky, sigma = 100 + 30 * field(4), np.where(columns // 16 % 2, 30.0, 2.0)
np.save("sigma.npy", sigma)
save("sky", sky, sky + sigma * rng.standard_normal(rows.shape), True)

land = 6 * (columns - 45) + 60 * field(8)
voids = (np.hypot(rows - 40, columns - 95) < 12) | (np.hypot(rows - 95, columns - 100) < 8)
save("coast", np.where(land > 0, land, np.nan), land, (land > 0) & ~voids)

rain, gauged = 10 * np.maximum(field(10), 0), rng.random(rows.shape) < 0.02
np.save("rain-truth.npy", rain)
Path("rain.csv").write_text("x,y,rain\n" + "".join(f"{x},{y},{rain[y, x]:.1f}\n" for y, x in np.argwhere(gauged)))

cover = np.array([10, 50, 80, 30])[np.argmax([field(9) for _ in range(4)], axis=0)]
save("cover", cover, cover, field(5) < 0.9)
