"""Training the network that corrects normals."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ff_ros.assembly.models import Preset, read_normals, writer_after
from ff_ros.assembly.surface.density import area_and_spacing
from ff_ros.assembly.surface.normal_network import NormalNetwork
from ff_ros.assembly.surface.normals import NormalFit, fit_normals
from ff_ros.geometry.transforms import unit
from ff_ros.simulation.fractures.scans import PieceSource, Scanner, random_camera, scan
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.training.loop import Seed, train
from ff_ros.training.plan import TrainingPlan

_CROP = 500  # points in an example
_REMEMBERED = 4000
_STEPS_PER_FRACTURE = 3
_CAMERA_FRACTION = 0.35  # of the pieces


def _examples(source: PieceSource, rng: np.random.Generator) -> Iterator[tuple[NormalFit, np.ndarray]]:
    pieces, _ = source(rng, 12, 14_000)
    for piece in pieces:
        piece = piece[: round(log_uniform(rng, 600, 4000))]
        spacing = area_and_spacing(piece[:, :3])[1]
        is_seen = rng.random() < _CAMERA_FRACTION
        camera = random_camera(rng)
        points = scan(piece, Scanner(unevenness=rng.choice([0, 0, 0.6]), views=camera.views * is_seen), spacing, rng)
        noise = camera.noise if is_seen else log_uniform(rng, 0.01, 0.3) * (rng.random() < 0.45)
        places, normals = rng.normal(size=(2, len(points), 3))
        outwards = unit(points[:, 3:6] + 0.3 * normals) if is_seen else None
        fit = fit_normals(points[:, :3] + noise * spacing * places, spacing, outwards)
        # Crops centre on mistakes, which is where there is something to learn.
        wrong = np.square(fit.normals - points[:, 3:6]).sum(1).clip(1e-3, 0.5)
        for centre in rng.choice(len(points), math.ceil(len(points) / (2 * _CROP)), p=wrong / wrong.sum()):
            if len(points) > 2 * fit.neighbours.shape[1]:
                yield _crop(fit, points[:, 3:6], centre)


def _crop(fit: NormalFit, true_normals: np.ndarray, centre: int) -> tuple[NormalFit, np.ndarray]:
    """The points round one. A neighbour that is cut off is replaced by the point itself."""
    kept = np.argsort(np.square(fit.points - fit.points[centre]).sum(1))[:_CROP]
    places = np.full(len(fit.points), -1)
    places[kept] = np.arange(len(kept))
    near = places[fit.neighbours[kept]]
    is_whole = (near >= 0).all(1)
    near = np.where(near < 0, np.arange(len(kept))[:, None], near)
    return NormalFit(fit.points[kept], near, fit.normals[kept], fit.exposure[kept]), true_normals[kept] * is_whole[
        :, None
    ]


def _batches(source: PieceSource, size: int, seed: Seed) -> Iterator[tuple[NormalFit, np.ndarray]]:
    """Crops joined into one graph. The true normal is zero where a crop cuts a neighbourhood."""
    rng, memory = np.random.default_rng(seed), deque[tuple[NormalFit, np.ndarray]](maxlen=_REMEMBERED)
    while True:
        memory.extend(_examples(source, rng))
        for _ in range(_STEPS_PER_FRACTURE if memory else 0):
            fits, truths = zip(*(memory[index] for index in rng.integers(len(memory), size=size)), strict=True)
            starts = np.cumsum([0] + [len(fit.points) for fit in fits])
            shifted = [
                fit._replace(neighbours=fit.neighbours + start) for fit, start in zip(fits, starts, strict=False)
            ]
            yield NormalFit(*map(np.concatenate, zip(*shifted, strict=True))), np.concatenate(truths)


def normal_loss(network: Any, batch: tuple[NormalFit, np.ndarray], _progress: float) -> Tensor:
    normals = network(batch[0])
    truth = torch.from_numpy(batch[1]).to(normals)
    # Not squared: at a crease, the answer should be one face or the other, not their mean.
    return ((normals - truth).square().sum(-1) + 1e-4).sqrt()[truth.any(-1)].mean()


def train_normals(
    preset: Preset, source: PieceSource, batch: int, plan: TrainingPlan, start: Path | None = None
) -> None:
    network = NormalNetwork(preset.normals) if start is None else read_normals(start)
    train(network, partial(_batches, source, batch), normal_loss, writer_after(start, network, plan.out), plan)
