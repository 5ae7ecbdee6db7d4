"""Learning the network of recon.priors.network."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from network.descent import Network, descend
from network.examples import examples
from recon.priors.network.layout import forward

CROP, BATCH = 64, 10
POOL, FRESH = 3000, 8  # examples to draw crops from, and steps between new scenes
BARS = 0.005  # weight of the variance's loss beside the mean's


def _crop(stacks: deque, rng: np.random.Generator) -> torch.Tensor:
    """Of two crops the one with more to gain."""
    stack = stacks[rng.integers(len(stacks))]
    crops = [stack[top:, left:][:CROP, :CROP] for top, left in rng.integers(len(stack) - CROP + 1, size=(2, 2))]
    crop = max(crops, key=lambda each: each[::4, ::4, -1].sum(dtype="f4"))
    return torch.from_numpy(np.ascontiguousarray(crop)).float()


def _loss(network: Network, batch: torch.Tensor) -> tuple[torch.Tensor, float]:
    """And the share of the squared error that is left."""
    (mean, log_variance), wanted, weight = (
        (each.float() for each in network(batch[..., :-2])),
        batch[..., -2],
        batch[..., -1],
    )
    squares = (mean - wanted) ** 2
    surprise = log_variance + (squares.detach() + 0.003) * torch.exp(-log_variance.clamp(min=-9))
    left = (weight * squares).mean()
    return left + BARS * surprise.mean(), left.item() / (weight * wanted**2).mean().item()


def learn(root: Path, steps: int) -> Iterator[Network]:
    """The network every thousand steps. The later examples are of its own making, with ever more passes."""
    rng, network, shares, stacks = np.random.default_rng(0), Network(forward), [], deque(maxlen=POOL)

    def correction(seen: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return network(torch.from_numpy(seen)[None])[0][0].float().numpy()

    def loss(step: int) -> torch.Tensor:
        if step % FRESH == 0:
            stacks.extend(examples(root, rng, correction, rng.integers(min(1 + 12 * step // steps, 5))))
        value, share = _loss(network, torch.stack([_crop(stacks, rng) for _ in range(BATCH)]))
        shares.append(share)
        return value

    torch.manual_seed(0)
    for _ in range(60):
        stacks.extend(examples(root, rng, correction, 0))
    network(torch.zeros(1, CROP, CROP, stacks[0].shape[2] - 2))
    for step in descend(network, 2, loss, steps):
        print(f"step {step}: {-10 * np.log10(np.mean(shares[-1000:])):.3f} dB gained", flush=True)
        yield network
