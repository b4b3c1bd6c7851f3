"""Training completion on whole shapes: procedural ones, or the user's meshes."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from ff_ros.completion.evidence import Sightings, evidence_of
from ff_ros.completion.model import Model
from ff_ros.model_file import Run
from ff_ros.simulation.shapes import ShapeSource
from ff_ros.training.denoising import denoise, occupancy_loss
from ff_ros.training.loop import Plan, train
from ff_ros.training.simulated_views import simulated_batches


def train_on_shapes(model: Model, source: ShapeSource, batch_size: int, plan: Plan) -> Model:
    def loss_of(network: nn.Module, batch: tuple[Sightings, Tensor], _progress: float) -> Tensor:
        device = next(network.parameters()).device
        evidence, target = evidence_of(batch[0].to(device)), batch[1].to(device)
        mirrored = torch.rand(len(target), 1, 1, 1, device=device) < 0.5
        evidence = torch.where(mirrored[..., None], evidence.flip(1), evidence)
        target = torch.where(mirrored, target.flip(1), target)
        return occupancy_loss(denoise(network, model.spec, evidence, target), target)

    def save(network: nn.Module, run: Run) -> None:
        Model(model.spec, network, (*model.history, run)).write(plan.out)

    run = train(model.network, partial(simulated_batches, model.spec, source, batch_size), loss_of, save, plan)
    return replace(model, history=(*model.history, run))
