"""Training the match denoiser, on pairs of pieces in noisy poses, with its encoder frozen."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder
from ff_ros.assembly.denoiser.match_denoiser import (
    LEAST_NOISE,
    MOST_NOISE,
    MatchDenoiser,
    MatchDenoiserSpec,
    noised,
)
from ff_ros.assembly.denoiser.matches import FIXED_TOKENS, MOVING_TOKENS, Matches, describe, find_matches, stacked
from ff_ros.assembly.denoiser.tokens import place_tokens
from ff_ros.assembly.models import history_of, read_break_encoder, write_network
from ff_ros.runtime.hardware import training_precision
from ff_ros.simulation.objects.families import log_uniform
from ff_ros.training.assembly.contacts import Pair, random_pairs
from ff_ros.training.loop import Seed, train
from ff_ros.training.plan import TrainingPlan

_APART = 0.5  # the probability that a pair which does not touch is taken
_REMEMBERED = 5000  # pairs. Finding a pair's matches costs more than a step on them, so each is reused
_NOISINGS = 6  # of each pair; the first is pure noise, and the last starts from a wrong pose
_TOP_MATCHES = 30  # the wrong pose is that of one of these: in sampling, an earlier step may have erred
_RIGHT_GAP, _RIGHT_ANGLE = 0.2, 0.55  # reaches and radians, at which a match is half right


class _Example(NamedTuple):
    matches: Matches  # the true pose between its pieces is the identity
    poses: Tensor  # (_NOISINGS, 4, 4) fixed from moving
    noise: Tensor  # (_NOISINGS,)


def _example(encoder: BreakEncoder, pair: Pair, rng: np.random.Generator) -> _Example:
    moving = place_tokens(pair.moving, pair.reach, MOVING_TOKENS, rng)
    fixed = place_tokens(pair.fixed, pair.reach, FIXED_TOKENS, rng)
    with training_precision(encoder.embed.weight.device):
        described = describe(encoder, moving), describe(encoder, fixed)
    matches = find_matches(*(tokens._replace(descriptors=tokens.descriptors.float()) for tokens in described))

    starts = np.tile(np.eye(4), (_NOISINGS, 2, 1, 1))
    starts[-1, 0] = matches.poses()[rng.integers(_TOP_MATCHES)].numpy()
    noise = [MOST_NOISE] + [log_uniform(rng, LEAST_NOISE, MOST_NOISE) for _ in range(_NOISINGS - 1)]
    outlines = [moving.surface, fixed.surface]
    poses = np.array([noised(start, outlines, level, rng) for start, level in zip(starts, noise, strict=True)])
    relative = torch.from_numpy(np.linalg.inv(poses[:, 1]) @ poses[:, 0]).float()
    return _Example(matches, relative, torch.tensor(noise, dtype=torch.float32))


def _batches(encoder: BreakEncoder, rows: Tensor, owners: Tensor, size: int, seed: Seed) -> Iterator[_Example]:
    rng, memory = np.random.default_rng(seed), deque[_Example](maxlen=_REMEMBERED)
    for pair in random_pairs(rows, owners, _APART, seed):
        memory.append(_example(encoder, pair, rng))
        matches, poses, noise = zip(*(memory[index] for index in rng.integers(len(memory), size=size)), strict=True)
        yield _Example(stacked(matches), torch.stack(poses), torch.stack(noise))


def matching_loss(denoiser: Any, batch: _Example, _progress: float) -> Tensor:
    """Which matches hold in the clean poses, judged from the noisy ones."""
    device = denoiser.head.weight.device
    matches = Matches(*(tensor.to(device) for tensor in batch.matches))
    gaps, angles = matches.misfits(torch.eye(4, device=device)[None])
    labels = 1 / (1 + (gaps / _RIGHT_GAP**2 + angles / _RIGHT_ANGLE**2) ** 4)
    log_odds = denoiser(matches, denoiser.consensus(matches), batch.poses.to(device), batch.noise.to(device))
    return binary_cross_entropy_with_logits(log_odds, labels.expand_as(log_odds), matches.features[:, None, :, 0])


def train_match_denoiser(
    spec: MatchDenoiserSpec, encoder_path: Path, rows: Tensor, owners: Tensor, batch: int, plan: TrainingPlan
) -> None:
    encoder, history = read_break_encoder(encoder_path), history_of(encoder_path, BreakEncoder)
    denoiser = MatchDenoiser(encoder.spec, spec)
    denoiser.encoder.load_state_dict(encoder.state_dict())
    batches = partial(_batches, encoder, rows, owners, batch)
    train(denoiser, batches, matching_loss, partial(write_network, plan.out, history), plan)
