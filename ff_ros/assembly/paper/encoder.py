"""The fragment autoencoder (PuzzleFusion++, appendix A.1): PointNet++ with a vector-quantised bottleneck."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ff_ros.geometry.points import at_most
from ff_ros.geometry.vectors import compiled, dot, minus, read

COMMITMENT = 0.25


@dataclass(frozen=True)
class EncoderSpec:
    points: int
    levels: tuple[tuple[int, int, int], ...]  # centres, neighbours and width of each set abstraction
    latent: int
    codes: int
    code_size: int


PAPER_ENCODER = EncoderSpec(
    points=1000, levels=((256, 32, 128), (128, 64, 256), (25, 64, 512)), latent=64, codes=1024, code_size=16
)


@compiled
def _farthest_first(points: np.ndarray, count: int) -> np.ndarray:
    order, squared = np.zeros(count, np.int64), np.full(len(points), 1e30)
    for k in range(1, count):
        last = read(points, order[k - 1], 0)
        for i in range(len(points)):
            offset = minus(read(points, i, 0), last)
            squared[i] = min(squared[i], dot(offset, offset))
            if squared[i] > squared[order[k]] or i == 0:
                order[k] = i
    return order


def farthest_points(rows: np.ndarray, count: int) -> np.ndarray:
    """`count` rows of position, normal and roughness, from rows that start with position and normal.

    Every prefix is a farthest-point sample, however they are then rotated.
    """
    rows = np.ascontiguousarray(at_most(rows, 4 * count)[:, :6], np.float32)
    chosen = rows[_farthest_first(rows, min(count, len(rows)))]
    near = cKDTree(rows[:, :3]).query(chosen[:, :3], [2, 3, 4])[1].clip(max=len(rows) - 1)
    bends = np.linalg.norm(rows[near, 3:] - chosen[:, None, 3:], axis=2)
    return np.resize(np.column_stack([chosen, np.log(bends.min(1) + 0.02) + 2]), (count, 7))


def normalise(clouds: Tensor) -> tuple[Tensor, Tensor]:
    """Centred clouds (n, points, 3) with a longest box side of 1, and the sides that they had."""
    sides = (clouds.amax(1) - clouds.amin(1)).amax(1).clamp_min(1e-6)
    return clouds / sides[:, None, None], sides


class _SetAbstraction(nn.Module):
    def __init__(self, inputs: int, centres: int, neighbours: int, width: int) -> None:
        super().__init__()
        self.centres, self.neighbours = centres, neighbours
        self.mlp = nn.Sequential(nn.Linear(inputs + 3, width // 2), nn.ReLU(), nn.Linear(width // 2, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        centres = points[:, : self.centres]
        near = torch.cdist(centres, points).topk(self.neighbours, largest=False, sorted=False).indices
        rows = torch.arange(len(points), device=points.device)[:, None, None]
        offsets = (points[rows, near] - centres[:, :, None]) * self.centres**0.5
        return centres, self.norm(self.mlp(torch.cat([offsets, features[rows, near]], -1)).amax(2))


class Encoder(nn.Module):
    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.spec = spec
        widths = [0] + [width for _, _, width in spec.levels]
        self.levels = nn.ModuleList(_SetAbstraction(a, *level) for a, level in zip(widths, spec.levels, strict=False))
        self.to_latent = nn.Linear(widths[-1], spec.latent)
        self.codebook = nn.Parameter(torch.randn(spec.codes, spec.code_size))
        patch = math.ceil(spec.points / spec.levels[-1][0])  # points that each latent decodes to
        self.decoder = nn.Sequential(nn.Linear(spec.latent, 256), nn.ReLU(), nn.Linear(256, 3 * patch))

    def forward(self, clouds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Normalised clouds in farthest-point order, to centres, their quantised latents, and the quantisation loss."""
        centres, features = clouds, clouds[..., :0]
        for level in self.levels:
            centres, features = level(centres, features)
        # Codes on a sphere all stay within reach of the encoder, so few of them die.
        parts = nn.functional.normalize(self.to_latent(features).unflatten(-1, (-1, self.spec.code_size)), dim=-1)
        codebook = nn.functional.normalize(self.codebook, dim=-1)
        codes = codebook[(parts @ codebook.T).argmax(-1)]
        loss = mse_loss(codes, parts.detach()) + COMMITMENT * mse_loss(parts, codes.detach())
        return centres, (parts + (codes - parts).detach()).flatten(-2) * self.spec.code_size**0.5, loss

    def decode(self, centres: Tensor, latents: Tensor) -> Tensor:
        return (centres[:, :, None] + 0.1 * self.decoder(latents).unflatten(-1, (-1, 3))).flatten(1, 2)
