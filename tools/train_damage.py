"""Train the network that ships as recon/damage/weights.npz. It is seeded, and takes 6 minutes for 1000 steps.

    python tools/train_damage.py unpacked --start weights.npz

The shipped weights started from those of version 0.3.0, which had learnt opaque dust in 25 000 steps, and took 11 000
more. During the first 4000 of those, strong marks weighed more than they do here. What ships is the mean of the
weights after 7000 and after 11 000. A run from scratch needs far more. Ten thousand further steps did better on drawn
damage and worse on real scans, so check new weights on real ones.

It needs what train_network.py needs. Unpack opencv-doc of Debian 12 and budgie-backgrounds of Debian 13 there too.
All the damage that it sees is drawn by network/marks.py.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from network.descent import Network, descend
from network.scans import SIDE, scan
from scipy import ndimage

from recon.damage.layout import forward, inputs
from recon.model.filters import blur
from recon.native import threads

WEIGHTS = Path(__file__).parents[1] / "recon" / "damage" / "weights.npz"
BATCH = 8
WIDEST = 21  # The widest drawn marks have about this many pixels across.


def prominence(grey: np.ndarray) -> np.ndarray:
    """Half the contrast of each thing narrower than a wide mark. It is 0 along a step, which a fill would restore."""
    ground = (ndimage.grey_opening(grey, WIDEST) + ndimage.grey_closing(grey, WIDEST)) / 2
    return np.abs(grey - ground)


def example(root: Path, rng: np.random.Generator) -> np.ndarray:
    """For each pixel: the network's inputs, whether it is damaged, and the cost of the wrong answer."""
    clean, damaged, noisy = scan(root, rng)
    harm = np.sqrt(np.mean((damaged - clean) ** 2, 0))
    noise = np.sqrt(blur(np.mean((noisy - damaged) ** 2, 0), 4.0)) + 1e-4
    detail = np.sqrt(np.mean((clean - blur(clean, 2.5)) ** 2, 0))
    peak = ndimage.maximum_filter(harm, 5)
    wanted = ndimage.grey_closing(harm, 2) > np.maximum(0.14 * peak, 0.5 * noise)
    # A mark matters as far as it stands out from its ground. Detail that is erased costs more the stronger it is.
    visibility = peak / (np.sqrt(blur(detail**2, 4.0)) + 0.6 * noise + 0.0013)
    missed = np.clip(visibility - 0.8, 0, 3.5) + 0.45 * np.minimum(harm / 0.1, 3.5) ** 1.4
    erased = 0.7 + 2 * np.minimum(np.maximum(0.6 * detail, 0.9 * prominence(clean.mean(0))) / 0.035, 4) ** 1.5
    return np.dstack([inputs(noisy), wanted, np.where(wanted, missed, erased)]).astype("f4")


def with_all_inputs(arrays: list[np.ndarray], like: np.ndarray) -> list[np.ndarray]:
    """Give the first layer a weight of 0 for each input that it lacks, so that its kernel is shaped `like` that."""
    by_pixel = arrays[0].reshape(3, 3, 4, -1, like.shape[3])
    lacking = like.shape[2] // 4 - by_pixel.shape[3]
    return [np.pad(by_pixel, [(0, 0)] * 3 + [(0, lacking), (0, 0)]).reshape(like.shape), *arrays[1:]]


def main(root: Path, output: Path, steps: int, start: Path | None) -> None:
    rng, network, losses = np.random.default_rng(steps), Network(forward), []

    def loss(step: int) -> torch.Tensor:
        batch = torch.from_numpy(np.stack([example(root, rng) for _ in range(BATCH)]))
        network.mirrors = step % 4 > 0
        odds = network(batch[..., :-2]).float().amax(-1)  # The start's two answers keep to light and dark marks.
        value = torch.nn.functional.binary_cross_entropy_with_logits(odds, batch[..., -2], batch[..., -1])
        losses.append(value.item())
        return 10 * value

    torch.manual_seed(0)
    network(torch.from_numpy(inputs(np.zeros((3, SIDE, SIDE))))[None])
    if start:
        network.load(with_all_inputs(list(np.load(start).values()), network.arrays()[0]))
    for step in descend(network, 1, loss, steps, 0.25 if start else 1.0):
        print(f"step {step}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
        np.savez(output, *network.arrays())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unpacked", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    parser.add_argument("--steps", type=int, default=11_000)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with threads.using(1):
        main(options.unpacked, options.output, options.steps, options.start)
