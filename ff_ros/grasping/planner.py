"""Propose poses on each body, keep those where the hand fits and holds, and rank them."""

from dataclasses import dataclass

import numpy as np

from ff_ros.grasping.body import Body
from ff_ros.grasping.candidates import BITES, Candidates, skewed, square_candidates
from ff_ros.grasping.clearance import AMPLE_CLEARANCE_M, LEAST_CLEARANCE_M, above_planes, swept_boxes
from ff_ros.grasping.gripper import Gripper
from ff_ros.grasping.scene import Obstacles, Scene, scene_of
from ff_ros.grasping.trials import FRICTION_ANGLE, try_poses
from ff_ros.result import Result

GRASPS_AN_OBJECT = 12
RANKED = 60  # poses that hold, of which the best distinct ones are given
DISTINCT_M, DISTINCT_COSINE = 0.012, 0.95
LEVER_M = 0.03  # a grasp this far from the centre of mass scores half, as the weight twists it
LEAST_MERIT = 0.03  # below it, a grasp is poor in several ways at once
COVERED_SCORE = 0.1  # a body under another scores below this, and all others above
NOTHING = Obstacles(np.zeros((0, 3)), np.zeros((0, 3)), [], [])


@dataclass(frozen=True)
class Grasp:
    object_id: int
    pose: np.ndarray  # 4x4: midway between the fingertips; z is the approach, and the fingers close along y
    width: float  # of the object between the fingers, m
    score: float  # from 0 to 1: a ranking, not a chance


def plan_grasps(result: Result, gripper: Gripper, object_id: int | None = None) -> list[Grasp]:
    """Best first, in the result's frame, on the objects in sight or on the one given.

    The fully open hand can reach each along its z from 0.1 m away, and close, without touching anything else.
    """
    wanted = {each.id for each in result.objects if each.is_completed and object_id in (None, each.id)}
    return plan_in_scene(scene_of(result), gripper, wanted) if wanted else []


def plan_in_scene(scene: Scene, gripper: Gripper, ids: set[int]) -> list[Grasp]:
    grasps = [grasp for body in scene.bodies if body.id in ids for grasp in _grasps_on(body, scene, gripper)]
    return sorted(grasps, key=lambda grasp: -grasp.score)


def _grasps_on(body: Body, scene: Scene, gripper: Gripper) -> list[Grasp]:
    """Square to its surface if the hand fits so, and else a little askew."""
    square = square_candidates(body, gripper, scene.up)
    if not len(square.poses):
        return []
    reach = float(np.linalg.norm(swept_boxes(gripper), axis=2).max()) + gripper.finger[2]
    obstacles = scene.obstacles_around(body, reach)
    grasps = _best_among(square, body, obstacles, scene, gripper)
    return grasps or _best_among(skewed(square, scene.up), body, obstacles, scene, gripper)


def _best_among(
    candidates: Candidates, body: Body, obstacles: Obstacles, scene: Scene, gripper: Gripper
) -> list[Grasp]:
    # The most promising poses are tried first, since most are never reached.
    heights = above_planes(candidates.poses, gripper, obstacles.planes)
    placing = _placing_scores(candidates.poses, candidates.contacts, body, scene, gripper)
    order = np.argsort(-placing * _friction_score(candidates.angles) * _clearance_score(heights), kind="stable")
    order = order[heights[order] >= LEAST_CLEARANCE_M]
    trials = try_poses(candidates.poses[order], body, gripper, obstacles, RANKED, planning=True)

    scores = placing[order[trials.index]] * _friction_score(trials.angle) * _clearance_score(trials.clearance)
    scores *= _between(0.6, trials.confidence)
    if scene.view:
        scores *= _between(0.1, 1 - 3 * scene.view.risk(_hand_points(trials.poses, gripper)).mean(1))
    is_offered = scores >= LEAST_MERIT
    if body.samples:
        scores *= _between(0.2, _share_held(trials.poses, body.samples, gripper))
    scores = COVERED_SCORE * scores if scene.is_covered(body) else _between(COVERED_SCORE, scores)
    best = _distinct(trials.poses, [n for n in np.argsort(-scores, kind="stable") if is_offered[n]])
    return [Grasp(body.id, trials.poses[n], float(trials.width[n]), float(scores[n])) for n in best]


def _placing_scores(poses: np.ndarray, contacts: np.ndarray, body: Body, scene: Scene, gripper: Gripper) -> np.ndarray:
    """What the pose alone tells: balance, a deep bite, and an approach from above."""
    offsets, approaches = contacts - body.centre, poses[:, :3, 2]
    heights = offsets @ scene.up
    # Weight twists a grasp by its level distance. A body that hangs below the contacts steadies itself.
    lever_squared = np.einsum("ij,ij->i", offsets, offsets) - np.where(heights > 0, 0.9, 0.5) * heights**2
    bites = np.einsum("ij,ij->i", poses[:, :3, 3] - contacts, approaches) / (BITES.max() * gripper.finger[2])
    return _between(0.6, bites) * _between(0.5, -approaches @ scene.up) / (1 + lever_squared / LEVER_M**2)


def _friction_score(angles: np.ndarray) -> np.ndarray:
    return _between(0.1, 1 - (angles / FRICTION_ANGLE) ** 2)


def _clearance_score(clearances: np.ndarray) -> np.ndarray:
    return _between(0.2, np.sqrt(clearances.clip(0) / AMPLE_CLEARANCE_M))


def _between(worst: float, merits: np.ndarray) -> np.ndarray:
    """Merits from 0 to 1, as factors from `worst` to 1."""
    return worst + (1 - worst) * merits.clip(0, 1)


def _hand_points(poses: np.ndarray, gripper: Gripper) -> np.ndarray:
    """(n, k, 3): the leading corners of the open hand's boxes, which would strike first."""
    signs = np.array([(x, y, 0.5) for x in (-0.5, 0.5) for y in (-0.5, 0.5)])
    corners = np.concatenate([box.pose[:3, 3] + signs * box.size for box in gripper.boxes()])
    return corners @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]


def _share_held(poses: np.ndarray, samples: tuple[Body, ...], gripper: Gripper) -> np.ndarray:
    held = np.zeros(len(poses))
    for sample in samples:
        held[try_poses(poses, sample, gripper, NOTHING, len(poses), planning=False).index] += 1
    return held / len(samples)


def _distinct(poses: np.ndarray, best_first: list[int]) -> list[int]:
    near = np.linalg.norm(poses[:, None, :3, 3] - poses[:, :3, 3], axis=2) < DISTINCT_M
    for axis in (1, 2):
        near &= np.abs(poses[:, :3, axis] @ poses[:, :3, axis].T) > DISTINCT_COSINE
    kept: list[int] = []
    for n in best_first:
        if len(kept) < GRASPS_AN_OBJECT and not near[n, kept].any():
            kept.append(n)
    return kept
