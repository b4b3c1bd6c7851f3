from pathlib import Path

import numpy as np
import pytest
import torch

from ff_ros.completion.model.diffusion import sample
from ff_ros.completion.model.file import SHIPPED_MODELS, Model
from ff_ros.completion.model.paper_spec import PAPER
from ff_ros.completion.model.presets import PRESETS, spec_of
from ff_ros.completion.model.spec import ModelSpec

RELEASED = Path(__file__).parents[1] / "released"


def test_the_preset_has_the_papers_count_of_parameters():
    with torch.device("meta"):
        network = Model.untrained(PAPER).network
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(78.53e6, rel=0.001)


def test_a_released_paper_model_gives_what_it_gave():
    def wave(*shape):
        return torch.arange(float(np.prod(shape))).sin().reshape(shape)

    model, evidence = Model.read(RELEASED / "completion_paper.safetensors"), (wave(1, 16, 16, 16, 6) - 0.9).clamp(min=0)
    with torch.no_grad():
        occupancy = sample(model.network, model.spec, evidence, 4, iter(wave(4, 1, 16, 16, 16)))
    assert occupancy[0, 3, 5, :4].tolist() == pytest.approx([0.5879, 0.5813, 0.5994, 0.6152], abs=1e-3)
    assert float(occupancy.mean()) == pytest.approx(0.6448, abs=1e-3)


def test_a_default_model_takes_only_those_of_the_papers_choices_that_it_is_given():
    assert type(Model.read(SHIPPED_MODELS["fast"]).spec) is ModelSpec
    mixed = spec_of(PRESETS["cpu"].model_dump() | {"voxel_m": "0.01"})
    assert mixed.grid_sides(np.ones(3)) == pytest.approx([0.32] * 3)
    assert mixed.sampling_levels(8) == PRESETS["cpu"].sampling_levels(8)
