"""A pose denoiser that learns on a CPU: it weighs matches in the noisy poses, and fits the clean poses to them.

The paper's transformer regresses poses, and has to learn rigid geometry first. Here that is built in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from ff_ros.assembly.denoiser.break_encoder import BreakEncoder, BreakEncoderSpec
from ff_ros.assembly.denoiser.matches import FEATURES, FIXED_TOKENS, Described, Matches, describe, find_matches, stacked
from ff_ros.assembly.denoiser.tokens import SPACING, outline_of, place_tokens, reach_of

MOST_NOISE, LEAST_NOISE = 2.0, 0.03  # radians about each axis; the most leaves nothing of a pose
_TRANSLATION_PER_RADIAN = 0.5  # of a piece's reach, for each radian of noise
_STEPS = 4  # of denoising
_MOST_SAMPLES = 4000  # of a piece
_LEAST_REACH = 5.0  # spacings of the larger piece, on which a crumb would otherwise cover no sample
# Two matches agree within these gaps (reaches) and angles (radians): closely, loosely, and mainly by rotation.
_AGREEMENTS = ((0.12, 0.3), (0.3, 0.45), (0.8, 0.25))
_FITS = ((0.35, 0.5), (0.18, 0.5), (0.12, 0.5))  # likewise, for the matches that each fit of a pose takes in
_NOISE_FEATURES = 5


@dataclass(frozen=True)
class MatchDenoiserSpec:
    width: int
    layers: int


def agreement(misfits: tuple[Tensor, Tensor], gap: float, angle: float) -> Tensor:
    """From 0 to 1, for `Matches.misfits`."""
    return (1 + misfits[0] / (4 * gap**2) + misfits[1] / (4 * angle**2)).square().square().reciprocal()


def noised(poses: np.ndarray, outlines: Sequence[np.ndarray], noise: float, rng: np.random.Generator) -> np.ndarray:
    """The forward process on poses (..., pieces, 4, 4): each piece is rotated about its centre, and translated."""
    centres = np.array([outline[:, :3].mean(0) for outline in outlines])
    reaches = np.array([[reach_of(outline)] for outline in outlines])
    vectors, translations = noise * rng.normal(size=(2, *poses.shape[:-2], 3))
    rotations = Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(*vectors.shape, 3)
    moves = np.broadcast_to(np.eye(4), poses.shape).copy()
    moves[..., :3, :3] = rotations
    moves[..., :3, 3] = (
        centres - (rotations @ centres[..., None])[..., 0] + _TRANSLATION_PER_RADIAN * reaches * translations
    )
    return poses @ moves


class _Consensus(nn.Module):
    """Each match attends to those that imply the same pose. Their weights are not normalised: support adds up."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.support = nn.Linear(width, width // 2)
        self.mlp = nn.Sequential(
            nn.Linear(width + (len(_AGREEMENTS) + 1) * (width // 2), 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, hidden: Tensor, agreements: list[Tensor], in_use: Tensor) -> Tensor:
        support = softplus(self.support(hidden)) * in_use
        gathered = [(agreement @ support).log1p() - 1 for agreement in agreements]
        rivals = gathered[1].amax(-2, keepdim=True) - gathered[1]
        return hidden + self.mlp(torch.cat([hidden, *gathered, rivals], -1))


class _Pairs(NamedTuple):
    fixed: np.ndarray  # (pairs,) pieces
    moving: np.ndarray
    reaches: np.ndarray
    matches: Matches
    hidden: Tensor  # (pairs, MATCHES, width)


class MatchDenoiser(nn.Module):
    def __init__(self, encoder_spec: BreakEncoderSpec, spec: MatchDenoiserSpec) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = BreakEncoder(encoder_spec).requires_grad_(False)
        self.embed = nn.Linear(FEATURES, spec.width)
        self.layers = nn.ModuleList(_Consensus(spec.width) for _ in range(spec.layers))
        self.noise = nn.Linear(_NOISE_FEATURES, spec.width)
        self.head = nn.Linear(spec.width, 1)

    def consensus(self, matches: Matches) -> Tensor:
        """(pairs, MATCHES, width): all that can be said of each match before any pose is known."""
        misfits = matches.misfits(matches.poses())
        agreements = [agreement(misfits, *limits) for limits in _AGREEMENTS]
        hidden = self.embed(matches.features)
        for layer in self.layers:
            hidden = layer(hidden, agreements, matches.features[..., :1])
        return hidden

    def forward(self, matches: Matches, hidden: Tensor, poses: Tensor, noise: Tensor) -> Tensor:
        """Log-odds (pairs, n, MATCHES) that each match is right, given noisy poses (pairs, n, 4, 4) and their noise."""
        gaps, angles = matches.misfits(poses)
        noise = noise[..., None].expand_as(gaps)
        spread = noise.square() + 0.02  # a right match misses even the true pose by a little
        relative = [(misfit / spread + 0.5).log() / 2 for misfit in (gaps, angles)]
        features = torch.stack([noise.log() + 1, *relative, (gaps + 0.01).log() / 2, (angles + 0.03).log() / 2], -1)
        return self.head(silu(hidden[:, None] + self.noise(features)))[..., 0]

    @torch.inference_mode()
    def sample(
        self, pieces: Sequence[np.ndarray], temperatures: Sequence[float], seed: int, steps: int = _STEPS
    ) -> np.ndarray:
        """(temperatures, pieces, 4, 4): a common frame from each piece's, for the samples of their surfaces.

        From pure noise, each step predicts clean poses and then noises them again, a little less.
        """
        rng = np.random.default_rng(seed)
        outlines = [outline_of(samples, _MOST_SAMPLES) for samples in pieces]
        pairs = self._pairs(outlines, rng)
        poses = np.tile(np.eye(4), (len(temperatures), len(pieces), 1, 1))
        for noise in np.geomspace(MOST_NOISE, 2 * LEAST_NOISE, steps):
            poses = self._cleaned(pairs, noised(poses, outlines, noise, rng), noise, np.array(temperatures), rng)
        return poses

    def _pairs(self, outlines: Sequence[np.ndarray], rng: np.random.Generator) -> _Pairs:
        """Reaches are rounded to powers of two, so that a piece is described only a few times for all its pairs."""

        @cache
        def described(piece: int, reach: float) -> Described:
            return describe(self.encoder, place_tokens(outlines[piece], reach, FIXED_TOKENS, rng))

        own = np.array([reach_of(outline) for outline in outlines])
        least = _LEAST_REACH * np.array([np.median(outline[:, SPACING]) for outline in outlines])
        fixed, moving = np.array(list(combinations(np.argsort(-own), 2))).T
        reaches = own.max() * 2 ** np.round(np.log2(np.maximum(own[moving], least[fixed]) / own.max()))
        found = [
            find_matches(described(m, reach), described(f, reach))
            for m, f, reach in zip(moving, fixed, reaches, strict=True)
        ]
        return _Pairs(
            fixed, moving, reaches, stacked(found), torch.stack([self.consensus(matches) for matches in found])
        )

    def _cleaned(
        self, pairs: _Pairs, poses: np.ndarray, noise: float, temperatures: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One step. Each pair draws a match and fits a pose round it, and the surest pairs place the pieces."""
        device, matches = pairs.hidden.device, pairs.matches
        relative = (np.linalg.inv(poses)[:, pairs.fixed] @ poses[:, pairs.moving]).swapaxes(0, 1)
        relative[..., :3, 3] /= pairs.reaches[:, None, None]
        noisy = torch.tensor(relative, dtype=torch.float32, device=device)
        log_odds = self(matches, pairs.hidden, noisy, torch.tensor(noise, dtype=torch.float32, device=device))
        log_odds = log_odds - 30 * (1 - matches.features[:, None, :, 0])
        luck = torch.from_numpy(rng.gumbel(size=log_odds.shape) * temperatures[:, None]).to(log_odds)
        sureness, drawn = (log_odds + luck).max(-1)

        fitted = matches.poses()[torch.arange(len(drawn), device=device)[:, None], drawn]
        for limits in _FITS:
            fitted = matches.procrustes(log_odds.sigmoid() * agreement(matches.misfits(fitted), *limits) + 1e-20)
        relative = fitted.double().cpu().numpy()
        relative[..., :3, :3] = _orthonormal(relative[..., :3, :3])
        relative[..., :3, 3] *= pairs.reaches[:, None, None]
        trees = zip(relative.swapaxes(0, 1), sureness.T.cpu().numpy(), strict=True)
        return np.array([_placed(pairs, *tree) for tree in trees])


def _orthonormal(rotations: np.ndarray) -> np.ndarray:
    """To double precision, by one Newton step from single."""
    return rotations @ (1.5 * np.eye(3) - rotations.swapaxes(-1, -2) @ rotations / 2)


def _placed(pairs: _Pairs, fixed_from_moving: np.ndarray, sureness: np.ndarray) -> np.ndarray:
    """(pieces, 4, 4): the first piece's frame from each one's, along the tree of the surest pairs."""
    count = max(pairs.fixed.max(), pairs.moving.max()) + 1
    costs, links = np.zeros((count, count)), np.zeros((count, count, 4, 4))
    costs[pairs.fixed, pairs.moving] = 1 + sureness.max() - sureness
    links[pairs.fixed, pairs.moving] = fixed_from_moving
    links[pairs.moving, pairs.fixed] = np.linalg.inv(fixed_from_moving)
    order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
    poses = np.tile(np.eye(4), (count, 1, 1))
    for piece in order[1:]:
        poses[piece] = poses[parents[piece]] @ links[parents[piece], piece]
    return poses
