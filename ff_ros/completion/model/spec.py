"""A completion model's architecture, grid and noise schedule, as its file records them."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ff_ros.settings import Group


class ModelSpec(Group):
    """`PaperSpec` overrides the methods, so the sampler and the trainers need not know which model they have."""

    resolution: int = Field(default=32, ge=8, le=128, multiple_of=8)
    width: int = Field(default=64, ge=8, le=256, multiple_of=8)
    bottleneck: int = Field(default=192, ge=8, le=1024, multiple_of=8)
    layers: int = Field(default=4, ge=1, le=32)
    stretch: float = Field(default=1.0, ge=1, le=4)  # the most by which a scaled grid's sides may differ
    train_snr: tuple[float, float] = (0.012, 1.5)  # amplitude ratios; above this a shape is plain to see
    sample_snr: tuple[float, float] = (0.04, 0.8)
    noisy_share: float = 0.25  # of a training batch; the rest learns the first, noise-free step
    steps: int = 1
    calibration: tuple[float, ...] = (0.0, -1.0)  # logistic weights of the doubts in confidence.py

    @property
    def most_growths(self) -> int:
        """How often a grid that proves too small may grow."""
        return 2

    @property
    def predicts_solids(self) -> bool:
        """If not, it predicts only the voxels that a surface passes through."""
        return True

    def grid_sides(self, fitted: np.ndarray) -> np.ndarray:
        """From the sides (3,) that would fit the object."""
        return fitted

    def condition(self, evidence: Tensor) -> Tensor:
        """The evidence that this model may use."""
        return evidence

    def least_occupancy(self, nearness: Tensor) -> Tensor:
        """Of a voxel with a measured point in it. Occupancy falls over two voxels, and is one half on the surface."""
        return nearness / 2

    def sampling_levels(self, steps: int) -> list[float]:
        return [0.0, *np.geomspace(*self.sample_snr, steps - 1).tolist()]

    def training_levels(self, count: int) -> Tensor:
        low, high = self.train_snr
        return low * (high / low) ** torch.rand(count) * (torch.rand(count) < self.noisy_share)
