"""What the planners answer, and how they score it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ff_ros.grasping.gripper import Tool

GRASPS_AN_OBJECT = 12
DISTINCT_M, DISTINCT_COSINE = 0.012, 0.95
LEAST_PROBABILITY = 0.5  # of a grasp that is offered
COVERED_SCORE = 0.1  # the factor on the scores of an object that another rests on, so that it comes later


@dataclass(frozen=True)
class Grasp:
    object_id: int
    pose: np.ndarray  # 4x4: midway between the fingertips, or a cup's centre; z is the approach; fingers close along y
    width: float  # of the object between the fingers, m; 0 for a cup
    score: float  # the probability that it succeeds
    gripper: Tool | None = field(default=None, repr=False)  # that it was planned for
    risks: Mapping[str, float] = field(default_factory=dict, repr=False)  # what the score was computed from


class Plan(NamedTuple):
    """For one object."""

    grasps: list[Grasp]  # best first
    why_none: str = ""


class ScoreModel(NamedTuple):
    """A logistic regression on risks, each of which is 0 at best. `ff_ros bench pick --scores` fits it."""

    intercept: float
    weights: Mapping[str, float]

    def probability(self, risks: Mapping[str, np.ndarray]) -> np.ndarray:
        """A risk that is not given counts as 0."""
        return expit(self.intercept - sum(self.weights[name] * values for name, values in risks.items()))


def best_first(plans: Iterable[Plan]) -> list[Grasp]:
    return sorted((grasp for plan in plans for grasp in plan.grasps), key=lambda grasp: -grasp.score)


def best_distinct(
    object_id: int,
    gripper: Tool,
    poses: np.ndarray,
    widths: np.ndarray,
    scores: np.ndarray,
    risks: Mapping[str, np.ndarray],
) -> list[Grasp]:
    """The few best that are unlike any better one. A score of 0 rules a pose out."""
    is_alike = np.linalg.norm(poses[:, None, :3, 3] - poses[:, :3, 3], axis=2) < DISTINCT_M
    for axis in (1, 2):
        is_alike &= np.abs(poses[:, :3, axis] @ poses[:, :3, axis].T) > DISTINCT_COSINE
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if len(kept) < GRASPS_AN_OBJECT and scores[index] > 0 and not is_alike[index, kept].any():
            kept.append(index)
    grasps = []
    for index in kept:
        own_risks = {name: float(values[index]) for name, values in risks.items()}
        grasps.append(Grasp(object_id, poses[index], float(widths[index]), float(scores[index]), gripper, own_risks))
    return grasps
