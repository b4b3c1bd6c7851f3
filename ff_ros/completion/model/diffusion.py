"""Diffusion over occupancy: noising, and the one sampler that every preset uses.

Noise levels are amplitude signal-to-noise ratios, which makes DDPM's ancestral step a running sum.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ff_ros.completion.evidence import Channel
from ff_ros.completion.model.spec import ModelSpec

Denoiser = Callable[[Tensor, Tensor, Tensor], Tensor]


def add_noise(occupancy: Tensor, snr: Tensor, noise: Tensor) -> Tensor:
    snr = snr[:, None, None, None]
    return (2 * snr * occupancy + noise) / (1 + snr**2).sqrt()


def known_bounds(evidence: Tensor, spec: ModelSpec) -> tuple[Tensor, Tensor]:
    """The least and the most occupancy that the measurements allow."""
    near = evidence[..., Channel.MEASURED]
    least = spec.least_occupancy(near)
    empty = torch.maximum(evidence[..., Channel.FREE], evidence[..., Channel.UNDERGROUND]) >= 1
    return least, (~empty | (near > 0)).to(near.dtype)


def sample(denoiser: Denoiser, spec: ModelSpec, evidence: Tensor, steps: int, noise: Iterator[Tensor]) -> Tensor:
    """One step gives each voxel's probability; more steps draw one plausible shape."""
    evidence = spec.condition(evidence)
    least, most = known_bounds(evidence, spec)
    levels = spec.sampling_levels(steps)
    signal = torch.zeros_like(least)  # 2 snr^2 occupancy + snr noise
    if levels[0] > 0:
        signal = signal + levels[0] * next(noise)
    for step, snr in enumerate(levels):
        noisy = signal / (max(snr, 1e-9) * math.sqrt(1 + snr**2))
        logits = denoiser(evidence, noisy, signal.new_full((len(signal),), snr))
        occupancy = logits.float().sigmoid().clamp(least, most)
        if step + 1 < steps:
            gain = levels[step + 1] ** 2 - snr**2
            signal = signal + 2 * gain * occupancy + math.sqrt(gain) * next(noise)
    return occupancy
