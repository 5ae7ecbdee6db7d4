"""Gradient descent on the network of recon.priors.network, with PyTorch."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from network.examples import examples
from recon.priors.network.layout import forward

CROP, BATCH = 64, 10
RATE, DECAY, MOMENTUM = 0.0055, 0.05, 0.92
POOL, FRESH = 3000, 8  # examples to draw crops from, and steps between new scenes
BFLOAT = torch.cpu._is_avx512_bf16_supported()  # twice as fast where the processor has it
BARS = 0.005  # weight of the variance's loss beside the mean's


def _crop(stacks: deque, rng: np.random.Generator) -> torch.Tensor:
    """Of two crops the one with more to gain."""
    stack = stacks[rng.integers(len(stacks))]
    crops = [stack[top:, left:][:CROP, :CROP] for top, left in rng.integers(len(stack) - CROP + 1, size=(2, 2))]
    crop = max(crops, key=lambda each: each[::4, ::4, -1].sum(dtype="f4"))
    return torch.from_numpy(np.ascontiguousarray(crop)).float()


class Network:
    """The `Layers` of recon.priors.network.layout, which are made as it first asks for them."""

    def __init__(self) -> None:
        self.layers, self.used = [], 0

    def __call__(self, x: torch.Tensor) -> list[torch.Tensor]:
        self.used = 0
        with torch.autocast("cpu", enabled=BFLOAT):
            return [each.float() for each in forward(x, self)]

    def correction(self, seen: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self(torch.from_numpy(seen)[None])[0][0].numpy()

    def linear(self, x: torch.Tensor, side: int, channels: int, bias: bool) -> torch.Tensor:
        if self.used == len(self.layers):
            layer = torch.nn.Conv2d(x.shape[-1], channels, side, padding=side // 2, bias=bias)
            self.layers.append(layer.to(memory_format=torch.channels_last))
        self.used += 1
        return self.layers[self.used - 1](x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def gated(self, signal: torch.Tensor, context: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        channels = signal.shape[-1]
        u = self.linear(signal, 3, channels, False)
        g = self.linear(context + u.abs(), 3, channels, True)
        return signal + self.linear(u * torch.sigmoid(2 * g), 1, channels, False), context.add(g.relu(), alpha=0.5)

    def arrays(self) -> list[np.ndarray]:
        """Each layer's kernel (rows, columns, inputs, outputs) and bias."""
        arrays = []
        for each in self.layers:
            arrays += [
                each.weight.permute(2, 3, 1, 0),
                torch.zeros(len(each.weight)) if each.bias is None else each.bias,
            ]
        return [each.detach().numpy().astype("f2") for each in arrays]


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Muon's step (Jordan et al. 2024). PyTorch's own takes no convolution kernels."""
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if BFLOAT else torch.float32)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (-4.775 * square + 2.0315 * square @ square) @ x
    return x


def _loss(network: Network, batch: torch.Tensor) -> tuple[torch.Tensor, float]:
    """And the share of the squared error that is left."""
    (mean, log_variance), wanted, weight = network(batch[..., :-2]), batch[..., -2], batch[..., -1]
    squares = (mean - wanted) ** 2
    surprise = log_variance + (squares.detach() + 0.003) * torch.exp(-log_variance.clamp(min=-9))
    left = (weight * squares).mean()
    return left + BARS * surprise.mean(), left.item() / (weight * wanted**2).mean().item()


def learn(root: Path, steps: int) -> Iterator[Network]:
    """The network every thousand steps. The later examples are of its own making, with ever more passes."""
    rng, network, shares, stacks = np.random.default_rng(0), Network(), [], deque(maxlen=POOL)
    torch.manual_seed(0)
    for _ in range(60):
        stacks.extend(examples(root, rng, network.correction, 0))
    network(torch.zeros(1, CROP, CROP, stacks[0].shape[2] - 2))
    inner, heads = [each.weight for each in network.layers[:-2]], [each.weight for each in network.layers[-2:]]
    for head in heads:
        head.data *= 0.05
    momenta = [torch.zeros_like(each) for each in inner]
    others = [*heads, *(each.bias for each in network.layers if each.bias is not None)]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0)
    for step in range(steps):
        rate = RATE * min((step + 1) / 30, 1, (1 - step / steps) / 0.8)
        if step % FRESH == 0:
            stacks.extend(examples(root, rng, network.correction, rng.integers(min(1 + 12 * step // steps, 5))))
        loss, share = _loss(network, torch.stack([_crop(stacks, rng) for _ in range(BATCH)]))
        loss.backward()
        torch.nn.utils.clip_grad_norm_([*inner, *others], 1.0)
        adam.param_groups[0]["lr"] = rate / 8
        adam.step()
        adam.zero_grad()
        for weight, momentum in zip(inner, momenta):
            direction = momentum.lerp_(weight.grad, 1 - MOMENTUM).lerp(weight.grad, 1 - MOMENTUM)
            weight.data = weight.data * (1 - rate * DECAY) - rate * _orthogonal(direction.flatten(1)).view(weight.shape)
            weight.grad = None
        shares.append(share)
        if (step + 1) % 1000 == 0 or step + 1 == steps:
            print(f"step {step + 1}: {-10 * np.log10(np.mean(shares[-1000:])):.3f} dB gained", flush=True)
            yield network
