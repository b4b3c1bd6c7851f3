"""Training the break encoder to find each token's mate, and the angle between the two."""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder, BreakEncoderSpec, mating_scores
from ff_ros.assembly.denoiser.matches import FIXED_TOKENS, MOVING_TOKENS
from ff_ros.assembly.denoiser.tokens import SECTORS, STEP, place_tokens
from ff_ros.assembly.models import write_network
from ff_ros.runtime.hardware import training_precision
from ff_ros.training.assembly.contacts import Pair, random_pairs
from ff_ros.training.loop import Seed, train
from ff_ros.training.plan import TrainingPlan

_KEPT = 56  # tokens of each piece
_MATED = 32  # at most so many of those are kept for having a mate
_NEAR = 0.8 * STEP  # reaches: how fast a label fades with distance
_LEAST_LABEL = 0.1
_REMEMBERED, _USES = 1000, 2  # an example costs more to make than to learn from, so it is used again


def mating_example(pair: Pair, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Maps (2, n, SECTORS, CHANNELS) of tokens on both pieces, and how well (n, n, SECTORS) they mate at each angle."""
    moving = place_tokens(pair.moving, pair.reach, MOVING_TOKENS, rng)
    fixed = place_tokens(pair.fixed, pair.reach, FIXED_TOKENS, rng)
    a, b = moving.frames, fixed.frames
    squared = np.square(a[:, :3, 3]).sum(1)[:, None] - 2 * a[:, :3, 3] @ b[:, :3, 3].T + np.square(b[:, :3, 3]).sum(1)
    opposed = np.clip(-2 * a[:, :3, 2] @ b[:, :3, 2].T - 0.8, 0, 1)
    mates = np.exp(-np.minimum(squared / (2 * _NEAR**2), 20)) * opposed
    mates[mates < _LEAST_LABEL] = 0

    mated = rng.permutation(np.flatnonzero(mates.any(1)))[:_MATED]
    own, other = _filled_up(mated, len(a), rng), _filled_up(np.unique(mates[mated].argmax(1)), len(b), rng)
    a, b = a[own], b[other]
    cosines = a[:, :3, 0] @ b[:, :3, 0].T - a[:, :3, 1] @ b[:, :3, 1].T
    sines = a[:, :3, 0] @ b[:, :3, 1].T + a[:, :3, 1] @ b[:, :3, 0].T
    sectors = np.arctan2(sines, cosines)[..., None] * (SECTORS / (2 * np.pi)) - np.arange(SECTORS, dtype=np.float32)
    sector_weights = np.maximum(1 - np.abs(sectors - SECTORS * np.round(sectors / SECTORS)), 0)
    maps = np.stack([moving._replace(frames=a).maps(), fixed._replace(frames=b).maps()])
    return maps, mates[np.ix_(own, other)][..., None] * sector_weights


def _filled_up(chosen: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`_KEPT` indices below `count`: those chosen, and then others at random."""
    return np.resize(np.concatenate([chosen, rng.permutation(np.setdiff1d(np.arange(count), chosen))]), _KEPT)


def _batches(rows: Tensor, owners: Tensor, size: int, seed: Seed) -> Iterator[tuple[Tensor, Tensor]]:
    rng, pairs = np.random.default_rng(seed), random_pairs(rows, owners, 0.0, seed)
    memory = deque[tuple[np.ndarray, np.ndarray]](maxlen=_REMEMBERED)
    while True:
        memory.extend(mating_example(pair, rng) for pair in islice(pairs, math.ceil(size / _USES)))
        maps, labels = zip(*(memory[index] for index in rng.integers(len(memory), size=size)), strict=True)
        yield torch.from_numpy(np.stack(maps, 1)), torch.from_numpy(np.stack(labels))


def mating_loss(encoder: Any, batch: tuple[Tensor, Tensor], _progress: float) -> Tensor:
    """Each token picks a mate and an angle among the tokens of all the batch's other side, or picks none."""
    device = encoder.embed.weight.device
    maps, labels = (tensor.to(device) for tensor in batch)
    with training_precision(device):
        moving, fixed = encoder(maps.flatten(0, 2)).unflatten(0, maps.shape[:3])
        own = mating_scores(moving, fixed).float()
        strangers = mating_scores(moving, fixed.roll(1, 0)).float()
    total = torch.zeros((), device=device)
    for others, dims in ((strangers, (2, 3)), (strangers.roll(-1, 0), (1, 3))):
        choices = torch.stack([own.logsumexp(dims), others.logsumexp(dims)], -1)
        mass = labels.sum(dims)
        picked = (own * labels).sum(dims) / mass.clamp_min(1e-6)  # 0, the score of picking none, without a mate
        total = total + (pad(choices, (0, 1)).logsumexp(-1) - picked).mean()
    return total / 2


def train_break_encoder(spec: BreakEncoderSpec, rows: Tensor, owners: Tensor, batch: int, plan: TrainingPlan) -> None:
    batches = partial(_batches, rows, owners, batch)
    train(BreakEncoder(spec), batches, mating_loss, partial(write_network, plan.out, ()), plan)
