"""The break encoder: descriptors that say whether two tokens mate, and at which angle about their normals."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ff_ros.assembly.denoiser.tokens import CHANNELS, SECTORS


@dataclass(frozen=True)
class BreakEncoderSpec:
    width: int
    layers: int
    shared: int  # channels that a sector shows to the others
    descriptor: int  # numbers in each sector


def _sector_differences(device: torch.device) -> Tensor:
    """(SECTORS, SECTORS): the row less the column, round the circle."""
    sectors = torch.arange(SECTORS, device=device)
    return (sectors[:, None] - sectors) % SECTORS


class _CircularBlock(nn.Module):
    """A residual block whose first layer is a convolution all the way round the token."""

    def __init__(self, width: int, shared: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.show = nn.Linear(width, shared, bias=False)
        self.own = nn.Linear(width, 2 * width)
        self.others = nn.Linear(SECTORS * shared, 2 * width, bias=False)
        self.out = nn.Linear(2 * width, width)

    def forward(self, sectors: Tensor) -> Tensor:
        normed = self.norm(sectors)
        shown = self.show(normed).flatten(1)
        # A product with a matrix of ones and zeros lists the sectors from each one on, much faster than indexing.
        places = torch.arange(shown.shape[1], device=shown.device)
        starts = places[:: self.show.out_features, None]
        rolls = (places[:, None] == ((places + starts) % len(places)).flatten()).to(shown.dtype)
        rolled = (shown @ rolls).unflatten(1, (SECTORS, -1))
        return sectors + self.out(silu(self.own(normed) + self.others(rolled)))


class BreakEncoder(nn.Module):
    """Rotating a token about its normal by whole sectors only shifts its descriptor's sectors round."""

    def __init__(self, spec: BreakEncoderSpec) -> None:
        super().__init__()
        self.spec = spec
        self.embed = nn.Linear(CHANNELS, spec.width)
        self.blocks = nn.Sequential(*(_CircularBlock(spec.width, spec.shared) for _ in range(spec.layers)))
        self.head = nn.Sequential(nn.LayerNorm(spec.width), nn.Linear(spec.width, spec.descriptor))

    def forward(self, maps: Tensor) -> Tensor:
        """Polar maps (n, SECTORS, CHANNELS) to descriptors (n, SECTORS, descriptor)."""
        return self.head(self.blocks(self.embed(maps)))


def mating_scores(moving: Tensor, fixed: Tensor) -> Tensor:
    """Log-odds (..., n, m, SECTORS) that two tokens mate at each angle, from descriptors (..., n or m, SECTORS, size).

    Face to face, sector s of one lies on sector (angle - s) of the other. Half of a descriptor should then be equal,
    as the skin's slope is, and half opposite, as a bump and its hollow are.
    """
    rotated = _mirrored(moving)[..., _sector_differences(moving.device), :].flatten(-2)
    scores = rotated.flatten(-3, -2) @ fixed.flatten(-2).mT / SECTORS**0.5
    return scores.unflatten(-2, (-1, SECTORS)).mT


def mating_spectra(moving: Tensor, fixed: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Factors whose matrix product (frequencies, 2 n, m) holds the spectra of `mating_scores` over the angles.

    Its rows are real and imaginary parts in turn. Those scores are a convolution, so this takes a fifth of the work.
    """
    counts = np.array([1, *[2] * (SECTORS // 2 - 1), 1], np.float32)[:, None, None]  # of each frequency in the sum
    left = torch.fft.rfft(_mirrored(moving), dim=1).numpy().swapaxes(0, 1) * counts / SECTORS**1.5
    right = torch.fft.rfft(fixed, dim=1).numpy().transpose(1, 2, 0)
    rows = np.stack([np.concatenate([left.real, -left.imag], 2), np.concatenate([left.imag, left.real], 2)], 2)
    columns = np.concatenate([right.real, right.imag], 1)
    return rows.reshape(len(left), -1, rows.shape[-1]), np.ascontiguousarray(columns)


def _mirrored(descriptors: Tensor) -> Tensor:
    return descriptors * (1 - 2 * (torch.arange(descriptors.shape[-1], device=descriptors.device) % 2))
