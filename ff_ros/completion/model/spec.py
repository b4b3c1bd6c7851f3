"""A completion model's architecture and noise schedule, as its file records them."""

from typing import Literal

from pydantic import Field

from ff_ros.settings import Group


class ModelSpec(Group):
    network: Literal["patch", "unet"] = "patch"
    resolution: int = Field(default=32, ge=8, le=128, multiple_of=8)
    width: int = Field(default=64, ge=8, le=256, multiple_of=8)
    bottleneck: int = Field(default=192, ge=8, le=1024, multiple_of=8)
    layers: int = Field(default=4, ge=1, le=32)
    voxel_m: float | None = Field(default=None, gt=0)  # None: the grid is scaled to the object
    stretch: float = Field(default=1.0, ge=1, le=4)  # the most by which a scaled grid's sides may differ
    free_space: bool = True  # False: measured voxels are the only condition
    schedule: Literal["geometric", "linear"] = "geometric"
    train_snr: tuple[float, float] = (0.012, 1.5)  # amplitude ratios; above this a shape is plain to see
    sample_snr: tuple[float, float] = (0.04, 0.8)
    noisy_share: float = 0.25  # of a training batch; the rest learns the first, noise-free step
    steps: int = 1
    calibration: tuple[float, ...] = (0.0, -1.0)  # logistic weights of the doubts in confidence.py


PRESETS = {
    "cpu": ModelSpec(bottleneck=256, layers=6, stretch=2, noisy_share=0.3),
    "gpu": ModelSpec(
        resolution=64,
        bottleneck=384,
        layers=8,
        stretch=2,
        train_snr=(0.004, 0.6),
        sample_snr=(0.015, 0.3),
        noisy_share=0.3,
    ),
    "paper": ModelSpec(
        network="unet", resolution=64, voxel_m=0.025, free_space=False, schedule="linear", noisy_share=1, steps=1000
    ),
}
