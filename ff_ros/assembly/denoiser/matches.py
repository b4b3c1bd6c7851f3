"""Matches: the tokens of two pieces that the break encoder finds likeliest to mate. Each implies a whole pose."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder, mating_scores
from ff_ros.assembly.denoiser.tokens import SECTORS, Tokens

MOVING_TOKENS, FIXED_TOKENS = 160, 400  # the most on the smaller and on the larger piece of a pair
MATCHES = 192  # of a pair
FEATURES = 7  # of a match
_PER_TOKEN = 4  # matches of one moving token, so that no one spot takes them all
_ROTATION_WEIGHT = 0.015  # squared reaches: in a fit, a match's own rotation counts as much as a lever of this length


class Described(NamedTuple):
    frames: Tensor  # (n, 4, 4) piece from token, in reaches
    descriptors: Tensor  # (n, SECTORS, size)


class Matches(NamedTuple):
    """Lengths are in the pair's reach. Each field may have leading axes, for many pairs."""

    moving: Tensor  # (MATCHES, 3) in the moving piece's frame
    fixed: Tensor  # (MATCHES, 3) in the fixed piece's
    rotations: Tensor  # (MATCHES, 3, 3) fixed from moving
    features: Tensor  # (MATCHES, FEATURES); the first is 0 for a row that only fills up

    def poses(self) -> Tensor:
        """(..., MATCHES, 4, 4): fixed from moving, by each match alone."""
        return rigid_poses(self.rotations, self.fixed - (self.rotations @ self.moving[..., None])[..., 0])

    def misfits(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """The squared gaps and roughly the squared angles (..., n, MATCHES) under each of `poses` (..., n, 4, 4)."""
        moved = (poses[..., :3, :].flatten(-3, -2) @ pad(self.moving, (0, 1), value=1).mT).unflatten(-2, (-1, 3))
        gaps = (moved - self.fixed.mT[..., None, :, :]).square().sum(-2)
        return gaps, (3 - poses[..., :3, :3].flatten(-2) @ self.rotations.flatten(-2).mT).clamp_min(0)

    def procrustes(self, weights: Tensor) -> Tensor:
        """The poses (..., n, 4, 4) that fit the matches best under each row of `weights` (..., n, MATCHES)."""
        weights = weights / weights.sum(-1, keepdim=True)
        moving, fixed = weights @ self.moving, weights @ self.fixed
        products = self.fixed[..., None] * self.moving[..., None, :] + _ROTATION_WEIGHT * self.rotations
        covariance = (weights @ products.flatten(-2)).unflatten(-1, (3, 3)) - fixed[..., None] * moving[..., None, :]
        left, _, right = torch.linalg.svd(covariance)
        left[..., 2] *= torch.linalg.det(left @ right)[..., None]
        rotations = left @ right
        return rigid_poses(rotations, fixed - (rotations @ moving[..., None])[..., 0])


def rigid_poses(rotations: Tensor, translations: Tensor) -> Tensor:
    poses = pad(torch.cat([rotations, translations[..., None]], -1), (0, 0, 0, 1))
    poses[..., 3, 3] = 1
    return poses


def stacked(pairs: Sequence[Matches]) -> Matches:
    return Matches(*map(torch.stack, zip(*pairs, strict=True)))


@torch.no_grad()
def describe(encoder: BreakEncoder, tokens: Tokens) -> Described:
    device = encoder.embed.weight.device
    return Described(torch.from_numpy(tokens.frames).to(device), encoder(torch.from_numpy(tokens.maps()).to(device)))


def find_matches(moving: Described, fixed: Described) -> Matches:
    scores = mating_scores(moving.descriptors[:MOVING_TOKENS], fixed.descriptors).float()
    best = scores.amax(2)
    rows, columns = best.topk(min(_PER_TOKEN, best.shape[1]))
    chosen = rows.flatten().topk(min(MATCHES, rows.numel())).indices
    own, other = chosen // rows.shape[1], columns.flatten()[chosen]

    score = best[own, other]
    rotations, sharpness = mating_rotations(moving.frames[own], fixed.frames[other], scores[own, other])
    features = [
        torch.ones_like(score),
        score / 4,
        (score - score[0]) / 2,
        (score - best.logsumexp(1)[own]) / 2,  # against the other mates of each of its two tokens
        (score - best.logsumexp(0)[other]) / 2,
        sharpness,
        torch.full_like(score, math.log(len(moving.frames[:MOVING_TOKENS]) / MOVING_TOKENS)),
    ]
    rows = torch.arange(MATCHES, device=score.device)
    filled = rows % len(chosen)
    in_use = torch.stack(features, 1)[filled] * (rows < len(chosen))[:, None]
    return Matches(moving.frames[own[filled], :3, 3], fixed.frames[other[filled], :3, 3], rotations[filled], in_use)


def mating_rotations(moving: Tensor, fixed: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """For pairs of frames (n, 4, 4): the rotation where their scores (n, SECTORS) peak, and its probability."""
    steps = torch.tensor([-1, 0, 1], device=scores.device)
    peaks = scores.argmax(1)
    probabilities = scores.softmax(1).gather(1, (peaks[:, None] + steps) % SECTORS)
    angles = (peaks + (probabilities * steps).sum(1) / probabilities.sum(1)) * (2 * math.pi / SECTORS)
    return fixed[:, :3, :3] @ _face_to_face(angles) @ moving[:, :3, :3].mT, probabilities.sum(1)


def _face_to_face(angles: Tensor) -> Tensor:
    """(n, 3, 3): a token's frame turned over, and then by each angle about its normal."""
    cosine, sine, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([cosine, sine, zero, sine, -cosine, zero, zero, zero, zero - 1], 1).unflatten(1, (3, 3))
