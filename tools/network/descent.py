"""Layers in PyTorch, and gradient descent on them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

RATE, DECAY, MOMENTUM = 0.0055, 0.05, 0.92
BFLOAT = torch.cpu._is_avx512_bf16_supported()  # twice as fast where the processor has it


class Network:
    """The `Layers` of recon.priors.network.layout, which are made as `forward` first asks for them."""

    def __init__(self, forward: Callable) -> None:
        self.forward, self.layers, self.used = forward, [], 0
        # On a small view, all cells of a coarse level lie near the border, and would learn to lean on its zeros.
        # While this is set, such levels are mirrored there instead, as if they lay inside a large picture.
        self.mirrors = False

    def __call__(self, x: torch.Tensor):
        self.used = 0
        with torch.autocast("cpu", enabled=BFLOAT):
            return self.forward(x, self)

    def linear(self, x: torch.Tensor, side: int, channels: int, bias: bool) -> torch.Tensor:
        if self.used == len(self.layers):
            layer = torch.nn.Conv2d(x.shape[-1], channels, side, padding=side // 2, bias=bias)
            self.layers.append(layer.to(memory_format=torch.channels_last))
        self.used += 1
        layer, is_coarse = self.layers[self.used - 1], x.shape[1] <= 16
        layer.padding_mode = "reflect" if self.mirrors and side > 1 and is_coarse else "zeros"
        return layer(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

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

    def load(self, arrays: list[np.ndarray]) -> None:
        """Take the weights that `arrays` returned."""
        for layer, kernel, bias in zip(self.layers, arrays[::2], arrays[1::2]):
            layer.weight.data.copy_(torch.from_numpy(kernel).permute(3, 2, 0, 1))
            if layer.bias is not None:
                layer.bias.data.copy_(torch.from_numpy(bias))


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Muon's step (Jordan et al. 2024). PyTorch's own takes no convolution kernels."""
    x = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if BFLOAT else torch.float32)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (-4.775 * square + 2.0315 * square @ square) @ x
    return x


def descend(
    network: Network, heads: int, loss: Callable[[int], torch.Tensor], steps: int, pace: float = 1.0
) -> Iterator[int]:
    """Lower `loss(step)`, and yield every thousandth step. Adam moves the biases and the last layers, the `heads`.

    A `pace` under 1 refines a network that has been trained.
    """
    weights = [each.weight for each in network.layers]
    inner, others = weights[:-heads], weights[-heads:]
    for head in others if pace == 1 else ():
        head.data *= 0.05
    others += [each.bias for each in network.layers if each.bias is not None]
    momenta = [torch.zeros_like(each) for each in inner]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0)
    for step in range(steps):
        rate = pace * RATE * min((step + 1) / 30, 1, (1 - step / steps) / 0.8)
        loss(step).backward()
        torch.nn.utils.clip_grad_norm_([*inner, *others], 1.0)
        adam.param_groups[0]["lr"] = rate / 8
        adam.step()
        adam.zero_grad()
        for weight, momentum in zip(inner, momenta):
            direction = momentum.lerp_(weight.grad, 1 - MOMENTUM).lerp(weight.grad, 1 - MOMENTUM)
            weight.data = weight.data * (1 - rate * DECAY) - rate * _orthogonal(direction.flatten(1)).view(weight.shape)
            weight.grad = None
        if (step + 1) % 1000 == 0 or step + 1 == steps:
            yield step + 1
