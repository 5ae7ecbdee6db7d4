"""Train the network that ships as recon/damage/weights.npz. It is seeded, and takes 7 minutes for 1000 steps.

    python tools/train_damage.py unpacked --start weights.npz --steps 2800 --output refined.npz

A run first collects the false alarms of the weights that ship, and then shows them often. A run from scratch needs
tens of thousands of steps. More training does better on drawn damage and can do worse on real scans, so check new
weights on real ones, and try their mean with the start's.

What ships is such a mean: 0.45 of version 0.4.0's weights, 0.18 of those after 2000 further steps, and 0.37 of those
after 2800 more. The first 2000 steps had more false alarms, fewer creases, no lens blur, and less `emphasis`.

It needs what train_network.py needs. Unpack opencv-doc and gcompris-qt-data of Debian 12, and budgie-backgrounds of
Debian 13, there too. All the damage that it sees is drawn by network/marks.py.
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
TINY_AREA = 14  # A mark of fewer pixels than this counts as if it had so many.
LONG = 45  # A mark that spans this many pixels counts double.
VISIBLE_TINT = 0.004  # A change of colour by this share of the range leaves a scar if it is not mended.
WIDEST = 21  # The widest drawn marks have about this many pixels across.


def prominence(grey: np.ndarray) -> np.ndarray:
    """Half the contrast of each thing narrower than a wide mark. It is 0 along a step, which a fill would restore."""
    ground = (ndimage.grey_opening(grey, WIDEST) + ndimage.grey_closing(grey, WIDEST)) / 2
    return np.abs(grey - ground)


def emphasis(wanted: np.ndarray) -> np.ndarray:
    """A factor for the cost of missing each pixel. The loss adds up pixels, but the eye sees marks and lines."""
    labels, _ = ndimage.label(wanted, np.ones((3, 3)))
    spans = [
        max(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in ndimage.find_objects(labels)
    ]
    factors = np.maximum(TINY_AREA / np.bincount(labels.ravel())[1:], 1 + (np.array(spans) >= LONG))
    return np.append(1, factors)[labels]


def example(root: Path, rng: np.random.Generator) -> np.ndarray:
    """For each pixel: the network's inputs, whether it is damaged, and the cost of the wrong answer."""
    clean, damaged, noisy = scan(root, rng)
    change = damaged - clean
    harm, tint = np.sqrt(np.mean(change**2, 0)), change.std(0)
    noise = np.sqrt(blur(np.mean((noisy - damaged) ** 2, 0), 4.0)) + 1e-4
    detail = np.sqrt(np.mean((clean - blur(clean, 2.5)) ** 2, 0))
    peak = ndimage.maximum_filter(harm, 5)
    wanted = ndimage.grey_closing(harm, 2) > np.maximum(0.12 * peak, 0.5 * noise)
    wanted |= tint > np.maximum(0.2 * ndimage.maximum_filter(tint, 7), np.maximum(noise, VISIBLE_TINT))
    # A mark matters as far as it stands out from its ground. Detail that is erased costs more the stronger it is.
    visibility = peak / (np.sqrt(blur(detail**2, 4.0)) + 0.6 * noise + 0.0013)
    missed = np.clip(visibility - 0.8, 0, 3.5) + 0.45 * np.minimum(harm / 0.1, 3.5) ** 1.4
    missed *= emphasis(wanted)
    erased = 0.7 + 2 * np.minimum(np.maximum(0.6 * detail, 0.9 * prominence(clean.mean(0))) / 0.035, 4) ** 1.5
    return np.dstack([inputs(noisy), wanted, np.where(wanted, missed, erased)]).astype("f4")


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
        network.load(list(np.load(start).values()))
    for step in descend(network, 1, loss, steps, 0.25 if start else 1.0):
        print(f"step {step}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
        np.savez(output, *network.arrays())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unpacked", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    parser.add_argument("--steps", type=int, default=2800)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with threads.using(1):
        main(options.unpacked, options.output, options.steps, options.start)
