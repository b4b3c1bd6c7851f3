"""RealDiff's choices of network, grid, condition and schedule. `--architecture` can turn each on by itself."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ff_ros.completion.evidence import Channel
from ff_ros.completion.model.spec import ModelSpec

_KEPT = np.cumprod(1 - np.linspace(1e-4, 2e-2, 1000))
LINEAR_SNR = np.sqrt(_KEPT / (1 - _KEPT))[::-1].copy()  # noisiest first


class PaperSpec(ModelSpec):
    """Each default leaves that choice as `ModelSpec` makes it."""

    network: Literal["patch", "unet"] = "patch"
    widening: float = Field(default=2.0, ge=1, le=5)  # from one level of the U-Net to the next
    voxel_m: float | None = Field(default=None, gt=0)  # fixed voxels, each occupied or not
    free_space: bool = True  # False: measured voxels are the only condition
    schedule: Literal["geometric", "linear"] = "geometric"

    @property
    def most_growths(self) -> int:
        return 0 if self.voxel_m else super().most_growths

    @property
    def predicts_solids(self) -> bool:
        return not self.voxel_m

    def grid_sides(self, fitted: np.ndarray) -> np.ndarray:
        return np.full(3, self.voxel_m * self.resolution) if self.voxel_m else fitted

    def condition(self, evidence: Tensor) -> Tensor:
        if self.free_space:
            return evidence
        return evidence * (torch.arange(len(Channel), device=evidence.device) == int(Channel.MEASURED))

    def least_occupancy(self, nearness: Tensor) -> Tensor:
        return nearness.sign() if self.voxel_m else super().least_occupancy(nearness)

    def sampling_levels(self, steps: int) -> list[float]:
        if self.schedule != "linear":
            return super().sampling_levels(steps)
        return LINEAR_SNR[np.linspace(0, len(LINEAR_SNR) - 1, steps).round().astype(int)].tolist()

    def training_levels(self, count: int) -> Tensor:
        if self.schedule != "linear":
            return super().training_levels(count)
        return torch.from_numpy(LINEAR_SNR).float()[torch.randint(len(LINEAR_SNR), (count,))]


# The paper gives no widths. These give its 78.5 M parameters, and come nearest to its count of operations.
PAPER = PaperSpec(
    network="unet",
    resolution=64,
    width=16,
    widening=4.15,
    voxel_m=0.025,
    free_space=False,
    schedule="linear",
    noisy_share=1,
    steps=1000,
)
