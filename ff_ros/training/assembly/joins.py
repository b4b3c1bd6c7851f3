"""Examples for the verifier: the joins that the solver really proposes, labelled by a puzzle's answer."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ff_ros.assembly.fit.bodies import Pieces
from ff_ros.assembly.fit.evidence import FEATURES, TOKENS, JoinEvidence
from ff_ros.assembly.merge.agglomeration import Agglomeration, Proposer
from ff_ros.assembly.merge.candidates import Candidate
from ff_ros.assembly.surface.samples import Estimators, prepare_surfaces
from ff_ros.simulation.fractures.scans import Puzzle, pose_error

_SAMPLE_BUDGET = 70_000
_GIVEN_AWAY = 0.25
_RIGHT_DEGREES, _WRONG_DEGREES = 7.0, 14.0  # joins in between are neither, and are left out
_LENGTH_PER_DEGREE = 0.003  # of the object: how a translation is weighed against a rotation


class Oracle:
    """A judge that knows the answer, and keeps what it is shown. It passes no join between pieces of two `camps`."""

    def __init__(self, puzzle: Puzzle, piece_from_input: np.ndarray, unit_length: float) -> None:
        poses = puzzle.poses.copy()
        poses[:, :3, 3] /= unit_length
        self.poses = poses @ np.linalg.inv(piece_from_input)
        self.objects = puzzle.objects
        self.unit_length = unit_length
        self.camps = np.zeros(len(poses), int)
        self.tokens: list[np.ndarray] = []
        self.labels: list[bool] = []

    def degrees_off(self, evidence: JoinEvidence) -> float:
        if not len(evidence.pairs) or len(set(self.objects[evidence.pairs[0]])) > 1:
            return np.inf
        (source, target), pose = evidence.pairs[0], evidence.poses[0]
        true = np.linalg.inv(self.poses[target]) @ self.poses[source]
        # A small piece that is rotated a little moves the large one a lot, so the nearer centre counts.
        degrees, distance = pose_error(pose, true)
        distance = min(distance, pose_error(np.linalg.inv(pose), np.linalg.inv(true))[1])
        return max(degrees, distance * self.unit_length / _LENGTH_PER_DEGREE)

    def __call__(self, evidence: Sequence[JoinEvidence]) -> np.ndarray:
        errors = np.array([self.degrees_off(join) for join in evidence])
        for join, error in zip(evidence, errors, strict=True):
            if len(join.pairs) and not join.is_vetoed and not _RIGHT_DEGREES < error < _WRONG_DEGREES:
                self.tokens.append(join.tokens)
                self.labels.append(error <= _RIGHT_DEGREES)
        contact = np.array([join.touching.sum() for join in evidence])
        is_allowed = np.array([len(set(self.camps[join.pairs[:1]].ravel())) == 1 for join in evidence])
        return np.where((errors <= _RIGHT_DEGREES) & (contact > 10) & is_allowed, 5 + np.log1p(contact), -10.0)


def labelled_joins(
    puzzle: Puzzle, estimators: Estimators, proposer: Proposer, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Tokens (n, TOKENS, FEATURES) and labels (n,), from solving a puzzle whose object has length 1."""
    surfaces, piece_from_input, unit_length = prepare_surfaces(puzzle.scans, _SAMPLE_BUDGET, estimators)
    oracle = Oracle(puzzle, piece_from_input, unit_length)
    solver = Agglomeration(Pieces(surfaces, seed), oracle)
    rng = np.random.default_rng(seed)
    # The object is kept in up to four parts, so that the second round also shows wrong joins of whole bodies.
    centres = oracle.poses[:, :3, 3]
    oracle.camps = ((centres - centres.mean(0)) @ rng.normal(size=(3, 2)) > 0) @ rng.permutation(
        [int(rng.integers(2)), 2]
    )
    # Some true joins are given away. The search alone would show the verifier only those that are easy to find.
    for source, target in combinations(range(len(puzzle.clouds)), 2):
        if puzzle.objects[source] == puzzle.objects[target] and rng.random() < _GIVEN_AWAY:
            solver.pool.candidates.append(
                Candidate(source, target, np.linalg.inv(oracle.poses[target]) @ oracle.poses[source])
            )
    solver.run([proposer], rounds=2, sure=0.9)
    return np.array(oracle.tokens, np.float16).reshape(-1, TOKENS, FEATURES), np.array(oracle.labels, bool)
