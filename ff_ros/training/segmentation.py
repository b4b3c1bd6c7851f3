"""Training the depth segmenter on simulated scenes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from ff_ros.geometry.camera import depth_tolerance
from ff_ros.runtime.hardware import training_precision
from ff_ros.runtime.model_file import Run
from ff_ros.segmentation.network import OFFSETS, SegmentationNetwork, features_of
from ff_ros.simulation.filming import Shot, random_shot
from ff_ros.simulation.harsh_sensor import sense_harshly
from ff_ros.simulation.layouts import FOR_SEGMENTATION, Meshes, random_layout
from ff_ros.simulation.sensor import around, warped
from ff_ros.training.loop import Seed, train
from ff_ros.training.plan import TrainingPlan
from ff_ros.training.replay import Examples, ReplayBuffer, fresh_a_step, stacked

WIDTH = 320
SHOTS_A_LAYOUT = 8
FEWEST_VALID_PIXELS = 3000
UNKNOWN = -1  # the label of a pixel that is left out of the loss
MISPLACED = 4  # times the depth's tolerance: such a pixel near an object shows neither it nor the background
APART_WEIGHT = 3.0  # pairs that straddle two objects are rare, and to join two costs more than to split one
USUAL_PIXELS = 1500  # of an object
MOST_WEIGHT = 3.0
PAIR_WEIGHT = 3.0  # of the pairs' loss, against the foreground's


def _examples(meshes: Meshes, seed: Seed) -> Iterator[Examples]:
    rng = np.random.default_rng(seed)
    while True:
        layout = random_layout(rng, meshes, FOR_SEGMENTATION)
        for _ in range(SHOTS_A_LAYOUT):
            if example := _example(rng, random_shot(rng, layout, meshes, WIDTH)):
                yield example


def _example(rng: Generator, shot: Shot) -> Examples | None:
    if np.count_nonzero(shot.depth) < FEWEST_VALID_PIXELS:
        return None
    depth = sense_harshly(rng, shot.depth, shot.labels, shot.camera)
    near_an_object = around(around(shot.labels, np.maximum), np.maximum) > 0
    misplaced = np.abs(depth - shot.depth) > MISPLACED * depth_tolerance(shot.depth)
    labels = np.where((depth == 0) | (misplaced & near_an_object), UNKNOWN, shot.labels).astype(np.int8)
    features = features_of(warped(rng, depth), shot.camera, torch.device("cpu"))
    # Channels last, as the network reads them.
    return {"features": features.permute(1, 2, 0).half(), "labels": torch.from_numpy(labels)}


def _batches(meshes: Meshes, size: int, seed: Seed) -> Iterator[Examples]:
    examples = _examples(meshes, seed)
    while True:
        yield stacked([next(examples) for _ in range(size)])


def _pixel_weights(labels: Tensor) -> Tensor:
    """(batch, height, width). A pen matters as much as a carton, so a small object's pixels count for more."""
    names = labels.flatten(1).long() - UNKNOWN
    sizes = torch.zeros(len(labels), 2**8, device=labels.device).scatter_add_(1, names, torch.ones_like(names).float())
    weights = (USUAL_PIXELS / sizes).sqrt().clamp(1, MOST_WEIGHT)
    weights[:, 0] = 0
    return weights.gather(1, names).view_as(labels)


def segmentation_loss(foreground: Tensor, together: Tensor, labels: Tensor) -> Tensor:
    """From the network's two kinds of logits, and true labels (batch, height, width)."""
    pixel_weight = _pixel_weights(labels)
    foreground_loss = F.binary_cross_entropy_with_logits(foreground, (labels > 0).float(), pixel_weight)

    # Only pairs of object pixels are judged, and most pixels are background.
    half, reach = labels[:, ::2, ::2], int(np.abs(OFFSETS).max())
    image, row, column = at = torch.nonzero(half > 0, as_tuple=True)
    down, right = torch.from_numpy(OFFSETS + reach).to(labels.device).T
    there = F.pad(half, [reach] * 4)[image[:, None], row[:, None] + down, column[:, None] + right]
    same = half[at][:, None] == there
    weight = (there > 0) * torch.where(same, 1, APART_WEIGHT) * pixel_weight[:, ::2, ::2][at][:, None]
    logits = together.permute(0, 2, 3, 1)[at].float()
    pair_loss = F.binary_cross_entropy_with_logits(logits, same.float(), weight, reduction="sum") / together.numel()
    return foreground_loss + PAIR_WEIGHT * pair_loss


def train_segmentation(network: SegmentationNetwork, meshes: Meshes, batch_size: int, plan: TrainingPlan) -> None:
    device = plan.torch_device
    buffer = ReplayBuffer(device)

    def loss_of(network: nn.Module, fresh: Examples, _progress: float) -> Tensor:
        buffer.add(fresh)
        batch = buffer.draw(batch_size)
        with training_precision(device):
            foreground, together = network(batch["features"].permute(0, 3, 1, 2).float())
        return segmentation_loss(foreground.float(), together, batch["labels"])

    def save(network: nn.Module, run: Run) -> None:
        assert isinstance(network, SegmentationNetwork)
        network.write(plan.out, run)

    train(network, partial(_batches, meshes, fresh_a_step(batch_size, device)), loss_of, save, plan)
