"""Propose poses on each body, keep those where the hand fits and holds, and score them."""

import numpy as np

from ff_ros.grasping.body import DOUBT_M, Body
from ff_ros.grasping.candidates import Candidates, skewed, square_candidates
from ff_ros.grasping.clearance import AMPLE_CLEARANCE_M, above_planes, reach_of
from ff_ros.grasping.grasp import COVERED_SCORE, LEAST_PROBABILITY, Grasp, Plan, ScoreModel, best_distinct, best_first
from ff_ros.grasping.gripper import Gripper, SuctionCup, Tool
from ff_ros.grasping.scene import Obstacles, Scene
from ff_ros.grasping.suction import plan_suction, suction_grasps_at
from ff_ros.grasping.trials import FRICTION_ANGLE, Trials, try_poses

SCORED = 60  # poses that hold, of which the best distinct ones are given
LOW_M = 0.015
WORST_SAMPLED = 0.25  # the factor on a grasp that holds on no sample. It must stay above a covered object's score
LEVER_M, BITE_M, TIGHT_M = 0.03, 0.01, 0.004  # the lengths over which these risks change
FINGER_SCORES = ScoreModel(
    7.87,
    {
        "slanted": 2.56,
        "off_centre": 0.4,
        "shallow": 2.62,
        "sideways": 0.68,
        "tight": 0.4,
        "no_margin": 1.14,
        "guessed_contact": 1.24,
        "guessed_shape": 0.98,
        "unseen_space": 1.22,
    },
)
NOTHING = Obstacles(np.zeros((0, 3)), np.zeros((0, 3)), [], [])


def plan_in_scene(scene: Scene, gripper: Tool, ids: set[int]) -> list[Grasp]:
    return best_first(plan_on(body, scene, gripper) for body in scene.bodies if body.id in ids)


def plan_on(body: Body, scene: Scene, gripper: Tool) -> Plan:
    """Square to its surface if the fingers fit so, else a little askew, and else with no margin for its unseen side."""
    if isinstance(gripper, SuctionCup):
        return plan_suction(body, scene, gripper)
    square = square_candidates(body, gripper, scene.up)
    obstacles = scene.obstacles_around(body, reach_of(gripper))
    poses = _most_promising_first(square, body, obstacles, scene.up, gripper)
    if not len(poses):
        is_low = np.ptp(body.points @ scene.up) < LOW_M
        return Plan([], "it is too low for the fingers" if is_low else "no opposite faces of it fit the opening")

    def best_of(poses: np.ndarray, at_a_pinch: bool = False) -> list[Grasp]:
        return _grasps_of(try_poses(poses, body, gripper, obstacles, SCORED, True, at_a_pinch), body, scene, gripper)

    grasps = (
        best_of(poses)
        or best_of(_most_promising_first(skewed(square, scene.up), body, obstacles, scene.up, gripper))
        or best_of(poses, at_a_pinch=True)
    )
    return Plan(grasps, "" if grasps else "the open hand has no room at any place where it would hold")


def grasps_at(poses: np.ndarray, body: Body, scene: Scene, gripper: Tool) -> list[Grasp]:
    """Those of these poses that pass all of the planner's checks, scored anew. That is much quicker than a search."""
    if isinstance(gripper, SuctionCup):
        return suction_grasps_at(poses[:, :3, 3], -poses[:, :3, 2], body, scene, gripper).grasps
    obstacles = scene.obstacles_around(body, reach_of(gripper))
    return _grasps_of(try_poses(poses, body, gripper, obstacles, len(poses), True, True), body, scene, gripper)


def _most_promising_first(
    candidates: Candidates, body: Body, obstacles: Obstacles, up: np.ndarray, gripper: Gripper
) -> np.ndarray:
    """The poses that clear the supports. Most are never tried."""
    poses = candidates.poses
    heights = above_planes(poses, gripper, obstacles.planes)
    bites = np.linalg.norm(poses[:, :3, 3] - candidates.contacts, axis=1)
    risks = _risks_of_pose(poses, bites, candidates.angles, heights, body, up)
    order = np.argsort(-FINGER_SCORES.probability(risks), kind="stable")
    return poses[order[heights[order] >= obstacles.clearance]]


def _grasps_of(trials: Trials, body: Body, scene: Scene, gripper: Gripper) -> list[Grasp]:
    poses = trials.poses
    risks = _risks_of_pose(poses, trials.bite, trials.angle, trials.clearance, body, scene.up)
    risks["no_margin"] = (AMPLE_CLEARANCE_M / 2 - trials.margin).clip(0) / DOUBT_M
    risks["guessed_contact"] = 1 - trials.confidence
    risks["guessed_shape"] = np.full(len(poses), 1 - body.confidence.mean())
    if scene.view:
        risks["unseen_space"] = scene.view.risk(_leading_corners(poses, gripper)).mean(1)
    scores = FINGER_SCORES.probability(risks)
    is_offered = scores >= LEAST_PROBABILITY
    is_offered[is_offered] = ~scene.touches_collision_objects(poses[is_offered], gripper)
    if body.samples:
        scores *= np.interp(_fraction_held(poses, body.samples, gripper), (0, 1), (WORST_SAMPLED, 1))
    if is_offered.any() and scene.is_covered(body):
        scores *= COVERED_SCORE
    return best_distinct(body.id, gripper, poses, trials.width, scores * is_offered, risks)


def _risks_of_pose(
    poses: np.ndarray, bites: np.ndarray, angles: np.ndarray, clearances: np.ndarray, body: Body, up: np.ndarray
) -> dict[str, np.ndarray]:
    """Those that can be estimated before a pose is tried."""
    approaches = poses[:, :3, 2]
    offsets = poses[:, :3, 3] - bites[:, None] * approaches - body.centre
    heights = offsets @ up
    # Weight twists a grasp by its level distance. A body that hangs below the contacts steadies itself.
    lever_squared = np.einsum("ij,ij->i", offsets, offsets) - np.where(heights > 0, 0.9, 0.5) * heights**2
    return {
        "slanted": (angles / FRICTION_ANGLE) ** 2,
        "off_centre": np.log1p(lever_squared / LEVER_M**2),
        "shallow": np.exp(-bites / BITE_M),
        "sideways": 1 + approaches @ up,
        "tight": np.exp(-clearances.clip(0) / TIGHT_M),
    }


def _leading_corners(poses: np.ndarray, gripper: Gripper) -> np.ndarray:
    """(n, k, 3): of the open hand's boxes. They would strike first."""
    signs = np.array([(x, y, 0.5) for x in (-0.5, 0.5) for y in (-0.5, 0.5)])
    corners = np.concatenate([box.pose[:3, 3] + signs * box.size for box in gripper.boxes()])
    return corners @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]


def _fraction_held(poses: np.ndarray, samples: tuple[Body, ...], gripper: Gripper) -> np.ndarray:
    held = np.zeros(len(poses))
    for sample in samples:
        held[try_poses(poses, sample, gripper, NOTHING, len(poses), planning=False).index] += 1
    return held / len(samples)
