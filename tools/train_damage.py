"""Train the network that ships as recon/damage/weights.npz. Seeded; about an hour on one core.

    python tools/train_damage.py unpacked

It needs what train_network.py needs. All the damage that it sees is drawn by network/scans.py.
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import torch
from network.descent import Network, descend
from network.scans import SIDE, scan, sheet
from scipy import ndimage

from recon.damage.layout import forward, inputs
from recon.native import threads

WEIGHTS = Path(__file__).parents[1] / "recon" / "damage" / "weights.npz"
BATCH, SHEETS = 6, 900
STAGES = (20_000, 1.0, 0.0), (5000, 0.25, 0.6)  # steps, their pace, and the odds of a sharp portrait
COVERED = 0.07  # a pixel that is hidden by more counts as damaged


def example(root: Path, portraits: float, zoom: float, cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The inputs, the two wanted outputs, and the cost of erring: of damage that stays, or of detail that is lost."""
    picture, clean, covers = scan(root, portraits, zoom, cover, rng)
    grey, damaged = clean.mean(-1), covers > COVERED
    detail = np.abs(grey - ndimage.gaussian_filter(grey, 2 * zoom))
    harm = np.where(damaged.any(-1), np.abs(picture - clean).mean(-1), detail)
    cost = 0.4 + np.minimum(harm / 0.1, 3) ** 1.5
    return np.dstack([inputs(picture.transpose(2, 0, 1)), damaged, cost]).astype("f4")


def main(root: Path, output: Path) -> None:
    rng, network, losses = np.random.default_rng(0), Network(forward), []
    zooms = 0.8 * 2 ** rng.random(SHEETS) ** 1.3  # wider specks are sought on reduced copies of a scan
    sheets = [(zoom, sheet(rng, zoom).astype("f2")) for zoom in zooms]

    def loss(portraits: float, step: int) -> torch.Tensor:
        chosen = rng.integers(SHEETS, size=BATCH)
        batch = torch.from_numpy(np.stack([example(root, portraits, *sheets[each], rng) for each in chosen]))
        seen, wanted, cost = batch.split([6, 2, 1], -1)
        value = torch.nn.functional.binary_cross_entropy_with_logits(network(seen).float(), wanted, cost)
        losses.append(value.item())
        return 10 * value

    torch.manual_seed(0)
    network(torch.zeros(1, SIDE, SIDE, 6))
    for steps, pace, portraits in STAGES:
        for step in descend(network, 1, functools.partial(loss, portraits), steps, pace):
            print(f"step {step}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
            np.savez(output, *network.arrays())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unpacked", type=Path)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threads.using(1):
        main(options.unpacked, options.output)
