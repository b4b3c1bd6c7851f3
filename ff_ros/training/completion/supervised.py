"""Training completion on whole shapes: procedural ones, and the user's meshes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ff_ros.completion.model.file import Model
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.simulation.layouts import Meshes
from ff_ros.training.completion.denoising import denoise, occupancy_loss, train_model
from ff_ros.training.completion.examples import evidence_and_target, example_of
from ff_ros.training.completion.simulated_views import MOST_FUSED, observations
from ff_ros.training.loop import Seed
from ff_ros.training.plan import TrainingPlan
from ff_ros.training.replay import Examples, ReplayBuffer, fresh_a_step, stacked

PIXELS_A_VOXEL = 10  # the simulated image's width over the grid's resolution
FUSED_FRACTION = 1 / 8  # of a batch. They are kept apart, so that single views need no padding

ByViews = dict[int, Examples]


def _fresh(spec: ModelSpec, meshes: Meshes, size: int, seed: Seed) -> Iterator[ByViews]:
    rng = np.random.default_rng(seed)
    stream = observations(rng, meshes, PIXELS_A_VOXEL * max(spec.resolution, 16))
    while True:
        groups: dict[int, list[Examples]] = {1: [], MOST_FUSED: []}
        while len(groups[1]) < size:
            observation, placed = next(stream)
            views = 1 if len(observation.views) == 1 else MOST_FUSED
            groups[views].append(example_of(rng, observation, placed, spec, views))
        yield {views: stacked(group) for views, group in groups.items() if group}


def train_on_shapes(model: Model, meshes: Meshes, batch_size: int, plan: TrainingPlan) -> Model:
    device = plan.torch_device
    buffers = {1: ReplayBuffer(device), MOST_FUSED: ReplayBuffer(device, FUSED_FRACTION)}

    def loss_of(network: nn.Module, fresh: ByViews, _progress: float) -> Tensor:
        for views, examples in fresh.items():
            buffers[views].add(examples)
        fused = round(FUSED_FRACTION * batch_size) if len(buffers[MOST_FUSED]) else 0
        counts = {1: batch_size - fused, MOST_FUSED: fused}
        drawn = [
            evidence_and_target(buffers[views].draw(count), model.spec) for views, count in counts.items() if count
        ]
        evidence, target = (torch.cat(tensors) for tensors in zip(*drawn, strict=True))
        return occupancy_loss(denoise(network, model.spec, evidence, target), target)

    return train_model(model, partial(_fresh, model.spec, meshes, fresh_a_step(batch_size, device)), loss_of, plan)
