"""RealDiff's training: from one real view, predict what two views saw. No complete shape is needed."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ff_ros.completion.evidence import Channel, Crops, batched, crops_of, evidence_of
from ff_ros.completion.grid import place_grid
from ff_ros.completion.model.file import Model
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.training.completion.denoising import denoise, occupancy_loss, train_model
from ff_ros.training.completion.real_views import ObjectShot, PairDrawer
from ff_ros.training.completion.rendering import depth_loss, random_pixels, render_rays, silhouette_loss
from ff_ros.training.loop import Seed
from ff_ros.training.plan import TrainingPlan
from ff_ros.world.observation import Observation

FIRST_PHASE = 0.4  # of the run: measured voxels are held, and nothing is rendered
GRID_JITTER = 0.015  # of its side

Batch = tuple[Crops, Crops, Tensor]  # the first view, both views, and their depth priors


@dataclass(frozen=True)
class LossWeights:
    silhouette: float
    depth: float


def _batches(draw_pair: PairDrawer, spec: ModelSpec, size: int, seed: Seed) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)

    def example(first: ObjectShot, second: ObjectShot) -> tuple[Crops, Crops, Crops]:
        grid = place_grid(first.observation, spec)
        grid = replace(grid, centre=grid.centre + grid.axes @ rng.normal(0, GRID_JITTER * grid.sides))
        both = Observation((first.view, second.view), first.observation.support)
        smooth = replace(both, views=tuple(replace(shot.view, depth=shot.prior) for shot in (first, second)))
        return crops_of(first.observation, grid), crops_of(both, grid), crops_of(smooth, grid)

    while True:
        single, both, smooth = zip(*(example(*draw_pair(rng)) for _ in range(size)), strict=True)
        yield batched(single), batched(both), batched(smooth).depth


def pseudo_truth(evidence: Tensor, belief: Tensor | None) -> Tensor:
    """What two views show. Elsewhere the `belief` of a trained model stands, so unseen space is not taught as empty."""
    if belief is None:
        return evidence[..., Channel.MEASURED].sign()  # the paper's target
    free, on_surface = evidence[..., Channel.FREE], evidence[..., Channel.SURFACE] > 1 / 3
    empty = torch.maximum(free, evidence[..., Channel.UNDERGROUND]) >= 1
    measured = (0.5 - 1.5 * (free - 0.5)).clamp(0, 1)  # FREE ramps over three voxels, occupancy over two
    near_point = evidence[..., Channel.MEASURED] > 0
    return torch.where(on_surface & ~empty, measured, belief * (~empty | near_point))


def train_on_views(
    model: Model, draw_pair: PairDrawer, weights: LossWeights, batch_size: int, plan: TrainingPlan
) -> Model:
    spec = model.spec
    teacher = copy.deepcopy(model.network).eval() if model.history and spec.predicts_solids else None

    def loss_of(network: nn.Module, batch: Batch, progress: float) -> Tensor:
        device = next(network.parameters()).device
        both, prior = batch[1].to(device), batch[2].to(device)
        given, seen = evidence_of(batch[0].to(device)), evidence_of(both)
        with torch.no_grad():
            silent = torch.zeros_like(seen[..., 0])
            belief = teacher.to(device)(spec.condition(seen), silent, silent[:, 0, 0, 0]).sigmoid() if teacher else None
        target = pseudo_truth(seen, belief)
        logits = denoise(network, spec, given, target)
        if progress < FIRST_PHASE:
            return occupancy_loss(logits, target, counted=1 - given[..., Channel.MEASURED].sign())
        rendered = render_rays(logits.sigmoid(), both, random_pixels(both))
        geometric = weights.silhouette * silhouette_loss(rendered, both.mask)
        return occupancy_loss(logits, target) + geometric + weights.depth * depth_loss(rendered, both.mask, prior)

    return train_model(model, partial(_batches, draw_pair, spec, batch_size), loss_of, plan)
