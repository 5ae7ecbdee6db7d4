"""Train the network that ships as recon/priors/network/weights.npz. Seeded; about an hour on one core.

    pip install torch
    apt-get download lomiri-wallpapers-16.04 libjxl-testdata python3-scipy python3-sklearn  # of Debian 12
    for package in *.deb; do dpkg -x "$package" unpacked; done
    python tools/train_network.py unpacked

docs/credits.md names the photographs' authors and terms.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from network.learn import learn

from recon.native import threads

WEIGHTS = Path(__file__).parents[1] / "recon" / "priors" / "network" / "weights.npz"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unpacked", type=Path)
    parser.add_argument("--steps", type=int, default=21_000)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with threads.using(1):
        for network in learn(options.unpacked, options.steps):
            np.savez(options.output, *network.arrays())
