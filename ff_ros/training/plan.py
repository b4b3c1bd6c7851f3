"""What a run of training is to do, and where it may write."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from ff_ros.errors import InputError
from ff_ros.runtime.hardware import choose_device
from ff_ros.runtime.model_file import ModelFile

CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class TrainingPlan:
    out: Path  # the checkpoint goes beside it
    minutes: float = 60.0
    steps: int | None = None  # where given, this ends the run instead of `minutes`
    rate: float = 2e-3
    seed: int = 0
    device: str = "auto"
    workers: int = 0
    save_every_s: float = 60.0
    overwrite: bool = False  # whether a finished model or another run's checkpoint may be replaced
    identity: str = ""  # of the start and the data: only a checkpoint with the same is resumed

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(f"{self.out.name}.{CHECKPOINT}")

    @property
    def torch_device(self) -> torch.device:
        """Under torchrun, each process has a GPU of its own."""
        device = choose_device(self.device)
        if device.type == "cuda" and "LOCAL_RANK" in os.environ:
            return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        return device

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / (60 * self.minutes)

    def own_checkpoint(self) -> ModelFile | None:
        """The checkpoint to resume from, if any. Raises InputError where to start afresh would lose other work."""
        if self.checkpoint.exists():
            file = ModelFile.read(self.checkpoint, CHECKPOINT)
            if file.architecture.get("identity") == self.identity:
                return file
            if not self.overwrite:
                raise InputError(
                    f"{self.checkpoint} belongs to another run. Repeat that run's command to resume it, "
                    "choose another --out, or add --overwrite"
                )
        if self.out.exists() and not self.overwrite:
            raise InputError(f"{self.out} exists; choose another --out, or add --overwrite to replace it")
        return None
