"""Models on disk: safetensors that carry their kind, format version, architecture and history."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from ff_ros.errors import InputError
from ff_ros.runtime.atomic import replacing

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class Run:
    """One spell of training."""

    command: str
    hardware: str
    steps: int
    minutes: float


@dataclass(frozen=True)
class ModelFile:
    kind: str
    architecture: dict[str, Any]
    tensors: dict[str, Tensor]
    history: tuple[Run, ...] = ()

    def write(self, path: Path) -> None:
        about = {"format_version": FORMAT_VERSION, "kind": self.kind, "architecture": self.architecture}
        metadata = {"ff_ros": json.dumps(about | {"history": [asdict(run) for run in self.history]})}
        with replacing(path) as draft:
            draft.write_bytes(
                save({name: tensor.cpu().contiguous() for name, tensor in self.tensors.items()}, metadata)
            )

    @classmethod
    def read(cls, path: Path, kind: str) -> "ModelFile":
        try:
            with safe_open(path, "pt") as file:
                about = json.loads((file.metadata() or {})["ff_ros"])
                version, found = about["format_version"], about["kind"]
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, ValueError, RecursionError) as error:
            raise InputError(f"cannot read the model {path}: {error}") from error
        except KeyError as error:
            raise InputError(f"{path} was not written by `ff_ros train`: it lacks {error}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}; upgrade ff_ros, which reads {FORMAT_VERSION}")
        if found != kind:
            raise InputError(f"{path} holds a {found} model, not a {kind} model")
        return cls(kind, about["architecture"], tensors, tuple(Run(**run) for run in about["history"]))

    def load_into(self, network: nn.Module) -> None:
        try:
            network.load_state_dict(self.tensors)
        except RuntimeError as error:
            raise InputError(f"the {self.kind} model's weights do not fit its architecture: {error}") from error


def half_weights(network: nn.Module) -> dict[str, Tensor]:
    """Weights as they are stored: half precision halves the file and costs no accuracy."""
    return {
        name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in network.state_dict().items()
    }
