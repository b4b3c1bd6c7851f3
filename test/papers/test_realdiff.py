from pathlib import Path

import numpy as np
import pytest
import torch

from ff_ros.completion.evidence import Channel, crops_of, evidence_of
from ff_ros.completion.model.diffusion import sample
from ff_ros.completion.model.file import SHIPPED_MODELS, Model
from ff_ros.completion.model.paper_spec import PAPER
from ff_ros.completion.model.presets import PRESETS, spec_of
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.completion.predictor import Predictor
from ff_ros.io.datasets.scannet import read_objects, scene_folders
from ff_ros.training.completion import self_supervised
from ff_ros.training.completion.depth_prior import smoothed_depth
from ff_ros.training.completion.real_views import pair_drawer
from ff_ros.training.completion.scannet_views import scannet_pair
from ff_ros.training.plan import TrainingPlan
from ff_ros.world.observation import Observation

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


def test_a_small_copy_learns_what_the_second_view_saw(scannet, tmp_path, monkeypatch):
    monkeypatch.setattr(self_supervised, "GRID_JITTER", 0)
    monkeypatch.setattr(self_supervised, "FIRST_PHASE", 0.9)  # rendering is most of a step's time
    torch.manual_seed(0)
    spec = PAPER.model_copy(update={"resolution": 8, "width": 16, "widening": 1, "voxel_m": 0.14})
    rng, objects = np.random.default_rng(0), read_objects(scene_folders(scannet), "train", ["lamp", "table"])
    pairs = [scannet_pair([scanned], spec, smoothed_depth, rng) for scanned in objects]
    plan = TrainingPlan(tmp_path / "model", steps=150, rate=0.01, device="cpu")
    weights = self_supervised.LossWeights(0.02, 0.005)
    model = self_supervised.train_on_views(Model.untrained(spec), pair_drawer(pairs), weights, 2, plan)
    for first, second in pairs:
        (occupancy,) = Predictor(model, torch.device("cpu")).predict([first.observation], 10)
        both = crops_of(Observation((first.view, second.view), None), occupancy.grid)
        target, guess = evidence_of(both)[0, ..., Channel.MEASURED].numpy() > 0, occupancy.probability > 0.5
        assert (target & guess).sum() > 0.9 * (target | guess).sum()
