"""What the planners answer, and how they rank it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ff_ros.grasping.gripper import Tool

GRASPS_AN_OBJECT = 12
DISTINCT_M, DISTINCT_COSINE = 0.012, 0.95
COVERED_SCORE = 0.1  # a body under another scores below this, and all others above


@dataclass(frozen=True)
class Grasp:
    object_id: int
    pose: np.ndarray  # 4x4: midway between the fingertips, or a cup's centre; z is the approach; fingers close along y
    width: float  # of the object between the fingers, m; 0 for a cup
    score: float  # from 0 to 1: a ranking, not a probability
    gripper: Tool | None = field(default=None, repr=False)  # that it was planned for


class Plan(NamedTuple):
    """For one object."""

    grasps: list[Grasp]  # best first
    why_none: str = ""


def best_first(plans: Iterable[Plan]) -> list[Grasp]:
    return sorted((grasp for plan in plans for grasp in plan.grasps), key=lambda grasp: -grasp.score)


def between(worst: float, scores: np.ndarray) -> np.ndarray:
    """Scores from 0 to 1, as factors from `worst` to 1."""
    return worst + (1 - worst) * scores.clip(0, 1)


def in_turn(scores: np.ndarray, is_covered: bool) -> np.ndarray:
    """So that a body comes after those that rest on it."""
    return COVERED_SCORE * scores if is_covered else between(COVERED_SCORE, scores)


def distinct(poses: np.ndarray, order: Iterable[int]) -> list[int]:
    """The first few in this order that are unlike those before them."""
    near = np.linalg.norm(poses[:, None, :3, 3] - poses[:, :3, 3], axis=2) < DISTINCT_M
    for axis in (1, 2):
        near &= np.abs(poses[:, :3, axis] @ poses[:, :3, axis].T) > DISTINCT_COSINE
    kept: list[int] = []
    for n in order:
        if len(kept) < GRASPS_AN_OBJECT and not near[n, kept].any():
            kept.append(n)
    return kept
