"""Convert the first stage of ResNet-18 (Ross Wightman's timm, Apache 2.0) into recon/priors/parts/features.npz.

    pip install huggingface_hub safetensors
    python tools/extract_features.py

Each batch normalisation is folded into the convolution before it. A last layer is added, which whitens the features
over the photographs that come with scikit-image.
"""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage import data

from recon.priors.parts import features

MODEL, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
LAYERS = [("conv1", "bn1"), *((f"layer1.{b}.conv{n}", f"layer1.{b}.bn{n}") for b in (0, 1) for n in (1, 2))]
EPSILON = 1e-5  # PyTorch's batch normalisation adds this to the variance.
SHRINKAGE = 0.1  # This share of the features' mean variance is added to each, so that faint ones are not blown up.
PHOTOGRAPHS = (data.astronaut, data.coffee, data.rocket, data.camera, data.grass, data.brick, data.coins)


def folded(tensors: dict[str, np.ndarray], convolution: str, norm: str) -> list[np.ndarray]:
    """Return a layer's kernel (size, size, channels in, channels out) and its bias."""
    gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + EPSILON)
    kernel = tensors[f"{convolution}.weight"].transpose(2, 3, 1, 0) * gain
    return [kernel, tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]]


def whitening(weights: list[np.ndarray]) -> list[np.ndarray]:
    """Return the layer that gives the photographs' features zero mean and about unit covariance."""
    channels = len(weights[-1])
    unchanged = [*weights, np.eye(channels, dtype="f4")[None, None], np.zeros(channels, "f4")]
    pictures = (np.atleast_3d(each())[None] for each in PHOTOGRAPHS)
    samples = np.vstack([features.of(each, unchanged).reshape(-1, channels) for each in pictures])
    variances, axes = np.linalg.eigh(np.cov(samples.T))
    matrix = axes / np.sqrt(variances + SHRINKAGE * variances.mean())
    return [matrix[None, None], -samples.mean(0) @ matrix]


def main() -> None:
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors", revision=REVISION))
    weights = [each for layer in LAYERS for each in folded(tensors, *layer)]
    np.savez_compressed(features.WEIGHTS, *(each.astype("f2") for each in weights + whitening(weights)))
    print(f"Wrote {Path(features.WEIGHTS).name}.")


if __name__ == "__main__":
    main()
