"""Where the search for poses runs. Its cost grows with the square of the number of pieces."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ff_ros.assembly.alignment import align
from ff_ros.assembly.batched_alignment import BatchedAligner
from ff_ros.assembly.batched_voting import vote_in_batches
from ff_ros.assembly.bodies import Trial
from ff_ros.assembly.contact import GLANCE
from ff_ros.assembly.surfaces import Surfaces
from ff_ros.assembly.voting import vote


class Searcher:
    """In compiled loops. `each` is `map` or a thread pool's."""

    def __init__(self, each: Callable = map) -> None:
        self.each = each

    def vote(self, mould: np.ndarray, step: float, ballots: Sequence[np.ndarray], voters: int) -> list[np.ndarray]:
        return vote(mould, step, ballots, voters)

    def glance(self, trials: Sequence[Trial], tolerances: np.ndarray, probes: int) -> list[np.ndarray]:
        """Refine the trials' poses in place, each through its row of `tolerances`, and return their promises."""

        def one(trial: Trial, steps: np.ndarray) -> np.ndarray:
            moving, fixed, poses = trial
            return align(moving.pieces.surfaces, moving.side, fixed.side, poses, steps, probes, GLANCE)

        return list(self.each(one, trials, tolerances))


class BatchedSearcher(Searcher):
    """In batches of tensors, on a GPU."""

    def __init__(self, each: Callable, surfaces: Surfaces, device: torch.device) -> None:
        super().__init__(each)
        self._device, self._aligner = device, BatchedAligner(surfaces, device)
        self._turn = threading.Lock()  # threads would gain nothing, and each would take its own memory

    def vote(self, mould: np.ndarray, step: float, ballots: Sequence[np.ndarray], voters: int) -> list[np.ndarray]:
        with self._turn:
            return vote_in_batches(mould, step, ballots, voters, self._device)

    def glance(self, trials: Sequence[Trial], tolerances: np.ndarray, probes: int) -> list[np.ndarray]:
        return self._aligner.glance(trials, tolerances, probes)
