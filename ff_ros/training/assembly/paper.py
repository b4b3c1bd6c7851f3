"""Training the paper's fragment autoencoder and pose denoiser."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ff_ros.assembly.models import history_of, read_encoder, write_network
from ff_ros.assembly.paper.encoder import Encoder, EncoderSpec, normalise
from ff_ros.assembly.paper.transformer import (
    TIMESTEPS,
    DenoiserSpec,
    PoseDenoiser,
    rotated,
    rotated_clouds,
    signal_fraction,
    standardise,
)
from ff_ros.simulation.fractures.scans import PieceSource
from ff_ros.training.loop import Seed, train
from ff_ros.training.plan import TrainingPlan

_MOST_PIECES = 20  # in a puzzle, as in the paper
_REMEMBERED = 600  # fractures of each piece count. Breaking an object costs more than a step on it, so each is reused


def fracture_batches(source: PieceSource, points: int, size: int, seed: Seed) -> Iterator[tuple[Tensor, Tensor]]:
    """Centred clouds (size, pieces, points, 7) and their centres (size, pieces, 3), with the anchor first at zero.

    The puzzles of a batch have as many pieces as each other, so nothing is padded.
    """
    rng = np.random.default_rng(seed)
    memory: dict[int, deque] = defaultdict(partial(deque, maxlen=_REMEMBERED))
    while True:
        pieces, _ = source(rng, _MOST_PIECES, 4 * points * _MOST_PIECES)
        clouds, centres, axes, scale, anchor = standardise(pieces, points, signed_axes=True)
        order = np.roll(np.arange(len(pieces)), -anchor)
        alike = memory[len(pieces)]
        alike.append((clouds[order], (centres[order] - centres[anchor]) @ axes / scale))
        chosen = [alike[index] for index in rng.integers(len(alike), size=size)]
        batch_clouds, batch_centres = map(np.stack, zip(*chosen, strict=True))
        yield torch.from_numpy(batch_clouds), torch.from_numpy(batch_centres)


def _random_rotations(*shape: int, device: torch.device) -> Tensor:
    return normalize(torch.randn(*shape, 4, device=device), dim=-1)


def reconstruction_loss(encoder: Any, batch: tuple[Tensor, Tensor], _progress: float) -> Tensor:
    clouds = batch[0][..., :3].flatten(0, 1).to(encoder.codebook.device)
    clouds = normalise(rotated(clouds, _random_rotations(len(clouds), device=clouds.device)))[0]
    centres, latents, quantisation = encoder(clouds)
    squared = torch.cdist(encoder.decode(centres, latents), clouds).square()
    return 100 * (squared.amin(1).mean() + squared.amin(2).mean()) + quantisation


def _random_anchors(clouds: Tensor, centres: Tensor) -> Tensor:
    """(puzzles, pieces) flags. In half of the puzzles, the first piece's neighbours may be anchors too."""
    reach = clouds[..., :3].norm(dim=-1).mean(-1)
    is_neighbour = centres.norm(dim=-1) < reach + reach[:, :1]
    anchors = is_neighbour & (torch.rand_like(reach) < 0.5) & (torch.rand_like(reach[:, :1]) < 0.5)
    anchors[:, 0] = True
    anchors[:, -1] = False
    return anchors


def denoising_loss(denoiser: Any, batch: tuple[Tensor, Tensor], _progress: float) -> Tensor:
    """Objects are not mirrored or stretched, as the default's are: this network then takes far longer to learn."""
    device = denoiser.anchor_flag.device
    clouds, centres = (tensor.to(device) for tensor in batch)
    puzzles, pieces = centres.shape[:2]
    anchors = _random_anchors(clouds, centres)
    identity = torch.tensor([0.0, 0, 0, 1], device=device)
    rotations = torch.where(anchors[..., None], identity, _random_rotations(puzzles, pieces, device=device))
    clouds = rotated_clouds(clouds, rotations * (2 * identity - 1))  # the conjugates, which `rotations` undo
    clean = torch.cat([centres, rotations], -1)

    timesteps = 1 + torch.rand(puzzles, device=device) * (TIMESTEPS - 2)
    signal = signal_fraction(timesteps)[:, None, None]
    noisy = torch.where(
        anchors[..., None], clean, signal.sqrt() * clean + (1 - signal).sqrt() * torch.randn_like(clean)
    )
    weight = signal / (1 - signal)  # so that this is the error of the predicted noise
    return ((denoiser(clouds, noisy, anchors, timesteps) - clean).square() * weight).sum() / (7 * (~anchors).sum())


def train_encoder(spec: EncoderSpec, source: PieceSource, batch: int, plan: TrainingPlan) -> None:
    batches = partial(fracture_batches, source, spec.points, batch)
    train(Encoder(spec), batches, reconstruction_loss, partial(write_network, plan.out, ()), plan)


def train_denoiser(spec: DenoiserSpec, encoder_path: Path, source: PieceSource, batch: int, plan: TrainingPlan) -> None:
    encoder, history = read_encoder(encoder_path), history_of(encoder_path, Encoder)
    denoiser = PoseDenoiser(encoder.spec, spec)
    denoiser.encoder.load_state_dict(encoder.state_dict())
    batches = partial(fracture_batches, source, encoder.spec.points, batch)
    train(denoiser, batches, denoising_loss, partial(write_network, plan.out, history), plan)
