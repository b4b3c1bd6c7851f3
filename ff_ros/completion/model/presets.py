"""The named architectures, and the spec and network that a model file describes."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from ff_ros.completion.model.paper_network import PaperNetwork
from ff_ros.completion.model.paper_spec import PAPER, PaperSpec
from ff_ros.completion.model.patch_network import PatchNetwork
from ff_ros.completion.model.spec import ModelSpec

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
    "paper": PAPER,
}


def spec_of(architecture: Mapping[str, Any]) -> ModelSpec:
    """A `PaperSpec` only if it makes one of the paper's choices."""
    spec = PaperSpec.checked(architecture)
    common = spec.model_dump(include=set(ModelSpec.model_fields))
    return spec if spec.changed_from(PaperSpec(**common)) else ModelSpec(**common)


def network_of(spec: ModelSpec) -> nn.Module:
    return PaperNetwork(spec) if isinstance(spec, PaperSpec) and spec.network == "unet" else PatchNetwork(spec)
