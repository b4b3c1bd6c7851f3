"""Propose poses on each body, keep those where the hand fits and holds, and rank them."""

import numpy as np

from ff_ros.grasping.body import Body
from ff_ros.grasping.candidates import BITES, Candidates, skewed, square_candidates
from ff_ros.grasping.clearance import AMPLE_CLEARANCE_M, above_planes, hand_of, swept_boxes
from ff_ros.grasping.collision import SAME_PLACE_M, touches_boxes, touches_objects
from ff_ros.grasping.grasp import Grasp, Plan, best_first, between, distinct, in_turn
from ff_ros.grasping.gripper import Gripper, SuctionCup, Tool
from ff_ros.grasping.scene import Obstacles, Scene
from ff_ros.grasping.suction import plan_suction
from ff_ros.grasping.trials import FRICTION_ANGLE, try_poses

RANKED = 60  # poses that hold, of which the best distinct ones are given
LEVER_M = 0.03  # a grasp this far from the centre of mass scores half, as the weight twists it
LEAST_MERIT = 0.03  # below it, a grasp is poor in several ways at once
LOW_M = 0.015
PINCH_SCORE = 0.3  # of a grasp that leaves no room for doubt about its object
NOTHING = Obstacles(np.zeros((0, 3)), np.zeros((0, 3)), [], [])


def plan_in_scene(scene: Scene, gripper: Tool, ids: set[int]) -> list[Grasp]:
    return best_first(plan_on(body, scene, gripper) for body in scene.bodies if body.id in ids)


def plan_on(body: Body, scene: Scene, gripper: Tool) -> Plan:
    return (
        plan_suction(body, scene, gripper) if isinstance(gripper, SuctionCup) else _plan_pinches(body, scene, gripper)
    )


def _plan_pinches(body: Body, scene: Scene, gripper: Gripper) -> Plan:
    """Square to its surface if the hand fits so, else a little askew, and else at a pinch."""
    square = square_candidates(body, gripper, scene.up)
    reach = float(np.linalg.norm(swept_boxes(gripper), axis=2).max()) + gripper.finger[2]
    obstacles = scene.obstacles_around(body, reach)
    if not (above_planes(square.poses, gripper, obstacles.planes) >= obstacles.clearance).any():
        is_low = np.ptp(body.points @ scene.up) < LOW_M
        return Plan([], "it is too low for the fingers" if is_low else "no opposite faces of it fit the opening")
    grasps = _best_among(square, body, obstacles, scene, gripper)
    grasps = grasps or _best_among(skewed(square, scene.up), body, obstacles, scene, gripper)
    if not grasps:
        grasps = _best_among(square, body.at_a_pinch(obstacles.clearance), obstacles, scene, gripper, PINCH_SCORE)
    return Plan(grasps, "" if grasps else "the open hand has no room at any place where it would hold")


def _best_among(
    candidates: Candidates, body: Body, obstacles: Obstacles, scene: Scene, gripper: Gripper, factor: float = 1.0
) -> list[Grasp]:
    # The most promising poses are tried first, since most are never reached.
    heights = above_planes(candidates.poses, gripper, obstacles.planes)
    placing = _placing_scores(candidates.poses, candidates.contacts, body, scene, gripper)
    order = np.argsort(-placing * _friction_score(candidates.angles) * _clearance_score(heights), kind="stable")
    order = order[heights[order] >= obstacles.clearance]
    trials = try_poses(candidates.poses[order], body, gripper, obstacles, RANKED, planning=True)

    scores = placing[order[trials.index]] * _friction_score(trials.angle) * _clearance_score(trials.clearance)
    scores *= between(0.6, trials.confidence)
    if scene.view:
        scores *= between(0.1, 1 - 3 * scene.view.risk(_hand_points(trials.poses, gripper)).mean(1))
    solids = hand_of(gripper, obstacles.clearance).solids[:-1]
    is_offered = (scores >= LEAST_MERIT) & ~touches_objects(trials.poses, solids, scene.objects, scene.padding)
    is_offered &= ~touches_boxes(trials.poses, solids, scene.slabs, SAME_PLACE_M)
    scores *= factor
    if body.samples:
        scores *= between(0.2, _share_held(trials.poses, body.samples, gripper))
    scores = in_turn(scores, scene.is_covered(body))
    best = distinct(trials.poses, [n for n in np.argsort(-scores, kind="stable") if is_offered[n]])
    return [Grasp(body.id, trials.poses[n], float(trials.width[n]), float(scores[n]), gripper) for n in best]


def _placing_scores(poses: np.ndarray, contacts: np.ndarray, body: Body, scene: Scene, gripper: Gripper) -> np.ndarray:
    """What the pose alone tells: balance, a deep bite, and an approach from above."""
    offsets, approaches = contacts - body.centre, poses[:, :3, 2]
    heights = offsets @ scene.up
    # Weight twists a grasp by its level distance. A body that hangs below the contacts steadies itself.
    lever_squared = np.einsum("ij,ij->i", offsets, offsets) - np.where(heights > 0, 0.9, 0.5) * heights**2
    bites = np.einsum("ij,ij->i", poses[:, :3, 3] - contacts, approaches) / (BITES.max() * gripper.finger[2])
    return between(0.6, bites) * between(0.5, -approaches @ scene.up) / (1 + lever_squared / LEVER_M**2)


def _friction_score(angles: np.ndarray) -> np.ndarray:
    return between(0.1, 1 - (angles / FRICTION_ANGLE) ** 2)


def _clearance_score(clearances: np.ndarray) -> np.ndarray:
    return between(0.2, np.sqrt(clearances.clip(0) / AMPLE_CLEARANCE_M))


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
