"""A completion network together with its spec, to and from a file."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from ff_ros.completion.model.presets import network_of, spec_of
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.errors import InputError
from ff_ros.runtime.model_file import SHIPPED, ModelFile, Run, half_weights

KIND = "completion"
SHIPPED_MODELS = {"fast": SHIPPED / "completion_cpu.safetensors", "accurate": SHIPPED / "completion_gpu.safetensors"}


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    network: nn.Module
    history: tuple[Run, ...] = ()

    @classmethod
    def untrained(cls, spec: ModelSpec) -> "Model":
        return cls(spec, network_of(spec))

    @classmethod
    def read(cls, path: Path) -> "Model":
        file = ModelFile.read(path, KIND)
        try:
            model = cls.untrained(spec_of(file.architecture))
        except InputError as error:
            raise InputError(f"{path} has an architecture that this version cannot build: {error}") from error
        file.load_into(model.network)
        return cls(model.spec, model.network.eval(), file.history)

    def write(self, path: Path) -> None:
        ModelFile(KIND, self.spec.model_dump(), half_weights(self.network), self.history).write(path)


def weights_path(name: str, device: torch.device) -> Path:
    """`name` is `fast`, `accurate` or a file. If it is empty, a GPU gets the accurate model and a CPU the fast one."""
    name = name or ("accurate" if device.type == "cuda" else "fast")
    return SHIPPED_MODELS.get(name) or Path(name).expanduser()
