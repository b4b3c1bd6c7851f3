"""The diffusion objective, shared by every preset and by both kinds of supervision."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ff_ros.completion.model.diffusion import add_noise
from ff_ros.completion.model.file import Model
from ff_ros.completion.model.spec import ModelSpec
from ff_ros.runtime.hardware import training_precision
from ff_ros.runtime.model_file import Run
from ff_ros.training.loop import Batch, Seed, train
from ff_ros.training.plan import TrainingPlan


def denoise(network: nn.Module, spec: ModelSpec, evidence: Tensor, clean: Tensor) -> Tensor:
    """The network's logits for `clean`, noised to random levels."""
    snr = spec.training_levels(len(clean)).to(clean.device)
    with training_precision(clean.device):
        return network(spec.condition(evidence), add_noise(clean, snr, torch.randn_like(clean)), snr).float()


def occupancy_loss(logits: Tensor, target: Tensor, counted: Tensor | None = None) -> Tensor:
    """Cross-entropy over the counted voxels. Thin and small shapes weigh nearly as much as bulky ones."""
    losses = F.binary_cross_entropy_with_logits(logits, target, counted, reduction="none").mean((1, 2, 3))
    return (losses * (0.04 / (target.mean((1, 2, 3)) + 0.01)).sqrt()).mean()


def train_model(
    model: Model,
    batches: Callable[[Seed], Iterator[Batch]],
    loss_of: Callable[[nn.Module, Batch, float], Tensor],
    plan: TrainingPlan,
) -> Model:
    """Train the model's network in place, and add the run to its history."""

    def after(network: nn.Module, run: Run) -> Model:
        return replace(model, network=network, history=(*model.history, run))

    run = train(model.network, batches, loss_of, lambda network, run: after(network, run).write(plan.out), plan)
    return after(model.network, run)
