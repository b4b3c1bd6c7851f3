"""Poses proposed by the denoiser, for all the bodies at once."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from ff_ros.assembly.denoiser.match_denoiser import MatchDenoiser
from ff_ros.assembly.fit.bodies import MergedBody, Trial
from ff_ros.assembly.paper.transformer import PoseDenoiser
from ff_ros.assembly.search.matching import sift

Denoiser = MatchDenoiser | PoseDenoiser

_SAMPLES = 16  # in a round, at an effort of 1
_ERROR = 0.05  # of the root of a body's area: how far ICP looks from a pose
_LEAST_ERROR = 2.0  # spacings
COLD = 0.3  # the temperature of a single best guess
_MOST_BODIES = 20  # the work grows with the square of their number


class DiffusionProposer:
    """Bodies are shown without their inner surfaces, so each round is a new puzzle with fewer pieces."""

    def __init__(self, denoiser: Denoiser, effort: float, seed: int, mapper: Callable = map) -> None:
        self.denoiser = denoiser
        self.effort = effort
        self.seed = seed
        self.mapper = mapper

    def __call__(self, bodies: Sequence[MergedBody], round_number: int) -> list[Trial]:
        bodies = bodies[:_MOST_BODIES]
        temperatures = [1.0] * max(1, round(_SAMPLES * self.effort))
        samples = self.denoiser.sample([body.exposed for body in bodies], temperatures, self.seed + round_number)
        pairs = combinations(range(len(bodies)), 2)
        trials = [Trial(bodies[m], bodies[f], np.linalg.inv(samples[:, f]) @ samples[:, m]) for f, m in pairs]
        errors = [_ERROR * np.sqrt(moving.area) / max(moving.spacing, fixed.spacing) for moving, fixed, _ in trials]
        return sift(trials, [max(error, _LEAST_ERROR) for error in errors], 1, self.mapper)

    def guess(self, bodies: Sequence[MergedBody]) -> np.ndarray:
        """The first body's frame from each of the largest bodies'."""
        poses = self.denoiser.sample([body.exposed for body in bodies[:_MOST_BODIES]], [COLD], self.seed)[0]
        return np.linalg.inv(poses[0]) @ poses
